"""Output is exact, prompt and resumable, in every format."""

import base64
import itertools
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import bytes_of, numbers, take_until, text_of

BINARY_OUTPUT = r"printf 'a\0\377\1b'"


def test_output_comes_before_any_newline_or_exit(daemon, gate):
    events = daemon.stream(rf"printf '\n\nx\r\ny\rz'; {gate.wait}")
    assert next(events)["type"] == "start"
    assert take_until(events, "z") == "\n\nx\r\ny\rz"
    gate.open()
    assert [event["type"] for event in events] == ["exit"]


def test_character_written_in_two_parts_is_one(daemon, gate):
    events = daemon.stream(rf"printf 'a\346\227'; {gate.wait}; printf '\245'")
    next(events)
    assert next(events) == {"type": "stdout", "offset": 0, "next": 1, "text": "a"}
    gate.open()
    assert next(events) == {"type": "stdout", "offset": 1, "next": 4, "text": "日"}


def test_half_a_character_is_not_held_back_from_exact_readers(daemon, gate):
    path = daemon.spawn(rf"printf '\346\227'; {gate.wait}")
    assert bytes_of([next(daemon.follow(path, encoding="base64"))]) == b"\xe6\x97"
    result = daemon.get(f"{path}/result").json()
    assert (result["stdout"], result["next"]) == ("", 0)
    gate.open()
    daemon.wait(path)
    result = daemon.get(f"{path}/result").json()
    assert (result["stdout"], result["next"], result["lossy"]) == ("\ufffd", 2, True)


def test_character_split_by_the_other_stream_survives_resuming(daemon, gate):
    path = daemon.spawn(
        rf"printf '\346\227'; {gate.wait}; printf E >&2; {gate.wait}; printf '\245'"
    )
    for _ in itertools.islice(daemon.follow(path, encoding="base64"), 2):
        gate.open()
    daemon.wait(path)
    events = list(daemon.follow(path))[:-1]
    assert [(e["type"], e["offset"], e["next"], e["text"]) for e in events] == [
        ("stdout", 0, 2, ""),
        ("stderr", 2, 3, "E"),
        ("stdout", 3, 4, "日"),
    ]
    assert list(daemon.follow(path, offset=3))[:-1] == events[2:]


def test_binary_output_is_exact_or_says_lossy(daemon):
    exact = b"a\0\xff\1b"
    assert daemon.post("/v1/exec", {"command": BINARY_OUTPUT}, format="raw").body == exact
    assert bytes_of(daemon.stream(BINARY_OUTPUT, encoding="base64")) == exact
    result = daemon.run(BINARY_OUTPUT, encoding="base64")
    assert base64.b64decode(result["stdout"]) == exact
    assert "lossy" not in result
    result = daemon.run(BINARY_OUTPUT)
    assert (result["stdout"], result["lossy"]) == ("a\0\ufffd\1b", True)
    assert list(daemon.stream(BINARY_OUTPUT))[1]["lossy"]


@pytest.mark.parametrize("seed", range(3))
def test_any_bytes_decode_as_python_decodes_them(daemon, tmp_path, seed):
    rng = random.Random(seed)
    pieces = [c.encode() for c in 'a"\\\n\x7fé日😀\u2028\x85'] + [b"\xe6", b"\x80", b"\xf0\x9f"]
    data = b"".join(rng.choices(pieces, k=200_000)) + rng.randbytes(50_000)
    (tmp_path / "data").write_bytes(data)
    expected = data.decode(errors="replace")
    assert text_of(daemon.stream("cat data")) == expected
    assert daemon.run("cat data")["stdout"] == expected
    assert text_of(daemon.post("/command", {"command": "cat data"}).events()) == expected


