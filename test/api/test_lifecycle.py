"""Trees and their endings: exit, kill, timeouts, signals, a lost keeper, shutdown."""

import os
import signal
import socket
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from support.client import Reply, raw_post, read_all, take_until, text_of
from support.system import descendants, eventually, exists, stat, wait_for_exit

# Prints the pid of an orphan in its own session that ignores SIGTERM.
STUBBORN = "(setsid sh -c 'trap \"\" TERM; echo $$; exec sleep 777' &)"
# A timeout counts from the request, so it must outlast the command's start on a busy machine.
TIMEOUT_MS = 3000


def test_exit_does_not_wait_for_descendants_and_they_write_on(daemon, gate, tmp_path):
    result = daemon.run(f"({gate.wait}; echo late; touch alive) & echo now")
    assert (result["stdout"], result["success"], result["tree_alive"]) == ("now\n", True, True)
    path = f"/v1/processes/{result['id']}"
    gate.open()
    eventually(lambda: not daemon.get(path).json()["tree_alive"])
    assert (tmp_path / "alive").exists()
    assert daemon.get(f"{path}/result").json()["stdout"] == "now\nlate\n"


def test_flooding_descendant_does_not_keep_a_reply_open(daemon):
    assert daemon.run("yes & exit 4")["exit_code"] == 4
    assert list(daemon.stream("yes >&2 & exit 5"))[-1]["exit_code"] == 5


def test_closed_output_is_not_an_exit(daemon, gate):
    path = daemon.spawn(f"exec >&- 2>&-; {gate.wait}; exit 7")
    assert daemon.get(path, wait_ms=200).json()["state"] == "running"
    gate.open()
    assert daemon.wait(path)["exit_code"] == 7


def test_kill_ends_the_whole_tree_before_it_replies_and_spares_others(daemon):
    sibling = daemon.spawn("sleep 779")
    path = daemon.spawn({"command": f"{STUBBORN}; sleep 778", "kill_grace_ms": 200})
    orphan = int(daemon.read_until(path, "\n"))
    record = daemon.delete(path).json()
    assert not exists(orphan)
    assert not exists(record["pid"])
    assert (record["reason"], record["signal"], record["tree_alive"]) == (
        "killed",
        "SIGTERM",
        False,
    )
    assert record["duration_ms"] >= 200
    assert daemon.get(sibling).json()["state"] == "running"


def test_kill_after_the_leaders_exit_keeps_its_status(daemon):
    result = daemon.run("setsid sleep 777 & echo $!")
    record = daemon.delete(f"/v1/processes/{result['id']}").json()
    assert not exists(int(result["stdout"]))
    assert (record["reason"], record["success"], record["tree_alive"]) == ("exit", True, False)


def test_command_that_handles_sigterm_was_still_killed(daemon):
    command = "trap 'exit 0' TERM; echo ready; while :; do sleep .1; done"
    path = daemon.spawn({"command": command, "kill_grace_ms": 999000})
    daemon.read_until(path, "ready\n")
    record = daemon.delete(path).json()
    assert (record["reason"], record["exit_code"], record["success"]) == ("killed", 0, False)


# Reports each SIGTERM and lives on. One write a line, so that two of them cannot mix.
COUNTER = """import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.write(1, b"ready\\n")
while signal.sigwait([signal.SIGTERM]): os.write(1, b"term\\n")"""
COUNT = '"$PYTHON" -c "$COUNTER"'


def counting(command, grace_ms=3000):
    env = {"PYTHON": sys.executable, "COUNTER": COUNTER}
    return {"command": command, "env": env, "kill_grace_ms": grace_ms}


@pytest.mark.parametrize("how", ["delete", "stop", "delete, then stop"])
@pytest.mark.parametrize(
    "command",
    [
        f"setsid {COUNT} & {COUNT}",
        # The leader's group lives on only below a process that has left it.
        f"({COUNT} & exec setsid {COUNT}) &",
    ],
)
def test_every_group_gets_exactly_one_sigterm(daemon, tmp_path, how, command):
    path = daemon.spawn(counting(f"exec >log; {command}"))

    def lines(word):
        return (tmp_path / "log").exists() and (tmp_path / "log").read_text().count(word)

    eventually(lambda: lines("ready") == 2)
    deleting = daemon.send("DELETE", path) if "delete" in how else None
    if deleting:
        eventually(lambda: lines("term") == 2)
    if "stop" in how:
        daemon.process.terminate()
        daemon.process.wait()
    if deleting:
        assert deleting.getresponse().status == 200
    assert lines("term") == 2


