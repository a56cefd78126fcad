"""The OpenSandbox dialect's sessions and terminals."""

import base64
import json
import uuid

import pytest
from websockets.exceptions import InvalidStatus

from support.client import numbers, take_until, text_of, without_pings
from support.sockets import messages, websocket
from support.system import exists


def new_session(daemon, body=None):
    return daemon.post("/session", body).json()["session_id"]


def run(daemon, session, command, **fields):
    events = daemon.post(f"/session/{session}/run", {"command": command, **fields}).events()
    return list(without_pings(events))


def test_session_keeps_exports_and_the_directory_only(start, tmp_path):
    (tmp_path / "envs").write_text("SEED=a/b")
    daemon = start(env={"EXECD_ENVS": "envs"})
    session = new_session(daemon, {"cwd": "$SEED"})
    assert uuid.UUID(session).version == 4
    first, *rest, last = run(daemon, session, "pwd; echo err >&2; export A='1 名'; B=2; f() { :; }")
    assert (first["type"], first["text"]) == ("init", session)
    assert text_of(rest) == f"{tmp_path}/a/b\nerr\n"
    assert (last["type"], "exit_code" in last) == ("execution_complete", False)

    error = run(daemon, session, "export PS1=x; cd /usr; exit 7")[-1]["error"]
    assert (error["ename"], error["evalue"]) == ("CommandExecError", "7")
    command = "echo $PWD $SEED $A ${B-no} ${PS1-no} $(type -t f)"
    assert text_of(run(daemon, session, command)) == "/usr a/b 1 名 no no\n"


def test_run_cwd_is_expanded_with_the_sessions_variables_and_sticks(daemon, tmp_path):
    folder = tmp_path / 'it\'s "名"\n$x'
    folder.mkdir()
    session = new_session(daemon)
    run(daemon, session, 'export LC_ALL=C D="$(printf %s "$PWD"/it*)"')
    run(daemon, session, "true", cwd="${D}")
    assert text_of(run(daemon, session, "pwd")) == f"{folder}\n"
    for cwd in ("/no/such", "$UNDEFINED"):
        reply = daemon.post(f"/session/{session}/run", {"command": "true", "cwd": cwd})
        assert cwd.lstrip("$") in reply.error(400, "INVALID_REQUEST_BODY")


def test_timeout_disconnect_and_a_large_state_leave_the_session_as_it_was(start):
    daemon = start("--max-session-bytes", 100_000)
    session = new_session(daemon)
    error = run(daemon, session, "export A=1; sleep 999", timeout=100)[-1]["error"]
    assert (error["ename"], "timeout" in error["evalue"]) == ("RuntimeError", True)
    reply = daemon.post(f"/session/{session}/run", {"command": "export A=2; echo up; sleep 999"})
    take_until(reply.events(), "up\n")
    reply.close()
    events = run(daemon, session, "export A=$(printf %0100000d 0)")
    assert "--max-session-bytes" in text_of(events, "stderr")
    assert text_of(run(daemon, session, "echo ${A-none}")) == "none\n"


@pytest.mark.parametrize("route", ["/session/{}", "/command?id={}"])
def test_deleting_a_session_kills_what_it_started(daemon, route):
    session = new_session(daemon)
    job = int(text_of(run(daemon, session, "sleep 999 & echo $!")))
    events = daemon.post(f"/session/{session}/run", {"command": "echo up; sleep 999"}).events()
    take_until(events, "up\n")
    queued = daemon.post(f"/session/{session}/run", {"command": "echo never"}).events()
    assert next(queued)["text"] == session
    assert daemon.delete(route.format(session)).bytes() == b""
    assert not exists(job)
    assert [list(each)[-1]["error"]["evalue"] for each in (events, queued)] == ["-1", "-1"]
    daemon.delete(f"/session/{session}").error(404, "CONTEXT_NOT_FOUND")
    daemon.post(f"/session/{session}/run", {"command": "true"}).error(404, "CONTEXT_NOT_FOUND")


@pytest.mark.parametrize(
    ("endings", "texts"),
    [("keep", ["a\r", "\n", "\n", "b\r", "c"]), ("strip", ["a", "b\rc"])],
)
def test_session_lines(start, endings, texts):
    daemon = start("--line-endings", endings)
    for command in (
        r"printf 'a\r\n\nb\rc'",
        r"for s in 'a\r' '\n\nb\r' c; do printf $s; sleep .05; done",
    ):
        events = run(daemon, new_session(daemon), command)
        assert [event["text"] for event in events if event["type"] == "stdout"] == texts


