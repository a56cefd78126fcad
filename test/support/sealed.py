"""A container for requests that nobody has read: nothing that they do outlasts it, or leaves it."""

import os
from pathlib import Path

from . import oci
from .containers import SOCKET_FOLDER, Container
from .network import network_of
from .rootfs import EXECD
from .system import MIB

PORT = 44772
MEMORY_BYTES = 256 * MIB
PIDS = 256
TMPFS_BYTES = 64 * MIB
CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETPCAP", "SETUID")
# Bits 0, 1, 3 and 5 to 8.
CAPABILITY_MASK = 0b111101011


class Sealed(Container):
    """It is reached by TCP on its own loopback, since a socket's folder would be the host's."""

    def __init__(self, *flags, **options):
        super().__init__(
            args=[EXECD, "--listen", f"127.0.0.1:{PORT}", *flags],
            mounts=[oci.tmpfs("/tmp", "nodev", "mode=1777", f"size={TMPFS_BYTES}")],
            read_only=True,
            cgroups=None,
            capabilities=CAPABILITIES,
            memory=MEMORY_BYTES,
            pids=PIDS,
            **options,
        )
        self.address = ("127.0.0.1", PORT)

    def configuration(self, args, **options):
        config = super().configuration(args, **options)
        mounts = [each for each in config["mounts"] if each["destination"] != SOCKET_FOLDER]
        # The modes and owners of most files in /proc are shared with the host.
        proc = oci.mount("proc", "/proc", *oci.INERT, "ro")
        config["mounts"] = [proc if each["type"] == "proc" else each for each in mounts]
        config["process"]["cwd"] = "/tmp"
        return config

    def connect(self):
        with network_of(self.pid):
            return super().connect()


def mounts_of(pid):
    """(device, place, options, type) of each."""
    for line in Path(f"/proc/{pid}/mountinfo").read_text().splitlines():
        fields = line.split()
        yield fields[2], fields[4], fields[5].split(","), fields[fields.index("-") + 1]


def cgroup_limit(pid, controller, name, name_in_v2):
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    paths = dict(line.split(":", 2)[1:] for line in lines)
    if controller in paths:
        text = Path(f"/sys/fs/cgroup/{controller}{paths[controller]}/{name}").read_text()
    else:
        text = Path(f"/sys/fs/cgroup{paths['']}/{name_in_v2}").read_text()
    return float(text.replace("max", "inf"))


def leaks(pid):
    """Names each way in which the process is not sealed, going by what the kernel says of it."""
    found = []
    for kind in ("pid", "mnt", "net", "ipc", "uts"):
        if os.readlink(f"/proc/{pid}/ns/{kind}") == os.readlink(f"/proc/self/ns/{kind}"):
            found.append(f"shares the {kind} namespace")
    for line in Path(f"/proc/{pid}/net/dev").read_text().splitlines()[2:]:
        if (interface := line.partition(":")[0].strip()) != "lo":
            found.append(f"has the interface {interface}")

    if os.path.samefile(f"/proc/{pid}/root", "/"):
        found.append("shares the root")
    of_host = {device for device, *_ in mounts_of("self")}
    for device, place, options, kind in mounts_of(pid):
        if "ro" in options:
            continue
        if device in of_host or kind not in ("tmpfs", "devpts"):
            found.append(f"can write {place}")
            continue
        room = os.statvfs(f"/proc/{pid}/root{place}")
        if kind == "tmpfs" and not 0 < room.f_blocks * room.f_frsize <= TMPFS_BYTES:
            found.append(f"can fill {place}")

    if cgroup_limit(pid, "memory", "memory.limit_in_bytes", "memory.max") > MEMORY_BYTES:
        found.append("has no bound on memory")
    if cgroup_limit(pid, "pids", "pids.max", "pids.max") > PIDS:
        found.append("has no bound on pids")
    bounding = Path(f"/proc/{pid}/status").read_text().partition("CapBnd:")[2].split()[0]
    if int(bounding, 16) & ~CAPABILITY_MASK:
        found.append("has more capabilities")
    return found