def test_offsets_tile_the_log_and_count_raw_bytes(daemon):
    events = list(
        daemon.stream("for i in $(seq 30); do yes 日本語😀 | head -5000; echo é >&2; done")
    )
    assert (events[0]["type"], events[-1]["type"]) == ("start", "exit")
    position = 0
    for event in events[1:-1]:
        assert event["offset"] == position
        position = event["next"]
    assert position == events[-1]["output_bytes"]
    assert text_of(events) == "日本語😀\n" * 150_000
    assert text_of(events, "stderr") == "é\n" * 30


def test_stream_parameter_picks_one(daemon):
    path = daemon.spawn("echo out; echo err >&2")
    daemon.wait(path)
    assert daemon.get(f"{path}/output", format="raw", stream="stderr").body == b"err\n"
    assert [e["type"] for e in daemon.follow(path, stream="stdout")] == ["stdout", "exit"]


def test_without_follow_the_output_ends_at_the_present(daemon, gate):
    path = daemon.spawn(f"echo a; {gate.wait}")
    daemon.read_until(path, "a\n")
    assert [e["type"] for e in daemon.get(f"{path}/output").events()] == ["stdout"]
    assert daemon.get(f"{path}/output", offset=2).body == b""
    assert "past the end" in daemon.get(f"{path}/output", offset=3).error(400, "INVALID_ARGUMENT")


def sse_messages(reply):
    assert reply.type == "text/event-stream"
    *blocks, rest = reply.body.decode().split("\n\n")
    assert rest == ""
    messages = [dict(line.split(": ", 1) for line in block.split("\n")) for block in blocks]
    return [(message.get("id"), reply.check(json.loads(message["data"]))) for message in messages]


def test_sse_resumes_by_last_event_id(daemon):
    spec = {"id": "a", "command": "echo one; echo two >&2"}
    messages = sse_messages(daemon.post("/v1/exec", spec, format="sse"))
    assert [(i, e["type"]) for i, e in messages] == [
        (None, "start"),
        ("4", "stdout"),
        ("8", "stderr"),
        ("8", "exit"),
    ]
    resume = {"Accept": "text/event-stream", "Last-Event-ID": "4"}
    again = sse_messages(daemon.get("/v1/processes/a/output", headers=resume, offset=0))
    assert [e["type"] for _, e in again] == ["stderr", "exit"]
    assert sse_messages(daemon.post("/v1/exec", spec, headers=resume))[1] == messages[2]


@pytest.mark.parametrize("last", ["0", "4"])
def test_resuming_never_starts_a_command(daemon, last):
    resume = {"Accept": "text/event-stream", "Last-Event-ID": last}
    daemon.post("/v1/exec", {"id": "a", "command": "true"}, headers=resume).error(404, "NOT_FOUND")
    assert daemon.ids() == []


@pytest.mark.slow
def test_quiet_stream_gets_pings(daemon):
    events = daemon.stream("sleep 999")
    assert [next(events)["type"] for _ in range(3)] == ["start", "ping", "ping"]


def test_seq_30000_is_whole_500_times(daemon):
    expected = numbers(30000)
    for _ in range(500):
        events = list(daemon.stream({"argv": ["seq", "30000"]}, checked=False))
        assert text_of(events) == expected
        assert events[-1]["type"] == "exit"


def test_64_parallel_streams_always_end_properly(daemon):
    def echo(k):
        events = list(daemon.stream(f"echo {k}", checked=False))
        return text_of(events), events[-1]["type"]

    with ThreadPoolExecutor(64) as pool:
        for _ in range(20):
            assert list(pool.map(echo, range(64))) == [(f"{k}\n", "exit") for k in range(64)]


def test_reconnecting_100_times_gives_each_number_once(daemon):
    counter = "import time\nfor n in range(1, 10**9): print(n, flush=True); time.sleep(0.001)"
    path = daemon.spawn({"argv": [sys.executable, "-c", counter]})
    text, offset = "", 0
    for _ in range(100):
        event = next(daemon.follow(path, offset=offset))
        text, offset = text + event["text"], event["next"]
    assert text.count("\n") >= 30
    assert numbers(text.count("\n") + 1).startswith(text)