def test_stopped_tree_is_woken_to_end(daemon):
    path = daemon.spawn({"command": "kill -STOP $$", "kill_grace_ms": 999000})
    pid = daemon.get(path).json()["pid"]
    eventually(lambda: stat(pid)[0] == "T")
    assert daemon.delete(path).json()["signal"] == "SIGTERM"


@pytest.mark.parametrize("crowd", [0, pytest.param(2000, marks=pytest.mark.slow)])
def test_process_that_keeps_changing_its_pid_is_caught(daemon, crowd):
    # Bystanders make each search of /proc slow.
    daemon.read_until(
        daemon.spawn(f"for i in $(seq {crowd}); do sleep 999 & done; echo up"), "up\n"
    )
    hop = '[ "$1" -lt 20000 ] && setsid sh -c "$0" "$0" $(($1 + 1)) & echo $1'
    spec = {"argv": ["sh", "-c", hop, hop, "0"], "kill_grace_ms": 0}
    path = daemon.spawn(spec)
    eventually(lambda: daemon.get(path).json()["output_bytes"] > 50)
    assert not daemon.delete(path).json()["tree_alive"]
    assert "20000" not in daemon.get(f"{path}/result").json()["stdout"]


def test_orphans_leave_no_zombies(daemon, gate):
    path = daemon.spawn(f"for i in $(seq 400); do (sleep .01 &); done; echo made; {gate.wait}")
    daemon.read_until(path, "made\n")
    eventually(lambda: len(descendants(daemon.pid)) == 2)  # the keeper and the shell


def test_timeout_keeps_the_output_so_far(daemon):
    result = daemon.run({"command": "echo half; sleep 99", "timeout_ms": TIMEOUT_MS})
    assert (result["stdout"], result["reason"], result["success"]) == ("half\n", "timeout", False)
    assert result["duration_ms"] >= TIMEOUT_MS


def test_exit_after_a_timeout_waits_for_the_tree(daemon):
    result = daemon.run({"command": f"{STUBBORN}; sleep 99", "timeout_ms": TIMEOUT_MS})
    assert not exists(int(result["stdout"]))
    assert (result["reason"], result["tree_alive"]) == ("timeout", False)


def test_timeout_ends_with_the_leader(daemon):
    result = daemon.run({"command": "sleep 999 &", "timeout_ms": TIMEOUT_MS})
    daemon.run({"command": "sleep 999", "timeout_ms": TIMEOUT_MS + 200})
    assert daemon.get(f"/v1/processes/{result['id']}").json()["tree_alive"]


def test_idle_timeout_counts_from_the_last_output(daemon):
    command = "for i in $(seq 45); do echo $i; sleep .1; done; sleep 99"
    result = daemon.run({"command": command, "idle_timeout_ms": TIMEOUT_MS})
    assert (result["stdout"].split()[-1], result["reason"]) == ("45", "idle_timeout")


def test_signal_goes_to_the_group(daemon):
    path = daemon.spawn("sh -c 'echo up; exec sleep 999' | cat")
    daemon.read_until(path, "up\n")
    assert daemon.post(f"{path}/signal", {"signal": "SIGHUP"}).status == 204
    record = daemon.wait(path)
    assert (record["reason"], record["signal"], record["exit_code"]) == ("signal", "SIGHUP", 129)
    eventually(lambda: not daemon.get(path).json()["tree_alive"])
    daemon.post(f"{path}/signal", {"signal": "int"}).error(409, "CONFLICT")
    assert "SIGNOPE" in daemon.post(f"{path}/signal", {"signal": "SIGNOPE"}).json(400)["message"]
    assert "signal is required" in daemon.post(f"{path}/signal", {}).json(400)["message"]


