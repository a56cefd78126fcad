"""RFC 6455 in both roles. The server's is tested through /attach on `cat`."""

import base64
import contextlib
import random
import socket
import subprocess
import threading

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.server import serve

from support.daemon import BUILD, NO_QUARANTINE
from support.node import node
from support.sockets import (
    BINARY,
    CLOSE,
    KEY,
    PING,
    PONG,
    TEXT,
    Attachment,
    RawSocket,
    frame,
    push_until_blocked,
    websocket,
)
from support.system import MIB, PATIENCE, descriptors, eventually, resident_bytes

CAT = {"argv": ["cat"], "stdin_open": True}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": KEY,
}


@pytest.fixture
def cat(daemon):
    return daemon.spawn(CAT)


def test_messages_of_every_size_and_kind_and_in_fragments(daemon, cat):
    rng = random.Random(1)
    attachment = Attachment(daemon, cat)
    sent = b""
    for size in (0, 1, 125, 126, 65535, 65536, 3 * MIB):
        attachment.send(data := rng.randbytes(size))
        attachment.send(text := "é名" * (size // 5))
        sent += data + text.encode()
    attachment.send(iter([b"one", b"", b"two"]))
    attachment.wait_until(lambda: len(attachment.output) >= len(sent) + 6)
    assert attachment.output == sent + b"onetwo"
    assert attachment.socket.ping(b"there?").wait(PATIENCE)
    attachment.socket.close(4321, "enough")
    assert attachment.socket.close_code == 4321


def test_control_frames_between_fragments_and_frames_behind_the_handshake(daemon, cat):
    first = frame(TEXT, b"\xe5", final=False) + frame(PING, b"p") + frame(PONG, b"unasked")
    with RawSocket(daemon, f"{cat}/attach", first=first) as raw:
        for byte in frame(0, b"\x90\x8d"):
            raw.sock.sendall(bytes([byte]))
        seen = {BINARY: b"", PONG: b""}
        for opcode, data in raw.frames():
            seen[opcode] += data
            if seen == {BINARY: "名".encode(), PONG: b"p"}:
                break
        raw.send(CLOSE)
        assert list(raw.frames()) == [(CLOSE, b"")]


@pytest.mark.parametrize(
    ("data", "code"),
    [
        pytest.param(frame(TEXT, b"a", masked=False), 1002, id="unmasked"),
        pytest.param(frame(TEXT, b"a", reserved=4), 1002, id="reserved bit"),
        pytest.param(frame(3), 1002, id="opcode 3"),
        pytest.param(frame(11), 1002, id="opcode 11"),
        pytest.param(frame(0, b"a"), 1002, id="continues nothing"),
        pytest.param(frame(TEXT, final=False) + frame(TEXT), 1002, id="nested"),
        pytest.param(frame(PING, final=False), 1002, id="ping in fragments"),
        pytest.param(frame(PING, bytes(126)), 1002, id="long ping"),
        pytest.param(frame(CLOSE, b"\x03"), 1002, id="half a code"),
        pytest.param(frame(CLOSE, (1006).to_bytes(2)), 1002, id="reserved code"),
        pytest.param(frame(CLOSE, b"\x03\xe8\xff"), 1007, id="bad reason"),
        pytest.param(frame(TEXT, b"\xed\xa0\x80"), 1007, id="surrogate"),
        pytest.param(frame(TEXT, b"\xc0", final=False), 1007, id="invalid at once"),
        pytest.param(frame(TEXT, b"\xe5\x90"), 1007, id="cut short"),
        pytest.param(frame(BINARY, length=16 * MIB + 1), 1009, id="too large"),
        pytest.param(frame(BINARY, length=1 << 63), 1009, id="top bit"),
        pytest.param(
            frame(BINARY, b"ab", final=False) + frame(0, length=16 * MIB - 1), 1009, id="in sum"
        ),
    ],
)
def test_faults_close_with_their_code_and_leave_the_process(daemon, cat, data, code):
    with RawSocket(daemon, f"{cat}/attach") as raw:
        raw.sock.sendall(data)
        assert raw.close_code() == code
        assert raw.receive() is None
    assert daemon.post(f"{cat}/stdin", b"x").status == 204


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"Upgrade": "h2c"}, "WebSocket"),
        ({"Connection": "keep-alive"}, "WebSocket"),
        ({"Sec-WebSocket-Version": "8"}, "Version"),
        ({"Sec-WebSocket-Key": "c2hvcnQ="}, "Key"),
    ],
)
def test_bad_handshakes(daemon, cat, change, named):
    reply = daemon.get(f"{cat}/attach", headers={**UPGRADE, **change})
    assert named in reply.error(400, "INVALID_ARGUMENT")
    assert reply.headers["Sec-WebSocket-Version"] == ("13" if named == "Version" else None)


