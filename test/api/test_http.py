"""The protocol itself, over bare sockets."""

import contextlib
import io
import json
import random
import re
import resource
import socket
import subprocess

import pytest
from openapi_spec_validator import validate

from support.client import Client, raw_post, read_all
from support.daemon import run_binary
from support.schema import OPENAPI
from support.system import MIB, descriptors, eventually, stat

HOST = b"Host: localhost\r\n"
PING = b"GET /ping HTTP/1.1\r\n" + HOST + b"\r\n"
EXEC = b"POST /v1/exec HTTP/1.1\r\n" + HOST
CHUNKED = b"Transfer-Encoding: chunked\r\n"


def exchange(daemon, request):
    with daemon.connect() as sock:
        sock.sendall(request)
        sock.shutdown(socket.SHUT_WR)
        return read_all(sock)


def statuses(data):
    return [int(status) for status in re.findall(rb"(?m)^HTTP/1\.1 (\d+) ", data)]


def last_json(data):
    return json.loads(data.rpartition(b"\r\n\r\n")[2])


def test_connection_serves_many_requests_errors_included(daemon):
    connection = daemon.connection()
    sock = connection.sock
    for path, status in [("/v1/exec", 200), ("/nope", 404), ("/v1/exec?format=raw", 200)] * 2:
        connection.request("POST", path, b'{"command":"echo hi"}')
        response = connection.getresponse()
        response.read()
        assert response.status == status
    assert connection.sock is sock


def test_pipelined_replies_keep_their_order(daemon):
    requests = (
        raw_post("/v1/exec", "sleep .2; echo 1") + PING * 500 + raw_post("/v1/exec", "echo 2")
    )
    data = exchange(daemon, requests)
    assert statuses(data) == [200] * 502
    assert re.findall(rb'"stdout":"(\d)', data) == [b"1", b"2"]


@pytest.mark.parametrize("seed", range(5))
def test_request_may_arrive_in_any_pieces(daemon, seed):
    rng = random.Random(seed)
    body = io.BytesIO(json.dumps({"command": "echo 名"}, ensure_ascii=False).encode())
    request = EXEC + CHUNKED + b"Empty:\r\nSpaces:  a  \r\n\r\n"
    while part := body.read(rng.randint(1, 9)):
        request += b"%x;x=y\r\n%s\r\n" % (len(part), part)
    wire = io.BytesIO(request + b"0\r\nOrigin: trailer\r\n\r\n" + raw_post("/v1/exec", "echo 名"))
    with daemon.connect() as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while part := wire.read(rng.randint(1, 1 + seed * 3)):
            sock.sendall(part)
            daemon.get("/ping", checked=False).close()  # the loop has turned, so the part was read
        sock.shutdown(socket.SHUT_WR)
        assert read_all(sock).count('"stdout":"名\\n"'.encode()) == 2


def test_100_continue_comes_only_if_the_body_is_wanted(daemon):
    head, _, body = raw_post("/v1/exec", "true", b"Expect: 100-continue\r\n").partition(b"\r\n\r\n")
    with daemon.connect() as sock:
        sock.sendall(head + b"\r\n\r\n")
        assert sock.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(body)
        assert statuses(sock.recv(9999)) == [200]
    with daemon.connect() as sock:
        sock.sendall(EXEC + b"Expect: 100-continue\r\nContent-Length: 99999999\r\n\r\n")
        assert statuses(read_all(sock)) == [413]


def test_head_has_the_headers_and_no_body(daemon):
    path = daemon.spawn("echo hi; sleep 999")
    targets = ["/", "/nope", f"{path}/output?follow=true"]
    heads = b"".join(b"HEAD %s HTTP/1.1\r\n%s\r\n" % (target.encode(), HOST) for target in targets)
    *replies, rest = exchange(daemon, heads + PING).split(b"\r\n\r\n")
    assert ([statuses(reply) for reply in replies], rest) == ([[200], [404], [200], [200]], b"")
    assert b"Content-Length: %d" % len(daemon.get("/").body) in replies[0]


def test_http_1_0_gets_a_stream_without_chunks(daemon):
    request = b'POST /v1/exec?format=raw HTTP/1.0\r\nContent-Length: 20\r\n\r\n{"command":"echo a"}'
    with daemon.connect() as sock:
        sock.sendall(request)
        assert read_all(sock).partition(b"\r\n\r\n")[2] == b"a\n"