def test_signal_reaches_the_group_after_its_leader_has_gone(daemon):
    result = daemon.run("sleep 999 & echo $!")
    assert daemon.post(f"/v1/processes/{result['id']}/signal", {"signal": "KILL"}).status == 204
    wait_for_exit(int(result["stdout"]))


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "STOP"])
def test_signal_to_the_parent_does_no_harm(daemon, name):
    assert daemon.run(f"kill -{name} $PPID; echo ok")["stdout"] == "ok\n"
    assert daemon.run("true")["success"]


def test_killed_keeper_is_reported_and_its_tree_ended(daemon, gate):
    sibling = daemon.spawn("sleep 779")
    path = daemon.spawn(f"{STUBBORN}; {gate.wait}; kill -KILL $PPID; sleep 778")
    orphan = int(daemon.read_until(path, "\n"))
    gate.open()
    record = daemon.wait(path)
    assert (record["reason"], record["tree_alive"]) == ("lost", False)
    assert not exists(orphan)
    assert daemon.get(sibling).json()["state"] == "running"


def test_command_that_keeps_stopping_its_keeper_still_dies(daemon):
    command = "trap '' TERM; echo up; while kill -STOP $PPID; do :; done; sleep 99"
    path = daemon.spawn({"command": command, "kill_grace_ms": 0})
    daemon.read_until(path, "up\n")
    assert not daemon.delete(path).json()["tree_alive"]


def test_idle_keeper_that_was_killed_is_replaced(daemon):
    keeper = int(daemon.run("echo $PPID")["stdout"])
    os.kill(keeper, signal.SIGKILL)
    wait_for_exit(keeper)
    assert daemon.run("true")["success"]


@pytest.mark.parametrize("query", ["", "?format=ndjson", "?format=raw", "?wait_ms=999000"])
def test_disconnect_kills_an_unnamed_tree_and_spares_a_named_one(daemon, query):
    with daemon.connect() as named, daemon.connect() as unnamed:
        named.sendall(raw_post(f"/v1/exec{query}", {"id": "a", "command": "sleep 999"}))
        unnamed.sendall(raw_post(f"/v1/exec{query}", "sleep 999"))
        eventually(lambda: len(daemon.ids(state="running")) == 2)
        if "format" in query:
            unnamed.recv(1 << 16)  # so that closing is orderly, not a reset
    (other,) = set(daemon.ids()) - {"a"}
    assert daemon.wait(f"/v1/processes/{other}")["reason"] == "killed"
    assert daemon.get("/v1/processes/a").json()["state"] == "running"


@pytest.mark.parametrize("query", ["", "?format=ndjson"])
def test_half_close_is_not_a_disconnect(daemon, query):
    connection = daemon.send("POST", f"/v1/exec{query}", {"command": "sleep .3; echo ok"})
    connection.sock.shutdown(socket.SHUT_WR)
    assert b'"success":true' in connection.getresponse().read()


def test_sigterm_ends_trees_and_finishes_streams(start, tmp_path):
    daemon = start("--listen", f"unix:{tmp_path}/sock")
    events = daemon.stream({"command": f"{STUBBORN}; sleep 999", "kill_grace_ms": 999000})
    orphan = int(take_until(events, "\n"))
    waiting = daemon.connect()
    waiting.sendall(raw_post("/v1/exec", {"id": "a", "command": "sleep 999"}))
    eventually(lambda: "a" in daemon.ids(state="running"))
    idle = daemon.connect()
    family = descendants(daemon.pid)
    daemon.process.terminate()
    assert list(events)[-1]["reason"] == "killed"
    assert b'"reason":"killed"' in read_all(waiting)
    assert daemon.process.wait() == 0
    assert orphan in family
    assert not any(map(exists, family))
    assert os.listdir(tmp_path) == []
    idle.close()


def test_stalled_reader_does_not_prevent_shutdown(daemon):
    stalled = daemon.post("/v1/exec", {"id": "a", "command": "yes"}, format="raw")
    eventually(lambda: daemon.get("/v1/processes/a").json()["output_bytes"] > 1 << 20)
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    stalled.close()


def test_trees_do_not_outlive_a_killed_daemon(daemon):
    daemon.read_until(daemon.spawn(f"{STUBBORN}; sleep 999"), "\n")
    family = descendants(daemon.pid)
    daemon.expected_status = -signal.SIGKILL
    daemon.process.kill()
    assert len(family) >= 3
    for pid in family:
        wait_for_exit(pid)