def test_refusals_come_before_the_upgrade(daemon, cat):
    daemon.get("/v1/processes/none/attach", headers=UPGRADE).error(404, "NOT_FOUND")
    daemon.get(f"{cat}/attach", headers=UPGRADE, offset=1).error(400, "INVALID_ARGUMENT")
    daemon.get(f"{cat}/attach", headers={**UPGRADE, "Origin": "http://a"}).error(403, "FORBIDDEN")


def test_token_as_a_subprotocol(start):
    def offer(token):
        return ["bearer." + base64.urlsafe_b64encode(token).decode().rstrip("="), "execd"]

    daemon = start("--access-token", "s3cr?t>>", headers={"Authorization": "Bearer s3cr?t>>"})
    path = daemon.spawn(CAT) + "/attach"
    assert websocket(daemon, path).subprotocol is None
    daemon.headers = {}
    assert websocket(daemon, path, subprotocols=offer(b"s3cr?t>>")).subprotocol == "execd"
    for wrong in (["execd"], offer(b"guess"), offer(b"s3cr?t>>\0"), ["bearer.!"]):
        with pytest.raises(InvalidStatus, match="401"):
            websocket(daemon, path, subprotocols=wrong)
    headers = {"Sec-WebSocket-Protocol": offer(b"s3cr?t>>")[0]}
    daemon.get("/v1/processes", headers=headers).error(401, "UNAUTHORIZED")


def test_silent_peer_is_pinged_and_dropped_and_one_that_answers_stays(start):
    daemon = start("--stall-timeout-ms", 2000)
    path = daemon.spawn(CAT)
    alive = Attachment(daemon, path)
    with RawSocket(daemon, f"{path}/attach") as raw:
        assert list(iter(raw.receive, None)) == [(PING, b"")] * 3
    alive.send(b"still here")
    alive.expect(b"still here")


@pytest.mark.slow
def test_first_ping_comes_by_default(daemon, cat):
    with RawSocket(daemon, f"{cat}/attach") as raw:
        assert raw.receive() == (PING, b"")


def test_peer_that_never_answers_the_close_is_dropped(start):
    daemon = start("--stall-timeout-ms", 500)
    with RawSocket(daemon, daemon.spawn("true") + "/attach") as raw:
        list(raw.frames())
    daemon.wait_for_log("websocket.peer_dropped")


def test_input_that_nobody_reads_is_held_back_and_its_sender_is_not_dead(start, gate):
    daemon = start("--stall-timeout-ms", 500, env=NO_QUARANTINE)
    path = daemon.spawn({"command": f"{gate.wait}; head -c 1000000 | wc -c", "stdin_open": True})
    before = resident_bytes(daemon.pid)
    with RawSocket(daemon, f"{path}/attach") as raw:
        assert push_until_blocked(raw.sock, frame(BINARY, bytes(MIB)), 200 * MIB)
        assert resident_bytes(daemon.pid) - before < 8 * MIB
        assert not any("dropped" in line for line in daemon.log)
        gate.open()
        assert daemon.read_until(path, "\n") == "1000000\n"


@pytest.mark.parametrize(
    "provocation", [frame(PING, bytes(125)), frame(TEXT, b"{}")], ids=["ping", "json"]
)
def test_answers_that_nobody_reads_do_not_pile_up(start, provocation):
    daemon = start(env=NO_QUARANTINE)
    path = daemon.spawn(CAT)
    before = resident_bytes(daemon.pid)
    with RawSocket(daemon, f"{path}/attach", control="true") as raw:
        push_until_blocked(raw.sock, provocation * 1000, 40 * MIB)
        assert resident_bytes(daemon.pid) - before < 8 * MIB


