"""Terminals, with real programs, and attachments."""

import functools
import hashlib
import json
import re
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

import pytest

from support import shells
from support.client import numbers, text_of
from support.node import MODULES, node
from support.schema import ROOT
from support.sockets import BINARY, TEXT, Attachment, RawSocket, Terminal
from support.system import (
    MIB,
    PATIENCE,
    descriptors,
    eventually,
    exists,
    in_mount_namespace,
)

BASH = ["bash", "--noprofile", "--norc"]


def shown(text):
    return text.replace("\n", "\r\n")


@pytest.fixture
def bash(daemon):
    terminal = Terminal(daemon, {"argv": BASH})
    terminal.see_prompt()
    return terminal


def test_job_control(daemon):
    shells.job_control_works(daemon, BASH)


def test_it_is_the_controlling_terminal_and_the_only_descriptor(daemon):
    command = "ls -m /proc/$$/fd; exec </dev/null >/dev/null 2>&1; sleep .1; echo tty >/dev/tty"
    result = daemon.run({"command": command, "pty": {}})
    assert (result["stdout"], result["success"]) == ("0, 1, 2\r\ntty\r\n", True)
    assert result["pty"] == {"rows": 24, "cols": 80}


def test_environment(start):
    spec = {"command": "echo $TERM $LANG ${COLUMNS-none}", "pty": {}}
    daemon = start(env={"TERM": "dumb", "COLUMNS": "5"}, wrapper=["env", "-u", "LANG"])
    assert daemon.run(spec)["stdout"] == "xterm-256color C.UTF-8 none\r\n"
    assert daemon.run({**spec, "env": {"TERM": "vt100"}})["stdout"].startswith("vt100 ")
    assert start(env={"LANG": "C"}).run(spec)["stdout"].split()[1] == "C"


def test_erasing_takes_a_whole_character(daemon):
    result = daemon.run({"command": "head -1 | od -An -tx1", "pty": {}, "stdin": "a名\x7fb\n"})
    assert result["stdout"].endswith(" 61 62 0a\r\n")


@pytest.mark.root
def test_it_belongs_to_its_user_and_is_confined(daemon):
    command = "stat -c %u $(tty) >$(tty); touch /var/tmp/no"
    spec = {"user": "4321", "cwd": "/", "write_paths": [], "seccomp": "default", "capabilities": []}
    result = daemon.run({"command": command, "pty": {}, **spec})
    assert result["stdout"].startswith("4321\r\ntouch: ")
    assert set(result["enforced"]) == {"write_paths", "seccomp", "capabilities"}


def test_vi(bash, tmp_path):
    bash.type("vi -u NONE note\r")
    bash.see("~")
    bash.type("ihéllo\rworld\x1b")
    bash.see("world")
    assert bash.lines()[:3] == ["héllo", "world", "~"]
    bash.resize(40, 80)
    bash.wait_until(lambda: bash.lines().count("~") == 37)
    bash.type(":wq\r")
    bash.see_prompt()
    assert (tmp_path / "note").read_text() == "héllo\nworld\n"


def test_less(daemon, tmp_path):
    (tmp_path / "numbers").write_text(numbers(1000))
    less = Terminal(daemon, {"argv": ["less", "numbers"], "env": {"LESS": ""}}, rows=10)
    less.see("numbers")
    assert less.lines()[:9] == numbers(9).split()
    less.type("/^500\r")
    less.see("508")
    less.type("G")
    less.see("(END)")
    assert less.lines()[8] == "1000"
    less.type("q")
    less.finish()
    assert less.events[-1]["success"]


def test_python(daemon):
    python = Terminal(daemon, {"argv": [sys.executable, "-q"], "env": {"PYTHON_BASIC_REPL": "1"}})
    python.see_prompt(">>>")
    python.type("len('名é') * 21\r")
    python.see("42")
    python.see_prompt(">>>")
    python.type("print('busy'); [0 for _ in iter(int, 1) if _]\r")
    python.see("busy")
    python.type("\x03")
    python.see("KeyboardInterrupt")
    python.see_prompt(">>>")
    python.type("1 + 1\r")
    python.see("2")
    python.see_prompt(">>>")
    python.send({"type": "eof"})
    python.finish()
    assert python.events[-1]["success"]


