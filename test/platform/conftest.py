from contextlib import ExitStack
from pathlib import Path

import pytest

from support.containers import Container
from support.rootfs import WORKLOAD


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker("root")


@pytest.fixture
def launch(workload):
    """Starts containers, which must end with their `expected_status`."""
    with ExitStack() as stack:

        def launch_container(*flags, kind=Container, files=None, **options):
            container = kind(*flags, files={WORKLOAD: Path(workload), **(files or {})}, **options)
            stack.callback(container.close)
            return container

        yield launch_container
