"""--policy: a floor that every dialect stands on."""

import json
import os
import re

import pytest

from support import confinement
from support.daemon import LOOPBACK, run_binary
from support.system import MIB, in_mount_namespace

root = pytest.mark.root


@pytest.fixture
def policy_file(tmp_path):
    def write(policy):
        path = tmp_path / "policy.json"
        path.write_bytes(policy if isinstance(policy, bytes) else json.dumps(policy).encode())
        return str(path)

    return write


@pytest.fixture
def under(start, policy_file):
    return lambda policy, *flags, **options: start(
        "--policy", policy_file(policy), *flags, **options
    )


def refusal(daemon, **fields):
    message = daemon.post("/v1/exec", {"argv": ["true"], **fields}).error(403, "FORBIDDEN")
    assert not daemon.ids(state="running")
    return message


@root
def test_floor_binds_both_dialects(under, workload):
    floor = {
        "user": "65534",
        "limits": {"pids": 5},
        "seccomp": {"deny": ["getppid"]},
        "capabilities": [],
        "network": "none",
        "write_paths": [],
    }
    daemon = under(floor)
    command = f"""id -u; {workload} call getppid; {workload} call socket 2 1; ls /proc/self/fd
        grep CapBnd /proc/self/status; mktemp 2>/dev/null; exec {workload} forks 9"""
    expected = ["65534", "EPERM", "EPERM", "0", "1", "2", "3", "CapBnd:", "0" * 16, "4"]
    result = daemon.run(command)
    assert result["stdout"].split() == expected
    assert set(result["enforced"]) == {"pids", "seccomp", "capabilities", "network", "write_paths"}
    events = daemon.post("/command", {"command": command}).events()
    assert "".join(e["text"] for e in events if e["type"] == "stdout").split() == expected
    for background in (False, True):
        reply = daemon.post("/command", {"command": "id", "uid": 0, "background": background})
        assert "policy" in reply.error(403, "FORBIDDEN")
    assert len(daemon.ids()) == 2


@root
def test_limits_can_be_lowered_and_not_raised(under, workload):
    daemon = under({"limits": {"memory_bytes": 64 * MIB, "cpus": 0.5, "pids": 10}})
    assert "limits memory_bytes to 67108864" in refusal(daemon, limits={"memory_bytes": 65 * MIB})
    assert "limits cpus to 0.5" in refusal(daemon, limits={"cpus": 0.51})
    assert "limits pids to 10" in refusal(daemon, limits={"pids": 11})
    result = daemon.run({"argv": [workload, "forks", "20"], "limits": {"pids": 3, "cpus": 0.5}})
    assert (result["stdout"], len(result["enforced"])) == ("2\n", 3)
    assert daemon.run({"argv": [workload, "hog", "99"], "limits": {"pids": 3}})["reason"] == "oom"


def test_best_effort_floor_is_polled_and_a_request_may_insist_on_a_cgroup(under, workload):
    daemon = under({"limits": {"pids": 10, "best_effort": True}}, "--cgroups", "off")
    assert daemon.run({"argv": [workload, "threads", "20"]})["exceeded"] == "pids"
    daemon.post("/v1/exec", {"argv": ["true"], "limits": {"pids": 5}}).error(501, "UNSUPPORTED")


def test_filters_add_up(under, workload):
    daemon = under({"seccomp": {"deny": ["getppid"]}, "network": "none"})
    assert "requires a seccomp filter" in refusal(daemon, seccomp="none")
    assert "allows no network" in refusal(daemon, network="loopback")
    for profile in ("default", {"deny": ["mkdirat"]}):
        assert confinement.call(daemon, workload, "getppid", seccomp=profile) == "EPERM"
    assert confinement.call(daemon, workload, "mkdirat", seccomp=profile) == "EPERM"


@root
def test_no_network_on_top_of_loopback_keeps_the_namespace(under):
    daemon = under({"network": "loopback"})
    result = daemon.run({"command": "readlink /proc/self/ns/net", "network": "none"})
    assert result["stdout"].strip() != os.readlink("/proc/self/ns/net")
    assert result["enforced"] == {"network": "seccomp"}