@pytest.mark.parametrize("by", ["http", "socket"])
def test_signal_goes_to_the_foreground_job(daemon, bash, by):
    bash.type("sh -c 'echo up; exec sleep 999'\r")
    bash.see("up")
    if by == "http":
        assert daemon.post(f"{bash.path}/signal", {"signal": "SIGKILL"}).status == 204
    else:
        bash.send({"type": "signal", "signal": "SIGKILL"})
    bash.see_prompt()
    bash.type("echo $?\r")
    bash.see("137")


def test_kill_hangs_up_on_a_shell_and_ends_its_jobs(daemon):
    terminal = Terminal(daemon, {"argv": BASH, "kill_grace_ms": 999_000})
    terminal.type("sh -c 'trap \"\" HUP; echo job $$.; exec sleep 999' &\r")
    find_job = functools.partial(re.search, rb"job (\d+)\.", terminal.output)
    terminal.wait_until(find_job)
    job = int(find_job()[1])
    record = daemon.delete(terminal.path).json()
    assert (record["reason"], record["signal"], exists(job)) == ("killed", "SIGHUP", False)


def test_other_programs_get_sigterm_and_timeouts_apply(daemon):
    path = daemon.spawn({"command": "trap 'echo bye; exit' TERM; echo up; read -r", "pty": {}})
    daemon.read_until(path, "up\r\n")
    daemon.delete(path).json()
    assert daemon.get(f"{path}/result").json()["stdout"] == "up\r\nbye\r\n"
    result = daemon.run({"argv": ["cat"], "pty": {}, "idle_timeout_ms": 100})
    assert result["reason"] == "idle_timeout"


def test_pause_is_not_seen_by_the_shell(daemon, bash):
    bash.type("sh -c 'echo up; read line; echo got $line'\r")
    bash.see("up")
    daemon.post(f"{bash.path}/pause").json()
    daemon.post(f"{bash.path}/resume").json()
    bash.type("it\r")
    bash.see("got it")


def test_plain_http_drives_it(daemon):
    path = daemon.spawn({"command": "stty -echo; echo up; wc -c; wc -c", "pty": {}})
    daemon.read_until(path, "up\r\n")
    for body in (b"no newline", b"line\n"):
        assert daemon.post(f"{path}/stdin", body, close="true").status == 204
    assert text_of(daemon.follow(path)) == "up\r\n10\r\n5\r\n"
    daemon.post(f"{path}/stdin", b"late").error(409, "CONFLICT")
    assert "exited" in daemon.post(f"{path}/resize", {"rows": 1, "cols": 1}).error(409, "CONFLICT")


def test_bad_sizes(daemon):
    path = daemon.spawn({"argv": ["cat"], "pty": {"cols": 100}})
    for size in ({"rows": 0, "cols": 1}, {"rows": 1, "cols": 65536}, {"rows": 1}):
        daemon.post(f"{path}/resize", size).error(400, "INVALID_ARGUMENT")
    assert daemon.get(path).json()["pty"] == {"rows": 24, "cols": 100}
    for pty in (True, {"rows": 0}, {"columns": 1}):
        daemon.post("/v1/exec", {"argv": ["true"], "pty": pty}).error(400, "INVALID_ARGUMENT")
    reply = daemon.post(daemon.spawn("sleep 999") + "/resize", {"rows": 1, "cols": 1})
    assert "no terminal" in reply.error(409, "CONFLICT")


@pytest.mark.parametrize("rounds", [40, pytest.param(500, marks=pytest.mark.slow)])
def test_last_output_is_never_lost(daemon, rounds):
    def run(_):
        events = list(daemon.stream({"argv": ["seq", "30000"], "pty": {}}))
        return text_of(events) == expected and events[-1]["type"] == "exit"

    expected = shown(numbers(30000))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(rounds)))


