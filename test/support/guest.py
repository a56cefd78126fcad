"""An emulated machine with cgroup v2. One daemon in it takes orders, and runs those under test."""

import contextlib
import itertools
import json
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from . import initramfs
from .daemon import Watched
from .rootfs import EXECD, PATH, host_program, make_root
from .system import PATIENCE, eventually

# Where qemu's user network expects the guest. Only ports forwarded from loopback lead there.
ADDRESS = "10.0.2.15"
CONTROL_PORT = 7000
CONTROL_FLAGS = ("--cgroups", "off")


def daemon_args(port, flags):
    return [EXECD, "--listen", f"{ADDRESS}:{port}", "--allow-unauthenticated", *map(str, flags)]


# The first root is no mount of its own, which pivot_root and mount propagation need.
FIRST_INIT = """#!/bin/sh -e
mkdir /new
mount -t tmpfs -o mode=755 root /new
for entry in /*; do [ "$entry" = /new ] || cp -a "$entry" /new; done
exec switch_root /new /sbin/start
"""
SECOND_INIT = f"""#!/bin/sh -e
export PATH={PATH} HOME=/root
mkdir -p /proc /sys /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=0666 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
for module in /modules/*; do insmod "$module"; done
ip link set lo up
ip address add {ADDRESS}/24 dev eth0
ip link set eth0 up
set +e
sh -c 'echo $$ >/control.pid; exec "$@"' sh \\
    {shlex.join(daemon_args(CONTROL_PORT, CONTROL_FLAGS))}
echo "guest.exit status=$?"
reboot -f
"""


def in_cgroup(name):
    """A wrapper that makes this cgroup, offers it every controller, and runs the daemon in it."""
    return f"""
        cd /sys/fs/cgroup
        for part in {shlex.join(name.split("/"))}; do
            for controller in $(cat cgroup.controllers); do
                echo "+$controller" >cgroup.subtree_control
            done
            mkdir -p "$part"
            cd "$part"
        done
        echo $$ >cgroup.procs
        cd /
        exec "$@"
    """


def in_cgroup_namespace(name, setup=":"):
    """A wrapper that shows this cgroup as the root, as in a container. `setup` runs there."""
    inside = f"""
        umount /sys/fs/cgroup
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        {setup}
        exec "$@"
    """
    # util-linux's unshare, by its path: the shell prefers busybox's, which has no --cgroup.
    unshare = shlex.join(["/usr/bin/unshare", "--cgroup", "--mount", "sh", "-ec", inside, "sh"])
    return f'set -- {unshare} "$@"\n{in_cgroup(name)}'


