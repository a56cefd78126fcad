"""The real binary, on a free loopback port."""

import os
import re
import signal
import subprocess
import threading
from pathlib import Path

from .client import Client
from .schema import ROOT
from .system import PATIENCE, birth, descendants

BINARY = str(Path(os.environ.get("TEST_EXECD", ROOT / "build/execd")).resolve())
# Where `make check` has left the tests' own programs.
BUILD = Path(os.environ.get("TEST_BUILD", Path(BINARY).parent))
LOOPBACK = ("--listen", "127.0.0.1:0")
# For tests of flat memory: ASan otherwise holds on to 256 MiB of freed blocks.
NO_QUARANTINE = {"ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"}


def environment(extra=None):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("EXECD_")}
    return {**kept, **(extra or {})}


def run_binary(*flags, env=None):
    """For runs that end by themselves."""
    return subprocess.run(
        [BINARY, *flags], env=environment(env), capture_output=True, text=True, timeout=PATIENCE
    )


def parse_address(text):
    if text.startswith("unix:"):
        return text.removeprefix("unix:")
    host, _, port = text.rpartition(":")
    return host.strip("[]"), int(port)


class Watched(Client):
    """A daemon whose log is read as it comes, wherever it runs."""

    def watch(self, lines):
        self.expected_status = 0
        self.log = []
        self.log_ended = False
        self.logged = threading.Condition()
        self.reading = threading.Event()
        self.reading.set()
        self.reader = threading.Thread(target=self.read_log, args=[lines], daemon=True)
        self.reader.start()

    def read_log(self, lines):
        try:
            for line in lines:
                self.reading.wait()
                with self.logged:
                    self.log.append(line)
                    self.logged.notify_all()
        finally:
            with self.logged:
                lines.close()
                self.log_ended = True
                self.logged.notify_all()

    def wait_for_log(self, text, patience=PATIENCE):
        def found():
            return any(text in line for line in self.log)

        with self.logged:
            self.logged.wait_for(lambda: found() or self.log_ended, patience)
            assert found(), f"no {text!r} in:\n{''.join(self.log[-40:])}"

    def whole_log(self):
        """After the exit."""
        self.reader.join(PATIENCE)
        return self.log

    def check_exit(self, status):
        report = "".join(self.whole_log()[-80:])
        assert status == self.expected_status, report
        assert not any("Sanitizer" in line or "runtime error" in line for line in self.log), report


class Daemon(Watched):
    def __init__(
        self, *flags, env=None, wrapper=(), listen=LOOPBACK, headers=None, binary=BINARY, **popen
    ):
        self.process = subprocess.Popen(
            [*wrapper, binary, *listen, *map(str, flags)],
            env=environment(env),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **popen,
        )
        self.pid = self.process.pid
        self.watch(self.process.stderr)
        self.wait_for_log("daemon.ready")
        found = re.findall(r"daemon.listening address=(.*)", "".join(self.log))
        self.addresses = [parse_address(text) for text in found]
        super().__init__(self.addresses[0], headers)

    def close(self):
        family = descendants(self.pid) if self.process.poll() is None else []
        born = {pid: birth(pid) for pid in family}
        self.reading.set()
        self.process.send_signal(signal.SIGTERM)
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        self.check_exit(status)
        assert not [pid for pid in family if born[pid] and birth(pid) == born[pid]]
