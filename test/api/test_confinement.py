"""seccomp, capabilities, network and write_paths."""

import os
import shutil
import socket
import sys
import termios
from functools import partial

import pytest

from support import confinement
from support.confinement import AF_INET, AF_UNIX, AT_FDCWD, SOCK_STREAM, capability_sets
from support.system import MIB, as_nobody, in_network_namespace

root = pytest.mark.root
NET_BIND_SERVICE = 1 << 10
NAMESPACES = [0x20000, *(0x2000000 << shift for shift in range(6))]


@pytest.fixture
def call(daemon, workload):
    return partial(confinement.call, daemon, workload)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"limits": 5}, "limits must be an object"),
        ({"limits": {"memory": 1}}, 'limits: unknown field "memory"'),
        ({"limits": {"memory_bytes": 512}}, "limits: memory_bytes must be an integer from 1048576"),
        ({"limits": {"memory_bytes": "1g"}}, "memory_bytes must be an integer"),
        ({"limits": {"pids": 0}}, "pids must be an integer from 1 to 4194304"),
        ({"limits": {"cpus": 0}}, "cpus must be a number from 0.01"),
        ({"limits": {"cpus": "1"}}, "cpus must be a number"),
        ({"limits": {"cpus": 1e300}}, "cpus must be a number"),
        ({"seccomp": "strict"}, "seccomp must be an object, or one of none, default"),
        ({"seccomp": True}, "seccomp must be an object, or one of"),
        ({"seccomp": {}}, "seccomp: deny is required"),
        ({"seccomp": {"allow": []}}, 'seccomp: unknown field "allow"'),
        ({"seccomp": {"deny": ["read", "mkdri"]}}, 'unknown system call "mkdri"'),
        ({"seccomp": {"deny": [""]}}, 'unknown system call ""'),
        ({"seccomp": {"deny": ["read"] * 513}}, "more than 512"),
        ({"capabilities": "chown"}, "capabilities must be an array"),
        *(
            ({"capabilities": [name]}, f'unknown capability "{name}"')
            for name in ("net_bind", "", "10", "all", "chown,kill", "chown2", "x" * 50)
        ),
        ({"network": "host"}, "network must be one of none, loopback"),
        ({"write_paths": ["work"]}, '"work" is not an absolute path'),
        ({"write_paths": ["/" + "x" * 5000]}, "under 4096 bytes"),
        ({"write_paths": ["/"] * 257}, "more than 256"),
    ],
)
def test_bad_field_is_named(daemon, fields, message):
    for named in ({}, {"id": "a"}):
        reply = daemon.post("/v1/exec", {"command": "true", **named, **fields})
        assert message in reply.error(400, "INVALID_ARGUMENT")
    assert daemon.ids() == []


def test_joining_compares_the_confinement_as_parsed(daemon):
    def status(**fields):
        spec = {"id": "a", "argv": ["true"], "seccomp": {"deny": ["link", "bind"]}}
        return daemon.post(
            "/v1/processes", {**spec, "write_paths": ["/tmp", "/var"], **fields}
        ).status

    assert status() == 201
    assert status(seccomp={"deny": ["bind", "link", "bind"]}, write_paths=["/var", "/tmp"]) == 200
    for other in (
        {"seccomp": "default"},
        {"write_paths": ["/tmp"]},
        {"network": "none"},
        {"capabilities": []},
        {"limits": {"cpus": 1}},
    ):
        assert status(**other) == 409


@root
def test_all_at_once_and_none_of_it_reaches_the_next_command(daemon, tmp_path):
    look = "grep -E '^(Cap|NoNewPrivs|Seccomp:|Uid)' /proc/self/status; cat /proc/self/cgroup"
    look += "; readlink /proc/self/ns/net; ls /proc/self/fd; touch free"
    before = daemon.run(look)["stdout"]
    spec = {
        "command": "ls /proc/self/fd",
        "user": "65534",
        "limits": {"memory_bytes": 64 * MIB, "cpus": 0.5, "pids": 20},
        "seccomp": "default",
        "capabilities": [],
        "network": "loopback",
        "write_paths": [str(tmp_path)],
    }
    result = daemon.run(spec)
    assert result["stdout"].split() == ["0", "1", "2", "3"]  # the last is ls's own
    assert {name: how.rstrip("12") for name, how in result["enforced"].items()} == {
        **dict.fromkeys(spec["limits"], "cgroup"),
        "seccomp": "seccomp",
        "capabilities": "bounding_set",
        "network": "namespace",
        "write_paths": "landlock",
    }
    after = daemon.run(look)
    assert (after["stdout"], after["success"], after["enforced"]) == (before, True, {})


