"""Looks at processes from outside, and lets a test decide when a command goes on."""

import contextlib
import os
import select
import time
from pathlib import Path

PATIENCE = 60
MIB = 1 << 20


class Gate:
    """A FIFO. `gate.wait` is a shell command that blocks until `gate.open()`."""

    def __init__(self, path):
        os.mkfifo(path)
        self.fd = os.open(path, os.O_RDWR)
        self.wait = f"read -r _ <'{path}'"

    def open(self):
        os.write(self.fd, b"\n")

    def close(self):
        os.close(self.fd)


def eventually(condition):
    """For the few states that announce themselves by no event."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def stat(pid):
    """The fields of /proc/PID/stat from the state on, or None."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def exists(pid):
    return stat(pid) is not None


def birth(pid):
    """Its start time, which tells it from a later process with the same pid; or None."""
    fields = stat(pid)
    return fields and fields[19]


def wait_for_exit(pid):
    with contextlib.suppress(ProcessLookupError):
        fd = os.pidfd_open(pid)
        ready = select.select([fd], [], [], PATIENCE)[0]
        os.close(fd)
        assert ready, f"process {pid} lives on"


def descendants(pid):
    children = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and (fields := stat(name)):
            children.setdefault(int(fields[1]), []).append(int(name))
    found = list(children.get(pid, []))
    for member in found:
        found.extend(children.get(member, []))
    return found


def status(pid, key):
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        name, _, value = line.partition(":")
        if name == key:
            return int(value.split()[0])
    raise KeyError(key)


def resident_bytes(pid):
    return status(pid, "VmRSS") * 1024


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def open_files(pid):
    """What each descriptor leads to."""
    found = []
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(os.readlink(fd))
    return found


def spilled_bytes(pid):
    """Disk blocks behind the unlinked files that the process holds."""
    total = 0
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if int(fd.name) > 2 and os.readlink(fd).endswith("(deleted)"):
                total += fd.stat().st_blocks * 512
    return total


def in_mount_namespace(setup):
    """A wrapper that runs the daemon after `setup`, with mounts of its own."""
    return ["unshare", "--mount", "sh", "-c", f'{setup} && exec "$0" "$@"']


def in_network_namespace(setup="true"):
    return ["unshare", "--net", "sh", "-c", f'ip link set lo up && {setup} && exec "$0" "$@"']


def as_nobody():
    return ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all"]


def without_ptrace():
    """As a container's root is."""
    return ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
