"""The OpenSandbox dialect on the wire."""

import os
import re

import pytest

from support.client import text_of, without_pings
from support.system import MIB, eventually, exists


def run(daemon, body):
    body = {"command": body} if isinstance(body, str) else body
    return list(without_pings(daemon.post("/command", body).events()))


def texts(events, stream="stdout"):
    return [event["text"] for event in events if event["type"] == stream]


def status(daemon, name):
    return daemon.get(f"/command/status/{name}").json()


def test_framing_and_success(daemon):
    reply = daemon.post("/command", {"command": "printf 'a\u2028\u2029\x85b'", "unknown": [1]})
    assert (reply.type, reply.headers["Transfer-Encoding"]) == ("text/event-stream", "chunked")
    assert (reply.headers["Cache-Control"], reply.headers["X-Accel-Buffering"]) == (
        "no-cache",
        "no",
    )
    assert re.fullmatch(
        r'{"type":"init","timestamp":\d+,"text":"[0-9a-f]{32}"}\n\n'
        r'{"type":"ping","timestamp":\d+,"text":"pong"}\n\n'
        r'{"type":"stdout","timestamp":\d+,"text":"a\\u2028\\u2029\\u0085b"}\n\n'
        r'{"type":"execution_complete","timestamp":\d+,"execution_time":\d+,"exit_code":0}\n\n',
        reply.body.decode(),
    )


@pytest.mark.parametrize(
    ("body", "name", "code", "traceback"),
    [
        ({"command": "exit 3"}, "CommandExecError", 3, "exit status 3"),
        ({"command": "kill $$"}, "CommandExecError", -1, "signal: terminated"),
        ({"command": "sleep 99", "timeout": 100}, "CommandTimeout", -1, "signal: killed"),
    ],
)
def test_failures_end_in_an_error_event(daemon, body, name, code, traceback):
    init, last = run(daemon, body)
    assert last["error"] == {
        "ename": name,
        "evalue": str(code),
        "traceback": [traceback],
        "exit_code": code,
    }
    after = status(daemon, init["text"])
    assert (after["running"], after["exit_code"], after["error"]) == (False, code, traceback)
    assert after["content"] == body["command"]
    assert after["finished_at"] >= after["started_at"]


@pytest.mark.parametrize(
    ("background", "name"), [(False, "CommandExecError"), (True, "RuntimeError")]
)
def test_command_that_cannot_start(daemon, background, name):
    init, last = run(daemon, {"argv": ["nope"], "background": background})
    assert (last["error"]["ename"], "exit_code" in last["error"]) == (name, False)
    assert "nope" in last["error"]["evalue"]
    assert status(daemon, init["text"])["exit_code"] == 255
    assert daemon.ids() == []


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("keep", ["a\r", "\n", "\n", "b\r", "c"]), ("strip", ["a", "\n", "b", "c"])],
)
def test_line_endings(start, gate, mode, expected):
    daemon = start("--line-endings", mode)
    assert texts(run(daemon, r"printf 'a\r\n\nb\rc'")) == expected
    events = daemon.post("/command", {"command": rf"printf 'a\r'; {gate.wait}; printf '\n\nb\rc'"})
    events = events.events()
    first = next(event for event in events if event["type"] == "stdout")
    gate.open()
    assert texts([first, *events]) == expected


def test_unfinished_line_waits_while_the_other_stream_and_pings_go_on(daemon, gate):
    command = f"printf ab; echo err >&2; {gate.wait}; echo cd"
    events = daemon.post("/command", {"command": command}).events()
    assert [next(events)["type"] for _ in range(4)] == ["init", "ping", "stderr", "ping"]
    gate.open()
    assert texts(events) == ["abcd\n"]


def test_each_line_is_one_event(daemon):
    assert texts(run(daemon, "seq 100000")) == [f"{n}\n" for n in range(1, 100001)]


def test_line_is_cut_only_above_16_mib_and_between_characters(daemon):
    assert texts(run(daemon, f"printf '%0{16 * MIB}d\\n' 0")) == ["0" * (16 * MIB) + "\n"]
    pieces = texts(run(daemon, r"yes 日本語 | head -2000000 | tr -d '\n'"))
    assert len(pieces) == 2
    assert "".join(pieces) == "日本語" * 2000000


