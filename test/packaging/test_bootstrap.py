"""bootstrap.sh as PID 1, under busybox, dash and bash. Its trust stores have their own file."""

import signal
from pathlib import Path

import pytest
from sandboxes import BOOTSTRAP, FOLDER, INJECTED

IDLE = ("sleep", "999")
TRAPS = """
trap 'echo TERM; read -r _ </tmp/gate; exit 5' TERM
trap 'echo INT; read -r _ </tmp/gate; exit 6' INT
mkfifo /tmp/gate; echo up >&2
while :; do sleep .05; done
"""


def open_gate(box):
    # From outside: a process inside would be killed as the container ends.
    Path(f"/proc/{box.pid()}/root/tmp/gate").write_text("\n")


@pytest.fixture(params=["busybox", "dash", "bash"])
def shell(request):
    return request.param


@pytest.fixture
def boot(sandbox, shell, debian):
    def start(*args, files=None, **options):
        # Where /bin/sh is bash, it runs in this mode.
        wrapper = ["bash", "--posix"] if shell == "bash" else []
        base = None if shell == "busybox" else debian
        files = {**INJECTED, **(files or {})}
        return sandbox(*wrapper, BOOTSTRAP, *args, files=files, base=base, **options)

    return start


def test_defaults(boot):
    box = boot(*IDLE)
    assert box.listeners() == ["0.0.0.0:44772", "[::]:44772"]
    result = box.api().run('ls "$EXECD_ENVS" && echo A=b >>"$EXECD_ENVS"')
    assert result["stdout"] == f"{FOLDER}/.env\n"
    events = box.api("::1").post("/command", {"command": "echo $A"}).events()
    assert [event["text"] for event in events if event["type"] == "stdout"] == ["b\n"]


def test_other_paths(boot):
    env = {"EXECD": "/execd", "EXECD_ENVS": "/new folder/env"}
    box = boot(*IDLE, env=env, files={f"{FOLDER}/execd": "not a program"})
    assert box.api().run('ls "$EXECD_ENVS"')["stdout"] == "/new folder/env\n"


def test_env_file_is_kept(boot):
    box = boot("-c", 'cat "$EXECD_ENVS"', files={f"{FOLDER}/.env": "A=b\n"})
    assert box.result() == (0, "A=b\n")


def test_unprivileged_and_read_only_without_ipv6(boot):
    box = boot(*IDLE, user=1000, read_only=True, ipv6=False, env={"EXECD_PORT": "8000"})
    assert box.listeners() == ["0.0.0.0:8000"]
    assert box.api(port=8000).run("id -u")["stdout"] == "1000\n"
    box.wait_for_log(f"cannot create {FOLDER}/.env")


def test_listen_is_respected(boot):
    box = boot(*IDLE, env={"EXECD_LISTEN": "127.0.0.3:81"})
    assert box.listeners() == ["127.0.0.3:81"]
    assert box.api("127.0.0.3", 81).run("true")["success"]


@pytest.mark.parametrize(
    "env", [{"EXECD_ACCESS_TOKEN": "secret"}, {"EXECD_ACCESS_TOKEN_FILE": "/token"}]
)
def test_token_is_required_and_kept_from_the_workload(boot, env):
    workload = 'echo "seen:$EXECD_ACCESS_TOKEN$EXECD_ACCESS_TOKEN_FILE." >&2; exec sleep 999'
    box = boot("-c", workload, env=env, files={"/token": "secret"})
    box.api().post("/v1/exec", {"command": "true"}).error(401, "UNAUTHORIZED")
    assert box.api(token="secret").run("true")["success"]
    box.wait_for_log("seen:.")


def test_a_token_can_be_made_mandatory(boot):
    box = boot(*IDLE, env={"EXECD_ALLOW_UNAUTHENTICATED": "false", "EXECD_INIT": "1"})
    assert box.result() == (2, "")
    box.wait_for_log("set --access-token")


def test_pre_script_reaches_the_daemon_and_the_workload(boot):
    script = "set -eu; set -- other; export EXECD_PORT=81 GREETING=hi\n"
    env = {"EXECD_BOOTSTRAP_PRE_SCRIPT": "pre"}
    box = boot("-c", 'echo "$GREETING you" >&2; sleep 999', env=env, files={"/pre": script})
    assert box.api(port=81).run("echo $GREETING")["stdout"] == "hi\n"
    box.wait_for_log("hi you")


def test_missing_pre_script_is_passed_over(boot):
    box = boot("echo", "ran", env={"EXECD_BOOTSTRAP_PRE_SCRIPT": "/missing"})
    assert box.result() == (0, "ran\n")
    box.wait_for_log("cannot read /missing")


@pytest.mark.parametrize(
    ("args", "env", "result"),
    [
        (["printf", "[%s]", "a b", "", "*"], {}, (0, "[a b][][*]")),
        (["-c", "echo $0 $1; exit 7", "a", "b"], {}, (7, "a b\n")),
        (["echo", "arguments"], {"BOOTSTRAP_CMD": "echo variable"}, (0, "variable\n")),
        (["-c", "text"], {"BOOTSTRAP_SHELL": "/other"}, (0, "other -c text\n")),
        (["-c", "kill -KILL $$"], {}, (137, "")),
        (["/missing"], {}, (127, "")),
        (["-c"], {}, (2, "")),
        (["echo", "ran"], {"EXECD": "/missing"}, (127, "")),
    ],
)
def test_workload_and_its_status(boot, args, env, result):
    assert boot(*args, env=env, files={"/other": '#!/bin/sh\necho other "$@"'}).result() == result


def test_default_is_the_best_shell_on_our_stdin(boot, shell, tmp_path):
    (tmp_path / "input").write_text('echo "${0##*/}"; exit 3\n')
    with open(tmp_path / "input") as stdin:
        assert boot(stdin=stdin).result() == (3, "sh\n" if shell == "busybox" else "bash\n")


@pytest.mark.parametrize("value", ["1", "True", "yes", "on"])
def test_init(sandbox, value):
    box = sandbox(BOOTSTRAP, "-c", TRAPS, files=INJECTED, env={"EXECD_INIT": value})
    assert box.api().run("cat /proc/1/comm")["stdout"] == "execd\n"
    box.wait_for_log("up\n")
    box.signal(signal.SIGINT)
    open_gate(box)
    assert box.result() == (6, "INT\n")


def test_no_init(boot):
    box = boot(*IDLE, env={"EXECD_INIT": "0"})
    assert BOOTSTRAP in box.api().run("cat /proc/1/cmdline")["stdout"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_reaches_both(boot, shell, number):
    box = boot("-c", TRAPS)
    events = box.api().stream("echo started; sleep 999")
    assert any(event["type"] == "stdout" for event in events)
    box.wait_for_log("up\n")
    box.signal(number)
    # The daemon stops while the workload still waits at its gate.
    assert list(events)[-1]["type"] == "exit"
    open_gate(box)
    interrupted = number == signal.SIGINT and shell != "busybox"
    assert box.result() == ((6, "INT\n") if interrupted else (5, "TERM\n"))


def test_workloads_exit_stops_the_daemon_in_good_order(boot):
    box = boot("-c", "mkfifo /tmp/gate; echo up >&2; read -r _ </tmp/gate; exit 9")
    box.wait_for_log("up\n")
    command = "trap 'echo farewell; exit' TERM; echo >/tmp/gate; while :; do sleep .05; done"
    assert box.api().run(command)["stdout"] == "farewell\n"
    assert box.result() == (9, "")
