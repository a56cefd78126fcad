"""Containers that are reached as a platform reaches them: over TCP, or with the runtime's exec."""

import ctypes
import json
import socket
from concurrent.futures import ThreadPoolExecutor

from artifacts import output

from support.client import Client
from support.containers import Container
from support.schema import ROOT
from support.system import PATIENCE, eventually

CLONE_NEWNET = 0x40000000
FOLDER = "/opt/opensandbox"
BOOTSTRAP = f"{FOLDER}/bootstrap.sh"
INJECTED = {BOOTSTRAP: ROOT / "packaging/bootstrap.sh", f"{FOLDER}/execd": ROOT / "dist/execd"}


class NamespaceClient(Client):
    def __init__(self, pid, address, headers):
        super().__init__(address, headers)
        self.namespace = f"/proc/{pid}/ns/net"

    def connect_inside(self):
        with open(self.namespace) as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        return socket.create_connection(self.address, PATIENCE)

    def connect(self):
        # Only this thread enters the namespace, and the socket stays in it.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self.connect_inside).result()


class Sandbox(Container):
    def pid(self):
        def running():
            assert self.process.poll() is None, "".join(self.whole_log())
            state = json.loads(self.control("state", self.name).stdout or "{}")
            return state.get("status") == "running" and state["pid"]

        return eventually(running)

    def api(self, host="127.0.0.2", port=44772, token=None):
        """The default host reaches a daemon on every address, but none on 127.0.0.1 alone."""
        self.wait_for_log("daemon.ready")
        headers = {"Host": "sandbox.test", **({"X-EXECD-ACCESS-TOKEN": token} if token else {})}
        if host == "127.0.0.1":
            del headers["Host"]
        return NamespaceClient(self.pid(), (host, port), headers)

    def listeners(self):
        self.wait_for_log("daemon.ready")
        return [line.split("=")[1].strip() for line in self.log if "daemon.listening" in line]

    def shell(self, script):
        self.pid()
        return output(*self.command("exec", self.name, "sh", "-ec", script), timeout=PATIENCE)

    def result(self):
        """Waits for the end, and returns the status and stdout."""
        return self.wait_for_exit(), self.stdout
