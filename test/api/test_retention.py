"""What is kept, for whom a command is held back, and that nothing grows without end."""

import hashlib
import http.client
import json
import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import numbers, raw_post, text_of
from support.daemon import NO_QUARANTINE
from support.system import (
    MIB,
    descendants,
    descriptors,
    eventually,
    in_mount_namespace,
    resident_bytes,
    spilled_bytes,
)


def kept(daemon, path):
    """(the offset at which the log now starts, the bytes from there)"""
    reply = daemon.get(f"{path}/output", format="raw")
    return int(reply.headers["Execd-Offset"]), reply.body


def finished(daemon, spec):
    path = daemon.spawn(spec)
    daemon.wait(path)
    return path


@pytest.mark.root
def test_log_keeps_its_last_16_mib_and_says_what_it_dropped(start, tmp_path):
    daemon = start("--state-dir", tmp_path / "new/state")
    path = finished(daemon, "seq 3000000")
    whole = numbers(3000000)
    gap, *events = daemon.follow(path)
    assert gap == {"type": "gap", "offset": 0, "next": len(whole) - 16 * MIB}
    assert text_of(events) == whole[-16 * MIB :]
    assert 14 * MIB < spilled_bytes(daemon.pid) < 18 * MIB
    assert os.listdir(tmp_path / "new/state") == []
    daemon.delete(path, forget="true").json()
    eventually(lambda: spilled_bytes(daemon.pid) == 0)


def test_late_result_counts_what_was_dropped(start, gate):
    daemon = start("--max-log-bytes", 100)
    path = daemon.spawn(f"seq 1000; {gate.wait}; echo err >&2")
    daemon.read_until(path, "1000\n")
    gate.open()
    daemon.wait(path)
    result = daemon.get(f"{path}/result").json()
    assert result["stdout"] == numbers(1000)[-96:]
    assert (result["stdout_bytes"], result["stdout_head_bytes"]) == (3893, 0)
    assert (result["truncated"], result["gap_bytes"]) == (True, 3893 - 96)
    assert result["stderr"] == "err\n"
    assert "stderr_head_bytes" not in result


def test_total_budget_takes_from_delivered_then_oldest(start):
    daemon = start("--max-total-log-bytes", 5 * MIB)
    two_mib = f"head -c {2 * MIB} /dev/zero"
    small = finished(daemon, {"id": "small", "command": "echo kept"})
    old = finished(daemon, {"id": "old", "command": two_mib})
    delivered = "/v1/processes/" + daemon.run(two_mib, max_output_bytes=0)["id"]
    new = finished(daemon, {"id": "new", "command": two_mib})
    assert kept(daemon, old)[0] == kept(daemon, new)[0] == 0
    assert kept(daemon, delivered)[0] > 0
    finished(daemon, two_mib)
    assert len(kept(daemon, delivered)[1]) <= 4096
    assert kept(daemon, old)[0] > 0
    assert kept(daemon, new)[0] == 0
    assert kept(daemon, small) == (0, b"kept\n")


def test_records_go_delivered_first_and_never_while_their_tree_lives(start):
    daemon = start("--max-records", 3)
    daemon.run({"id": "alive", "command": "sleep 999 &"})
    daemon.run({"id": "named", "command": "true"})
    unread = finished(daemon, "true").rpartition("/")[2]
    last = [daemon.run("true")["id"] for _ in range(5)][-1]
    assert daemon.ids() == ["alive", "named", unread, last]
    for name in "abc":
        daemon.run({"id": name, "command": "true"})
    assert daemon.ids() == ["alive", "a", "b", "c"]


def test_huge_commands_push_out_only_huge_finished_records(daemon):
    huge = "#" + "x" * (15 * MIB) + "\n"
    daemon.run({"id": "small", "command": "true"})
    daemon.run({"id": "huge", "command": huge}, checked=False)
    for _ in range(4):
        daemon.spawn(huge + "sleep 999")
    assert "bytes" in daemon.post("/v1/processes", {"command": huge}).error(429, "BUSY")
    assert daemon.ids(state="exited") == ["small"]
    assert daemon.run("echo ok")["stdout"] == "ok\n"


