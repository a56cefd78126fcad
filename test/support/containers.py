"""The static binary as PID 1 of a container, under runc or gVisor."""

import contextlib
import errno
import functools
import json
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

from . import oci
from .daemon import Watched
from .rootfs import EXECD, make_folder, make_root
from .system import PATIENCE, eventually, in_mount_namespace

SOCKET_FOLDER = "/run/execd"


class Container(Watched):
    """`files` and `bare` go to `make_root`, and unknown options to `oci.configuration`.

    `wrapper` is put before the binary. `ready=False` is for a daemon that may never listen.
    `args` replaces the whole command line. `base` is a root to lay the container's files over,
    which stays as it is.
    `root` is the container's root folder, as the host sees it; with `base`, only what differs.
    """

    runtime = ("runc",)

    def __init__(
        self,
        *flags,
        files=None,
        bare=False,
        mounts=(),
        wrapper=(),
        headers=None,
        ready=True,
        args=None,
        base=None,
        stdin=subprocess.DEVNULL,
        **options,
    ):
        with contextlib.ExitStack() as undo:
            # Not pytest's tmp_path, which can be too long for a socket's address.
            self.folder = Path(tempfile.mkdtemp(prefix="execd-test-"))
            undo.callback(shutil.rmtree, self.folder)
            self.name = self.folder.name
            self.root = self.folder / "rootfs"
            make_root(self.root, files, bare or bool(base))
            make_folder(self.root / SOCKET_FOLDER.lstrip("/"))
            sockets = self.folder / "sockets"
            make_folder(sockets, 0o777)
            super().__init__(str(sockets / "api"), headers)

            listen = f"unix:{SOCKET_FOLDER}/api"
            args = args or [*wrapper, EXECD, "--listen", listen, *map(str, flags)]
            mounts = [*mounts, oci.bind(sockets, SOCKET_FOLDER)]
            config = self.configuration(args, mounts=mounts, **options)
            (self.folder / "config.json").write_text(json.dumps(config))

            self.launch(base, stdin)
            undo.callback(self.destroy)
            if ready:
                self.wait_for_log("daemon.ready")
            self.undo = undo.pop_all()

    def configuration(self, args, **options):
        return oci.configuration(self.name, args, **options)

    def command(self, *args):
        return [*self.runtime, "--root", self.folder / "state", *args]

    def control(self, *args):
        return subprocess.run(self.command(*args), capture_output=True, text=True, timeout=PATIENCE)

    @functools.cached_property
    def pid(self):
        """Of PID 1, as the host sees it."""
        return eventually(
            lambda: json.loads(self.control("state", self.name).stdout or "{}").get("pid")
        )

    def overlay(self, base):
        work = self.folder / "overlay"
        work.mkdir()
        layers = f"lowerdir={base},upperdir={self.root},workdir={work}"
        mount = ["mount", "-t", "overlay", "-o", layers, "overlay", str(self.root)]
        return in_mount_namespace(shlex.join(mount))

    def launch(self, base, stdin):
        wrapper = self.overlay(base) if base else []
        self.process = subprocess.Popen(
            [*wrapper, *self.command("run", "--bundle", self.folder, self.name)],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        self.watch(self.process.stderr)
        self.stdout = ""
        self.collector = threading.Thread(target=self.collect_stdout, daemon=True)
        self.collector.start()

    def collect_stdout(self):
        with self.process.stdout as lines:
            for line in lines:
                self.stdout += line

    def signal(self, number):
        """Signals PID 1, unless it has exited."""
        # The runtime records the start a moment after PID 1 may have logged that it is ready.
        eventually(
            lambda: (
                self.process.poll() is not None
                or self.control("kill", self.name, str(int(number))).returncode == 0
            )
        )

    def wait_for_exit(self):
        """Returns PID 1's status, 128 + N after a signal. `stdout` is then complete."""
        status = self.process.wait(PATIENCE)
        self.collector.join(PATIENCE)
        return status

    def destroy(self):
        """The runtime cleans up after a container that ends; this is for one that does not."""
        if self.process.poll() is None:
            self.control("kill", self.name, "KILL")
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            self.process.kill()
            self.process.wait()
        self.control("delete", "--force", self.name)

    def close(self):
        with self.undo:
            self.reading.set()
            self.signal(signal.SIGTERM)
            self.check_exit(self.wait_for_exit())


class Gvisor(Container):
    """With gVisor's own network stack, which has only loopback. It has no cgroups.

    Unless /tmp has files in it, gVisor mounts a tmpfs there, on a bare or read-only root too.
    """

    # With --host-uds=create the daemon could bind its socket, but not stat it.
    runtime = ("runsc", "--ignore-cgroups", "--network=none", "--host-uds=all", "--oci-seccomp")

    def __init__(self, *flags, **options):
        assert not {"memory", "pids"} & set(options), "nothing would enforce these limits"
        assert set(options.get("refuse", {}).values()) <= {errno.EPERM}, "gVisor gives only EPERM"
        super().__init__(*flags, **{"cgroups": None, **options})
