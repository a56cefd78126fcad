"""Checks that hold on every platform. `workload` is that program's path where the daemon runs."""

import re

from .files import watch_reports_changes
from .shells import terminal_works
from .system import MIB, eventually

AF_UNIX, AF_INET, SOCK_STREAM = 1, 2, 1
AT_FDCWD = -100


def call(client, workload, name, *args, **spec):
    """Returns "ok", or the name of the errno."""
    result = client.run({"argv": [workload, "call", name, *map(str, args)], **spec})
    assert result["success"], result
    return result["stdout"].strip()


def capability_sets(client, **spec):
    status = client.run({"argv": ["cat", "/proc/self/status"], **spec})["stdout"]
    return {name: int(bits, 16) for name, bits in re.findall(r"Cap(\w+):\s+(\w+)", status)}


def memory_limit_bites(client, workload, **limits):
    limits["memory_bytes"] = 32 * MIB
    assert client.run({"argv": [workload, "hog", "8"], "limits": limits})["success"]
    command = f"setsid sleep 999 & {workload} brood 1 64; sleep 999"
    result = client.run({"command": command, "limits": limits})
    assert (result["reason"], result["exceeded"]) == ("oom", "memory_bytes")
    assert (result["signal"], result["tree_alive"]) == ("SIGKILL", False)
    plain = client.run({"command": "kill -KILL $$", "limits": limits})
    assert (plain["reason"], plain["signal"]) == ("signal", "SIGKILL")
    return result["enforced"]["memory_bytes"]


def cpu_limit_bites(client, workload):
    result = client.run({"argv": [workload, "spin", "1000"], "limits": {"cpus": 0.05}})
    # The kernel grants it 5 ms in each 100, so this bound holds however slow the machine is.
    assert int(result["stdout"]) < result["duration_ms"] / 4
    return result["enforced"]["cpus"]


def pids_limit_bites(client, workload):
    result = client.run({"argv": [workload, "forks", "50"], "limits": {"pids": 10}})
    assert (result["stdout"], result["success"]) == ("9\n", True)
    return result["enforced"]["pids"]


def polled_limits_bite(client, workload):
    assert memory_limit_bites(client, workload, best_effort=True) == "poll"
    limits = {"pids": 10, "cpus": 1, "best_effort": True}
    result = client.run({"argv": [workload, "threads", "20"], "limits": limits})
    assert (result["reason"], result["exceeded"]) == ("killed", "pids")
    assert result["enforced"] == {"pids": "poll", "cpus": "none"}


def seccomp_bites(client, workload):
    assert call(client, workload, "getppid", seccomp={"deny": ["getppid"]}) == "EPERM"
    assert call(client, workload, "ptrace", 0, seccomp="default") == "EPERM"
    assert call(client, workload, "socket", AF_INET, SOCK_STREAM) == "ok"
    assert call(client, workload, "socket", AF_INET, SOCK_STREAM, network="none") == "EPERM"
    assert call(client, workload, "socket", AF_UNIX, SOCK_STREAM, network="none") == "ok"
    return "seccomp"


def landlock_bites(client, workload):
    folder = client.run("d=$(mktemp -d) && mkdir $d/in && echo text >$d/file && echo $d")
    folder = folder["stdout"].strip()
    allowed = {"write_paths": [f"{folder}/in"]}
    command = f"cd {folder}/in; mkdir a; echo 1 >f; echo 2 >f; mv f a; cat a/f >/dev/null; cat a/f"
    result = client.run({"command": command, **allowed})
    assert (result["stdout"], result["stderr"]) == ("2\n", "")
    write_only, truncating = 1, 0o1000
    for attempt in (
        ("mkdirat", AT_FDCWD, f"{folder}/new"),
        ("openat", AT_FDCWD, f"{folder}/file", write_only),
        ("openat", AT_FDCWD, f"{folder}/file", truncating),
        ("openat", AT_FDCWD, f"{folder}/file", truncating | 3),
        ("truncate", f"{folder}/file", 0),
    ):
        assert call(client, workload, *attempt, **allowed) in ("EACCES", "EPERM"), attempt
    assert client.run(f"cat {folder}/file; rm -r {folder}")["stdout"] == "text\n"
    return result["enforced"]["write_paths"]


