"""runc, set up as Docker would: few capabilities, read-only cgroups, busybox, PID 1."""

import errno
import json
import signal

import pytest

from support import confinement, oci
from support.client import numbers
from support.rootfs import WORKLOAD
from support.system import MIB, eventually

TRAP = "trap 'echo trapped; exit 5' TERM; echo up; while :; do sleep .05; done"


def test_features_match_behaviour(launch):
    container = launch()
    assert confinement.features_match_behaviour(container, WORKLOAD) == {
        "seccomp": "seccomp",
        "landlock": "landlock",
        "drop_capabilities": "bounding_set",
        "switch_user": "setuid",
        "pty": "devpts",
        "pause": "signals",
        "watch": "inotify",
    }
    assert not container.get("/v1/capabilities").json()["capabilities"]["packages"]


def test_tree_kill(launch):
    confinement.kill_ends_the_tree(launch())


def test_lost_keepers_tree_is_ended_and_nothing_else(launch):
    container = launch()
    spared = container.run("setsid sleep 999 & echo $!")
    orphan = "(setsid sh -c 'echo $$; exec sleep 999 >&-' &) | cat"
    lost = container.run(f"{orphan}; kill -KILL $PPID; sleep 999")
    assert lost["reason"] == "lost"
    assert not confinement.is_alive(container, int(lost["stdout"]))
    assert confinement.is_alive(container, int(spared["stdout"]))


def test_best_effort_is_polled_also_for_another_user(launch):
    container = launch()
    confinement.polled_limits_bite(container, WORKLOAD)
    limits = {"memory_bytes": 32 * MIB, "best_effort": True}
    spec = {"argv": [WORKLOAD, "brood", "4", "16"], "user": "user", "limits": limits}
    assert container.run(spec)["reason"] == "oom"
    assert container.run({**spec, "argv": [WORKLOAD, "share", "4", "16"]})["success"]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"cgroups": "ro"}, "Read-only file system"),
        ({"cgroups": "tmpfs"}, "no cgroup file system"),
        ({"cgroups": None}, "no cgroup file system"),
        ({"refuse": {"clone3": errno.EPERM}}, "Read-only file system"),
        ({"refuse": {"clone3": errno.ENOSYS}}, "Read-only file system"),
    ],
    ids=str,
)
def test_commands_run_and_a_required_limit_is_refused(launch, options, why):
    container = launch(**options)
    assert container.run("echo ok")["stdout"] == "ok\n"
    reply = container.post("/v1/exec", {"command": "true", "limits": {"memory_bytes": 64 * MIB}})
    assert why in reply.error(501, "UNSUPPORTED")


def test_writable_cgroups_unlock_limits(launch):
    container = launch(cgroups="rw")
    available = confinement.features_match_behaviour(container, WORKLOAD)
    assert {"cgroup_memory", "cgroup_cpu", "cgroup_pids"} <= set(available)


def test_own_limit_above_the_containers_still_says_oom(launch):
    container = launch(cgroups="rw", memory=64 * MIB)
    sibling = container.spawn({"argv": ["sleep", "999"], "limits": {"memory_bytes": 32 * MIB}})
    result = container.run(
        {"argv": [WORKLOAD, "hog", "200"], "limits": {"memory_bytes": 999 * MIB}}
    )
    assert (result["reason"], "exceeded" in result) == ("oom", False)
    assert container.get(sibling).json()["state"] == "running"


def test_without_seccomp_and_landlock_nothing_runs_unconfined(launch):
    container = launch(
        wrapper=[WORKLOAD, "without-filters"], refuse={"landlock_create_ruleset": errno.ENOSYS}
    )
    available = confinement.features_match_behaviour(container, WORKLOAD)
    assert not {"seccomp", "landlock"} & set(available)
    assert container.get("/v1/capabilities").json()["containment_levels"] == ["none"]
    container.post("/v1/exec", {"argv": ["true"], "network": "none"}).error(501, "UNSUPPORTED")


@pytest.mark.parametrize(
    "command",
    [
        f"{WORKLOAD} brood 150 4",
        f"for i in $(seq 150); do {WORKLOAD} brood 1 4 & done; wait",
        f"{WORKLOAD} hog 500",
        f"{WORKLOAD} hog 500; exit $?",
    ],
)
def test_exhausted_memory_is_survived_and_blamed_on_the_right_command(launch, command):
    container = launch(memory=256 * MIB)
    killed, finishing = (container.spawn({"argv": ["cat"], "stdin_open": True}) for _ in range(2))
    assert container.run(command)["reason"] == "oom"
    assert container.run("echo ok")["stdout"] == "ok\n"
    container.run(f"kill -KILL {container.get(killed).json()['pid']}")
    assert container.wait(killed)["reason"] == "signal"
    container.post(f"{finishing}/stdin", close="true")
    assert container.wait(finishing)["success"]
    assert container.run(f"{WORKLOAD} hog 200; kill -KILL $$")["reason"] == "signal"


def test_kill_inside_a_command_that_runs_on_is_not_blamed_on_others(launch):
    container = launch(memory=256 * MIB)
    bystander = container.spawn("sleep 999")
    path = container.spawn(f"{WORKLOAD} hog 500; echo done; sleep 999")
    eventually(lambda: "done" in container.get(f"{path}/result").json()["stdout"])
    container.run(f"kill -KILL {container.get(bystander).json()['pid']}")
    assert container.wait(bystander)["reason"] == "signal"


