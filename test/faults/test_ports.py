"""Finding and reaching a service while calls fail."""

import contextlib
import socketserver
import threading

import pytest

from faults.box import check_close, upgrading
from faults.sweep import swept
from support.sockets import messages, websocket
from support.system import PATIENCE

BODY = bytes(range(256)) * 1000


class Echo(socketserver.StreamRequestHandler):
    """Answers a head and BODY with that body. It closes, so the daemon keeps no connection."""

    def handle(self):
        with contextlib.suppress(ConnectionError):
            while self.rfile.readline().strip():
                pass
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
            if len(body := self.rfile.read(len(BODY))) == len(BODY):
                self.wfile.write(head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))


@pytest.fixture
def box(box):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        box.port = server.server_address[1]
        server.daemon_threads = True
        yield box
        server.shutdown()


@swept("socket", "connect", "epoll_ctl")
def test_proxy(box):
    with box.trial() as client:
        assert client.post(f"/proxy/{box.port}/", BODY, checked=False).bytes() == BODY


@swept("socket", "connect")
def test_tunnel(box):
    with box.trial() as client:
        with upgrading():
            tunnel = websocket(client, f"/v1/ports/{box.port}/tunnel")
        tunnel.send(b"\r\n" + BODY)
        received = b"".join(messages(tunnel))
        check_close(tunnel)
        assert received.endswith(BODY + b"\r\n0\r\n\r\n")


@swept("socket", "pthread_create", cold=True)
def test_list(box):
    """An owner may be missing, as when the kernel hides it; a port may not."""
    with box.trial() as client:
        listed = {item["port"] for item in client.get("/v1/ports").json()["items"]}
        assert listed == {box.port, box.address[1]}


@swept("socket")
def test_wait(box):
    with box.trial() as client:
        assert client.get(f"/v1/ports/{box.port}", wait_ms=PATIENCE * 1000).json()["ready"]