def check_ring(daemon):
    whole = numbers(1000000)
    start, data = kept(daemon, finished(daemon, "seq 1000000"))
    assert MIB // 2 < len(data) < 2 * MIB
    assert data.decode() == whole[start:]
    daemon.wait_for_log("output.spill_failed")
    assert text_of(daemon.stream("seq 1000000")) == whole
    assert daemon.run("seq 1000000")["stdout"] == whole[: MIB // 2] + whole[-MIB // 2 :]


def test_without_a_disk_the_log_is_a_smaller_ring(start):
    check_ring(start("--state-dir", "/dev/null/state"))


def test_file_size_limit_makes_a_ring_too(start):
    check_ring(start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99999, 99999))))


@pytest.mark.root
def test_full_disk_makes_a_ring_too(start, tmp_path):
    setup = "mkdir state && mount -t tmpfs -o size=200k none state"
    check_ring(start("--state-dir", tmp_path / "state", wrapper=in_mount_namespace(setup)))


def wait_until_held(daemon, path):
    sizes = []

    def unchanged():
        sizes.append(daemon.get(path, wait_ms=100).json()["output_bytes"])
        return sizes[-1] > 0 and sizes[-3:] == [sizes[-1]] * 3

    eventually(unchanged)


@pytest.mark.parametrize("route", ["/v1/exec?format=ndjson", "/command"])
def test_stalled_starter_holds_the_command_back_and_loses_nothing(start, route):
    daemon = start("--max-log-bytes", 1000)
    reply = daemon.post(route, {"command": "seq 5000000 | tr '\\n' ' ' | fold -w 9999"})
    path = "/v1/processes/" + daemon.ids()[0]
    wait_until_held(daemon, path)
    assert daemon.get(path).json()["state"] == "running"
    assert text_of(reply.events()).replace("\n", "") == numbers(5000000).replace("\n", " ")


def test_idle_timeout_stands_still_while_output_is_held_back(daemon):
    spec = {"id": "a", "command": "head -c 40000000 /dev/zero", "idle_timeout_ms": 3000}
    reply = daemon.post("/v1/exec", spec, format="raw")
    assert daemon.get("/v1/processes/a", wait_ms=7500).json()["state"] == "running"
    assert len(reply.body) == 40_000_000
    assert daemon.wait("/v1/processes/a")["reason"] == "exit"


def test_named_command_runs_on_when_its_stalled_starter_is_dropped(start):
    daemon = start("--stall-timeout-ms", 300)
    with daemon.connect() as sock, http.client.HTTPResponse(sock) as response:
        # In one write, since the timeout also applies between the head and the body.
        sock.sendall(raw_post("/v1/exec?format=ndjson", {"id": "a", "command": "seq 5000000"}))
        response.begin()
        assert response.status == 200
        assert daemon.wait("/v1/processes/a")["success"]
        with pytest.raises((ConnectionResetError, http.client.IncompleteRead)):
            response.read()


def test_raw_follower_that_is_overrun_is_cut_off_rather_than_misled(start, gate):
    daemon = start("--max-log-bytes", MIB)
    path = daemon.spawn(f"{gate.wait}; seq 5000000")
    reply = daemon.get(f"{path}/output", format="raw", follow="true")
    gate.open()
    daemon.wait(path)
    with pytest.raises(http.client.IncompleteRead) as cut:
        reply.response.read()
    assert numbers(5000000).encode().startswith(cut.value.partial)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_stuck_follower_slows_nobody_and_is_dropped(daemon, gate):
    path = daemon.spawn(f"{gate.wait}; seq 99999999")
    stuck = daemon.get(f"{path}/output", follow="true")
    events = daemon.follow(path)
    gate.open()
    position, tail = 0, ""
    for event in events:
        if "next" in event:
            assert event["offset"] == position
            position, tail = event["next"], (tail + event.get("text", ""))[-18:]
    assert (position, tail) == (888_888_888, "99999998\n99999999\n")
    assert event["success"]
    assert not any("reader_dropped" in line for line in daemon.log), "it ended only after the drop"
    daemon.wait_for_log("http.reader_dropped", patience=120)
    with pytest.raises((ConnectionResetError, http.client.IncompleteRead)):
        list(stuck.events())