def test_script_that_forks_a_lot_is_not_blamed_for_anothers_victim(launch):
    container = launch(memory=256 * MIB)
    commands = ["for i in $(seq 1000); do /bin/true; done; s=0", f"{WORKLOAD} hog 500; s=$?"]
    paths = []
    for command in commands:
        spec = {"command": f"{{ {command}; }} 2>&-; echo up; cat; exit $s", "stdin_open": True}
        paths.append(container.spawn(spec))
        container.read_until(paths[-1], "up\n")
    for path, reason in zip(paths, ["exit", "oom"], strict=True):
        container.post(f"{path}/stdin", close="true")
        assert container.wait(path)["reason"] == reason


@pytest.mark.parametrize("user", [0, 1234])
def test_commands_smaller_than_the_entrypoint_and_the_daemon_go_first(launch, user):
    script = f"ballast=$(head -c 10000000 /dev/zero | tr '\\0' x); {TRAP}"
    container = launch("--init", "--", "sh", "-c", script, memory=64 * MIB, user=user)
    container.expected_status = 5
    eventually(lambda: container.stdout)
    assert container.run(f"{WORKLOAD} brood 150 1")["reason"] == "oom"
    assert container.run("echo ok")["stdout"] == "ok\n"


def test_exhausted_pids_are_survived(launch):
    container = launch(pids=64)
    path = container.spawn({"argv": [WORKLOAD, "threads", "500"]})
    eventually(lambda: container.post("/v1/exec", {"argv": ["true"]}).status != 200)
    eventually(lambda: container.get("/v1/capabilities").status == 429)
    assert container.get("/ping").status == 200
    assert container.post(f"{path}/pause").json()["state"] == "paused"
    container.delete(path).json()
    assert container.run("echo ok")["stdout"] == "ok\n"
    # The shortage has not been taken for a lasting lack.
    assert container.get("/v1/capabilities").json()["features"]["seccomp"]["available"]


def test_fork_bomb_is_survived_and_ended(launch):
    container = launch(pids=200)
    bomb = {"argv": [WORKLOAD, "bomb"], "timeout_ms": 1000, "kill_grace_ms": 100}
    result = container.run(bomb)
    assert (result["reason"], result["tree_alive"]) == ("timeout", False)
    assert container.run("echo ok")["stdout"] == "ok\n"


def test_stopping_the_container_runs_the_entrypoints_trap(launch):
    container = launch("--init", "--", "sh", "-c", TRAP)
    eventually(lambda: container.stdout)
    events = container.stream("sleep 999")
    next(events)
    container.expected_status = 5
    container.signal(signal.SIGTERM)
    assert list(events)[-1]["reason"] == "killed"
    assert container.wait_for_exit() == 5
    assert container.stdout == "up\ntrapped\n"


def test_entrypoints_orphans_leave_no_zombies_and_it_goes_before_the_daemon(launch):
    script = f"for i in $(seq 400); do (sleep .01 &); done; {WORKLOAD} brood 150 4; {TRAP}"
    container = launch("--init", "--", "sh", "-c", script, memory=256 * MIB)
    container.expected_status = 5
    eventually(lambda: container.stdout)
    eventually(lambda: container.run("ps -o stat | grep -c Z")["stdout"] == "0\n")


@pytest.mark.parametrize(
    ("options", "spoil"),
    [
        ({}, "rmdir /tmp"),
        ({"mounts": [oci.tmpfs("/tmp", "size=64k")]}, "! cat /dev/zero >/tmp/full"),
        ({"read_only": True}, "! touch /tmp/file"),
    ],
    ids=["removed", "full", "read-only"],
)
def test_without_a_usable_tmp(launch, options, spoil):
    container = launch(**options)
    assert container.run(spoil)["success"]
    assert container.run("echo ok")["stdout"] == "ok\n"
    assert container.run("#" + "x" * 300_000 + "\necho ok")["stdout"] == "ok\n"
    assert container.post(
        "/v1/exec", {"command": "seq 999999"}, format="raw"
    ).body.decode() == numbers(999999)


def test_not_root_read_only_and_no_shell(launch):
    container = launch(bare=True, read_only=True, user=1234)
    assert container.run({"argv": [WORKLOAD, "hog", "1"]})["stdout"] == "held\n"
    reply = container.post("/v1/exec", {"command": "true"})
    assert "no bash or sh here; use argv" in reply.error(422, "SPAWN_FAILED")
    confinement.seccomp_bites(container, WORKLOAD)
    features = container.get("/v1/capabilities").json()["features"]
    assert (features["seccomp"]["available"], features["switch_user"]["available"]) == (True, False)


@pytest.mark.parametrize(("uid", "names"), [(1000, ["1000", "user", "1000:1000"]), (0, ["root"])])
def test_user_names_the_current_uid_with_no_capabilities(launch, uid, names):
    container = launch(user=uid, capabilities=())
    for name in names:
        result = container.run({"command": "id -u", "user": name, "capabilities": []})
        assert result["stdout"] == f"{uid}\n"


def test_policy_that_the_container_cannot_enforce_stops_it(launch):
    policy = {"/policy": json.dumps({"network": "loopback"})}
    container = launch(
        "--policy", "/policy", "--init", "--", "echo", "ran", files=policy, ready=False
    )
    container.expected_status = 1
    container.wait_for_log("cannot enforce network")
    assert (container.wait_for_exit(), container.stdout) == (1, "")