def test_absolute_target_and_ignored_upgrade(daemon):
    upgrade = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
    first = raw_post("http://localhost:1/v1/exec?wait_ms=9999", "true", upgrade)
    assert statuses(exchange(daemon, first + PING)) == [200, 200]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01\x02\x00\x01\x00", 400),
        (b"GET /ping HTTP/2.0\r\n" + HOST + b"\r\n", 400),
        (b"GET /ping HTTP/1.1\r\n\r\n", 400),
        (b"GET /ping HTTP/1.1\r\n" + HOST + HOST + b"\r\n", 400),
        (b"GET /ping HTTP/1.1\r\n" + HOST + b"A: b\r\n c\r\n\r\n", 400),
        (b"GET /ping HTTP/1.1\r\n" + HOST + b": b\r\n\r\n", 400),
        (b"GET /ping HTTP/1.1\r\n" + HOST + b"A : b\r\n\r\n", 400),
        (b"GET /ping HTTP/1.1\r\n" + HOST + b"A: \0\r\n\r\n", 400),
        (EXEC + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}", 400),
        (EXEC + b"Content-Length: -2\r\n\r\n{}", 400),
        (EXEC + b"Content-Length: 2\r\n" + CHUNKED + b"\r\n0\r\n\r\n", 400),
        (EXEC + CHUNKED + b"\r\nzz\r\n", 400),
        (EXEC + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501),
        (b"GET /" + b"a" * 70000 + b" HTTP/1.1\r\n" + HOST + b"\r\n", 413),
        (b"GET /ping HTTP/1.1\r\n" + b"A: b\r\n" * 20000, 413),
    ],
    ids=lambda value: repr(value)[-45:],
)
def test_malformed_request_gets_one_error_and_nothing_after_it_runs(daemon, request_bytes, status):
    data = exchange(daemon, request_bytes + PING)
    assert statuses(data) == [status]
    assert last_json(data)["message"]


def test_header_limit_is_exact(daemon):
    def sized(size):
        return PING[:-2] + b"A: " + b"a" * (size - len(PING) - 5) + b"\r\n\r\n"

    assert statuses(exchange(daemon, sized(65536) + sized(65537))) == [200, 413]
    assert exchange(daemon, sized(65537).replace(b"GET", b"HEAD")).endswith(b"\r\n\r\n")


def test_unknown_route_and_method(daemon):
    assert "GET /v1/nope" in daemon.get("/v1/nope").error(404, "NOT_FOUND")
    reply = daemon.request("PUT", "/v1/processes")
    reply.error(405, "METHOD_NOT_ALLOWED")
    assert reply.headers["Allow"] == "POST, GET, HEAD"


@pytest.mark.parametrize("chunked", [False, True])
def test_early_error_reaches_a_client_that_sends_everything_first(daemon, chunked):
    def body():
        return iter([b" " * MIB] * 40) if chunked else b" " * (40 * MIB)

    assert "--max-body-bytes" in daemon.post("/v1/exec", body()).error(413, "TOO_LARGE")
    daemon.post("/nope", body()).error(404, "NOT_FOUND")


def test_body_limit_is_exact_and_values_are_limited(daemon):
    assert daemon.post("/v1/exec", b'{"command":"true"}'.ljust(16 * MIB)).json()["success"]
    daemon.post("/v1/exec", b'{"command":"true"}'.ljust(16 * MIB + 1)).error(413, "TOO_LARGE")
    assert "values" in daemon.post("/v1/exec", {"argv": [""] * 200_000}).error(413, "TOO_LARGE")


def test_bodies_share_a_budget_that_spares_small_requests(start):
    daemon = start("--max-buffered-bytes", MIB)
    large = b'{"command":"true"}'.ljust(600_000)
    with daemon.connect() as hog:
        hog.sendall(EXEC + b"Content-Length: 999999\r\n\r\n" + large)
        eventually(lambda: queued_bytes(daemon) == 0)
        assert "--max-buffered-bytes" in daemon.post("/v1/exec", large).error(429, "BUSY")
        assert daemon.run("true")["success"]
    eventually(lambda: daemon.post("/v1/exec", large).status == 200)
    daemon.post("/v1/exec", large.ljust(2 * MIB)).error(413, "TOO_LARGE")