def test_huge_output_keeps_head_tail_count_and_code(daemon):
    result = daemon.run("printf '%020000000d' 1; echo BROKE; exit 3")
    assert result["stdout"] == "0" * ((1 << 20) - 7) + "1BROKE\n"
    assert result["stdout_head_bytes"] == 1 << 19
    assert (result["stdout_bytes"], result["truncated"]) == (20_000_006, True)
    assert result["exit_code"] == 3
    assert "stderr_head_bytes" not in result


def test_head_outlives_the_log(start):
    result = start("--max-log-bytes", 1000).run("seq 900000", max_output_bytes=16)
    assert result["stdout"] == "1\n2\n3\n4\n" + "\n900000\n"
    assert result["stdout_bytes"] == len(numbers(900000))


@pytest.mark.parametrize(
    ("text", "limit", "kept", "head"),
    [
        ("0123456789", 10, "0123456789", None),
        ("0123456789", 9, "012356789", 4),
        ("0123456789", 1, "9", 0),
        ("0123456789", 0, "", 0),
        ("日本語", 9, "日本語", None),
        ("日本語です", 8, "日す", 3),
        ("日本語です", 10, "日す", 3),
    ],
)
def test_cut_is_located_and_splits_no_character(daemon, text, limit, kept, head):
    result = daemon.run(f"printf {text} >&2", max_output_bytes=limit)
    assert (result["stderr"], result.get("stderr_head_bytes")) == (kept, head)
    assert result["truncated"] == (head is not None)
    assert "lossy" not in result


def test_cut_is_located_in_lossy_text_and_exact_in_base64(daemon):
    command = r"printf 'a\377cdefgh'"
    text = daemon.run(command, max_output_bytes=4)
    assert (text["stdout"], text["stdout_head_bytes"]) == ("a\ufffdgh", 4)
    exact = daemon.run(command, max_output_bytes=4, encoding="base64")
    assert (base64.b64decode(exact["stdout"]), exact["stdout_head_bytes"]) == (b"a\xffgh", 2)


def test_large_result_is_whole(daemon):
    result = daemon.run("seq 3000000; seq 200000 >&2", max_output_bytes=64 << 20)
    assert not result["truncated"]
    assert (result["stdout"], result["stderr"]) == (numbers(3000000), numbers(200000))


def test_wait_ms_gives_the_result_so_far_and_the_rest_follows(daemon, gate):
    first = daemon.run(f"echo one; {gate.wait}; echo two", wait_ms=100)
    assert (first["state"], first["exit_code"], first["reason"]) == ("running", None, None)
    gate.open()
    path = f"/v1/processes/{first['id']}/result"
    rest = daemon.get(path, offset=first["next"], wait_ms=60000).json()
    assert first["stdout"] + rest["stdout"] == "one\ntwo\n"
    assert rest["success"]


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("text/event-stream;q=0.5", "text/event-stream"),
        ("text/event-stream, */*;q=0", "text/event-stream"),
        ("text/event-stream; q=0, */*", "application/json"),
        ("application/json, text/event-stream", "application/json"),
    ],
)
def test_accept_chooses_sse_only_when_it_is_preferred(daemon, accept, expected):
    reply = daemon.post("/v1/exec", {"command": "true"}, headers={"Accept": accept})
    assert reply.type == expected


def test_poller_hears_of_a_character_that_never_ends(daemon, gate):
    path = daemon.spawn(rf"printf 'caf\351'; {gate.wait}; echo E >&2; {gate.wait}")
    daemon.read_until(path, "caf")
    gate.open()
    daemon.read_until(path, "E\n")
    rest = daemon.follow(path, offset=daemon.get(f"{path}/result").json()["next"])
    gate.open()
    assert text_of(rest) == "\ufffd"