def test_sigterm_waits_for_a_slow_reader(start, tmp_path):
    daemon = start(listen=("--listen", f"unix:{tmp_path}/sock"))
    reply = daemon.post("/v1/exec", {"id": "a", "argv": ["yes"]}, format="ndjson")
    eventually(lambda: daemon.get("/v1/processes/a").json()["output_bytes"] > 500_000)
    daemon.process.terminate()
    for _ in range(5):
        with pytest.raises(subprocess.TimeoutExpired):
            daemon.process.wait(0.6)
        reply.response.read(100_000)
    assert b'{"type":"exit"' in reply.body


@pytest.mark.parametrize("ending", [b"", b"\r\n"])
@pytest.mark.parametrize("version", [b"1.0", b"1.1"])
def test_disconnect_from_a_silent_raw_stream_is_noticed(daemon, version, ending):
    request = raw_post("/v1/exec?format=raw", "sleep 999").replace(b"1.1", version)
    with daemon.connect() as sock:
        sock.sendall(request + ending)
        sock.recv(9999)
    assert daemon.wait("/v1/processes/" + daemon.ids()[0])["reason"] == "killed"


def test_polling_does_not_cost_a_kill_its_grace(daemon):
    command = "trap 'echo bye; exit' TERM; for i in $(seq 200); do sleep 999 & done; echo up; wait"
    path = daemon.spawn({"command": command, "kill_grace_ms": 60000})
    daemon.read_until(path, "up\n")
    # A child that is still starting has the shell's trap.
    eventually(lambda: all(stat(pid)[0] == "S" for pid in descendants(daemon.pid)))
    pollers = [daemon.send("GET", path) for _ in range(600)]
    daemon.delete(path).json()
    assert {poller.getresponse().status for poller in pollers} == {200}
    assert daemon.get(f"{path}/result").json()["stdout"] == "up\nbye\n"


@pytest.mark.parametrize(
    "change",
    [
        "renice -n 15 -p $PPID",
        "prlimit --pid $PPID --nofile=6",
        pytest.param("choom -n 99 -p $PPID", marks=pytest.mark.root),
    ],
)
def test_changes_to_a_keeper_do_not_reach_the_next_command(daemon, change):
    look = "nice; ulimit -n; cat /proc/self/oom_score_adj"
    before = daemon.run(look)["stdout"]
    assert daemon.run(change)["success"]
    assert daemon.run(look)["stdout"] == before


@pytest.mark.root
def test_what_cannot_be_killed_is_reported_and_wedges_nothing(start):
    daemon = start(wrapper=["setpriv", "--bounding-set=-kill", "--inh-caps=-all"], cwd="/")
    spec = {"argv": ["sleep", "99"], "user": "65534", "timeout_ms": 100, "kill_grace_ms": 0}
    result = daemon.run(spec)
    path = f"/v1/processes/{result['id']}"
    try:
        assert (result["reason"], result["exit_code"]) == ("timeout", None)
        assert result["tree_alive"]
        assert "outlived SIGKILL" in daemon.delete(path).error(500, "INTERNAL")
        daemon.post(f"{path}/signal", {"signal": "INT"}).error(403, "FORBIDDEN")
    finally:
        os.kill(result["pid"], signal.SIGKILL)
    eventually(lambda: not daemon.get(path).json()["tree_alive"])