@pytest.mark.root
@pytest.mark.parametrize("route", ["/session", "/pty"])
def test_making_the_directory_obeys_the_policy(start, shared, route):
    (shared / "in").mkdir(mode=0o777)
    (shared / "policy").write_text(json.dumps({"write_paths": [str(shared / "in")]}))
    daemon = start("--policy", shared / "policy")
    assert daemon.post(route, {"cwd": f"{shared}/in/a/b"}).status in (200, 201)
    assert "denied" in daemon.post(route, {"cwd": f"{shared}/out"}).error(500, "RUNTIME_ERROR")
    assert ((shared / "in/a/b").is_dir(), (shared / "out").exists()) == (True, False)


class Pty:
    """One connection. `data` holds what has come on each channel."""

    def __init__(self, daemon, path, **options):
        self.socket = websocket(daemon, f"{path}/ws", **options)
        self.incoming = messages(self.socket)
        self.data = {1: b"", 2: b"", 3: b""}
        self.replayed_from = None
        self.connected = self.next_event()

    def take(self, message):
        channel, data = message[0], message[1:]
        if channel == 3:
            offset, data = int.from_bytes(data[:8]), data[8:]
            if self.replayed_from is None:
                self.replayed_from = offset
            assert offset == self.replayed_from + len(self.data[3])
        self.data[channel] += data

    def next_event(self):
        while isinstance(message := next(self.incoming), bytes):
            self.take(message)
        return message

    def expect(self, text, channel=1):
        while text not in self.data[channel]:
            self.take(next(self.incoming))

    def send(self, **message):
        self.socket.send(json.dumps(message))

    def close_code(self):
        assert list(self.incoming) == []
        return self.socket.close_code


def new_pty(daemon, body=None):
    return "/pty/" + daemon.post("/pty", body).json(201)["session_id"]


def refusal(daemon, path, **options):
    with pytest.raises(InvalidStatus) as refused:
        websocket(daemon, f"{path}/ws", **options)
    return refused.value.response.status_code, json.loads(refused.value.response.body)["code"]


def test_pty_runs_a_shell(daemon, tmp_path):
    path = new_pty(daemon, {"cwd": "made/here"})
    name = path.rpartition("/")[2]
    assert (tmp_path / "made/here").is_dir()
    assert daemon.get(path).json() == {"session_id": name, "running": False, "output_offset": 0}
    pty = Pty(daemon, path)
    assert pty.connected == {
        "type": "connected",
        "session_id": name,
        "mode": "pty",
        "role": "holder",
    }
    pty.socket.send(b"\0echo $PWD $TERM $(stty size) $0\n")
    pty.expect(f"{tmp_path}/made/here xterm-256color 24 80 bash".encode())
    pty.send(type="resize", cols=100, rows=30)
    pty.send(type="stdin", data="sh -c 'stty size; exec sleep 999'\n", unknown=1)
    pty.expect(b"30 100")
    pty.send(type="signal", signal="SIGINT")
    for message, answer in ({"type": "ping"}, "pong"), ({"type": "dance"}, "error"):
        pty.send(**message)
        assert (event := pty.next_event())["type"] == answer
    assert event["code"] == "INVALID_FRAME"
    pty.socket.send(iter([b"\0ex", b"it"]))
    pty.socket.send(b"\0\n")
    assert (pty.next_event(), pty.close_code()) == ({"type": "exit", "exit_code": 130}, 1000)
    status = daemon.get(path).json()
    assert (status["running"], status["output_offset"]) == (False, len(pty.data[1]))


def test_pipe_mode_and_a_holder_that_loses_nothing(start):
    daemon = start("--max-log-bytes", 1000)
    pty = Pty(daemon, new_pty(daemon, {"command": "seq 500000; test -t 0 || echo pipe >&2"}), pty=0)
    assert (pty.connected["mode"], pty.next_event()["exit_code"]) == ("pipe", 0)
    assert pty.data == {1: numbers(500_000).encode(), 2: b"pipe\n", 3: b""}