class Guest(Watched):
    """A client of the controlling daemon, which runs as root in the root cgroup.

    Its log is the console. `files` go to `make_root`, and `modules` are loaded at boot.
    """

    def __init__(self, files=None, modules=(), memory_mib=512, cpus=1):
        self.daemons = []
        self.ports = itertools.count(CONTROL_PORT + 1)
        with contextlib.ExitStack() as undo:
            self.folder = Path(tempfile.mkdtemp(prefix="execd-test-"))
            undo.callback(shutil.rmtree, self.folder)
            self.pack(files or {}, modules)
            self.boot(memory_mib, cpus, undo)
            self.wait_for_log("daemon.ready")
            self.ask_qemu("qmp_capabilities")
            super().__init__(self.forward(CONTROL_PORT))
            self.undo = undo.pop_all()

    def pack(self, files, modules):
        loaded = initramfs.modules("virtio_pci", "virtio_net", *modules).items()
        own = {
            "/init": FIRST_INIT,
            "/sbin/start": SECOND_INIT,
            **{f"/modules/{i:02}-{name}.ko": content for i, (name, content) in enumerate(loaded)},
            **host_program("unshare"),
        }
        make_root(self.folder / "root", {**own, **files})
        initramfs.pack(self.folder / "root", self.folder / "initramfs")

    def boot(self, memory_mib, cpus, undo):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.settimeout(PATIENCE)
            self.monitor = undo.enter_context(ours.makefile("rw"))
            self.process = subprocess.Popen(
                [
                    "qemu-system-x86_64",
                    *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
                    *("-accel", "tcg", "-cpu", "max", "-smp", str(cpus), "-m", str(memory_mib)),
                    *("-kernel", initramfs.kernel(), "-initrd", self.folder / "initramfs"),
                    *("-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"),
                    *("-serial", "stdio"),
                    *("-chardev", f"socket,id=monitor,fd={theirs.fileno()}"),
                    *("-mon", "monitor,mode=control"),
                    *("-netdev", "user,id=net,restrict=on,ipv6=off"),
                    *("-device", "virtio-net-pci,netdev=net,romfile="),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                encoding="utf-8",
                errors="replace",
            )
        undo.callback(self.process.wait)
        undo.callback(self.process.kill)
        self.watch(self.process.stdout)

    def ask_qemu(self, command, arguments=None):
        print(json.dumps({"execute": command, "arguments": arguments or {}}), file=self.monitor)
        self.monitor.flush()
        # The greeting and events come on the same channel.
        while "return" not in (message := json.loads(self.monitor.readline())):
            assert "error" not in message, message
        return message["return"]

    def forward(self, port):
        """Returns an address on the host's loopback that leads to this port of the guest."""
        # Port 0 lets the kernel choose, so that parallel guests cannot collide.
        for line in (f"hostfwd_add tcp:127.0.0.1:0-{ADDRESS}:{port}", "info usernet"):
            table = self.ask_qemu("human-monitor-command", {"command-line": line})
        found = re.search(rf"HOST_FORWARD\]\s+\d+\s+127\.0\.0\.1\s+(\d+)\s+\S+\s+{port}\s", table)
        assert found, table
        return "127.0.0.1", int(found[1])

    def sh(self, script):
        """Runs a script as root under `sh -e`, and returns its output. It must succeed."""
        result = self.run({"argv": ["/bin/sh", "-ec", script]})
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def start(self, *flags, **options):
        """Starts a `GuestDaemon`, which `close` stops unless the test has."""
        self.daemons.append(GuestDaemon(self, *flags, **options))
        return self.daemons[-1]

    def close_daemons(self):
        """Closes every one, newest first, even if some fail."""
        with contextlib.ExitStack() as stack:
            while self.daemons:
                stack.callback(self.daemons.pop(0).close)

    def close(self):
        with self.undo:
            self.close_daemons()
            # The daemon may leave before it replies.
            stop = {"command": "kill $(cat /control.pid)"}
            with contextlib.closing(self.send("POST", "/v1/exec", stop)):
                self.wait_for_log("guest.exit")
            self.process.wait(PATIENCE)
            self.check_exit(int(re.search(r"guest.exit status=(\d+)", "".join(self.log))[1]))


class GuestDaemon(Watched):
    """`wrapper` is a script for `sh -e` that ends in `exec "$@"`. `pid` is the guest's.

    No process may outlive the daemon, unless `bystanders` says that the wrapper starts some.
    """

    def __init__(
        self,
        guest,
        *flags,
        wrapper='exec "$@"',
        bystanders=False,
        env=None,
        headers=None,
        ready=True,
    ):
        self.bystanders = bystanders
        self.guest = guest
        port = next(guest.ports)
        super().__init__(guest.forward(port), headers)
        argv = ["/bin/sh", "-ec", wrapper, "sh", *daemon_args(port, flags)]
        self.path = guest.spawn({"argv": argv, "env": env or {}})
        self.pid = self.record()["pid"]
        self.closed = False
        self.watch(self.follow_log())
        try:
            if ready:
                self.wait_for_log("daemon.ready")
        except BaseException:
            self.destroy()
            raise

    def record(self):
        return self.guest.get(self.path).json()

    def follow_log(self):
        pending = ""
        for event in self.guest.follow(self.path):
            if event["type"] == "stderr":
                *lines, pending = (pending + event["text"]).split("\n")
                yield from (f"{line}\n" for line in lines)

    def signal(self, number):
        """Signals the daemon alone, unless it has exited."""
        if self.record()["state"] != "exited":
            self.guest.run(f"kill -{int(number)} {self.pid}")

    def wait_for_exit(self):
        """Returns the status, 128 + N after a signal."""
        return self.guest.wait(self.path)["exit_code"]

    def destroy(self):
        """Also ends whatever the daemon or its wrapper has left behind."""
        self.closed = True
        self.guest.delete(self.path).json()

    def close(self):
        if self.closed:
            return
        try:
            self.reading.set()
            self.signal(signal.SIGTERM)
            self.check_exit(self.wait_for_exit())
            eventually(lambda: self.bystanders or not self.record()["tree_alive"])
        finally:
            self.destroy()
