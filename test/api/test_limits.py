"""Memory, CPU and pids limits: by this machine's cgroups, and by polling."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import confinement
from support.system import MIB, descendants, eventually, exists, stat, wait_for_exit, without_ptrace

ALL = {"memory_bytes": 64 * MIB, "cpus": 1, "pids": 50}
root = pytest.mark.root


def cgroup_folders(memberships):
    """Those of a command, from the text of its /proc/PID/cgroup."""
    folders = [
        Path(f"/sys/fs/cgroup/{controllers}{path}")
        for controllers, path in re.findall(r"(?m)^\d+:(.*):(.*/execd-[0-9a-f]{16})$", memberships)
    ]
    assert folders
    return folders


def limited(daemon, command="sleep 999"):
    path = daemon.spawn({"command": f"cat /proc/self/cgroup; echo .; {command}", "limits": ALL})
    folders = cgroup_folders(daemon.read_until(path, ".\n"))
    assert all(map(Path.is_dir, folders))
    return path, folders


@root
@pytest.mark.parametrize(
    "check",
    [confinement.memory_limit_bites, confinement.cpu_limit_bites, confinement.pids_limit_bites],
)
def test_limit_bites(daemon, workload, check):
    assert check(daemon, workload) in ("cgroup1", "cgroup2")


@root
def test_first_instruction_runs_inside_and_the_cgroups_go_with_the_tree(daemon):
    result = daemon.run({"argv": ["cat", "/proc/self/cgroup"], "limits": ALL, "user": "65534"})
    assert set(result["enforced"]) == set(ALL)
    assert not any(map(Path.exists, cgroup_folders(result["stdout"])))


@root
def test_cgroups_stay_while_a_descendant_lives(daemon):
    path, folders = limited(daemon, "setsid sleep 999 &")
    daemon.wait(path)
    assert all(map(Path.is_dir, folders))
    daemon.delete(path).json()
    assert not any(map(Path.exists, folders))


@root
def test_cgroups_that_a_command_makes_in_its_own_go_too(daemon):
    path, folders = limited(daemon)
    for folder in folders:
        (folder / "a/b").mkdir(parents=True)
    daemon.delete(path).json()
    assert not any(map(Path.exists, folders))


def test_command_without_limits_stays_in_the_daemons_cgroups(daemon):
    for limits in (None, {}, {"best_effort": True}):
        result = daemon.run({"argv": ["cat", "/proc/self/cgroup"], "limits": limits})
        assert result["stdout"] == Path("/proc/self/cgroup").read_text()
        assert result["enforced"] == {}


@root
def test_failed_start_leaves_no_cgroup(daemon):
    keeper = daemon.run("echo $PPID")["stdout"].strip()
    held = os.listdir(f"/proc/{keeper}/fd")
    daemon.post("/v1/exec", {"argv": ["nope"], "limits": ALL}).error(422, "SPAWN_FAILED")
    eventually(lambda: os.listdir(f"/proc/{keeper}/fd") == held)
    assert daemon.run("echo $PPID")["stdout"].strip() == keeper


@root
def test_killed_keepers_cgroups_are_removed(daemon, gate):
    path, folders = limited(daemon, f"{gate.wait}; kill -KILL $PPID; sleep 999")
    gate.open()
    assert daemon.wait(path)["reason"] == "lost"
    assert not any(map(Path.exists, folders))


@root
def test_next_start_clears_what_a_killed_daemon_left_and_spares_a_living_ones(start):
    living, doomed = start(), start()
    spared, kept = limited(living)
    path, stale = limited(doomed)
    leader = doomed.get(path).json()["pid"]
    keeper = int(stat(leader)[1])
    doomed.expected_status = -signal.SIGKILL
    doomed.process.send_signal(signal.SIGSTOP)
    for pid in (keeper, doomed.pid):
        os.kill(pid, signal.SIGKILL)
        wait_for_exit(pid)
    start()
    # Another test's daemon may have been the next to start, and be at it still.
    eventually(lambda: not any(map(Path.exists, stale)))
    wait_for_exit(leader)
    assert all(map(Path.is_dir, kept))
    assert living.get(spared).json()["state"] == "running"


@root
def test_oom_of_a_descendant_after_the_exit_ends_the_rest(daemon, workload, gate):
    command = f"sleep 999 & echo $!; ({gate.wait}; {workload} hog 200) &"
    result = daemon.run({"command": command, "limits": ALL})
    path = f"/v1/processes/{result['id']}"
    gate.open()
    eventually(lambda: not daemon.get(path).json()["tree_alive"])
    record = daemon.get(path).json()
    assert (record["reason"], record["exceeded"]) == ("exit", "memory_bytes")
    assert not exists(int(result["stdout"]))


@root
def test_one_commands_oom_is_not_anothers(daemon, workload):
    def reason(mib):
        return daemon.run({"argv": [workload, "hog", str(mib)], "limits": ALL})["reason"]

    bystander = daemon.spawn("sleep 999")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reason, [8, 200] * 8)) == ["exit", "oom"] * 8
    os.kill(daemon.get(bystander).json()["pid"], signal.SIGKILL)
    assert daemon.wait(bystander)["reason"] == "signal"


@root
def test_files_in_the_page_cache_do_not_count_as_passing_the_limit(daemon, public_folder):
    command = f"f=$(mktemp -p {public_folder}); truncate -s 200M $f; wc -l <$f; rm $f"
    assert daemon.run({"command": command, "limits": ALL})["stdout"] == "0\n"


@root
def test_smallest_limits_end_in_an_answer(daemon, workload):
    limits = {"memory_bytes": MIB, "cpus": 0.01, "pids": 1}
    assert daemon.run({"argv": [workload, "hog", "2"], "limits": limits})["reason"] == "oom"


def test_without_cgroups_a_required_limit_is_refused_and_nothing_runs(start, tmp_path):
    daemon = start("--cgroups", "off")
    for name, value in ALL.items():
        reply = daemon.post("/v1/exec", {"command": "touch ran", "limits": {name: value}})
        expected = f"cannot enforce {name}: the daemon runs with --cgroups off"
        assert reply.error(501, "UNSUPPORTED") == expected
    assert (daemon.ids(), os.listdir(tmp_path)) == ([], [])


def test_best_effort_is_polled_without_cgroups(start, workload):
    confinement.polled_limits_bite(start("--cgroups", "off"), workload)


@root
def test_polling_counts_shared_memory_once_without_the_right_to_trace(start, workload):
    daemon = start("--cgroups", "off", wrapper=without_ptrace(), cwd="/")
    spec = {"argv": [workload, "share", "10", "20"], "user": "1234"}
    assert daemon.run({**spec, "limits": {**ALL, "best_effort": True}})["success"]


def test_polling_counts_memory_that_forks_share_once(start, workload):
    spec = {"argv": [workload, "share", "10", "20"], "limits": {**ALL, "best_effort": True}}
    assert start("--cgroups", "off").run(spec)["success"]


@root
def test_best_effort_takes_a_cgroup_where_there_is_one(daemon):
    result = daemon.run({"argv": ["true"], "limits": {**ALL, "best_effort": True}})
    assert {how[:6] for how in result["enforced"].values()} == {"cgroup"}


@root
def test_unprivileged_daemon_names_the_cgroup_that_it_cannot_write(unprivileged):
    reply = unprivileged().post("/v1/exec", {"argv": ["true"], "limits": {"pids": 5}})
    assert "cannot enforce pids: cgroup /sys/fs/cgroup" in reply.error(501, "UNSUPPORTED")


def test_polling_finds_what_starts_late(start, workload, gate):
    daemon = start("--cgroups", "off")
    limits = {**ALL, "best_effort": True}
    command = f"{workload} threads 30 & {gate.wait}; (setsid {workload} threads 30 &); sleep 999"
    path = daemon.spawn({"command": command, "limits": limits})
    assert daemon.get(path, wait_ms=500).json()["state"] == "running"
    gate.open()
    assert daemon.wait(path)["exceeded"] == "pids"


@pytest.mark.parametrize("starter", ["start", pytest.param("unprivileged", marks=root)])
def test_commands_are_killed_for_memory_first_and_the_daemon_last(request, starter):
    daemon = request.getfixturevalue(starter)("--init", "--", "sleep", "999")
    daemon.expected_status = 128 + signal.SIGTERM
    (entrypoint,) = descendants(daemon.pid)
    own = int(Path(f"/proc/{daemon.pid}/oom_score_adj").read_text())
    for _ in range(2):
        # The keeper has its command's score until it reports the start.
        command = f"read -r _; cat /proc/{{self,{entrypoint},$PPID}}/oom_score_adj"
        path = daemon.spawn({"command": command, "stdin_open": True})
        daemon.post(f"{path}/stdin", close="true").bytes(204)
        daemon.wait(path)
        scores = daemon.get(f"{path}/result").json()["stdout"].split()
        assert list(map(int, scores)) == [min(own + 1000, 1000), min(own + 100, 1000), own]
