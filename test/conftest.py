import functools
import os
import subprocess

import pytest

pytest.register_assert_rewrite("support")

from support.daemon import Daemon  # noqa: E402
from support.system import Gate  # noqa: E402


@functools.cache
def has_full_root():
    """Root in an ordinary container cannot make namespaces."""
    probe = ["unshare", "--mount", "--net", "--pid", "--fork", "true"]
    return os.geteuid() == 0 and subprocess.run(probe, capture_output=True).returncode == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and not has_full_root():
        if os.environ.get("CI"):
            pytest.fail("this test needs root, and CI skips nothing")
        pytest.skip("needs root, with the right to make namespaces")


@pytest.fixture
def start(tmp_path):
    """Starts daemons. Each must stop cleanly afterwards, and leave no process behind."""
    started = []

    def start_daemon(*flags, **options):
        options.setdefault("cwd", tmp_path)
        started.append(Daemon(*flags, **options))
        return started[-1]

    yield start_daemon
    for daemon in started:
        daemon.close()


@pytest.fixture
def daemon(start):
    return start()


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path / "gate")
    yield gate
    gate.close()