@pytest.mark.slow
@pytest.mark.root
def test_yes_with_no_reader_for_30_s_is_flat(start):
    daemon = start(env=NO_QUARANTINE)
    path = daemon.spawn("yes")
    eventually(lambda: daemon.get(path, wait_ms=100).json()["output_bytes"] > 100 * MIB)
    memory, disk = resident_bytes(daemon.pid), spilled_bytes(daemon.pid)
    assert daemon.get(path, wait_ms=30000).json()["state"] == "running"
    assert resident_bytes(daemon.pid) < memory + 4 * MIB
    assert spilled_bytes(daemon.pid) < disk + 2 * MIB
    assert next(daemon.follow(path))["type"] == "gap"


def test_daemon_answers_during_a_flood(daemon):
    path = daemon.spawn("yes")
    flooded = daemon.post("/command", {"command": "yes"})
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(lambda: hashlib.file_digest(flooded.response, "md5"))
        assert [daemon.get("/ping").status for _ in range(100)] == [200] * 100
        assert daemon.run("echo ok")["stdout"] == "ok\n"
        assert daemon.get(f"{path}/result", wait_ms=50).json()["state"] == "running"
        for name in daemon.ids(state="running"):
            assert daemon.delete(f"/v1/processes/{name}").json()["reason"] == "killed"
        reading.result()


@pytest.mark.slow
@pytest.mark.first
@pytest.mark.timeout(600)
@pytest.mark.root
def test_50000_commands_level_off(start, tmp_path):
    daemon = start("--state-dir", tmp_path / "state", env=NO_QUARANTINE)
    idle = descriptors(daemon.pid)

    def run_many(count):
        connection = daemon.connection()
        for _ in range(count):
            connection.request("POST", "/v1/exec", b'{"argv":["true"]}')
            assert json.load(connection.getresponse())["success"]
        connection.close()

    run_many(5000)
    memory = resident_bytes(daemon.pid)
    run_many(45000)
    assert resident_bytes(daemon.pid) < memory + 2 * MIB
    assert len(daemon.ids(checked=False)) == 1000
    eventually(lambda: descriptors(daemon.pid) == idle + 1)
    assert len(descendants(daemon.pid)) == 1
    assert os.listdir(tmp_path) == []


def test_newest_delivered_record_survives_a_table_full_of_named_ones(start):
    daemon = start("--max-records", 3)
    for name in "abc":
        daemon.run({"id": name, "command": "true"})
    newest = daemon.run("true")["id"]
    assert daemon.ids() == ["b", "c", newest]


def test_refused_command_drops_no_record(daemon):
    daemon.run({"id": "kept", "command": "#" + "x" * 100_000})
    for _ in range(4):
        daemon.spawn({"command": "sleep 999", "stdin": "x" * (15 * MIB)})
    daemon.post("/v1/exec", {"command": "#" + "x" * (15 * MIB)}).error(429, "BUSY")
    assert daemon.ids(state="exited") == ["kept"]


def test_gap_does_not_cut_a_stream_that_had_nothing_in_it(start):
    daemon = start("--max-log-bytes", 1000)
    result = daemon.get(finished(daemon, "seq 2000") + "/result", offset=5).json()
    assert (result["gap_bytes"], result["stdout_bytes"]) == (7888, 1000)
    assert "stderr_head_bytes" not in result


def test_hoarding_requests_spoil_neither_small_results_nor_characters(start, gate):
    daemon = start("--state-dir", "/dev/null/state")
    spec = {"id": "a", "command": f"head -c {20 * MIB} /dev/zero; {gate.wait}"}
    hoarder = daemon.send("POST", "/v1/exec", spec, max_output_bytes=64 * MIB)
    eventually(
        lambda: daemon.ids() and daemon.get("/v1/processes/a").json()["output_bytes"] == 20 * MIB
    )
    assert daemon.run("seq 10000")["stdout"] == numbers(10000)
    line = daemon.post("/command", {"command": "printf a; yes € | head -999999 | tr -d '\\n'"})
    assert text_of(line.events()) == "a" + "€" * 999999
    hoarder.close()