def queued_bytes(daemon):
    """Bytes on their way to or from the daemon's port."""
    port = f":{daemon.address[1]:04X}"
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table if port in line]
    return sum(int(size, 16) for row in rows for size in row[4].split(":"))


def test_unread_replies_share_a_budget(start):
    daemon = start("--max-buffered-bytes", 16 * MIB)
    daemon.run({"id": "a", "command": "#" + "x" * (15 * MIB)}, checked=False)
    stalled = [daemon.get("/v1/processes/a") for _ in range(3)]
    daemon.wait_for_log("http.reader_dropped unread_bytes=")
    assert stalled[-1].json()["id"] == "a"


def test_slow_header_and_stalled_body_time_out_but_an_idle_connection_stays(start):
    daemon = start("--header-timeout-ms", 2000, "--stall-timeout-ms", 2000)
    with contextlib.ExitStack() as stack:
        idle, silent, slow, stalled = (stack.enter_context(daemon.connect()) for _ in range(4))
        idle.sendall(PING + b"\r\n")
        idle.recv(999)
        slow.sendall(PING[:-1])
        stalled.sendall(EXEC + b"Content-Length: 9\r\n\r\n{")
        assert read_all(silent) == b""
        assert "--header-timeout-ms" in last_json(read_all(slow))["message"]
        assert "--stall-timeout-ms" in last_json(read_all(stalled))["message"]
        idle.sendall(PING)
        assert statuses(idle.recv(999)) == [200]


def test_connection_limit_refuses_when_all_are_busy(start):
    daemon = start("--max-connections", 3)
    busy = [daemon.post("/v1/exec", {"command": "sleep 999"}, format="raw") for _ in range(3)]
    assert "--max-connections" in daemon.get("/ping").error(429, "BUSY")
    busy.pop().close()
    eventually(lambda: daemon.get("/ping").status == 200)


def test_idle_connections_make_way(start):
    daemon = start("--max-connections", 2, "--header-timeout-ms", 999000)
    with daemon.connect() as oldest, daemon.connect():
        eventually(lambda: daemon.get("/ping").status == 200)
        assert read_all(oldest) == b""


def cpu_ticks(pid):
    return sum(map(int, stat(pid)[11:13]))


@pytest.mark.root
def test_running_out_of_descriptors_neither_spins_nor_kills(start):
    daemon = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)))
    path = daemon.spawn("sleep 999")
    # Its request is begun, because an idle connection would be closed to make room.
    body = b'{"command":"true"}'
    control = daemon.send("POST", "/v1/exec", None, {"Content-Length": str(len(body))})

    def answer():
        response = control.getresponse()
        return response.status, json.load(response)

    with contextlib.ExitStack() as stack:
        for _ in range(60):
            sock = stack.enter_context(daemon.connect())
            sock.sendall(f"GET {path}?wait_ms=999000 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        daemon.wait_for_log("http.accept_failed")
        control.send(body)
        status, error = answer()
        assert (status, error["code"]) == (429, "BUSY")
        before = cpu_ticks(daemon.pid)
        control.request("GET", f"{path}?wait_ms=1000")
        assert answer()[0] == 200
        assert cpu_ticks(daemon.pid) - before < 30, "a spinning loop takes all it can get"
    control.close()
    eventually(lambda: descriptors(daemon.pid) < 15)
    assert daemon.run("echo ok")["stdout"] == "ok\n"


def test_unix_and_ipv6_listeners(start, tmp_path):
    daemon = start("--listen", f"unix:{tmp_path}/sock", "--listen", "[::1]:0")
    assert (tmp_path / "sock").stat().st_mode & 0o777 == 0o600
    assert [Client(a).run("echo hi")["stdout"] for a in daemon.addresses] == ["hi\n"] * 3
    curl = ["curl", "-sf", "--unix-socket", tmp_path / "sock", "http://any/v1/processes"]
    assert len(json.loads(subprocess.check_output(curl))["items"]) == 3
    local = Client(daemon.addresses[1])
    reply = local.post("/v1/exec", {"command": "sleep 999"}, format="raw")
    reply.close()
    assert local.wait("/v1/processes/" + reply.headers["Execd-Process-Id"])["reason"] == "killed"


def test_served_description_is_valid_and_has_this_version(daemon):
    served = daemon.get("/v1/openapi.json").json()
    assert served == OPENAPI
    validate(served)
    assert run_binary("--version").stdout == f"execd {served['info']['version']}\n"