def test_stream_ends_with_the_child_and_a_disconnect_stops_nothing(daemon, gate):
    assert exists(int(text_of(run(daemon, "sleep 999 & echo $!"))))
    reply = daemon.post("/command", {"command": f"{gate.wait}; seq 2000000"})
    name = next(reply.events())["text"]
    reply.close()
    gate.open()
    assert daemon.wait(f"/v1/processes/{name}")["success"]


def test_background_status_and_logs(daemon, gate):
    body = {"command": f"echo 名; {gate.wait}; echo err >&2", "background": True}
    init, last = run(daemon, body)
    assert (last["type"], "exit_code" in last) == ("execution_complete", False)
    name = init["text"]

    def logs(**query):
        reply = daemon.get(f"/command/{name}/logs", **query)
        return reply.body.decode(), int(reply.headers["EXECD-COMMANDS-TAIL-CURSOR"])

    daemon.read_until(f"/v1/processes/{name}", "\n")
    assert logs() == ("名\n", 4)
    assert status(daemon, name)["running"]
    assert "exit_code" not in status(daemon, name)
    gate.open()
    eventually(lambda: not status(daemon, name)["running"])
    assert (logs(cursor=4), logs(cursor=999)) == (("err\n", 8), ("", 8))
    assert status(daemon, name)["exit_code"] == 0
    daemon.get(f"/command/{name}/logs", cursor=-1).error(400, "INVALID_REQUEST_BODY")


def test_interrupt(daemon):
    events = daemon.post("/command", {"command": "sleep 999"}).events()
    name = next(events)["text"]
    reply = daemon.delete("/command", id=name)
    assert (reply.status, reply.body) == (200, b"")
    assert not status(daemon, name)["running"]
    assert list(events)[-1]["error"]["traceback"] == ["signal: terminated"]
    daemon.delete("/command", id=name).error(500, "RUNTIME_ERROR")
    daemon.delete("/command").error(400, "MISSING_QUERY")
    daemon.get(f"/command/{name}/logs").error(400, "INVALID_REQUEST_BODY")


def test_unknown_ids(daemon):
    daemon.get("/command/status/nope").error(404, "INVALID_REQUEST_BODY")
    daemon.get("/command/nope/logs").error(400, "INVALID_REQUEST_BODY")
    daemon.delete("/command", id="nope").error(500, "RUNTIME_ERROR")
    assert daemon.get("/ready").json() == {"initialized": True}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "JSON"),
        ({"command": ""}, "empty"),
        ({"command": "a", "argv": ["a"]}, "exactly one"),
        ({"argv": ["a\0"]}, "NUL"),
        ({"command": "a", "timeout": -1}, "timeout"),
        ({"command": "a", "gid": 0}, "gid needs uid"),
        ({"command": "a", "cwd": "/no/such"}, "/no/such"),
        ({"command": "a", "cwd": "/etc/passwd", "background": True}, "Not a directory"),
        ({"command": "a", "cwd": "/$NO_SUCH"}, "NO_SUCH is not defined"),
        ({"command": "a", "cwd": "$E", "envs": {"E": ""}}, "expands to nothing"),
    ],
)
def test_bad_requests(daemon, body, words):
    assert words in daemon.post("/command", body).error(400, "INVALID_REQUEST_BODY")


def test_cwd_is_expanded(start, tmp_path):
    daemon = start(env={"HOME": str(tmp_path), "A": "daemon"})
    (tmp_path / "x y/A$1.${").mkdir(parents=True)
    for cwd in ("~/$A/A$1.${", "${A}/A$1.${", "$T/x y/A$1.${"):
        body = {"command": "pwd", "cwd": cwd, "envs": {"A": "x y", "T": "~", "HOME": "/other"}}
        assert text_of(run(daemon, body)) == f"{tmp_path}/x y/A$1.${{\n"