@root
@pytest.mark.parametrize(
    "attempt",
    [
        # Harmless arguments, which the kernel itself would answer with another errno.
        ("mount", 0, 0),
        ("umount2", 0),
        ("fsopen", 0),
        ("open_tree_attr", -1),
        ("chroot", 0),
        ("setns", -1),
        ("ptrace", 2, 0),
        ("process_vm_readv", 0),
        ("pidfd_getfd", -1),
        ("perf_event_open", 0),
        ("bpf", -1),
        ("keyctl", -1),
        ("delete_module", 0),
        ("io_uring_setup", 0),
        ("ioctl", -1, termios.TIOCSTI),
        ("ioctl", -1, 1 << 32 | termios.TIOCSTI),
        ("unshare", 0x80),
        *(("unshare", flag) for flag in NAMESPACES),
        # CLONE_THREAD without CLONE_SIGHAND is invalid.
        *(("clone", flag | 0x10000) for flag in NAMESPACES),
    ],
    ids=str,
)
def test_default_profile_denies(call, attempt):
    assert call(*attempt) != "EPERM"
    assert call(*attempt, seccomp="default") == "EPERM"


def test_clone3_is_no_way_round_and_stays_absent_when_denied(call):
    assert call("clone3", 0, 0) == "EINVAL"
    for profile in ("default", {"deny": ["clone3"]}):
        assert call("clone3", 0, 0, seccomp=profile) == "ENOSYS"


@pytest.mark.parametrize("fields", [{"seccomp": "default"}, {"network": "none"}])
def test_other_abis_are_no_way_round(daemon, workload, fields):
    assert daemon.run({"argv": [workload, "i386"]})["stdout"] == "ok\n"
    for abi in ("i386", "x32"):
        assert daemon.run({"argv": [workload, abi], **fields})["stdout"] == "ENOSYS\n"


def test_deny_adds_to_the_default_and_takes_other_architectures_names(call):
    profile = {"deny": ["mkdirat", "chown32", "ptrace", "unshare", "ioctl", "socket", "statmount"]}
    assert call("mkdirat", AT_FDCWD, "new", seccomp=profile) == "EPERM"
    assert call("setns", -1, seccomp=profile) == "EPERM"
    # The default denies only some uses of these.
    assert call("unshare", 0x200, seccomp="default") == "ok"
    assert call("unshare", 0x200, seccomp=profile) == "EPERM"
    assert call("socket", AF_UNIX, SOCK_STREAM, seccomp=profile, network="none") == "EPERM"


def test_more_profiles_than_are_cached_stay_apart(call):
    spare = ["link", "symlink", "bind", "listen", "flock"]
    for number in [*range(40), *range(40)]:
        deny = [name for bit, name in enumerate(["getppid", *spare]) if number >> bit & 1]
        assert call("getppid", seccomp={"deny": deny}) == ("EPERM" if number & 1 else "ok")


@pytest.mark.parametrize(
    "deny", [["execve"], ["execve", "write"], ["execve", "exit_group", "exit"]]
)
def test_denying_exec_is_a_failed_start(daemon, deny):
    reply = daemon.post("/v1/exec", {"argv": ["true"], "seccomp": {"deny": deny}})
    assert "exec true: Operation not permitted" in reply.error(422, "SPAWN_FAILED")


def test_no_filter_by_default_so_that_sudo_works(daemon):
    look = "grep -E 'NoNewPrivs|Seccomp:' /proc/self/status"
    for fields in ({}, {"seccomp": "none"}):
        result = daemon.run({"command": look, **fields})
        assert result["stdout"].split() == ["NoNewPrivs:", "0", "Seccomp:", "0"]
        assert result["enforced"] == {}


