"""Running commands, in every dialect, while calls fail in the daemon and in its keepers."""

import os
import signal

from faults.box import Refused, accepted, check_close, upgrading
from faults.sweep import swept
from support.client import numbers, text_of
from support.sockets import Attachment
from support.system import PATIENCE, descendants, eventually, stat

KEEPER = "execd-keeper"
# Builtins only, since a program costs more than the rest of a trial.
SPEC = {
    "argv": ["sh", "-c", 'read -r line; echo "$line $V $PWD"; echo err >&2; exit 3'],
    "stdin": "in\n",
    "env": {"V": "value"},
    "cwd": "/usr",
    "timeout_ms": 10 * PATIENCE * 1000,
}
# More than a log keeps in memory.
LONG_TEXT = numbers(200_000).encode()
PROCESS = "/v1/processes/p"
# A tree of two, one of which only a search finds.
ESCAPES = "setsid sh -c 'echo up; exec sleep 999' & exec sleep 999"
FORGET = f"{PROCESS}?forget=true"


def ended(record):
    """A record may say that the daemon has lost the process, or output."""
    if record["reason"] == "lost" or "gap_bytes" in record or record.get("truncated"):
        raise Refused(record)
    return record["reason"], record["exit_code"]


def without_error(events):
    events = list(events)
    if losses := [event for event in events if event["type"] in ("error", "gap")]:
        raise Refused(losses)
    return events


def check_result(result):
    assert ended(result) == ("exit", 3)
    assert (result["stdout"], result["stderr"]) == ("in value /usr\n", "err\n")


@swept(KEEPER, "libcjson", "libevent", "epoll_ctl", "pipe2", "sendmsg", "execve")
def test_result(box):
    with box.trial() as client:
        check_result(client.run(SPEC))


@swept("posix_spawn", "signalfd")
def test_new_keeper(box):
    box.dismiss_keeper()
    with box.trial() as client:
        assert ended(client.run({"argv": ["true"]})) == ("exit", 0)


@swept(KEEPER)
def test_stream(box):
    with box.trial() as client:
        events = without_error(client.stream({"argv": ["seq", "30000"]}))
        assert ended(events[-1]) == ("exit", 0)
        assert text_of(events) == numbers(30000)


@swept("pwrite", "pread")
def test_output_that_spills(box):
    if not box.trials:
        box.seen(box.work / "long").write_bytes(LONG_TEXT)
    with box.trial(FORGET) as client:
        assert ended(client.wait(client.spawn({"id": "p", "argv": ["cat", "long"]}))) == ("exit", 0)
        reply = client.get(f"{PROCESS}/output", format="raw")
        assert reply.bytes() == LONG_TEXT[int(reply.headers["Execd-Offset"]) :]


@swept(KEEPER, "seccomp_export_bpf", "getpwnam_r", cold=True)
def test_confined(box):
    """A failure must not let it run with less confinement than it has asked for."""
    fields = "^(Uid|Gid|CapBnd|NoNewPrivs|Seccomp):"
    script = f"grep -E '{fields}' /proc/self/status | cut -f2; true >{box.work}/f"
    spec = {
        "argv": ["sh", "-c", script],
        "user": "nobody",
        "seccomp": "default",
        "capabilities": [],
        "write_paths": [str(box.other)],
    }
    with box.trial() as client:
        result = client.run(spec)
        assert ended(result) == ("exit", 2)
        assert result["stdout"].split() == ["65534", "65534", "0" * 16, "1", "2"]
    assert not box.seen(box.work / "f").exists()


@swept(KEEPER)
def test_stdin(box):
    # More than a pipe holds.
    data = bytes(200_000)
    with box.trial(FORGET) as client:
        client.post("/v1/processes", {"id": "p", "argv": ["wc", "-c"], "stdin_open": True}).json(
            201
        )
        # A conflict is true of a process that has been lost.
        if (written := box.post(f"{PROCESS}/stdin", data, close="true")).status != 409:
            accepted(written).bytes(204)
        written.close()
        result = client.get(f"{PROCESS}/result", wait_ms=PATIENCE * 1000).json()
        assert (ended(result), result["stdout"]) == (("exit", 0), f"{len(data)}\n")