@root
def test_capabilities_can_only_be_fewer(under):
    daemon = under({"capabilities": ["chown", "kill"]})
    assert "capability setuid" in refusal(daemon, capabilities=["chown", "setuid"])
    assert confinement.capability_sets(daemon)["Eff"] == 1 | 1 << 5
    assert confinement.capability_sets(daemon, capabilities=["chown"])["Eff"] == 1


@root
def test_user_cannot_be_left_by_another_name_group_or_capability(under, tmp_path):
    (tmp_path / "passwd").write_text("root:x:0:0::/root:\nada:x:1234:1300::/home/ada:\n")
    (tmp_path / "group").write_text("staff:x:1300:\nlab:x:1400:ada\n")
    setup = "mount --bind passwd /etc/passwd && mount --bind group /etc/group"
    daemon = under({"user": "ada"}, wrapper=in_mount_namespace(setup))
    for user in (None, "ada", "1234", "1234:lab"):
        result = daemon.run({"command": "echo $(id -u) $HOME", "user": user})
        assert result["stdout"] == "1234 /home/ada\n"
    for user in ("root", "0", "1235", "ada:0"):
        assert refusal(daemon, user=user) == "the policy allows only user ada"
    assert "capability setuid" in refusal(daemon, capabilities=["setuid"])


@root
def test_root_may_step_down_only_if_it_could_by_itself(under):
    assert under({"user": "root"}).run({"command": "id -u", "user": "7"})["stdout"] == "7\n"
    refusal(under({"user": "root", "capabilities": []}), user="7")


def test_write_paths_can_only_be_narrowed(under, tmp_path):
    work = tmp_path / "work"
    (work / "sub").mkdir(parents=True)
    (tmp_path / "workshop").mkdir()
    (work / "out").symlink_to(tmp_path)
    daemon = under({"write_paths": [str(work)]})
    for path in ("/", f"{work}shop", f"{work}/..", f"{work}/out", "/no/such"):
        assert "does not allow writing" in refusal(daemon, write_paths=[path])
    spec = {"command": "touch a work/b work/sub/c", "write_paths": [f"{work}/sub"]}
    assert daemon.run(spec)["stderr"].count("denied") == 2
    assert daemon.run(spec["command"])["stderr"].count("denied") == 1


def test_replacing_a_policy_path_with_a_link_gains_nothing(under, tmp_path):
    (tmp_path / "work/sub").mkdir(parents=True)
    daemon = under({"write_paths": [f"{tmp_path}/work", f"{tmp_path}/work/sub"]})
    assert daemon.run("rmdir work/sub && ln -s / work/sub")["success"]
    assert not daemon.run("touch outside")["success"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (b"", "JSON"),
        (b"[]", "must hold a JSON object"),
        ({"netwrk": "none"}, 'unknown field "netwrk"'),
        ({"command": "true"}, 'unknown field "command"'),
        ({"seccomp": {"deny": ["nope"]}}, "unknown system call"),
        ({"user": "no-such-user"}, "no such user"),
        ({"user": ""}, "user must be"),
        ({"write_paths": ["/no/such"]}, "/no/such: No such file"),
        ({"limits": {"pids": 5}}, "cannot enforce pids"),
    ],
)
def test_policy_that_is_bad_or_cannot_be_enforced_fails_start_up(policy_file, policy, message):
    done = run_binary(*LOOPBACK, "--cgroups", "off", "--policy", policy_file(policy))
    assert done.returncode in (1, 2)
    assert re.fullmatch(r"execd: --policy.*\n", done.stderr)
    assert message in done.stderr


def test_missing_policy_fails_start_up():
    done = run_binary(*LOOPBACK, env={"EXECD_POLICY": "/no/such"})
    assert done.stderr == "execd: --policy /no/such: open: No such file or directory\n"


def test_policy_as_windows_saves_it(under):
    daemon = under(b'\xef\xbb\xbf{\r\n  "network": "none"\r\n}\r\n')
    assert daemon.run("true")["enforced"] == {"network": "seccomp"}