def test_descendant_writes_on_after_the_exit(daemon, gate):
    command = f"trap '' HUP; ({gate.wait}; echo late) & echo now"
    result = daemon.run({"command": command, "pty": {}})
    assert (result["stdout"], result["tree_alive"]) == ("now\r\n", True)
    gate.open()
    path = f"/v1/processes/{result['id']}/result"
    eventually(lambda: daemon.get(path).json()["stdout"] == "now\r\nlate\r\n")


@pytest.mark.parametrize("mode", ["raw -echo", "echo"])
def test_paste_of_megabytes_arrives_whole(daemon, mode):
    paste = numbers(700_000)
    command = f"stty {mode}; echo up; head -c {len(paste)} | sha256sum"
    attachment = Attachment(daemon, daemon.spawn({"command": command, "pty": {}}))
    attachment.expect(b"up")
    attachment.send(paste)
    assert hashlib.sha256(paste.encode()).hexdigest().encode() in attachment.finish()


def test_ctrl_c_gets_through_a_flood_that_is_not_being_read(daemon):
    path = daemon.spawn({"command": "read -r; exec yes", "pty": {}})
    with RawSocket(daemon, f"{path}/attach") as raw:
        raw.send(BINARY, b"\n")
        eventually(lambda: daemon.get(path).json()["output_bytes"] > 100_000)
        raw.send(BINARY, b"\x03")
        assert daemon.wait(path)["signal"] == "SIGINT"


def test_typist_loses_nothing_and_a_stalled_viewer_gets_a_gap(start):
    daemon = start("--max-terminal-log-bytes", 1000)
    path = daemon.spawn({"command": "read -r; seq 2000000", "pty": {}})
    with RawSocket(daemon, f"{path}/attach", control="true") as stalled:
        typist = Attachment(daemon, path)
        typist.send("\n")
        assert typist.finish().decode() == shown("\n" + numbers(2_000_000))

        output, offset, gaps = bytes(typist.output), 0, 0
        for opcode, data in stalled.frames():
            event = json.loads(data) if opcode == TEXT else {"type": "output"}
            if event["type"] == "exit":
                break
            if event["type"] == "gap":
                assert event["offset"] == offset
                offset, gaps = event["next"], gaps + 1
            elif opcode == BINARY:
                assert data == output[offset : offset + len(data)]
                offset += len(data)
        assert (offset, gaps > 0) == (len(output), True)


def test_typist_who_is_alone_may_pause_and_loses_nothing(daemon):
    path = daemon.spawn({"command": "read -r; seq 2000000", "pty": {}})
    with RawSocket(daemon, f"{path}/attach") as raw:
        raw.send(BINARY, b"\n")
        assert daemon.run("sleep 2.5")["success"]
        output = b"".join(
            data for opcode, data in takewhile(lambda frame: frame[0] == BINARY, raw.frames())
        )
    assert output.decode() == shown("\n" + numbers(2_000_000))


def test_stalled_typist_lets_the_others_go_on(daemon):
    path = daemon.spawn({"command": "read -r; seq 2000000; echo end", "pty": {}})
    viewer = Attachment(daemon, path, read_only="true")
    with RawSocket(daemon, f"{path}/attach") as stalled:
        stalled.send(BINARY, b"\n")
        assert viewer.finish().endswith(b"end\r\n")


def test_log_keeps_a_mebibyte_and_attach_replays_from_an_offset(daemon):
    path = daemon.spawn({"argv": ["seq", "300000"], "pty": {}})
    whole = shown(numbers(300_000)).encode()
    daemon.wait(path)
    late = Attachment(daemon, path, control="true")
    assert late.finish() == whole[-MIB:]
    assert late.events[1] == {"type": "gap", "offset": 0, "next": len(whole) - MIB}
    assert [event["type"] for event in late.events] == ["attached", "gap", "exit"]
    assert Attachment(daemon, path, offset=len(whole) - 8).finish() == b"300000\r\n"