def test_argv_ignores_relative_path_entries(daemon, tmp_path):
    (tmp_path / "tool").symlink_to("/bin/echo")
    assert run(daemon, {"argv": ["tool"], "envs": {"PATH": ".:"}})[-1]["type"] == "error"
    assert texts(run(daemon, {"argv": ["./tool", "$a"]})) == ["$a\n"]


ENV_FILE = r"""
# a comment
BARE =  a $BASE ${BASE}x $UNDEFINED$ \n
SINGLE='a "$BASE" \n
b'
DOUBLE="it's $BASE\n\t\"q\" \\ \x
b"
malformed line
JUNK='a' b
=x
TWICE=1
TWICE=2
REQUEST=file
OPEN="never closed
LAST=ok"""


def env_of(daemon, **body):
    output = text_of(run(daemon, {"argv": ["env", "-0"], **body}))
    return dict(entry.split("=", 1) for entry in output.split("\0")[:-1])


def test_env_file(start, tmp_path):
    path = tmp_path / "envs"
    daemon = start(env={"EXECD_ENVS": str(path), "BASE": "b", "TWICE": "daemon"})
    before = env_of(daemon)
    assert before["EXECD_ENVS"] == str(path)
    path.write_text(ENV_FILE)
    after = env_of(daemon, envs={"REQUEST": "$BASE"})
    assert dict(after.items() - before.items()) == {
        "BARE": "a b bx $ \\n",
        "SINGLE": 'a "$BASE" \\n\nb',
        "DOUBLE": 'it\'s b\n\t"q" \\ \\x\nb',
        "TWICE": "2",
        "REQUEST": "$BASE",
        "LAST": "ok",
    }
    path.write_bytes(b"\xef\xbb\xbfA=1\r\nNUL=\0\r\nHUGE=" + b"x" * 140_000 + b"\nB='2'\r\n")
    assert dict(env_of(daemon).items() - before.items()) == {"A": "1", "B": "2"}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text("#" * (9 * MIB)), "larger than"),
        (lambda path: path.write_text("A=" + "$BIG" * 9999), "expands to more than"),
        (lambda path: path.write_text("A=1", "utf-16"), "UTF-16"),
        (lambda path: path.write_text("A=1", "utf-16-le"), "UTF-16"),
    ],
)
def test_unusable_env_file_is_a_quick_error(start, tmp_path, make, words):
    make(tmp_path / "envs")
    daemon = start(env={"EXECD_ENVS": "envs", "BIG": "x" * 9999})
    assert words in daemon.post("/command", {"command": "true"}).error(500, "RUNTIME_ERROR")
    assert daemon.run("true")["success"]


def test_empty_values_count_as_absent(daemon):
    assert texts(run(daemon, {"command": "echo a", "argv": [], "cwd": ""})) == ["a\n"]
    name = run(daemon, {"command": "", "argv": ["true"], "background": True})[0]["text"]
    assert daemon.get(f"/command/{name}/logs", cursor="").status == 200


def test_isolated_sessions_are_said_to_be_missing(daemon):
    assert daemon.get("/v1/isolated/capabilities").json()["available"] is False
    for method, path in ("POST", "session"), ("GET", "sessions"), ("DELETE", "session/a/files"):
        reply = daemon.request(method, f"/v1/isolated/{path}", checked=False)
        reply.error(503, "SERVICE_UNAVAILABLE")


def test_logs_never_end_inside_a_character(daemon, gate):
    command = rf"printf 'a\345\220'; {gate.wait}; printf '\215\345'"
    name = next(daemon.post("/command", {"command": command, "background": True}).events())["text"]
    eventually(lambda: daemon.get(f"/v1/processes/{name}").json()["output_bytes"] == 3)
    reply = daemon.get(f"/command/{name}/logs")
    assert (reply.bytes(), reply.headers["EXECD-COMMANDS-TAIL-CURSOR"]) == (b"a", "1")
    gate.open()
    daemon.wait(f"/v1/processes/{name}")
    assert daemon.get(f"/command/{name}/logs", cursor=1).bytes() == "名".encode() + b"\xe5"
