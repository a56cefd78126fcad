"""--init. The platform tests run it as a container's PID 1."""

import os
import pty
import select
import signal
import subprocess

import pytest

from support.client import take_until
from support.daemon import BINARY, LOOPBACK, environment, run_binary
from support.system import PATIENCE, descendants, eventually, exists, stat


def run_init(*command, env=None):
    return run_binary(*LOOPBACK, "--init", "--", *command, env=env)


def wait_until_asleep(parent):
    """bash puts off the trap for a signal that comes just before it blocks."""
    eventually(lambda: all(stat(pid)[0] == "S" for pid in descendants(parent)))


@pytest.fixture
def entrypoint(start):
    def start_with(script):
        daemon = start("--init", "--", "bash", "-c", script, stdout=subprocess.PIPE)
        assert daemon.process.stdout.readline() == "up\n"
        return daemon

    return start_with


@pytest.mark.parametrize(("script", "status"), [("true", 0), ("exit 5", 5), ("kill -KILL $$", 137)])
def test_exits_with_the_commands_status(script, status):
    assert run_init("sh", "-c", script).returncode == status


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("/", 126)])
def test_command_that_cannot_be_run(program, status):
    done = run_init(program)
    assert done.returncode == status
    assert f"execd: --init: exec {program}: " in done.stderr


@pytest.mark.parametrize("flags", [["--init"], ["--init", "--"], ["--", "true"]])
def test_flag_and_command_go_together(flags):
    done = run_binary(*LOOPBACK, *flags)
    assert (done.returncode, "--init -- CMD" in done.stderr) == (2, True)


def test_command_starts_clean_with_its_own_flags_and_no_token():
    script = 'echo "$@" ${EXECD_ACCESS_TOKEN-unset}; ulimit -n; grep "^Sig[BI]" /proc/self/status'
    done = run_init("sh", "-c", script, "sh", "--help", "--", env={"EXECD_ACCESS_TOKEN": "t"})
    limit = subprocess.check_output(["sh", "-c", "ulimit -n"], text=True).strip()
    assert done.stdout.split() == [
        "--help",
        "--",
        "unset",
        limit,
        "SigBlk:",
        "0" * 16,
        "SigIgn:",
        "0" * 16,
    ]


def test_signals_go_to_the_command_alone_and_its_exit_ends_the_rest(entrypoint):
    names = ["HUP", "INT", "QUIT", "USR1", "USR2", "WINCH", "TERM", str(signal.SIGRTMIN + 3)]
    traps = "".join(f"trap 'echo {name}' {name}; " for name in names)
    daemon = entrypoint(
        f"{traps} trap 'kill $!; exit 5' ALRM; sleep 999 & echo up; while :; do wait; done"
    )
    events = daemon.stream("echo up; sleep 999")
    take_until(events, "up\n")
    family = descendants(daemon.pid)
    for name in names:
        wait_until_asleep(daemon.pid)
        daemon.process.send_signal(int(name) if name.isdigit() else signal.Signals["SIG" + name])
        assert daemon.process.stdout.readline() == name + "\n"
    assert all(map(exists, family))
    assert daemon.run("true")["success"]
    daemon.expected_status = 5
    wait_until_asleep(daemon.pid)
    daemon.process.send_signal(signal.SIGALRM)
    assert list(events)[-1]["reason"] == "killed"
    assert daemon.process.wait(PATIENCE) == 5


def test_orphans_are_reaped_and_outlive_a_lost_keepers_sweep(entrypoint):
    script = "for i in $(seq 100); do (sleep .01 &); done; p=$(setsid sleep 999 >&- & echo $!)"
    daemon = entrypoint(
        f"{script}; trap 'kill $!; wait; exit 0' TERM; sleep 999 & echo up; echo $p; wait"
    )
    bystander = int(daemon.process.stdout.readline())
    eventually(lambda: len(descendants(daemon.pid)) == 3)
    eventually(lambda: stat(bystander)[0] == "S")
    lost = daemon.run(
        "(setsid sh -c 'echo $$; exec sleep 999 >&-' &) | cat; kill -KILL $PPID; sleep 9"
    )
    assert lost["reason"] == "lost"
    daemon.get("/ping").bytes()  # the loop has turned, so what had died is reaped
    assert not exists(int(lost["stdout"]))
    assert stat(bystander)[0] == "S"
    os.kill(bystander, signal.SIGKILL)
    eventually(lambda: not exists(bystander))


def test_command_gets_the_terminal():
    ours, theirs = pty.openpty()
    script = "trap 'exit 6' INT; read -r line; echo got-$line; read -r line"
    command = ["setsid", "--ctty", BINARY, *LOOPBACK, "--init", "--", "bash", "-c", script]
    process = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment()
    )
    try:
        os.write(ours, b"this\n")
        screen = b""
        while b"got-this" not in screen:
            assert select.select([ours], [], [], PATIENCE)[0]
            screen += os.read(ours, 4096)
        wait_until_asleep(process.pid)
        os.write(ours, b"\x03")
        assert process.wait(PATIENCE) == 6
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