def test_attach_without_a_terminal_and_closing_leaves_the_input_open(daemon):
    path = daemon.spawn({"command": "cat; echo end >&2; exit 3", "stdin_open": True})
    first = Attachment(daemon, path)
    first.send("text ")
    first.send(b"\xff\0")
    first.expect(b"\xff\0")
    first.socket.close()
    second = Attachment(daemon, path, control="true", offset=5)
    assert second.next_event() == {"type": "attached", "offset": 5}
    second.send(b"more")
    second.send({"type": "eof"})
    assert second.finish() == b"\xff\0moreend\n"
    assert (second.events[-1]["exit_code"], second.events[-1]["stdin_bytes"]) == (3, 11)


def test_read_only_and_refused_messages(daemon):
    path = daemon.spawn({"argv": ["cat"], "stdin_open": True})
    viewer = Attachment(daemon, path, control="true", read_only="true")
    holder = Attachment(daemon, path, control="true")
    viewer.next_event(), holder.next_event()
    for message in (b"typed", {"type": "eof"}, {"type": "signal", "signal": "KILL"}):
        viewer.send(message)
        assert viewer.next_event()["code"] == "FORBIDDEN"
    for message, named in (
        ("not json", "JSON"),
        ({"type": "dance"}, "type"),
        ({"type": "eof", "now": 1}, "now"),
        ({"type": "resize", "rows": 1}, "cols"),
        ({"type": "resize", "rows": 1, "cols": 1}, "no terminal"),
        ({"type": "signal", "signal": "SIGNONE"}, "SIGNONE"),
    ):
        holder.send(message)
        assert named in holder.next_event()["message"]
    holder.send(b"only this")
    viewer.expect(b"only this")
    assert viewer.output == b"only this"

    closed = Attachment(daemon, daemon.spawn("sleep 999"), control="true")
    closed.next_event()
    closed.send(b"x")
    assert "stdin_open" in closed.next_event()["message"]


@pytest.mark.root
def test_terminals_are_given_back_and_a_shortage_is_said(start):
    devpts = "mount -t devpts -o newinstance,ptmxmode=666,max=2 none /dev/pts"
    daemon = start(wrapper=in_mount_namespace(f"{devpts} && mount --bind /dev/pts/ptmx /dev/ptmx"))
    spec = {"argv": ["cat"], "pty": {}}
    assert daemon.run({**spec, "argv": ["true"]})["success"]
    before = descriptors(daemon.pid)
    paths = [daemon.spawn(spec) for _ in range(2)]
    assert "no terminal left" in daemon.post("/v1/processes", spec).error(429, "BUSY")
    for path in paths:
        daemon.delete(path).json()
    eventually(lambda: descriptors(daemon.pid) <= before)
    daemon.spawn(spec)


@pytest.mark.root
def test_without_devpts(start):
    daemon = start(wrapper=in_mount_namespace("mount -t tmpfs none /dev/pts"))
    assert "/dev/pts" in daemon.post("/v1/exec", {"argv": ["true"], "pty": {}}).error(
        501, "UNSUPPORTED"
    )
    assert not daemon.get("/v1/capabilities").json()["capabilities"]["pty"]


@pytest.mark.slow
def test_example_page_in_chromium(start, tmp_path):
    shutil.copy(ROOT / "docs/terminal.html", tmp_path)
    (tmp_path / "node_modules").symlink_to(MODULES)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as pages:
        threading.Thread(target=pages.serve_forever, args=[0.01], daemon=True).start()
        origin = "http://{}:{}".format(*pages.server_address)
        token = "t?k>n~~"
        env = {"HOME": str(tmp_path)}
        daemon = start("--access-token", token, "--allow-origin", origin, env=env)
        url = "http://{}:{}".format(*daemon.address)
        page = f"{origin}/terminal.html"
        status = node("terminal.cjs", shutil.which("chromium"), page, url, token).wait(PATIENCE * 4)
        pages.shutdown()
    assert status == 0