def test_replay_takeover_and_viewers(daemon):
    path = new_pty(daemon, {"command": "stty -echo; echo up; exec cat"})
    assert refusal(daemon, path, mode="viewer") == (409, "VIEWER_REQUIRES_RUNNING_SESSION")
    first = Pty(daemon, path)
    first.expect(b"up\r\n")
    assert refusal(daemon, path) == (409, "ALREADY_CONNECTED")
    viewer = Pty(daemon, path, mode="viewer")
    assert (viewer.connected["role"], viewer.data[3]) == ("viewer", b"up\r\n")

    second = Pty(daemon, path, takeover=1, since=1)
    assert (first.close_code(), first.socket.close_reason) == (4001, "TAKEN_OVER")
    assert (second.replayed_from, second.data[3]) == (1, b"p\r\n")
    for _ in range(4):
        viewer.socket.send(b"\0from the viewer\n")
        assert viewer.next_event()["code"] == "READ_ONLY"
    second.socket.send(b"\0typed\n")
    viewer.expect(b"typed\r\n", 3)
    assert viewer.data == {1: b"", 2: b"", 3: b"up\r\ntyped\r\n"}
    viewer.send(type="signal", signal="SIGKILL")
    assert (viewer.next_event()["code"], viewer.close_code()) == ("READ_ONLY", 1008)

    second.socket.close()
    third = Pty(daemon, path, since=999)
    assert (third.data[3], daemon.get(path).json()["running"]) == (b"", True)


def test_connecting_after_the_exit_starts_again_and_offsets_go_on(daemon):
    path = new_pty(daemon, {"command": "seq 200000"})
    whole = numbers(200_000).replace("\n", "\r\n").encode()
    for earlier in range(3):
        pty = Pty(daemon, path, since=max(earlier * len(whole) - 8, 0))
        assert (pty.next_event()["exit_code"], pty.close_code()) == (0, 1000)
        assert pty.data == {1: whole, 2: b"", 3: b"200000\r\n" if earlier else b""}
    assert daemon.get(path).json()["output_offset"] == 3 * len(whole)


def test_deleting_a_pty_hangs_up(daemon):
    path = new_pty(daemon, {"command": "trap 'echo hup' HUP; echo up; while :; do sleep .01; done"})
    pty = Pty(daemon, path)
    pty.expect(b"up")
    assert daemon.delete(path).bytes() == b""
    assert (pty.next_event()["exit_code"], b"hup" in pty.data[1]) == (-1, True)
    assert daemon.ids(state="running") == []
    daemon.get(path).error(404, "CONTEXT_NOT_FOUND")
    daemon.delete(path).error(404, "CONTEXT_NOT_FOUND")
    assert refusal(daemon, path) == (404, "CONTEXT_NOT_FOUND")


def test_pty_failures_and_limits(start, tmp_path):
    daemon = start("--max-sessions", 2)
    path = new_pty(daemon, {"cwd": "gone"})
    daemon.get(f"{path}/ws").error(400, "INVALID_REQUEST_BODY")
    (tmp_path / "gone").rmdir()
    pty = Pty(daemon, path)
    assert (pty.connected["code"], pty.close_code()) == ("START_FAILED", 1011)

    pty = Pty(daemon, new_pty(daemon, {"command": "exec <&-; echo up; sleep 999"}), pty=0)
    pty.expect(b"up")
    pty.socket.send(b"\0unread")
    assert (pty.next_event()["code"], pty.close_code()) == ("STDIN_WRITE_FAILED", 1011)
    daemon.post("/pty").error(429, "BUSY")
    daemon.delete(path).bytes()
    new_pty(daemon)


def test_browser_token(start):
    def offer(token):
        encoded = base64.urlsafe_b64encode(token).decode().rstrip("=")
        return ["opensandbox-pty", f"base64url.bearer.execd.opensandbox.{encoded}"]

    daemon = start("--access-token", "secret", headers={"X-EXECD-ACCESS-TOKEN": "secret"})
    path = new_pty(daemon)
    daemon.headers = {"Origin": "https://any.example"}
    assert refusal(daemon, path, subprotocols=offer(b"wrong"))[0] == 401
    wrong_header = {"X-EXECD-ACCESS-TOKEN": "wrong"}
    assert refusal(daemon, path, subprotocols=offer(b"secret"), headers=wrong_header)[0] == 401
    assert Pty(daemon, path, subprotocols=offer(b"secret")).socket.subprotocol == "opensandbox-pty"
