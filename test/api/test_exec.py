"""Starting commands: the spec, the child's surroundings, and what the record says."""

import base64
import os
import resource
import shutil
import signal
import sys

import pytest

from support.daemon import BINARY
from support.system import descendants, descriptors, eventually, in_mount_namespace


def test_result_has_both_streams_and_the_real_status(daemon, tmp_path):
    reply = daemon.post("/v1/exec", {"command": "echo out; echo err >&2; exit 3"})
    result = reply.json()
    assert reply.headers["Execd-Process-Id"] == result["id"]
    expected = {
        "command": "echo out; echo err >&2; exit 3",
        "cwd": str(tmp_path),
        "state": "exited",
        "exit_code": 3,
        "signal": None,
        "reason": "exit",
        "success": False,
        "tree_alive": False,
        "stdout": "out\n",
        "stderr": "err\n",
        "stdout_bytes": 4,
        "stderr_bytes": 4,
        "output_bytes": 8,
        "next": 8,
        "truncated": False,
        "enforced": {},
    }
    assert {key: result[key] for key in expected} == expected


def test_death_by_signal_differs_from_the_same_exit_code(daemon):
    died, exited = daemon.run("kill -SEGV $$"), daemon.run("exit 139")
    assert (died["exit_code"], died["signal"], died["reason"]) == (139, "SIGSEGV", "signal")
    assert (exited["exit_code"], exited["signal"], exited["reason"]) == (139, None, "exit")


def test_argv_is_literal(daemon):
    arguments = ["a b", "$HOME", "*", "", "ü 名\n", "'\""]
    result = daemon.run({"argv": ["printf", "%s|", *arguments]})
    assert result["stdout"] == "|".join(arguments) + "|"
    assert result["argv"][2:] == arguments
    assert result["success"]


def test_argv_is_found_on_the_childs_path(daemon, tmp_path):
    for name, mode in (("denied", 0o644), ("bin", 0o755)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "tool").write_text(f"#!/bin/sh\necho {name}\n")
        (tmp_path / name / "tool").chmod(mode)
    spec = {"argv": ["tool"], "env": {"PATH": f"/missing:{tmp_path}/denied:bin"}}
    assert daemon.run(spec)["stdout"] == "bin\n"
    assert daemon.run({"argv": ["./tool"], "cwd": "bin"})["stdout"] == "bin\n"


def test_command_runs_in_bash_whatever_the_requests_path(daemon, tmp_path):
    (tmp_path / ".bashrc").write_text("echo from rc")
    env = {"PATH": "/x", "HOME": str(tmp_path), "SSH_CLIENT": "a", "SHLVL": "0"}
    command = "echo $0 $PATH; shopt -q login_shell || echo plain"
    assert daemon.run({"command": command, "env": env})["stdout"] == "bash /x\nplain\n"


def test_command_that_starts_with_a_dash_is_not_an_option(daemon):
    result = daemon.run("--version")
    assert result["exit_code"] == 127
    assert "command not found" in result["stderr"]


def test_env_is_laid_over_the_daemons(start):
    daemon = start(env={"A": "daemon", "B": "daemon"})
    env = {"B": "x=y\n名", "C": "", "A": None}
    result = daemon.run({"command": 'printf "%s|" "$A" "$B" "${C-unset}"', "env": env})
    assert result["stdout"] == "daemon|x=y\n名||"


def test_cwd_is_absolute_in_the_record_and_in_pwd(daemon, tmp_path):
    (tmp_path / "ü $x").mkdir()
    result = daemon.run({"argv": ["printenv", "PWD"], "cwd": "ü $x"})
    assert result["cwd"] == result["stdout"].strip() == str(tmp_path / "ü $x")
    assert daemon.run({"argv": ["printenv", "PWD"], "cwd": "ü $x/.."})["stdout"] == ""


def test_child_starts_clean_from_a_dirty_daemon(start):
    def soil():
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGCHLD, signal.SIGUSR1):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTERM])
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 900))

    with open(os.devnull) as leaked:
        daemon = start(preexec_fn=soil, pass_fds=[leaked.fileno()])
    masks = daemon.run({"argv": ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]})["stdout"]
    assert masks.split()[1::2] == ["0" * 16] * 2
    assert daemon.run("ls /proc/$$/fd; :")["stdout"].split() == ["0", "1", "2"]
    assert daemon.run("ulimit -Sn")["stdout"] == "300\n"
    result = daemon.run({"argv": ["cut", "-d", " ", "-f5,6", "/proc/self/stat"]})
    assert result["stdout"].split() == [str(result["pid"])] * 2


def test_stdin_is_at_its_end_by_default(daemon):
    assert daemon.run("wc -c; echo after")["stdout"] == "0\nafter\n"