def network_is_private(client, workload):
    result = client.run(
        {"command": "ip -o link; readlink /proc/self/ns/net", "network": "loopback"}
    )
    *links, namespace = result["stdout"].splitlines()
    assert [link.split()[1] for link in links if ",UP" in link] == ["lo:"]
    assert namespace != client.run("readlink /proc/self/ns/net")["stdout"].strip()
    return result["enforced"]["network"]


def capabilities_are_dropped(client, workload):
    hold = client.run({"argv": ["true"], "capabilities": []})["enforced"]["capabilities"]
    held = {name for name, bits in capability_sets(client, capabilities=[]).items() if bits}
    assert held == (set() if hold == "bounding_set" else {"Bnd"})
    return hold


def user_is_switched(client, workload):
    command = "echo $(id -u) $(id -g) >/dev/stdout"
    assert client.run({"command": command, "user": "4321:77"})["stdout"] == "4321 77\n"
    return "setuid"


def pause_stops_the_tree(client, workload):
    path = client.spawn("(setsid sh -c 'while :; do echo a; done' &); while :; do echo b >&2; done")

    def counts():
        result = client.get(f"{path}/result", max_output_bytes=2).json()
        return result["stdout_bytes"], result["stderr_bytes"]

    eventually(lambda: all(counts()))
    assert client.post(f"{path}/pause").json()["state"] == "paused"
    client.run("sleep .1")  # for what was in the pipes
    stopped_at = counts()
    client.run("sleep .2")
    assert counts() == stopped_at
    assert client.post(f"{path}/resume").json()["state"] == "running"
    eventually(lambda: all(now > then for now, then in zip(counts(), stopped_at, strict=True)))
    client.delete(path).json()
    return "signals"


# What asks for each feature, and a check that it works, which returns how it is held.
FEATURES = {
    "cgroup_memory": ({"limits": {"memory_bytes": 32 * MIB}}, memory_limit_bites),
    "cgroup_cpu": ({"limits": {"cpus": 1}}, cpu_limit_bites),
    "cgroup_pids": ({"limits": {"pids": 10}}, pids_limit_bites),
    "seccomp": ({"seccomp": "default"}, seccomp_bites),
    "landlock": ({"write_paths": []}, landlock_bites),
    "network_namespace": ({"network": "loopback"}, network_is_private),
    "drop_capabilities": ({"capabilities": []}, capabilities_are_dropped),
    "switch_user": ({"user": "4321:77"}, user_is_switched),
    "pty": ({"pty": {}}, terminal_works),
    "pause": (None, pause_stops_the_tree),
    "watch": (None, watch_reports_changes),
}


def features_match_behaviour(client, workload):
    """Returns how each available feature is held."""
    reported = client.get("/v1/capabilities").json()["features"]
    assert set(reported) - set(FEATURES) == {"api_protected", "code", "ports"}
    assert reported["ports"]["available"]
    available = {}
    for name, (fields, check) in FEATURES.items():
        if reported[name]["available"]:
            available[name] = reported[name]["via"]
            assert check(client, workload) == available[name], name
            continue
        assert reported[name]["reason"]
        before = client.ids()
        client.post("/v1/exec", {"argv": ["true"], **fields}).error(501, "UNSUPPORTED")
        assert client.ids() == before
    return available


def kill_ends_the_tree(client):
    stubborn = "(setsid sh -c 'trap \"\" TERM; echo $$; exec sleep 777' &)"
    sibling = client.spawn(f"{stubborn}; sleep 779")
    path = client.spawn({"command": f"{stubborn}; sleep 778", "kill_grace_ms": 100})
    spared, orphan = (int(client.read_until(each, "\n")) for each in (sibling, path))
    assert not client.delete(path).json()["tree_alive"]
    assert (is_alive(client, orphan), is_alive(client, spared)) == (False, True)
    client.delete(sibling).json()


def is_alive(client, pid):
    stat = client.run(f"cat /proc/{pid}/stat")["stdout"]
    return bool(stat) and stat.rpartition(")")[2].split()[0] != "Z"