PYTHON = """
import asyncio, concurrent.futures, multiprocessing
async def main():
    child = await asyncio.create_subprocess_exec("true")
    print(await child.wait() + await asyncio.to_thread(sum, [40, 2]))
with concurrent.futures.ThreadPoolExecutor(4) as threads, multiprocessing.Pool(2) as pool:
    assert list(threads.map(abs, [-1])) == pool.map(abs, [-1])
asyncio.run(main())
"""
NODE = """
const {Worker} = require("worker_threads");
require("fs/promises").readFile("/etc/passwd").then(() =>
  new Worker("console.log(+require('child_process').execSync('echo 42'))", {eval: true}));
"""
GO = """package main
func main() { c := make(chan int); go func() { c <- 42 }(); println(<-c) }
"""
GIT = """git init -q a && echo 42 >a/f && git -C a add f &&
git -C a -c user.name=t -c user.email=t@example.com commit -qm m && git clone -q file://$PWD/a b"""


@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("gcc -xc - && ./a.out", '#include <stdio.h>\nint main(void) { puts("42"); }'),
        (f"{GIT} && cat b/f", ""),
        (f"'{sys.executable}' -", PYTHON),
        pytest.param("node", NODE, marks=pytest.mark.slow),
        pytest.param("cat >main.go && go run main.go 2>&1", GO, marks=pytest.mark.slow),
    ],
    ids=["gcc", "git", "python", "node", "go"],
)
def test_tools_work_under_the_default_profile(daemon, command, source):
    result = daemon.run({"command": command, "stdin": source, "seccomp": "default"})
    assert (result["stdout"], result["success"]) == ("42\n", True), result["stderr"]


@root
@pytest.mark.parametrize("user", [None, "65534"])
@pytest.mark.parametrize(
    ("names", "bits"),
    [([], 0), (["net_bind_service"], NET_BIND_SERVICE), (["CAP_CHOWN", "Kill"], 1 | 1 << 5)],
)
def test_capabilities_are_the_only_ones_in_every_set(daemon, user, names, bits):
    sets = capability_sets(daemon, capabilities=names, user=user)
    assert sets == dict.fromkeys(["Inh", "Prm", "Eff", "Bnd", "Amb"], bits)


@root
def test_kept_capability_works_for_a_plain_user_and_a_dropped_one_fails_for_root(start):
    daemon = start(wrapper=in_network_namespace(), listen=("--listen", "unix:sock"))
    daemon.address = os.path.join(os.readlink(f"/proc/{daemon.pid}/cwd"), "sock")
    argv = ["perl", "-MIO::Socket", "-e", 'exit !IO::Socket::INET->new(LocalAddr=>"127.0.0.1:80")']

    def binds(**fields):
        return daemon.run({"argv": argv, **fields})["success"]

    assert (binds(), binds(capabilities=[])) == (True, False)
    assert not binds(user="65534")
    assert binds(user="65534", capabilities=["net_bind_service"])


@root
def test_setuid_program_gives_nothing_back(daemon, public_folder):
    program = shutil.copy("/usr/bin/id", public_folder / "setuid-id")
    program.chmod(0o4755)
    try:
        spec = {"argv": [str(program), "-u"], "user": "65534"}
        assert daemon.run(spec)["stdout"] == "0\n"
        assert daemon.run({**spec, "capabilities": []})["stdout"] == "65534\n"
    finally:
        program.unlink()


@root
def test_capability_that_the_daemon_lacks_cannot_be_kept(start):
    daemon = start(wrapper=["setpriv", "--bounding-set=-chown", "--inh-caps=-all"])
    reply = daemon.post("/v1/exec", {"argv": ["true"], "capabilities": ["kill", "chown"]})
    assert "does not have chown" in reply.error(501, "UNSUPPORTED")


@root
def test_another_user_does_not_inherit_the_daemons_ambient_capabilities(unprivileged):
    given = "+setuid,+setgid,+kill"
    daemon = unprivileged(
        wrapper=[*as_nobody()[:-1], f"--inh-caps={given}", f"--ambient-caps={given}"]
    )
    assert capability_sets(daemon)["Eff"]
    assert capability_sets(daemon, user="4321")["Eff"] == 0
    assert daemon.run({"argv": ["id", "-u"], "user": "0"})["stdout"] == "0\n"
    assert capability_sets(daemon)["Eff"]