def test_stdin_up_front_is_exact(daemon):
    assert daemon.run({"argv": ["cat"], "stdin": "a\0名\0"})["stdout"] == "a\0名\0"
    data = base64.b64encode(bytes(range(256)) * 4000).decode()
    result = daemon.run({"argv": ["cat"], "stdin_base64": data}, encoding="base64")
    assert (result["stdout"], result["stdin_bytes"]) == (data, 1024000)


def test_unread_stdin_does_no_harm(daemon):
    assert daemon.run({"command": "echo ok", "stdin": "x" * 3_000_000})["stdout"] == "ok\n"


@pytest.mark.parametrize("size", [131040, 131041, 300_000, 15_000_000])
def test_long_command_leaves_stdin_and_descriptors_alone(daemon, size):
    command = "#" + "x" * size + "\ncat; echo ok; ls /proc/$$/fd;:"
    assert daemon.run(command, checked=False)["stdout"] == "ok\n0\n1\n2\n"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"argv": ["no-such-program"]}, "exec no-such-program: No such file"),
        ({"argv": ["/etc/passwd"]}, "exec /etc/passwd: Permission denied"),
        ({"argv": ["true", "x" * 200_000]}, "exec true: Argument list too long"),
        ({"command": "true", "cwd": "/no/such"}, "cwd /no/such: No such file"),
        ({"command": "true", "cwd": "/etc/passwd"}, "cwd /etc/passwd: Not a directory"),
        ({"command": "true", "cwd": "/no" * 1000}, "No such file"),
        ({"command": "true", "user": "no-such-user"}, "no-such-user: no such user"),
        ({"command": "true", "user": "0:no-such-group"}, "no-such-group: no such group"),
    ],
)
def test_failed_start_is_422_and_leaves_no_record(daemon, spec, words):
    for path in ("/v1/exec", "/v1/exec?format=ndjson", "/v1/exec?wait_ms=0", "/v1/processes"):
        assert words in daemon.post(path, {**spec, "id": "a"}).error(422, "SPAWN_FAILED")
    assert daemon.ids() == []


@pytest.mark.root
def test_2000_failed_starts_leave_nothing_behind(daemon):
    specs = {"nope": {"argv": ["nope"]}, "/gone": {"argv": ["true"], "cwd": "/gone"}}
    idle = descriptors(daemon.pid)
    for _ in range(1000):
        for name, spec in specs.items():
            assert name in daemon.post("/v1/exec", spec, checked=False).error(422, "SPAWN_FAILED")
    assert daemon.ids() == []
    # One keeper and its socket wait for the next command.
    eventually(lambda: descriptors(daemon.pid) == idle + 1)
    (keeper,) = descendants(daemon.pid)
    eventually(lambda: descriptors(keeper) == 6)  # stdio, the socket, its signals and its score


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "exactly one of argv and command"),
        (b'{"command":"a","argv":["a"]}', "exactly one of argv and command"),
        (b'{"command":""}', "command is empty"),
        (b'{"argv":[]}', "argv must start with a program"),
        (b'{"argv":["a",1]}', "argv must be an array of strings"),
        (b'{"command":"a","timeout":1}', 'unknown field "timeout"'),
        (b'{"Command":"a"}', 'unknown field "Command"'),
        (b'{"command":"a\\u0000b"}', "command must not contain NUL"),
        (b'{"command":"a","command":"b"}', 'duplicate key "command"'),
        (b'{"command":"a"} x', "text after the value"),
        (b'{"command":"\xff"}', "not UTF-8"),
        (b'{"command":"\\ud800"}', "surrogate"),
        (b'{"command":"\\uZZZZ"}', "bad escape"),
        (b'{"command":', "syntax error"),
        (b"[]", "must be a JSON object"),
        (b"[" * 5000, "nesting"),
        ('{"command":"a"}'.encode("utf-16"), "must be UTF-8"),
        (b'{"command":"a","timeout_ms":-1}', "timeout_ms must be an integer"),
        (b'{"command":"a","timeout_ms":1.5}', "timeout_ms must be an integer"),
        (b'{"command":"a","timeout_ms":1e999}', "timeout_ms must be an integer"),
        (b'{"command":"a","timeout_ms":"5"}', "timeout_ms must be an integer"),
        (b'{"command":"a","stdin_open":1}', "stdin_open must be true or false"),
        (b'{"command":"a","env":{"A=B":"c"}}', "env: a name"),
        (b'{"command":"a","env":{"A":1}}', "env must be an object of strings"),
        (b'{"command":"a","id":"a/b"}', "id must be"),
        (b'{"command":"a","id":"' + b"a" * 65 + b'"}', "id must be"),
        (b'{"command":"a","user":"a:"}', "user must be"),
        (b'{"command":"a","user":"4294967295"}', "user: an id"),
        (b'{"command":"a","stdin_base64":"a"}', "stdin_base64 must be a base64"),
        (b'{"command":"a","stdin":"","stdin_base64":""}', "at most one"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_spec_is_400_naming_the_cause(daemon, body, words):
    assert words in daemon.post("/v1/exec", body).error(400, "INVALID_ARGUMENT")


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("wait=5", 'unknown query parameter "wait"'),
        ("wait_ms=-1", "wait_ms must be an integer"),
        ("wait_ms=1&wait_ms=2", "wait_ms is given twice"),
        ("format=xml", "one of ndjson, sse, raw"),
        ("format=raw&wait_ms=1", "not to a stream"),
        ("format=raw&encoding=base64", "takes no encoding"),
        ("stream=stdout", "only together with format"),
        ("encoding=%zz", "percent-encoding"),
    ],
)
def test_bad_query_is_400_and_runs_nothing(daemon, query, words):
    reply = daemon.post(f"/v1/exec?{query}", {"command": "true"})
    assert words in reply.error(400, "INVALID_ARGUMENT")
    assert daemon.ids() == []


