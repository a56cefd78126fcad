"""Named runs, records and stdin."""

import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.system import eventually

CAT = {"id": "cat", "argv": ["cat"], "stdin_open": True}
STDIN = "/v1/processes/cat/stdin"


def test_same_id_and_spec_joins(daemon, tmp_path):
    spec = {"id": "a", "command": "echo x >>runs; echo hi", "env": {"A": "1", "B": "2"}}
    first = daemon.post("/v1/processes", spec).json(201)
    assert "joined" not in first
    respelt = {"env": {"B": "2", "A": "1"}, "cwd": None, "kill_grace_ms": 1000, "stdin_open": False}
    again = daemon.post("/v1/processes", {**spec, **respelt}).json(200)
    assert (again["joined"], again["pid"]) == (True, first["pid"])
    result = daemon.run(spec)
    assert (result["joined"], result["stdout"]) == (True, "hi\n")
    assert next(daemon.stream(spec))["joined"]
    assert (tmp_path / "runs").read_text() == "x\n"


@pytest.mark.parametrize(
    "change",
    [
        {"command": ":"},
        {"env": {"A": "1"}},
        {"cwd": "/"},
        {"user": "0"},
        {"stdin": "x"},
        {"stdin_open": True},
        {"timeout_ms": 9},
        {"idle_timeout_ms": 9},
        {"kill_grace_ms": 0},
    ],
)
def test_same_id_with_another_spec_is_409(daemon, change):
    spec = {"id": "a", "command": "true"}
    daemon.run(spec)
    daemon.post("/v1/exec", {**spec, **change}).error(409, "CONFLICT")


def test_simultaneous_retries_run_once(daemon, tmp_path):
    spec = {"id": "a", "command": "echo x >>runs; echo hi"}
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(daemon.run, [spec] * 16))
    assert [result["stdout"] for result in results] == ["hi\n"] * 16
    assert sum("joined" in result for result in results) == 15
    assert (tmp_path / "runs").read_text() == "x\n"


def test_forget_frees_the_id_and_followers_still_get_the_exit(daemon):
    path = daemon.spawn({"id": "a", "command": "sleep 999"})
    events = daemon.follow(path)
    assert daemon.delete(path, forget="true").json()["reason"] == "killed"
    assert [event["type"] for event in events] == ["exit"]
    daemon.get(path).error(404, "NOT_FOUND")
    assert daemon.run({"id": "a", "command": "echo new"})["stdout"] == "new\n"


def test_list_is_in_start_order_and_filters(daemon):
    daemon.spawn({"id": "z", "command": "sleep 999"})
    names = [f"n{i}" for i in range(30)]
    for name in names:
        daemon.run({"id": name, "command": "#" + "x" * 10000})
    assert daemon.ids() == ["z", *names]
    assert daemon.ids(state="running") == ["z"]
    assert daemon.ids(state="exited") == names
    assert daemon.ids(state="paused") == []


def test_unknown_process_is_404_on_every_route(daemon):
    path = "/v1/processes/no%20such"
    for reply in (
        daemon.get(path),
        daemon.delete(path),
        daemon.get(f"{path}/result"),
        daemon.get(f"{path}/output"),
        daemon.post(f"{path}/stdin", b"x"),
        daemon.post(f"{path}/signal", {"signal": "INT"}),
    ):
        assert reply.error(404, "NOT_FOUND") == "no process no such"


def test_live_processes_are_limited(start):
    daemon = start("--max-processes", 2)
    first = {"id": "a", "command": "sleep 999"}
    daemon.spawn(first)
    daemon.run("sleep 999 &")
    assert "--max-processes" in daemon.post("/v1/exec", {"command": "true"}).error(429, "BUSY")
    assert daemon.post("/v1/processes", first).json(200)["joined"]
    daemon.delete("/v1/processes/a").json()
    assert daemon.run("true")["success"]


def test_stdin_is_interactive_and_closes(daemon):
    path = daemon.spawn({**CAT, "stdin": "0"})
    assert daemon.post(STDIN, b"1").status == 204
    assert daemon.read_until(path, "1") == "01"
    assert daemon.post(STDIN, b"2", close="true").status == 204
    assert daemon.wait(path)["stdin_bytes"] == 3
    daemon.post(STDIN, b"3").error(409, "CONFLICT")


def test_stdin_needs_stdin_open(daemon):
    reply = daemon.post(daemon.spawn("sleep 999") + "/stdin", b"x")
    assert "stdin_open" in reply.error(409, "CONFLICT")


def test_stdin_retries_are_safe(daemon):
    path = daemon.spawn(CAT)
    for offset, body in ((0, b"abc"), (0, b"abc"), (1, b"bcde"), (5, b"f")):
        assert daemon.post(STDIN, body, offset=offset).status == 204
    assert "taken 6 bytes" in daemon.post(STDIN, b"x", offset=7).error(409, "CONFLICT")
    for _ in range(2):
        assert daemon.post(STDIN, b"g", offset=6, close="true").status == 204
        daemon.wait(path)
    assert daemon.get(f"{path}/result").json()["stdout"] == "abcdefg"


def test_broken_upload_leaves_stdin_open_for_its_retry(daemon):
    path = daemon.spawn(CAT)
    with daemon.connect() as sock:
        head = f"POST {STDIN}?offset=0&close=true HTTP/1.1\r\nHost: localhost\r\n"
        sock.sendall(head.encode() + b"Content-Length: 6\r\n\r\nabc")
        daemon.read_until(path, "abc")
    assert daemon.post(STDIN, b"abcdef", offset=0, close="true").status == 204
    assert daemon.run(CAT)["stdout"] == "abcdef"


def test_large_stdin_is_held_back_until_the_command_reads(daemon, gate):
    path = daemon.spawn({"id": "cat", "command": f"{gate.wait}; sha256sum", "stdin_open": True})
    chunks = [random.Random(seed).randbytes(999_983) for seed in range(40)]
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(daemon.post, STDIN, iter(chunks), close="true")
        eventually(lambda: daemon.get(path).json()["stdin_bytes"])
        assert daemon.get(path, wait_ms=200).json()["stdin_bytes"] < 2 * len(chunks[0])
        gate.open()
        assert upload.result().status == 204
    assert daemon.read_until(path, "\n").split()[0] == hashlib.sha256(b"".join(chunks)).hexdigest()


def test_upload_to_a_command_that_exits_is_told_so(daemon):
    daemon.spawn({"id": "cat", "command": "head -c 10", "stdin_open": True})
    reply = daemon.post(STDIN, b"x" * 30_000_000)
    assert json.loads(reply.body)["code"] == "CONFLICT"


def test_blocked_upload_hears_when_another_request_closes_stdin(daemon):
    path = daemon.spawn({"id": "cat", "command": "sleep 999", "stdin_open": True})
    blocked = daemon.send("POST", STDIN, b"x" * 100_000)
    eventually(lambda: daemon.get(path).json()["stdin_bytes"])
    assert daemon.post(STDIN, close="true").status == 204
    assert blocked.getresponse().status == 409


def test_silent_upload_hears_of_the_exit(daemon):
    daemon.spawn({"id": "cat", "command": "head -c 1", "stdin_open": True})
    silent = daemon.send("POST", STDIN, b"x", {"Content-Length": "9"})
    assert silent.getresponse().status == 409
