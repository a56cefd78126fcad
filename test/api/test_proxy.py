"""The proxy and the tunnel: with real services, and with a socket that a test plays by hand."""

import contextlib
import hashlib
import http.client
import json
import random
import shutil
import socket
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.server import serve

from support.client import Reply, read_all
from support.daemon import NO_QUARANTINE
from support.services import nginx, reserved_port
from support.sockets import BINARY, CLOSE, RawSocket, frame, messages, push_until_blocked, websocket
from support.system import MIB, PATIENCE, descriptors, eventually, resident_bytes

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Service:
    def __init__(self, listener):
        self.listener = listener
        self.port = listener.getsockname()[1]
        self.prefix = f"/proxy/{self.port}"
        self.tunnel = f"/v1/ports/{self.port}/tunnel"

    def accept(self):
        self.sock = self.listener.accept()[0]
        self.sock.settimeout(PATIENCE)
        return self.sock

    def take(self):
        """Accepts a connection, and returns the lines of its first head."""
        return read_head(self.accept())

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.close()


@pytest.fixture
def service():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        yield Service(listener)


def read_through(sock, ending):
    data = b""
    while not data.endswith(ending):
        data += (byte := sock.recv(1))
        assert byte, data
    return data


def read_head(sock):
    return read_through(sock, b"\r\n\r\n").decode("latin-1").split("\r\n")[:-2]


def ask(daemon, line, *headers, version="1.1"):
    sock = daemon.connect()
    head = [f"{line} HTTP/{version}", "Host: localhost:1", *headers, "", ""]
    sock.sendall("\r\n".join(head).encode("latin-1"))
    return sock


def ready_port(daemon, spec):
    """Of a server that picks its own."""
    name = daemon.spawn(spec).rpartition("/")[2]

    def own():
        items = daemon.get("/v1/ports").json()["items"]
        return [
            item for item in items if (item.get("process_id"), item["protocol"]) == (name, "tcp")
        ]

    return eventually(own)[0]["port"]


def test_request_is_untouched_but_for_its_hop(daemon, service):
    target = "/a%2Fb/../%zz//%00?q=a+b&&=%"
    hop = [
        "Connection: keep-alive, X-Hop",
        "X-Hop: 1",
        "TE: trailers",
        "Keep-Alive: 5",
        "Upgrade: x",
    ]
    kept = ["Cookie: a=1", "cookie: b=\xe9\t2", "X-Forwarded-Host: outer", "X-Empty: "]
    with ask(
        daemon, f"PROPFIND {service.prefix}{target}", *hop, *kept, "X-Forwarded-For: 10.0.0.1"
    ):
        assert service.take() == [
            f"PROPFIND {target} HTTP/1.1",
            "Host: localhost:1",
            *kept,
            "X-Forwarded-For: 10.0.0.1, 127.0.0.1",
            "X-Forwarded-Proto: http",
        ]
    with ask(daemon, f"GET /v1/ports/{service.port}/http?", "X-Forwarded-Prefix: /old"):
        assert service.take()[:-2] == [
            "GET /? HTTP/1.1",
            f"Host: localhost:{service.port}",
            "X-Forwarded-Host: localhost:1",
            f"X-Forwarded-Prefix: /v1/ports/{service.port}/http",
        ]


@pytest.mark.parametrize(
    ("sent", "passed"),
    [
        (["X-EXECD-ACCESS-TOKEN: secret", "Authorization: Bearer theirs"], [1]),
        (["authorization: bearer secret", "X-EXECD-ACCESS-TOKEN: theirs"], [1]),
        (["Authorization: Bearer secret", "X-EXECD-ACCESS-TOKEN: secret"] * 2, []),
    ],
)
def test_only_the_token_is_removed(start, service, sent, passed):
    daemon = start("--access-token", "secret")
    daemon.get(service.prefix, checked=False).error(401, "UNAUTHORIZED")
    with ask(daemon, f"GET {service.prefix}", *sent):
        assert service.take()[2:-2] == [sent[index] for index in passed]


