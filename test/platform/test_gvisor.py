"""gVisor: no cgroups, no Landlock, and no subreapers but PID 1."""

import signal

import pytest

from support import confinement
from support.client import numbers, raw_post, take_until, text_of
from support.containers import Gvisor
from support.rootfs import WORKLOAD
from support.system import eventually

# A PID 1 that waits only for its own child, as in an image that starts the daemon from a script.
NOT_PID_1 = ["sh", "-c", '"$@" & trap "kill $!; wait $!; exit 0" TERM; wait', "sh"]


@pytest.fixture(params=[(), NOT_PID_1], ids=["pid 1", "not pid 1"])
def sandbox(launch, request):
    return launch(kind=Gvisor, wrapper=request.param)


def test_exec_and_streaming(sandbox):
    result = sandbox.run({"command": "cat; dmesg | grep -o gVisor >&2; exit 3", "stdin": "in"})
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("in", "gVisor\n", 3)
    assert text_of(sandbox.stream("seq 500000")) == numbers(500000)
    events = sandbox.stream({"id": "a", "command": "echo early; cat", "stdin_open": True})
    take_until(events, "early\n")
    sandbox.post("/v1/processes/a/stdin", b"late", close="true")
    assert text_of(events) == "late"


def test_features_match_behaviour(sandbox):
    assert confinement.features_match_behaviour(sandbox, WORKLOAD) == {
        "seccomp": "seccomp",
        "drop_capabilities": "bounding_set",
        "switch_user": "setuid",
        "pty": "devpts",
        "pause": "signals",
        "watch": "inotify",
    }


def test_tree_kill(sandbox):
    confinement.kill_ends_the_tree(sandbox)


def test_orphan_of_another_user_is_followed_to_its_end(sandbox):
    result = sandbox.run({"command": "setsid sleep 999 & echo $!", "user": "user"})
    path, orphan = f"/v1/processes/{result['id']}", int(result["stdout"])
    assert result["tree_alive"]
    sandbox.run(f"kill {orphan}")
    eventually(lambda: not sandbox.get(path).json()["tree_alive"])


def test_timeout_and_lost_keeper_end_orphans(sandbox):
    orphan = "(setsid sh -c 'echo $$; exec sleep 999 >&-' &) | cat"
    for spec, reason in (
        # It counts from the request, and starting four programs is slow here.
        ({"command": f"{orphan}; sleep 999", "idle_timeout_ms": 5000}, "idle_timeout"),
        (f"{orphan}; kill -KILL $PPID; sleep 999", "lost"),
    ):
        result = sandbox.run(spec)
        assert result["reason"] == reason
        assert not confinement.is_alive(sandbox, int(result["stdout"]))


def test_best_effort_is_polled(sandbox):
    confinement.polled_limits_bite(sandbox, WORKLOAD)


@pytest.mark.parametrize("query", ["", "?format=ndjson"])
def test_disconnect_kills_a_quiet_command(sandbox, query):
    with sandbox.connect() as sock:
        sock.sendall(raw_post(f"/v1/exec{query}", "sleep 999"))
        (name,) = eventually(lambda: sandbox.ids(state="running"))
    assert sandbox.wait(f"/v1/processes/{name}")["reason"] == "killed"


def test_init(launch):
    script = "trap 'exit 5' TERM; echo up; while :; do sleep .05; done"
    sandbox = launch("--init", "--", "sh", "-c", script, kind=Gvisor)
    sandbox.expected_status = 5
    eventually(lambda: sandbox.stdout)
    assert sandbox.run("(setsid sh -c 'trap \"\" TERM; sleep 999' &)")["tree_alive"]
    sandbox.signal(signal.SIGTERM)
    sandbox.wait_for_exit()
    assert "survivors" not in "".join(sandbox.whole_log())
