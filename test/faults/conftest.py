import ctypes
import subprocess

import pytest

pytest.register_assert_rewrite("faults.box", "faults.sweep")

from faults.box import Box  # noqa: E402

CLONE_NEWNET = 0x40000000


@pytest.fixture
def own_network():
    """For this thread and all that it starts, so that a wrong port reaches nobody."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


@pytest.fixture
def box(own_network, shared):
    # Not tmp_path, which only its owner can reach.
    box = Box(shared)
    yield box
    box.close()


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed")
    counts = [dict(report.user_properties).get("faults", 0) for report in reports]
    terminalreporter.write_line(f"{sum(counts)} trials, each with a fault")