def test_pages_are_kept_out_and_an_allowed_one_gets_one_rule(start, service):
    daemon = start("--allow-origin", "http://ours")
    daemon.get(service.prefix, headers={"Origin": "http://a"}, checked=False).error(
        403, "FORBIDDEN"
    )
    with ask(daemon, f"GET {service.prefix}", "Origin: http://ours") as sock:
        service.take()
        service.sock.sendall(b"HTTP/1.1 204 \r\nAccess-Control-Allow-Origin: *\r\n\r\n")
        assert read_head(sock) == ["HTTP/1.1 204 ", "Access-Control-Allow-Origin: *"]


@pytest.mark.parametrize(
    ("method", "reply"),
    [
        (
            "GET",
            b"302 Over There\r\nLocation: /b\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n"
            b"Content-Length: 0\r\n\r\n",
        ),
        ("HEAD", b"200 OK\r\nDate: then\r\nContent-Length: 12345\r\n\r\n"),
        ("HEAD", b"200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
        ("GET", b"204 No Content\r\n\r\n"),
        ("GET", b'304 Not Modified\r\nETag: "a"\r\n\r\n'),
        ("GET", b"103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 102 \r\n\r\n" + OK[:-2] + b"\0\xff"),
        ("POST", b"599 Odd\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"),
    ],
)
def test_replies_pass_exactly_and_both_connections_go_on(daemon, service, method, reply):
    reply = b"HTTP/1.1 " + reply
    with ask(daemon, f"{method} {service.prefix}") as sock:
        service.take()
        service.sock.sendall(
            reply.replace(b"\r\n", b"\r\nConnection: a\r\nA: 1\r\nKeep-Alive: 1\r\n", 1)
        )
        assert read_through(sock, reply) == reply
        sock.sendall(b"GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_head(sock)[0] == "HTTP/1.1 200 OK"


def test_events_pass_at_once_and_a_reply_may_end_by_closing(daemon, service):
    connection = daemon.send("GET", service.prefix)
    service.take()
    service.sock.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
    reply = connection.getresponse()
    for number in range(3):
        service.sock.sendall(event := b"data: %d\n\n" % number)
        assert reply.read(len(event)) == event
    service.sock.close()
    assert reply.read() == b""


@pytest.mark.parametrize(
    ("rest", "reset"),
    [
        (b"Content-Length: 9\r\n\r\npart", False),
        (b"Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n", False),
        (b"\r\npart", True),
    ],
)
@pytest.mark.parametrize("version", ["1.1", "1.0"])
def test_cut_reply_never_looks_whole(daemon, service, rest, reset, version):
    with ask(daemon, f"GET {service.prefix}", version=version) as sock:
        service.take()
        service.sock.sendall(b"HTTP/1.1 200 OK\r\n" + rest)
        reply = http.client.HTTPResponse(sock)
        reply.begin()
        assert reply.read(4) == b"part"
        service.reset() if reset else service.sock.close()
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            reply.read()


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"HTTP/1.1 200 OK\r\nA: ",
        b"SSH-2.0\r\n",
        b"HTTP/1.1 101 Unasked\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nA: " + b"a" * 70_000,
        b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (2**64 - 1),
    ],
    ids=range(7),
)
def test_bad_reply_is_502(daemon, service, reply):
    connection = daemon.send("GET", service.prefix)
    service.take()
    service.sock.sendall(reply)
    service.sock.close()
    answer = connection.getresponse()
    assert (answer.status, f"port {service.port}" in json.load(answer)["message"]) == (502, True)


@pytest.mark.parametrize("length", [2**63, 2**64 - 2, 2**64 - 1])
def test_absurd_length_is_not_passed_on(daemon, service, length):
    with ask(daemon, f"POST {service.prefix}", f"Content-Length: {length}") as sock:
        assert read_head(sock)[0] == "HTTP/1.1 400 Bad Request"


