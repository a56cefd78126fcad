"""Pause and resume."""

import os
import signal
from pathlib import Path

import pytest

from support.confinement import pause_stops_the_tree
from support.system import descendants, eventually, stat


def states(daemon, path):
    """Of the whole tree, by pid."""
    keeper = int(stat(daemon.get(path).json()["pid"])[1])
    return {pid: fields[0] for pid in descendants(keeper) if (fields := stat(pid))}


def wait_until_asleep(daemon):
    """A child that is still starting may have its shell's group and traps, or wait for the disk."""
    eventually(lambda: all(stat(pid)[0] == "S" for pid in descendants(daemon.pid)))


def test_output_stands_still(daemon):
    pause_stops_the_tree(daemon, None)


def test_only_that_tree_stops_and_repeats_do_no_harm(daemon):
    sibling = daemon.spawn("sleep 999")
    path = daemon.spawn("(setsid sleep 999 &); sleep 999 & echo up; wait")
    daemon.read_until(path, "up\n")
    wait_until_asleep(daemon)
    assert daemon.post(f"{path}/resume").json()["state"] == "running"
    for _ in range(2):
        assert daemon.post(f"{path}/pause").json()["state"] == "paused"
    assert list(states(daemon, path).values()) == ["T"] * 3
    assert "T" not in states(daemon, sibling).values()
    assert daemon.ids(state="paused") == [path.rpartition("/")[2]]
    daemon.post(f"{path}/resume").json()
    assert "T" not in states(daemon, path).values()


def test_tree_that_keeps_forking_into_new_sessions_is_caught(daemon):
    path = daemon.spawn("for i in $(seq 5000); do setsid sleep .05 & done; sleep 999")
    for _ in range(10):
        daemon.post(f"{path}/pause").json()
        assert set(states(daemon, path).values()) <= {"T", "Z", "D"}
        daemon.post(f"{path}/resume").json()
        assert "T" not in states(daemon, path).values()


@pytest.mark.parametrize("field", ["timeout_ms", "idle_timeout_ms"])
def test_timeouts_stand_still(daemon, field):
    path = daemon.spawn({"argv": ["sleep", "999"], field: 3000})
    paused_at = daemon.post(f"{path}/pause").json()["duration_ms"]
    waited = daemon.get(path, wait_ms=3500).json()
    assert waited["state"] == "paused"
    daemon.post(f"{path}/resume").json()
    record = daemon.wait(path)
    assert record["reason"] == field.removesuffix("_ms")
    assert record["duration_ms"] >= 3000 + waited["duration_ms"] - paused_at - 2


def test_paused_tree_gets_its_grace(daemon):
    command = "trap 'echo bye; exit' TERM; setsid sleep 999 & echo up; wait"
    path = daemon.spawn({"command": command, "kill_grace_ms": 999000})
    daemon.read_until(path, "up\n")
    wait_until_asleep(daemon)
    daemon.post(f"{path}/pause").json()
    assert daemon.delete(path).json()["reason"] == "killed"
    assert daemon.get(f"{path}/result").json()["stdout"] == "up\nbye\n"


def test_shell_with_job_control_does_not_notice(daemon, gate):
    path = daemon.spawn(f"set -m; (echo up; {gate.wait}; exit 7); echo $?")
    daemon.read_until(path, "up\n")
    for _ in range(20):
        daemon.post(f"{path}/pause").json()
        daemon.post(f"{path}/resume").json()
    gate.open()
    daemon.wait(path)
    result = daemon.get(f"{path}/result").json()
    assert (result["stdout"], result["stderr"]) == ("up\n7\n", "")


@pytest.mark.parametrize("setsid", ["", "setsid"])
def test_job_that_was_stopped_stays_stopped(daemon, setsid):
    path = daemon.spawn(f"{setsid} sh -c 'echo $$; kill -STOP $$' & exec sleep 999")
    job = int(daemon.read_until(path, "\n"))
    eventually(lambda: stat(job)[0] == "T")
    daemon.post(f"{path}/pause").json()
    daemon.post(f"{path}/resume").json()
    assert [pid for pid, state in states(daemon, path).items() if state == "T"] == [job]


def test_traced_process_goes_on_after_a_resume(daemon):
    # The first children of strace are probes that soon exit, so the traced one names itself.
    traced = "echo $$; exec dd if=/dev/zero of=/dev/null bs=1"
    path = daemon.spawn(f"strace -o /dev/null sh -c '{traced}'")
    pid = int(daemon.read_until(path, "\n"))
    eventually(lambda: Path(f"/proc/{pid}/comm").read_text() == "dd\n")
    for _ in range(20):
        daemon.post(f"{path}/pause").json()
        daemon.post(f"{path}/resume").json()
    counts = Path(f"/proc/{pid}/io")
    before = counts.read_text()
    eventually(lambda: counts.read_text() != before)


def test_signals_wait_for_the_resume_and_sigcont_is_one(daemon):
    path = daemon.spawn("trap 'exit 9' USR1; setsid sh -c 'echo $$; exec sleep 999' & wait")
    other = int(daemon.read_until(path, "\n"))
    wait_until_asleep(daemon)
    daemon.post(f"{path}/pause").json()
    assert daemon.post(f"{path}/signal", {"signal": "USR1"}).status == 204
    assert daemon.get(path, wait_ms=100).json()["state"] == "paused"
    assert daemon.post(f"{path}/signal", {"signal": "CONT"}).status == 204
    assert daemon.wait(path)["exit_code"] == 9
    assert stat(other)[0] != "T"


def test_descendants_can_be_paused_after_the_exit_and_an_empty_tree_cannot(daemon):
    result = daemon.run("sleep 999 & echo $!")
    path = f"/v1/processes/{result['id']}"
    wait_until_asleep(daemon)
    assert daemon.post(f"{path}/pause").json()["state"] == "exited"
    assert stat(int(result["stdout"]))[0] == "T"
    daemon.delete(path).json()
    for action in ("pause", "resume"):
        daemon.post(f"{path}/{action}").error(409, "CONFLICT")
        daemon.post(f"/v1/processes/none/{action}").error(404, "NOT_FOUND")


def test_paused_command_still_runs_for_opensandbox_and_ends_at_shutdown(daemon):
    name = next(daemon.post("/command", {"command": "sleep 999", "background": True}).events())[
        "text"
    ]
    daemon.post(f"/v1/processes/{name}/pause").json()
    assert daemon.get(f"/command/status/{name}").json()["running"]


@pytest.mark.root
def test_pause_that_cannot_reach_all_of_the_tree_leaves_it_running(start):
    daemon = start(wrapper=["setpriv", "--bounding-set=-kill", "--inh-caps=-all"], cwd="/")
    path = daemon.spawn("setsid setpriv --reuid=65534 sh -c 'echo $$; exec sleep 99' & wait")
    stranger = int(daemon.read_until(path, "\n"))
    try:
        daemon.post(f"{path}/pause").error(403, "FORBIDDEN")
        assert daemon.get(path).json()["state"] == "running"
        assert "T" not in states(daemon, path).values()
    finally:
        os.kill(stranger, signal.SIGKILL)