def test_json_as_editors_save_it(daemon):
    body = b'\xef\xbb\xbf{\r\n\t"command": "echo ok",\r\n\t"cwd": null, "timeout_ms": 1e15\r\n}\r\n'
    reply = daemon.post("/v1/exec", body, headers={"Content-Type": "text/html"})
    assert reply.json()["stdout"] == "ok\n"


BURN = "import time\nx = b'x' * 80_000_000\nwhile time.process_time() < 0.3: pass\n"


def test_usage_counts_the_tree_and_not_the_one_before(daemon):
    env = {"PYTHON": sys.executable, "BURN": BURN}
    usage = daemon.run({"command": '("$PYTHON" -c "$BURN" &) | cat', "env": env})
    path = f"/v1/processes/{usage['id']}"
    usage = daemon.delete(path).json()["usage"]
    assert usage["cpu_ms"] >= 300
    assert usage["peak_memory_bytes"] >= 80_000_000
    after = daemon.run("true")["usage"]
    assert after["cpu_ms"] < 300
    assert after["peak_memory_bytes"] < 80_000_000
    daemon.run("#" + "x" * 15_000_000, checked=False)
    assert daemon.run("true")["usage"]["peak_memory_bytes"] < after["peak_memory_bytes"] + 7_000_000


def test_usage_is_live(daemon):
    env = {"PYTHON": sys.executable, "BURN": BURN + "print('done', flush=True); time.sleep(999)"}
    path = daemon.spawn({"command": '"$PYTHON" -c "$BURN"; :', "env": env})
    daemon.read_until(path, "done\n")
    usage = eventually(lambda: (u := daemon.get(path).json()["usage"])["cpu_ms"] >= 250 and u)
    assert usage["peak_memory_bytes"] >= 80_000_000


def test_daemon_outlives_the_removal_of_its_binary(start, tmp_path):
    copy = shutil.copy(BINARY, tmp_path / "copy")
    daemon = start(binary=copy)
    os.unlink(copy)
    assert daemon.run("echo ok")["stdout"] == "ok\n"


def hiding(*programs):
    paths = {os.path.realpath(shutil.which(program)) for program in programs}
    return in_mount_namespace(" && ".join(f"mount --bind /dev/null {path}" for path in paths))


@pytest.mark.root
def test_sh_stands_in_for_bash(start):
    daemon = start(wrapper=hiding("bash"), env={"PATH": "/usr/bin:/bin"})
    assert daemon.run("echo $0")["stdout"] == "sh\n"
    assert daemon.run("#" + "x" * 300_000 + "\ncat; echo ok")["stdout"] == "ok\n"


@pytest.mark.root
def test_without_a_shell_argv_works_and_command_says_why_not(start):
    daemon = start(wrapper=hiding("bash", "sh"), env={"PATH": "/usr/bin:/bin"})
    assert daemon.run({"argv": ["echo", "ok"]})["stdout"] == "ok\n"
    reply = daemon.post("/v1/exec", {"command": "true"})
    assert "no bash or sh" in reply.error(422, "SPAWN_FAILED")


def test_keepers_of_a_burst_go_but_for_one(daemon, gate):
    paths = [daemon.spawn(gate.wait) for _ in range(40)]
    daemon.post("/v1/reset").bytes(204)
    assert all(daemon.get(path).status == 404 for path in paths)
    eventually(lambda: len(descendants(daemon.pid)) == 1)
    assert [int(daemon.run("echo $PPID")["stdout"])] == descendants(daemon.pid)