def test_head_of_many_headers(daemon, service):
    with ask(daemon, f"GET {service.prefix}") as sock:
        service.take()
        many = b"a:b\r\n" * 12_000
        service.sock.sendall(b"HTTP/1.1 204 \r\nConnection: x\r\n%bConnection: a\r\n\r\n" % many)
        assert read_head(sock) == ["HTTP/1.1 204 "]


@pytest.mark.parametrize(("version", "head"), [("1.0", b""), ("1.1", b"Content-Length: 9\r\n")])
def test_client_that_may_have_left_a_quiet_reply_is_cut_off(daemon, service, version, head):
    with ask(daemon, f"GET {service.prefix}", version=version) as sock:
        service.take()
        service.sock.sendall(b"HTTP/1.1 200 OK\r\n%b\r\npart" % head)
        read_through(sock, b"part")
        sock.shutdown(socket.SHUT_WR)
        assert service.sock.recv(1) == b""
        if not head:
            with pytest.raises(ConnectionResetError):
                sock.recv(1)


def test_closed_and_missing_ports(daemon):
    with reserved_port() as port:
        for path in (f"/proxy/{port}/a", f"/v1/ports/{port}/http"):
            reply = daemon.post(path, bytes(MIB), checked=False)
            assert f"port {port}" in reply.error(502, "BAD_GATEWAY")
        with pytest.raises(InvalidStatus, match="502"):
            websocket(daemon, f"/v1/ports/{port}/tunnel")
    for path in (
        "/proxy",
        "/proxy/",
        "/proxy/0/",
        "/proxy/example.com/",
        "/proxy/1@a/",
        "/v1/ports/1/tunnel",
    ):
        daemon.get(path, checked=False).error(400, "INVALID_ARGUMENT")


def test_request_body_streams_after_100_continue_and_a_cut_one_stays_cut(daemon, service):
    with ask(
        daemon, f"PUT {service.prefix}", "Transfer-Encoding: chunked", "Expect: 100-continue"
    ) as sock:
        assert service.take()[-1] == "Transfer-Encoding: chunked"
        assert read_head(sock) == ["HTTP/1.1 100 Continue"]
        sock.sendall(b"2\r\nab\r\n")
        assert read_through(service.sock, b"ab\r\n") == b"2\r\nab\r\n"
    assert read_all(service.sock) == b""


