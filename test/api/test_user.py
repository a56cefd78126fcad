"""Running as another user."""

import os

import pytest

from support.system import eventually, in_mount_namespace

pytestmark = pytest.mark.root

WHO = 'echo $(id -u) $(id -g) $(id -G) "$HOME" "${USER-unset}"'


@pytest.fixture
def accounts(start, tmp_path):
    (tmp_path / "passwd").write_text("root:x:0:0::/root:/bin/sh\nada:x:1234:1300::/home/ada:\n")
    (tmp_path / "group").write_text("root:x:0:\nstaff:x:1300:\nlab:x:1400:ada\nother:x:1500:\n")
    setup = "mount --bind passwd /etc/passwd && mount --bind group /etc/group && cd /"
    return start(wrapper=in_mount_namespace(setup), env={"USER": "root", "HOME": "/root"})


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("ada", "1234 1300 1300 1400 /home/ada ada"),
        ("1234", "1234 1300 1300 1400 /home/ada ada"),
        ("ada:other", "1234 1500 1500 1400 /home/ada ada"),
        ("1234:77", "1234 77 77 1400 /home/ada ada"),
        ("4321", "4321 4321 4321 / unset"),
    ],
)
def test_user_brings_the_account(accounts, user, expected):
    assert accounts.run({"command": WHO, "user": user})["stdout"] == expected + "\n"
    assert accounts.run("id -u")["stdout"] == "0\n"


def test_env_beats_the_account(accounts):
    spec = {"command": "echo $HOME", "user": "ada", "env": {"HOME": "/x"}}
    assert accounts.run(spec)["stdout"] == "/x\n"


def test_user_can_reopen_its_stdio_and_run_a_long_command(accounts):
    command = "#" + "x" * 200_000 + "\ncat /dev/stdin >/dev/stdout; echo e >/dev/stderr"
    spec = {"command": command, "user": "ada", "stdin": "in", "stdin_open": True, "id": "a"}
    accounts.spawn(spec)
    accounts.read_until("/v1/processes/a", "in")
    accounts.post("/v1/processes/a/stdin", close="true")
    assert accounts.run(spec)["stderr"] == "e\n"


def test_cwd_and_program_are_judged_as_the_user(accounts, tmp_path):
    tmp_path.chmod(0o700)
    reply = accounts.post("/v1/exec", {"command": "true", "user": "ada", "cwd": str(tmp_path)})
    assert "Permission denied" in reply.error(422, "SPAWN_FAILED")
    spec = {"argv": ["nope"], "user": "ada", "env": {"PATH": str(tmp_path) + ":/bin"}}
    assert "No such file" in accounts.post("/v1/exec", spec).error(422, "SPAWN_FAILED")


def test_opensandbox_uid_brings_groups_but_not_home(accounts):
    def who(**ids):
        events = accounts.post("/command", {"command": WHO, **ids}).events()
        return [event["text"] for event in events if event["type"] == "stdout"]

    assert who(uid=1234) == ["1234 1300 1300 1400 /root root\n"]
    assert who(uid=1234, gid=5) == ["1234 5 5 1400 /root root\n"]


def test_without_privileges_only_ones_own_name_works(unprivileged):
    daemon = unprivileged()
    assert daemon.run({"command": "id -u", "user": "65534:65534"})["stdout"] == "65534\n"
    reply = daemon.post("/v1/exec", {"command": "id -u", "user": "root"})
    assert "switch to user root: Operation not permitted" in reply.error(501, "UNSUPPORTED")


def test_command_of_the_same_user_cannot_look_into_daemon_or_keeper(unprivileged):
    daemon = unprivileged("--access-token", "t", headers={"Authorization": "Bearer t"})
    files = [f"/proc/{pid}/{name}" for pid in (daemon.pid, "$PPID") for name in ("environ", "mem")]
    result = daemon.run("; ".join(f": <{file}" for file in files))
    assert result["stderr"].count("Permission denied") == 4


def test_start_that_hangs_blocks_nothing_and_times_out(start, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    daemon = start(wrapper=in_mount_namespace("mount --bind fifo /etc/group"))
    spec = {"command": "true", "user": "0:staff", "timeout_ms": 100, "kill_grace_ms": 0}
    hanging = daemon.send("POST", "/v1/exec", spec)
    eventually(lambda: daemon.ids(state="queued"))
    assert daemon.run({"argv": ["true"]})["success"]
    assert hanging.getresponse().status == 422
