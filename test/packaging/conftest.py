from contextlib import ExitStack
from pathlib import Path

import pytest
from artifacts import output
from sandboxes import Sandbox

from support.schema import ROOT


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker("root")


@pytest.fixture(scope="session")
def debian():
    return Path(output(ROOT / "scripts/debian-root").strip())


@pytest.fixture
def sandbox():
    """Starts containers with a command line of the test's, and removes them."""
    with ExitStack() as stack:

        def start_sandbox(*args, **options):
            container = Sandbox(args=list(args), ready=False, **options)
            stack.callback(container.undo.close)
            return container

        yield start_sandbox