def test_early_refusal_reaches_a_client_that_is_still_sending(daemon, service):
    with ask(daemon, f"PUT {service.prefix}", "Content-Length: 999999999") as sock:
        service.take()
        service.sock.sendall(b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n")
        sock.sendall(bytes(MIB))
        assert read_head(sock)[0] == "HTTP/1.1 413 No"


@pytest.mark.parametrize("kind", ["proxy", "tunnel"])
def test_back_pressure_both_ways(start, service, kind):
    daemon = start(env=NO_QUARANTINE)
    before = resident_bytes(daemon.pid)
    if kind == "proxy":
        sock = ask(daemon, f"PUT {service.prefix}", "Content-Length: 999999999")
        service.accept().sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    else:
        sock = RawSocket(daemon, service.tunnel).sock
        service.accept()
    with sock:
        assert push_until_blocked(sock, frame(BINARY, bytes(MIB)), 200 * MIB)
        assert push_until_blocked(service.sock, bytes(MIB), 200 * MIB)
        assert resident_bytes(daemon.pid) - before < 8 * MIB


def test_connection_is_used_again_and_a_get_survives_its_closing(daemon, service):
    first = daemon.send("GET", service.prefix)
    service.take()
    service.sock.sendall(OK)
    assert first.getresponse().read() == b"ok"
    first.request("GET", f"{service.prefix}/again")
    # On a slow machine the daemon has given the connection up by now.
    if service.sock.recv(999):
        service.sock.close()
    assert service.take()[0] == "GET /again HTTP/1.1"
    service.sock.sendall(OK)
    assert first.getresponse().read() == b"ok"


def test_own_port_is_served_in_place(start):
    daemon = start("--access-token", "secret", "--max-connections", 4)
    port = daemon.address[1]
    nested = f"/proxy/{port}/v1/ports/{port}/http" * 500
    assert daemon.get(f"{nested}/ping", checked=False).bytes() == b""
    assert daemon.get(nested, checked=False).bytes().startswith(b"execd")
    daemon.get(f"/proxy/{port}/v1/processes", checked=False).error(401, "UNAUTHORIZED")
    daemon.headers = {"X-EXECD-ACCESS-TOKEN": "secret"}
    reply = daemon.post(f"{nested}/v1/exec", {"command": "echo hi"}, checked=False, format="raw")
    assert reply.bytes() == b"hi\n"


def test_python_http_server(daemon, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/名 x").write_bytes(content := random.Random(1).randbytes(3 * MIB))
    port = ready_port(
        daemon, {"argv": [sys.executable, "-m", "http.server", "0", "--bind", "127.0.0.1"]}
    )
    moved = daemon.get(f"/proxy/{port}/folder", checked=False)
    assert (moved.status, moved.headers["Location"]) == (301, "/folder/")
    assert daemon.get(f"/proxy/{port}/folder/%E5%90%8D%20x", checked=False).bytes() == content


@pytest.mark.root
def test_nginx(daemon, tmp_path):
    content = random.Random(2).randbytes(40 * MIB)
    before = descriptors(daemon.pid)
    with nginx(tmp_path, "location = /id { return 200 $connection; }") as port:
        assert daemon.put(f"/proxy/{port}/file", iter([content] * 2), checked=False).status == 201
        reply = daemon.get(f"/proxy/{port}/file", checked=False)
        assert hashlib.sha256(reply.body).digest() == hashlib.sha256(content * 2).digest()
        cached = {"If-None-Match": reply.headers["ETag"]}
        assert daemon.get(f"/proxy/{port}/file", headers=cached, checked=False).bytes(304) == b""
        with ThreadPoolExecutor(8) as pool:
            used = set(
                pool.map(
                    lambda _: daemon.get(f"/proxy/{port}/id", checked=False).bytes(), range(1000)
                )
            )
        assert len(used) < 100
        eventually(lambda: descriptors(daemon.pid) <= before)


def test_websocket_server(daemon):
    def echo(connection):
        for message in connection:
            connection.send(message)
            if message == "bye":
                connection.close(4000, "as asked")

    with serve(echo, "127.0.0.1", 0, subprotocols=["chat"], max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = websocket(
            daemon, f"/proxy/{server.socket.getsockname()[1]}/", subprotocols=["chat"]
        )
        for message in ("名", random.Random(3).randbytes(MIB // 2), "bye"):
            client.send(message)
            assert client.recv(PATIENCE) == message
        assert list(messages(client)) == []
        assert (client.subprotocol, client.close_code) == ("chat", 4000)


def test_any_upgrade_with_bytes_behind_both_heads_and_a_half_close(daemon, service):
    with ask(daemon, f"GET {service.prefix}", "Connection: upgrade", "Upgrade: tcp") as sock:
        sock.sendall(b"early")
        assert service.take()[-2:] == ["Connection: Upgrade", "Upgrade: tcp"]
        service.sock.sendall(b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: tcp\r\n\r\nfirst")
        assert read_head(sock) == ["HTTP/1.1 101 Go", "Upgrade: tcp", "Connection: Upgrade"]
        sock.shutdown(socket.SHUT_WR)
        assert read_all(service.sock) == b"early"
        service.sock.sendall(b" last")
        service.sock.close()
        assert read_all(sock) == b"first last"


def test_redis_through_the_tunnel(daemon, tmp_path):
    # One program, which goes by its name.
    (tmp_path / "redis-server").symlink_to(shutil.which("redis-check-rdb"))
    with reserved_port() as port:
        argv = ["./redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        daemon.spawn({"id": "redis", "argv": argv})
        assert daemon.get(f"/v1/ports/{port}", process_id="redis", wait_ms=PATIENCE * 1000).json()[
            "ready"
        ]
    value = random.Random(4).randbytes(5 * MIB)
    bulk = b"$%d\r\n%b\r\n" % (len(value), value)
    with websocket(daemon, f"/v1/ports/{port}/tunnel") as tunnel:
        tunnel.send(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + bulk)
        tunnel.send(b"GET k\r\nQUIT\r\n")
        assert b"".join(tunnel) == b"+OK\r\n" + bulk + b"+OK\r\n"


def test_tunnel_delivers_all_before_either_close(daemon, service):
    data = random.Random(5).randbytes(8 * MIB)
    with RawSocket(daemon, service.tunnel) as raw, ThreadPoolExecutor() as pool:
        pool.submit(raw.sock.sendall, frame(BINARY, data) + frame(CLOSE, (1000).to_bytes(2)))
        assert read_all(service.accept()) == data
        pool.submit(lambda sock=service.sock: (sock.sendall(data), sock.close()))
        *parts, last = raw.frames()
        assert (b"".join(part for _, part in parts) == data, last) == (True, (CLOSE, b"\x03\xe8"))
    with RawSocket(daemon, service.tunnel) as raw:
        service.accept().shutdown(socket.SHUT_WR)
        assert raw.close_code() == 1000
        raw.sock.sendall(frame(BINARY, b"late") + frame(CLOSE))
        assert read_all(service.sock) == b"late"


def test_tunnel_waits_for_a_service_that_reads_late(daemon, service):
    service.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    with RawSocket(daemon, service.tunnel) as raw:
        raw.sock.sendall(frame(BINARY, bytes(100_000)) + frame(CLOSE))
        assert daemon.run("sleep 2.5")["success"]
        service.accept().sendall(b"progress")
        assert read_all(service.sock) == bytes(100_000)
        assert next(raw.frames()) == (BINARY, b"progress")


def test_tunnel_says_a_reset_and_leaves_a_service_that_stays(daemon, service):
    with RawSocket(daemon, service.tunnel) as raw:
        service.accept()
        service.reset()
        assert raw.close_code() == 1011
    with RawSocket(daemon, service.tunnel) as raw:
        raw.send(CLOSE)
        assert raw.close_code() == 1000


def test_shutdown_cuts_streams_and_tunnels(daemon, service):
    connection = daemon.send("GET", service.prefix)
    service.take()
    service.sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    reply = connection.getresponse()
    with RawSocket(daemon, service.tunnel) as raw:
        daemon.process.terminate()
        assert raw.close_code() == 1001
    with pytest.raises(http.client.IncompleteRead):
        reply.read()


@pytest.mark.slow
def test_chromium_devtools(start, tmp_path):
    headers = {"Authorization": "Bearer secret", "Host": "sandbox.example"}
    daemon = start("--access-token", "secret", headers=headers, env={"HOME": str(tmp_path)})
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-background-networking --no-proxy-server"
    )
    rules = "--host-resolver-rules='MAP * ~NOTFOUND'"
    port = ready_port(daemon, f"chromium {flags} {rules} --remote-debugging-port=0 about:blank")
    assert daemon.get(f"/proxy/{port}/json/version", checked=False).status == 500
    prefix = f"/v1/ports/{port}/http"
    version = json.loads(daemon.get(f"{prefix}/json/version", checked=False).bytes())
    del daemon.headers["Host"]
    with websocket(
        daemon, prefix + version["webSocketDebuggerUrl"].partition(str(port))[2]
    ) as devtools:
        devtools.send(json.dumps({"id": 1, "method": "Browser.getVersion"}))
        assert json.loads(devtools.recv(PATIENCE))["result"]["product"] == version["Browser"]


def test_what_a_service_sends_on_an_idle_connection_is_no_reply(daemon):
    with socket.create_server(("127.0.0.1", 0)) as server, contextlib.ExitStack() as kept_open:
        server.settimeout(PATIENCE)
        path = f"/proxy/{server.getsockname()[1]}/"
        for body in (b"1", b"2"):
            request = daemon.send("GET", path)
            service = kept_open.enter_context(server.accept()[0])
            service.recv(65536)
            service.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n" + body)
            assert Reply(request, "GET", path, False).bytes() == body
            service.sendall(b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n")
