"""A daemon behind a stand-in for OpenSandbox's lifecycle server, which says where it is."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sdk.clients import AsyncClient, SyncClient

EXECD_PORT, EGRESS_PORT = 44772, 18080
SANDBOX = {
    "id": "s1",
    "status": {"state": "Running"},
    "createdAt": "2026-01-01T00:00:00Z",
    "entrypoint": ["sh"],
}


class StandIn(BaseHTTPRequestHandler):
    """Also plays what lives beside the daemon: the egress sidecar, and an application."""

    def answer(self, body):
        if port := re.search(r"/endpoints/(\d+)", self.path):
            return 200, self.server.endpoint(int(port[1]))
        match self.command, self.path.partition("?")[0].split("/")[1:]:
            case "POST", ["v1", "sandboxes"]:
                return 202, SANDBOX
            case "POST", ["v1", "sandboxes", _, "resume"]:
                return 202, None
            case "POST", ["v1", "sandboxes", _, "renew-expiration"]:
                return 200, json.loads(body)
            case "GET", ["v1", "sandboxes", _]:
                return 200, SANDBOX
            case _, ["policy"]:
                return 200, self.server.change_policy(self.command, json.loads(body or "[]"))
            case _, ["echo", *_]:
                token = self.headers["X-EXECD-ACCESS-TOKEN"]
                return 200, {"path": self.path, "body": body.decode(), "token": token}
        return 204, None

    def serve(self):
        status, value = self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        body = json.dumps(value).encode() if value else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass


class Platform(ThreadingHTTPServer):
    def __init__(self, daemon, proxied, token):
        super().__init__(("127.0.0.1", 0), StandIn)
        self.daemon, self.proxied, self.token = daemon, proxied, token
        self.rules = []

    def endpoint(self, port):
        host, own = self.daemon.address
        port = {EXECD_PORT: own, EGRESS_PORT: self.server_port}.get(port, port)
        prefix = f"/proxy/{port}" if self.proxied or port != own else ""
        headers = {"X-EXECD-ACCESS-TOKEN": self.token} if self.token else {}
        return {"endpoint": f"{host}:{own}{prefix}", "headers": headers}

    def change_policy(self, method, items):
        if method == "PATCH":
            self.rules += items
        elif method == "DELETE":
            self.rules = [rule for rule in self.rules if rule["target"] not in items]
        return {"status": "ok", "policy": {"defaultAction": "deny", "egress": self.rules}}


@pytest.fixture
def daemon_env():
    """A module overrides this to give the daemon more variables."""
    return {}


@pytest.fixture(params=["direct-open", "direct-token", "proxied-open", "proxied-token"])
def platform(request, start, tmp_path, daemon_env):
    """Docker's bridge network puts even the daemon's own port under /proxy."""
    route, access = request.param.split("-")
    token = "secret" if access == "token" else ""
    env = {"EXECD_ENVS": str(tmp_path / "new/.env"), "EXECD_ACCESS_TOKEN": token, **daemon_env}
    with Platform(start(env=env), route == "proxied", token) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def domain(platform):
    """The stand-in's address."""
    return "{}:{}".format(*platform.server_address)


@pytest.fixture(params=[SyncClient, AsyncClient], ids=["sync", "async"])
def client(request, domain, monkeypatch, tmp_path):
    # Nothing here uses TLS, and loading the usual certificates would take most of a test's time.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with request.param(domain) as made:
        yield made


@pytest.fixture
def sandbox(client):
    return client.connect()
