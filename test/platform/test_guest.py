"""cgroup v2, and Landlock's second version, in an emulated machine."""

import shlex
import signal
from pathlib import Path

import pytest

from support import confinement, ports
from support.files import file_routes_work, file_url
from support.guest import Guest, in_cgroup, in_cgroup_namespace
from support.rootfs import WORKLOAD
from support.system import MIB, eventually

# One worker boots one guest for them all.
pytestmark = pytest.mark.xdist_group("guest")

ALL = {"memory_bytes": 64 * MIB, "cpus": 1, "pids": 50}
PLACES = {
    "root": {},
    "own cgroup": {"wrapper": in_cgroup("service")},
    "namespace with others": {
        "wrapper": in_cgroup_namespace("container", "sleep 999 & sleep 999 &"),
        "bystanders": True,
    },
}


@pytest.fixture(scope="module")
def machine(workload):
    machine = Guest(files={WORKLOAD: Path(workload)})
    yield machine
    machine.close()


@pytest.fixture
def guest(machine):
    yield machine
    machine.close_daemons()
    assert made_cgroups(machine) == []


@pytest.fixture(params=PLACES)
def daemon(guest, request):
    return guest.start(**PLACES[request.param])


def made_cgroups(guest):
    return guest.sh("find /sys/fs/cgroup -name 'execd-*'").split()


def test_features_match_behaviour(daemon):
    available = confinement.features_match_behaviour(daemon, WORKLOAD)
    assert set(available) == set(confinement.FEATURES)
    assert {available[f"cgroup_{name}"] for name in ("memory", "cpu", "pids")} == {"cgroup2"}


def test_fork_bomb_is_contained_and_no_cgroup_is_left(guest, daemon):
    path = daemon.spawn({"argv": [WORKLOAD, "bomb"], "limits": {**ALL, "cpus": 0.3}})
    (folder,) = (name for name in made_cgroups(guest) if not name.endswith("leaf"))
    eventually(lambda: guest.sh(f"cat {folder}/pids.events") != "max 0\n")
    assert daemon.run("echo ok")["stdout"] == "ok\n"
    assert not daemon.delete(path).json()["tree_alive"]
    assert folder not in made_cgroups(guest)


def test_container_is_untouched_until_a_limit_and_restored_at_the_end(guest):
    daemon = guest.start(wrapper=in_cgroup_namespace("quiet", "sleep 999 &"), bystanders=True)
    earlier = daemon.spawn("sleep 999")
    assert made_cgroups(guest) == []
    # pids first: with processes in the way, the kernel would take it for thread mode.
    for limits in ({"pids": 9}, ALL):
        result = daemon.run({"argv": ["cat", "/proc/self/cgroup"], "limits": limits})
        assert result["stdout"].startswith("0::/execd-")
    assert made_cgroups(guest) == ["/sys/fs/cgroup/quiet/execd-leaf"]
    assert daemon.get(earlier).json()["state"] == "running"
    daemon.signal(signal.SIGTERM)
    daemon.wait_for_exit()
    left = guest.sh("cd /sys/fs/cgroup/quiet; cat cgroup.subtree_control; wc -l <cgroup.procs")
    assert left.split() == ["1"]


def test_strangers_in_a_shared_cgroup_are_not_moved(guest):
    daemon = guest.start(wrapper=in_cgroup("shared"))
    guest.spawn({"argv": ["sh", "-ec", in_cgroup("shared"), "sh", "sleep", "999"], "id": "other"})
    eventually(lambda: guest.sh("wc -l </sys/fs/cgroup/shared/cgroup.procs") == "2\n")
    reply = daemon.post("/v1/exec", {"argv": ["true"], "limits": ALL})
    assert "shares the daemon's cgroup" in reply.error(501, "UNSUPPORTED")
    assert made_cgroups(guest) == []
    guest.delete("/v1/processes/other").json()


def test_next_start_clears_what_a_killed_daemon_left(guest):
    first = guest.start(wrapper=in_cgroup_namespace("again"), bystanders=True)
    path = first.spawn({"command": "echo $PPID; sleep 999", "limits": ALL})
    keeper, leader = int(first.read_until(path, "\n")), first.get(path).json()["pid"]
    first.expected_status = 128 + signal.SIGKILL
    guest.sh(f"kill -STOP {first.pid}; kill -KILL {keeper} {first.pid}")
    first.wait_for_exit()
    assert len(made_cgroups(guest)) == 2
    # Whatever restarts the daemon is in the leaf by now.
    in_leaf = 'echo $$ >/sys/fs/cgroup/again/execd-leaf/cgroup.procs; exec "$@"'
    second = guest.start(wrapper=in_leaf)
    assert made_cgroups(guest) == ["/sys/fs/cgroup/again/execd-leaf"]
    eventually(lambda: not confinement.is_alive(guest, leader))
    result = second.run({"argv": ["cat", "/proc/self/cgroup"], "limits": ALL})
    assert result["stdout"].startswith("0::/again/execd-")
    assert "leaf" not in result["stdout"]


def test_limits_hold_where_clone3_is_refused(guest):
    wrapper = f'exec {shlex.join([WORKLOAD, "without-clone3"])} "$@"'
    assert confinement.pids_limit_bites(guest.start(wrapper=wrapper), WORKLOAD) == "cgroup2"


@pytest.mark.parametrize("limits", [None, {"pids": 99}, {"memory_bytes": 999 * MIB}], ids=str)
def test_sandboxs_limit_is_reported_as_oom(guest, limits):
    daemon = guest.start(wrapper=in_cgroup_namespace("small"))
    guest.sh("echo 64M >/sys/fs/cgroup/small/memory.max")
    bystander = daemon.spawn("sleep 999")
    result = daemon.run({"argv": [WORKLOAD, "hog", "100"], "limits": limits})
    assert (result["reason"], "exceeded" in result) == ("oom", False)
    daemon.run(f"kill -KILL {daemon.get(bystander).json()['pid']}")
    assert daemon.wait(bystander)["reason"] == "signal"


def test_files_under_a_policy_with_the_older_landlock(guest):
    guest.put(
        file_url("/policy"), {"user": "user", "write_paths": ["/home/user", "/dev/shm"]}
    ).json(201)
    daemon = guest.start("--policy", "/policy")
    file_routes_work(daemon, "/home/user")
    daemon.put(file_url("/tmp/outside"), b"x").error(403, "FORBIDDEN")


def test_machines_own_shortage_is_reported_as_oom(guest):
    daemon = guest.start()
    assert daemon.run(f"{WORKLOAD} brood 2 300")["reason"] == "oom"


def test_ports(guest):
    ports.ports_work(guest.start(), WORKLOAD)


@pytest.mark.parametrize("place", [in_cgroup, in_cgroup_namespace])
def test_metrics_are_the_cgroups(guest, place):
    daemon = guest.start(wrapper=place(place.__name__))
    machine = ports.metrics(daemon)["mem_total_mib"]
    folder = f"/sys/fs/cgroup/{place.__name__}"
    guest.sh(f"echo 128M >{folder}/memory.max; echo 50000 100000 >{folder}/cpu.max")
    daemon.run({"command": "true", "limits": ALL})
    found = ports.metrics_follow_the_load(daemon, WORKLOAD)
    assert (found["cpu_count"], found["mem_total_mib"], machine > 128) == (0.5, 128, True)
    assert found["mem_used_mib"] < 32
