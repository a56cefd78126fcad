"""A stand-in for OpenSandbox's lifecycle server, which tells the SDKs where the daemon is."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

SANDBOX = {
    "id": "s1",
    "status": {"state": "Running"},
    "createdAt": "2026-01-01T00:00:00Z",
    "entrypoint": ["sh"],
}


class Lifecycle(BaseHTTPRequestHandler):
    def reply(self, status, value=None):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps(value).encode() if value else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.reply(200, self.server.endpoint if "/endpoints/" in self.path else SANDBOX)

    def do_POST(self):
        if self.path == "/v1/sandboxes":
            self.reply(202, SANDBOX)
        else:
            self.reply(204)

    def do_DELETE(self):
        self.reply(204)

    def log_message(self, *_):
        pass


@pytest.fixture(params=["open", "token"])
def domain(request, start, tmp_path):
    """The stand-in's address, in front of a daemon without or with a token."""
    token = "secret" if request.param == "token" else ""
    daemon = start(env={"EXECD_ENVS": str(tmp_path / "new/.env"), "EXECD_ACCESS_TOKEN": token})
    with ThreadingHTTPServer(("127.0.0.1", 0), Lifecycle) as server:
        server.endpoint = {
            "endpoint": "{}:{}".format(*daemon.address),
            "headers": {"X-EXECD-ACCESS-TOKEN": token} if token else {},
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield "{}:{}".format(*server.server_address)
        server.shutdown()