def test_collected_messages_share_the_budget_of_requests(start):
    daemon = start("--max-buffered-bytes", MIB)
    with RawSocket(daemon, daemon.spawn(CAT) + "/attach", control="true") as raw:
        raw.send(TEXT, b" " * (2 * MIB))
        assert raw.close_code() == 1013
    assert daemon.run({"command": "wc -c", "stdin": "x" * 900_000})["stdout"] == "900000\n"


def test_shutdown_ends_with_the_exit_and_waits_for_no_answer(daemon, cat):
    attachment = Attachment(daemon, cat, control="true")
    with RawSocket(daemon, f"{cat}/attach") as raw:
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE) == 0
        assert raw.close_code() == 1000
    attachment.finish()
    assert attachment.events[-1]["reason"] == "killed"


@pytest.mark.root
def test_sockets_leave_no_descriptors(daemon, cat):
    before = descriptors(daemon.pid)
    for _ in range(50):
        websocket(daemon, f"{cat}/attach").close()
        with RawSocket(daemon, f"{cat}/attach") as raw:
            raw.send(BINARY, length=10)
    eventually(lambda: descriptors(daemon.pid) <= before)


@pytest.mark.slow
def test_node_as_the_client(daemon, cat):
    url = "ws://{}:{}{}/attach?control=true".format(*daemon.address, cat)
    assert node("ws.cjs", "client", url).wait(PATIENCE) == 0


def run_client(port, patience_ms=PATIENCE * 1000):
    command = [BUILD / "test/support/websocket_client", f"127.0.0.1:{port}", str(patience_ms)]
    return subprocess.check_output(command, text=True, timeout=PATIENCE)


def against(handler):
    """Returns how the client ended, and what the server's handler returned."""
    returned, done = [], threading.Event()

    def handle(connection):
        try:
            returned.append(handler(connection))
        finally:
            done.set()

    with serve(handle, "127.0.0.1", 0, max_size=None, max_queue=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ending = run_client(server.socket.getsockname()[1])
        assert done.wait(PATIENCE)
    return ending, *returned


def test_client_echoes_and_answers_pings():
    rng = random.Random(2)
    sent = [b"", "名" * 50, *(rng.randbytes(size) for size in (126, 65536, *[3 * MIB] * 5))]

    def converse(connection):
        echoed = []
        for message in [*sent, iter(["frag", "ments"])]:
            connection.send(message)
            echoed.append(connection.recv(PATIENCE))
        ponged = connection.ping().wait(PATIENCE)
        connection.close(4002)
        return echoed == [*sent, "fragments"], ponged, connection.close_code

    assert against(converse) == ("closed: 4002\n", (True, True, 4002))


@pytest.mark.parametrize(
    ("data", "ending", "code"),
    [
        (frame(TEXT, b"close", masked=False), "closed: 4000", 4000),
        (frame(BINARY, masked=False, length=4 * MIB + 1), "failed: ", 1009),
        (frame(BINARY), "failed: ", 1002),
    ],
    ids=["asked", "too large", "masked"],
)
def test_client_closes(data, ending, code):
    def provoke(connection):
        connection.socket.sendall(data)
        with contextlib.suppress(ConnectionClosed):
            list(connection)
        return connection.protocol.close_rcvd.code

    result = against(provoke)
    assert (result[0][: len(ending)], result[1]) == (ending, code)


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (b"HTTP/1.1 403 No\r\nContent-Length: 2\r\n\r\nno", "status 403"),
        (b"HTTP/1.1 101 Yes\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", "is wrong"),
        (b"SSH-2.0\r\n", "bad HTTP reply"),
        (b"", "stalled"),
    ],
)
def test_client_refuses_what_is_no_websocket(reply, why):
    def answer():
        with listener.accept()[0] as sock, contextlib.suppress(ConnectionError):
            sock.sendall(reply)
            while sock.recv(4096):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        assert why in run_client(listener.getsockname()[1], PATIENCE * 1000 if reply else 200)


@pytest.mark.slow
def test_node_as_the_server():
    with node("ws.cjs", "server", stdout=subprocess.PIPE) as server:
        assert run_client(int(server.stdout.readline())) == "closed: 4002\n"
        assert server.wait(PATIENCE) == 0