def test_no_network_leaves_only_unix_sockets(call):
    for family in (socket.AF_INET6, socket.AF_NETLINK, socket.AF_PACKET, socket.AF_VSOCK):
        assert call("socket", family, socket.SOCK_DGRAM, network="none") == "EPERM"
    assert call("socket", 1 << 32 | AF_INET, SOCK_STREAM, network="none") == "EPERM"
    assert call("socketpair", socket.AF_TIPC, SOCK_STREAM, network="none") == "EPERM"
    assert call("io_uring_setup", 0, network="none") == "EPERM"
    assert call("unshare", 0, network="none") == "ok"


@root
def test_loopback_has_its_own_localhost(daemon):
    script = f"""if True:
        import socket
        print(socket.socket().connect_ex({daemon.address}))
        with socket.create_server({daemon.address}):
            print(socket.socket().connect_ex({daemon.address}))"""
    result = daemon.run({"argv": [sys.executable, "-c", script], "network": "loopback"})
    assert result["stdout"].split() == ["111", "0"]


@pytest.mark.parametrize(
    "attempt",
    [
        "echo x >file",
        "echo x >>file",
        "rm file",
        "rmdir folder",
        "mv file in",
        "ln file in/link",
        "ln -s x link",
        "mkfifo fifo",
        "ln -s ../file in/link && echo x >in/link",
        "echo x >/proc/$PPID/cwd/file",
        pytest.param("mknod in/null c 1 3", marks=root),
    ],
)
def test_nothing_outside_write_paths_is_written(daemon, tmp_path, attempt):
    for name in ("in", "folder"):
        (tmp_path / name).mkdir()
    (tmp_path / "file").write_text("text")
    assert not daemon.run({"command": attempt, "write_paths": [f"{tmp_path}/in"]})["success"]
    assert sorted(os.listdir(tmp_path)) == ["file", "folder", "in"]
    assert (tmp_path / "file").read_text() == "text"


def test_write_paths_takes_files_links_and_odd_names(daemon, tmp_path):
    (tmp_path / "ü 名 $x").mkdir()
    (tmp_path / "link").symlink_to("ü 名 $x")
    (tmp_path / "file").write_text("old")
    paths = [f"{tmp_path}/link/", f"{tmp_path}/file"]
    assert daemon.run({"command": "touch link/a && echo >file", "write_paths": paths})["success"]


def test_no_write_paths_leave_output_harmless_devices_and_terminals(daemon):
    command = (
        "#"
        + "x" * 200_000
        + "\necho a >/dev/null; echo b >/dev/stdout; script -qc 'echo c' /dev/null"
    )
    result = daemon.run({"command": command, "write_paths": []})
    assert (result["stdout"].split(), result["stderr"]) == (["b", "c"], "")


def test_missing_write_path_is_a_failed_start(daemon):
    reply = daemon.post("/v1/exec", {"argv": ["true"], "write_paths": ["/no/such"]})
    assert (
        reply.error(422, "SPAWN_FAILED") == "write_paths: open /no/such: No such file or directory"
    )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_older_landlock_holds_as_well(start, tmp_path, version):
    # The first call by the daemon, and by a keeper, asks for the version.
    inject = f"inject=landlock_create_ruleset:retval={version}:when=1"
    wrapper = ["strace", "-DD", "-f", "-o", "/dev/null", "--seccomp-bpf", "-e", "trace=/landlock"]
    daemon = start(wrapper=[*wrapper, "-e", inject], env={"ASAN_OPTIONS": "detect_leaks=0"})
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "file").write_text("text")
    command = "perl -e 'truncate \"file\", 0'; cd in; echo a >f; echo b >f; mv f sub; cat sub/f"
    result = daemon.run({"command": f"{command}; ln sub/f g", "write_paths": [f"{tmp_path}/in"]})
    assert (result["stdout"], (tmp_path / "file").read_text()) == ("b\n", "text")
    # The first version cannot link or rename across folders; mv copies instead.
    assert result["success"] == (version > 1)
