"""The faulty daemon in its jail, and what must hold after each trial."""

import contextlib
import http.client
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from websockets.exceptions import ConnectionClosed, InvalidMessage, InvalidStatus

from faults.plan import Plan
from support.client import Client, read_all
from support.daemon import Daemon
from support.files import populate
from support.system import PATIENCE, descendants, wait_for_exit

JAIL = Path(__file__).with_name("jail.sh")
UNSHARE = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
# Those that do not blame the request, or claim something about the sandbox that is not so.
HONEST_STATUSES = (422, 429, 500, 502, 507)
CUT_OFF = (ConnectionError, http.client.IncompleteRead, ConnectionClosed, InvalidMessage)
# Its standard three, the socket to the daemon and a signalfd.
KEEPER_DESCRIPTORS = 5
# An eventfd for each pool of threads, and a spill file for each store of logs.
MADE_ON_FIRST_USE = {r"\[eventfd]": 3, r"/other/.*\(deleted\)$": 2}


class Refused(Exception):
    """The daemon has said that it could not do it."""


def accepted(reply):
    if reply.status < 400:
        return reply
    error = reply.json(reply.status)
    assert reply.status in HONEST_STATUSES, error
    raise Refused(error)


@contextlib.contextmanager
def upgrading():
    try:
        yield
    except InvalidStatus as refusal:
        if refusal.response.status_code not in HONEST_STATUSES:
            raise
        raise Refused(refusal) from None


def check_close(websocket):
    """1006 stands for a connection that has ended with no close."""
    if websocket.close_code != 1000:
        assert websocket.close_code in (1006, 1011, 1013)
        raise Refused(websocket.close_code)


class Caller(Client):
    """Its requests raise Refused for an error."""

    def __init__(self, address):
        super().__init__(address)
        self.sockets = []

    def connect(self):
        self.sockets.append(super().connect())
        return self.sockets[-1]

    def hang_up(self):
        """On whatever a refusal has left open."""
        while self.sockets:
            with self.sockets.pop() as sock, contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def request(self, *args, **options):
        return accepted(super().request(*args, **options))


class Box(Daemon):
    """`work` and `other` are paths for the daemon; `seen` turns them into ones for the test."""

    def __init__(self, folder):
        self.work, self.other = folder / "work", folder / "other"
        self.trials = 0
        self.refusal = None
        (folder / "plan").touch()
        self.start()

    def start(self):
        """After `close`, a new daemon goes on with the same plan."""
        folder = self.work.parent
        super().__init__(
            *("--state-dir", self.other / "state"),
            env={"FAULT_PLAN": str(folder / "plan"), "TMPDIR": str(self.other)},
            wrapper=[*UNSHARE, JAIL, folder],
            stdout=subprocess.DEVNULL,
        )
        _, self.pid = descendants(self.process.pid)
        self.root = Path(f"/proc/{self.pid}/root")
        self.plan = Plan.open(folder / "plan")
        self.caller = Caller(self.address)
        self.inner_pid = re.search(r"daemon.ready .* pid=(\d+)", "".join(self.log))[1]
        self.own_descriptors = len(self.lasting_descriptors())

    def seen(self, path):
        return self.root / path.relative_to("/")

    def fill(self, files):
        """Leaves only these in a folder under `work`, and returns that."""
        tree = self.work / "tree"
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.seen(tree))
        populate(self.seen(tree), {"./": "", **files})
        return tree

    def descriptors(self, pid):
        folder = f"{self.root}/proc/{pid}/fd"
        return [os.readlink(f"{folder}/{fd}") for fd in os.listdir(folder)]

    def lasting_descriptors(self):
        """The daemon's, less the few that it makes on first use and then keeps."""
        found = self.descriptors(self.inner_pid)
        for pattern, most in MADE_ON_FIRST_USE.items():
            for target in [target for target in found if re.search(pattern, target)][:most]:
                found.remove(target)
        return found

    def others(self):
        """All processes but the jail's shell and the daemon, with their names."""
        pids = set(filter(str.isdigit, os.listdir(self.root / "proc"))) - {"1", self.inner_pid}
        return {pid: (self.root / "proc" / pid / "comm").read_text().strip() for pid in pids}

    def leftovers(self):
        """One idle keeper may stay, and the daemon's socket to it."""
        try:
            others = self.others()
            if list(others.values()) not in ([], ["execd-keeper"]):
                return f"processes are left: {others}"
            if len(found := self.lasting_descriptors()) != self.own_descriptors + len(others):
                return f"the daemon began with {self.own_descriptors} descriptors, and has {found}"
            for pid in others:
                if len(found := self.descriptors(pid)) != KEEPER_DESCRIPTORS:
                    return f"the keeper has {found}"
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return "something is still ending"
        return None

    def settle(self, early=lambda: False):
        """Closing a descriptor announces itself by no event, so this polls."""
        deadline, pause = time.monotonic() + PATIENCE, 0.0002
        while (left := self.leftovers()) and not early():
            assert time.monotonic() < deadline, left
            assert not self.log_ended, "the daemon has died"
            time.sleep(pause := min(pause * 1.5, 0.02))

    def serves(self):
        with self.connect() as sock:
            sock.sendall(b"GET /ping HTTP/1.0\r\n\r\n")
            return read_all(sock).startswith(b"HTTP/1.1 200 ")

    @contextlib.contextmanager
    def trial(self, *made):
        """
        Gives a client, and has one call fail meanwhile. A refusal or a cut-off reply ends the block
        early. `made` are paths of the API to delete afterwards, if they exist.
        """
        self.trials += 1
        self.refusal = None
        self.plan.arm(self.trials)
        try:
            yield self.caller
            # What the daemon does after its reply has its turn too.
            if not made:
                self.settle(early=lambda: self.plan.fired)
        except (Refused, *CUT_OFF) as refusal:
            if not self.plan.fired:
                raise
            self.refusal = repr(refusal)
        finally:
            self.plan.disarm()
        self.caller.hang_up()
        assert self.serves()
        for path in made:
            reply = self.delete(path, checked=False)
            assert reply.status in (200, 204, 404), reply.body
            reply.close()
        self.settle()

    def dismiss_keeper(self):
        """So that the next command has to start one."""
        for pid in descendants(self.pid):
            os.kill(pid, signal.SIGKILL)
            wait_for_exit(pid)
        self.settle()

    def close(self):
        """The sanitizers report leaked memory at the exit, of the daemon and of each keeper."""
        self.plan.disarm()
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        self.check_exit(status)
