import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.daemon import BINARY, Daemon  # noqa: E402
from support.jupyter import jupyter, jupyter_env, wait_until_up  # noqa: E402
from support.schema import ROOT  # noqa: E402
from support.services import reserved_port  # noqa: E402
from support.system import Gate, as_nobody  # noqa: E402


@functools.cache
def has_full_root():
    """Root in an ordinary container cannot make namespaces."""
    probe = ["unshare", "--mount", "--net", "--pid", "--fork", "true"]
    return os.geteuid() == 0 and subprocess.run(probe, capture_output=True).returncode == 0


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("first"))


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


@pytest.fixture(scope="session")
def public_folder():
    """One that every user can enter, unlike pytest's."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def shared(public_folder):
    """A test's own folder, which every user can write."""
    folder = Path(tempfile.mkdtemp(dir=public_folder))
    folder.chmod(0o777)
    return folder


@pytest.fixture
def deep(tmp_path):
    """A folder with a path of 6,000 bytes below it, and there a file. Gives that file's path."""
    names = [f"{level:03}" * 10 for level in range(200)]
    fd = os.open(tmp_path, os.O_RDONLY)
    for name in ["deep", *names]:
        os.mkdir(name, dir_fd=fd)
        parent, fd = fd, os.open(name, os.O_RDONLY, dir_fd=fd)
        os.close(os.open("z", os.O_CREAT, dir_fd=parent))
        os.close(parent)
    with open(os.open("file", os.O_CREAT | os.O_WRONLY, dir_fd=fd), "w") as file:
        file.write("needle\n")
    os.close(fd)
    yield tmp_path.joinpath("deep", *names, "file")
    subprocess.run(["rm", "-rf", *tmp_path.iterdir()], check=True)


@pytest.fixture(scope="session")
def workload(public_folder):
    """The path of support/workload.c, built so that it runs in any root."""
    path = public_folder / "workload"
    source = ROOT / "test/support/workload.c"
    flags = ["-static", "-O1", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread"]
    subprocess.run(["cc", *flags, "-o", path, source], check=True)
    return str(path)


@pytest.fixture(scope="session")
def public_binary(public_folder):
    return shutil.copy(BINARY, public_folder)


@pytest.fixture
def unprivileged(start, public_binary):
    """Like `start`, for daemons that run as nobody."""

    def start_daemon(*flags, **options):
        options.setdefault("wrapper", as_nobody())
        return start(*flags, binary=public_binary, cwd="/", **options)

    return start_daemon


@pytest.fixture(scope="session")
def jupyter_server(public_folder):
    """The environment that leads a daemon to a running server."""
    folder = Path(tempfile.mkdtemp(dir=public_folder))
    with reserved_port() as port, jupyter(folder, port):
        wait_until_up(port)
        yield jupyter_env(folder, port)


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path / "gate")
    yield gate
    gate.close()
