"""Terminals and sessions with busybox, and with bash, in a container and under gVisor."""

import pytest

from support import shells
from support.containers import Container, Gvisor
from support.rootfs import host_program

on_both = pytest.mark.parametrize("kind", [Container, Gvisor])


def test_job_control(launch):
    shells.job_control_works(launch(), ["sh"])


def test_gvisor_takes_ctrl_c_as_a_byte_and_signals_still_work(launch):
    sandbox = launch(kind=Gvisor)
    path = sandbox.spawn({"argv": ["cat"], "pty": {}, "stdin": "\x03\n"})
    sandbox.read_until(path, "\x03\r\n\x03\r\n")
    assert sandbox.post(f"{path}/signal", {"signal": "INT"}).status == 204
    assert sandbox.wait(path)["signal"] == "SIGINT"


@on_both
def test_terminal_belongs_to_its_user(launch, kind):
    result = launch(kind=kind).run({"command": "stat -Lc %u /dev/stdin", "pty": {}, "user": "user"})
    assert result["stdout"] == "1000\r\n"


@on_both
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_sessions(launch, kind, shell):
    sandbox = launch(kind=kind, files=host_program("bash") if shell == "bash" else {})
    assert shells.state_carries(sandbox).created["shell"] == shell
    shells.nothing_wedges(sandbox)
    session = shells.Session(sandbox, user="user", seccomp="default")
    session.out("V=kept")
    assert session.out("echo $V $(id -u)") == "kept 1000\n"


def test_sessions_need_nothing_to_write_to(launch):
    shells.state_carries(launch(read_only=True, user=1234))


def test_without_a_shell_a_session_says_why(launch):
    assert "no bash or sh" in launch(bare=True).post("/v1/sessions").error(422, "SPAWN_FAILED")