@swept(KEEPER, "opendir")
def test_kill(box):
    box.spawn({"id": "p", "argv": ["sh", "-c", ESCAPES], "kill_grace_ms": 20})
    box.read_until(PROCESS, "up\n")
    with box.trial(FORGET) as client:
        record = client.delete(PROCESS).json()
        assert (ended(record)[0], record["tree_alive"]) == ("killed", False)


@swept("opendir")
def test_killed_keeper(box):
    """The daemon must find the tree itself, and not take a failed search for an empty one."""
    box.spawn({"id": "p", "argv": ["sh", "-c", ESCAPES]})
    box.read_until(PROCESS, "up\n")
    keeper = descendants(box.pid)[0]
    with box.trial(FORGET) as client:
        os.kill(keeper, signal.SIGKILL)
        record = client.wait(PROCESS)
        assert (record["reason"], record["tree_alive"]) == ("lost", False)


@swept(KEEPER, "opendir")
def test_pause(box):
    def stopped():
        return [stat(pid)[0] == "T" for pid in descendants(box.pid)[1:]]

    box.spawn({"id": "p", "argv": ["sh", "-c", ESCAPES], "kill_grace_ms": 0})
    box.read_until(PROCESS, "up\n")
    with box.trial(FORGET) as client:
        assert client.post(f"{PROCESS}/pause").json()["state"] == "paused"
        eventually(lambda: stopped() == [True, True])
        assert client.post(f"{PROCESS}/resume").json()["state"] == "running"
        assert stopped() == [False, False]


@swept(KEEPER)
def test_timeout(box):
    with box.trial() as client:
        assert ended(client.run({"argv": ["sleep", "999"], "timeout_ms": 1}))[0] == "timeout"


@swept(KEEPER)
def test_terminal(box):
    spec = {"id": "p", "argv": ["sh", "-c", "read -r line; echo got $line"], "pty": {}}
    with box.trial(FORGET) as client:
        with upgrading():
            attachment = Attachment(client, client.spawn(spec), control="true")
        attachment.send({"type": "resize", "rows": 5, "cols": 7})
        attachment.send(b"keys\n")
        for message in attachment.incoming:
            attachment.take(message)
            without_error(attachment.events)
        check_close(attachment.socket)
        assert ended(attachment.events[-1]) == ("exit", 0)
        assert attachment.output == b"keys\r\ngot keys\r\n"


@swept(KEEPER, "memfd_create")
def test_session(box):
    """A run saves its state whole, or leaves the last one and says so."""
    if not box.trials:
        box.post("/v1/sessions", {"id": "s", "env": {"A": "0", "B": "0"}}).json(201)
        box.kept = "0"
    number = str(box.trials + 1)
    command = f"echo $A $B; A={number} B={number}"
    with box.trial() as client:
        result = client.run({"session": "s", "command": command})
        assert (ended(result), result["stdout"]) == (("exit", 0), f"{box.kept} {box.kept}\n")
        assert result["state_saved"] or result["state_error"]
        box.kept = number if result["state_saved"] else box.kept
    if box.refusal:
        first, second = box.run({"session": "s", "command": "echo $A $B"})["stdout"].split()
        assert first == second in (box.kept, number)
        box.kept = first


@swept(KEEPER)
def test_new_session(box):
    with box.trial("/v1/sessions/s") as client:
        made = client.post("/v1/sessions", {"id": "s", "cwd": "/usr"}).json(201)
        assert (made["cwd"], made["shell"]) == ("/usr", "bash")


@swept(KEEPER)
def test_opensandbox_command(box):
    body = {"command": "echo $V; printf unfinished >&2", "envs": {"V": "value"}, "cwd": "/usr"}
    with box.trial() as client:
        events = without_error(client.post("/command", body).events())
        assert (events[-1]["type"], events[-1]["exit_code"]) == ("execution_complete", 0)
        assert (text_of(events), text_of(events, "stderr")) == ("value\n", "unfinished")