@pytest.mark.root
def test_without_proc_the_leaders_group_is_still_ended(start):
    # The sanitizers cannot run without /proc, so it stays but denies that it is ours.
    daemon = start(
        wrapper=["unshare", "--pid", "--kill-child"], env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    daemon.wait_for_log("process.no_proc")
    (inner,) = descendants(daemon.pid)
    assert not daemon.delete("/v1/processes/" + daemon.run("sleep 999 &")["id"]).json()[
        "tree_alive"
    ]
    lost = daemon.run("kill -KILL $PPID; exec sleep 999")
    assert (lost["reason"], lost["signal"]) == ("lost", "SIGKILL")
    os.kill(inner, signal.SIGTERM)
    daemon.process.wait()


@pytest.mark.root
def test_as_pid_1_orphans_leave_no_zombies(start):
    daemon = start(wrapper=["unshare", "--pid", "--kill-child", "--mount-proc"])
    (inner,) = descendants(daemon.pid)
    assert daemon.run("for i in $(seq 400); do (sleep .01 &); done")["success"]
    # This one is no command's descendant, so it falls to the daemon itself.
    subprocess.run(["nsenter", "--target", str(inner), "--pid", "sh", "-c", "true &"], check=True)
    eventually(lambda: len(descendants(inner)) == 1)  # the idle keeper
    os.kill(inner, signal.SIGTERM)
    daemon.process.wait()


def test_each_tree_has_its_own_grace_at_shutdown(daemon):
    brief, long = (daemon.stream(counting(f"setsid {COUNT} & wait", ms)) for ms in (0, 3000))
    take_until(brief, "ready\n")
    take_until(long, "ready\n")
    daemon.process.terminate()
    assert (text_of(brief), text_of(long)) == ("", "term\n")


def test_repeated_sigterm_ends_the_grace_and_still_exits_0(daemon):
    events = daemon.stream(counting(COUNT, 999000))
    take_until(events, "ready\n")
    while daemon.process.poll() is None:
        daemon.process.terminate()
        os.sched_yield()
    assert daemon.process.returncode == 0
    began, ended = (
        datetime.fromisoformat(next(line for line in daemon.whole_log() if name in line).split()[0])
        for name in ("daemon.stopping", "process.exit")
    )
    assert ended - began < timedelta(seconds=3), "it waited out the grace"


def test_stalled_stdin_retry_is_answered_at_shutdown(daemon):
    path = daemon.spawn({"argv": ["cat"], "stdin": "hello", "stdin_open": True})
    headers = {"Content-Length": "9", "Expect": "100-continue"}
    retry = daemon.send("POST", f"{path}/stdin", b"he", headers, offset=0)
    assert b" 100 " in retry.sock.recv(99)
    daemon.process.terminate()
    assert retry.getresponse().status == 408


@pytest.mark.slow
@pytest.mark.parametrize(
    ("by", "count"), [("sigterm", 1024), ("reset", 400), ("killed keepers", 400)]
)
def test_a_full_table_of_stubborn_trees_ends_at_once(start, by, count):
    # A leak check by each of a thousand keepers would outlast the stop.
    daemon = start("--max-processes", count, env={"ASAN_OPTIONS": "detect_leaks=0"})
    spec = {"argv": ["sh", "-c", "trap '' TERM; setsid sleep 999 & wait"]}
    for _ in range(count):
        assert daemon.post("/v1/processes", spec, checked=False).status == 201
    daemon.post("/v1/processes", spec).error(429, "BUSY")
    family = eventually(lambda: len(found := descendants(daemon.pid)) == 3 * count and found)
    # With their start times, since the pids can go all the way round during this test.
    born = {pid: stat(pid)[19] for pid in family}
    if by == "reset":
        daemon.post("/v1/reset").bytes(204)
    elif by == "killed keepers":
        for pid in [pid for pid in family if int(stat(pid)[1]) == daemon.pid]:
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: by == "sigterm" or daemon.ids(state="running", checked=False) == [])
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    assert not [pid for pid in family if (fields := stat(pid)) and fields[19] == born[pid]]


def test_each_of_many_dying_trees_is_asked_before_it_is_killed(daemon):
    stubborn = {"command": "trap '' TERM; echo; exec sleep 999", "kill_grace_ms": 999_000}
    inner = "trap 'echo asked; exit' TERM; echo; while :; do sleep 999 & wait; done"
    polite = {"command": f'setsid sh -c "{inner}" & wait', "kill_grace_ms": 999_000}
    paths = [daemon.spawn(spec) for spec in [stubborn] * 20 + [polite]]
    for path in paths:
        daemon.read_until(path, "\n")
    waiting = [daemon.send("DELETE", path) for path in paths[:-1]]
    daemon.get("/ping").bytes()
    assert daemon.delete(paths[-1]).json()["tree_alive"] is False
    assert daemon.get(f"{paths[-1]}/output", format="raw").bytes() == b"\nasked\n"
    daemon.post("/v1/reset").bytes(204)
    assert {Reply(each, "DELETE", "", False).json()["exit_code"] for each in waiting} == {137}
