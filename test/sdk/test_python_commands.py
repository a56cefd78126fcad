"""Commands and sessions through the official `opensandbox` package."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from opensandbox.models.execd import RunCommandOpts

from sdk.clients import exercises, refused
from support.system import MIB, eventually, wait_for_exit

BACKGROUND = RunCommandOpts(background=True)
BRIEF = timedelta(milliseconds=20)


@pytest.fixture
def commands(sandbox):
    return sandbox.commands


@pytest.fixture
def daemon_env():
    return {"LAYER": "daemon", "PLACE": "/usr"}


def texts(messages):
    return [message.text for message in messages]


def output(run):
    return "".join(texts(run.logs.stdout))


@exercises("CommandsAdapter", "run")
def test_output(commands):
    before = time.time()
    run = commands.run("echo a; echo; printf '名\\r\\ntail'; echo err >&2")
    assert texts(run.logs.stdout) == ["a\n", "\n", "名\r", "\n", "tail"]
    assert texts(run.logs.stderr) == ["err\n"]
    assert (run.text, run.exit_code, run.error) == ("a\n\n名\ntail", 0, None)
    assert before - 1 < run.complete.timestamp / 1000 < time.time() + 1

    # What a parser of lines or of server-sent events might take for its own.
    odd = "data: x\n: y\n\u2028\u2029\x85\x0b\x0c\x1c\ufeff😀\n"
    assert output(commands.run(["printf", "%s", odd])) == odd
    assert output(commands.run(r"printf 'a\0b\377c'")) == "a\0b\ufffdc"
    assert texts(commands.run(f"printf %{MIB}s").logs.stdout) == [" " * MIB]


@exercises("CommandsAdapter", "run get_command_status")
def test_endings(commands):
    run = commands.run("echo last; exit 3")
    assert (run.text, run.exit_code, run.complete) == ("last", 3, None)
    assert (run.error.name, run.error.value, run.error.exit_code) == ("CommandExecError", "3", 3)
    status = commands.get_command_status(run.id)
    assert (status.id, status.content) == (run.id, "echo last; exit 3")
    assert (status.running, status.exit_code) == (False, 3)

    assert commands.run("kill -KILL $$").exit_code == -1
    run = commands.run("sleep 999", opts=RunCommandOpts(timeout=BRIEF))
    assert (run.error.name, run.exit_code) == ("CommandTimeout", -1)
    run = commands.run(["no-such-program"])
    assert (run.error.name, run.exit_code) == ("CommandExecError", None)
    assert "no-such-program" in run.error.value


@exercises("CommandsAdapter", "run set_env")
def test_directory_and_environment(commands):
    options = RunCommandOpts(working_directory="$PLACE/bin", envs={"LAYER": "$request"})
    assert commands.run("echo $LAYER").text == "daemon"
    commands.set_env("LAYER", "file")
    assert commands.run("echo $LAYER").text == "file"
    assert commands.run("echo $PWD $LAYER", opts=options).text == "/usr/bin $request"
    assert commands.run_in_session(commands.create_session(), "echo $LAYER").text == "file"
    with refused(400, "INVALID_REQUEST_BODY", "/no/such"):
        commands.run("true", opts=RunCommandOpts(working_directory="/no/such"))

    values = ['a "b" $PLACE \\n\r\nd 名\\', 'it\'s\t"x"\\\r\nnext\\', " # padded ", "'", ""]
    for index, value in enumerate(values):
        commands.set_env(f"V{index}", value)
    run = commands.run(["printenv", "-0", *(f"V{index}" for index in range(len(values)))])
    assert output(run).split("\0")[:-1] == values
    # With an apostrophe the SDK uses double quotes, and warns that variables then expand.
    commands.set_env("MIXED", "it's $PLACE")
    assert commands.run(["printenv", "MIXED"]).text == "it's /usr"


@pytest.mark.root
def test_as_another_user(commands):
    options = RunCommandOpts(uid=1234, gid=77, working_directory="/")
    assert commands.run("id -u; id -G", opts=options).text == "1234\n77"


@exercises("CommandsAdapter", "run interrupt get_command_status get_background_command_logs")
def test_background(commands, gate):
    def logs_from(cursor):
        logs = commands.get_background_command_logs(run.id, cursor)
        return logs.content and (logs.content, logs.cursor)

    # The SDK hangs up at `execution_complete`, and the command must not mind.
    run = commands.run(f"echo 名; {gate.wait}; echo err >&2; exec sleep 999", opts=BACKGROUND)
    assert (run.text, run.exit_code, run.error) == ("", None, None)
    assert eventually(lambda: logs_from(None)) == ("名\n", 4)
    assert logs_from(4) == ""
    gate.open()
    assert eventually(lambda: logs_from(4)) == ("err\n", 8)
    status = commands.get_command_status(run.id)
    assert (status.running, status.exit_code, status.finished_at) == (True, None, None)

    commands.interrupt(run.id)
    status = commands.get_command_status(run.id)
    assert (status.running, status.exit_code) == (False, -1)
    assert status.finished_at >= status.started_at
    assert status.started_at.tzinfo

    with refused(500, "RUNTIME_ERROR"):
        commands.interrupt(run.id)
    with refused(404, "INVALID_REQUEST_BODY"):
        commands.get_command_status("unknown")
    with refused(400, "INVALID_REQUEST_BODY"):
        commands.get_background_command_logs("unknown")


@exercises("CommandsAdapter", "run interrupt")
def test_handlers_act_while_the_command_runs(client, commands, gate):
    seen = []
    handlers = client.handlers(
        on_init=lambda event: seen.append(event.id),
        on_stdout=lambda _: gate.open(),
        on_stderr=lambda _: commands.interrupt(seen[0]),
        on_error=lambda error: seen.append(error.value),
    )
    run = commands.run(f"echo one; {gate.wait}; echo two >&2; exec sleep 999", handlers=handlers)
    assert (run.text, texts(run.logs.stderr), run.exit_code) == ("one", ["two\n"], -1)
    assert seen == [run.id, "-1"]


def test_commands_overlap(client, commands, gate):
    """None ends until all have begun."""
    count, begun = 8, []

    def note(message):
        begun.append(message)
        if len(begun) >= count:
            for _ in range(count):
                gate.open()

    def run(number):
        handlers = client.handlers(on_stdout=note)
        return commands.run(f"echo {number}; {gate.wait}; exit {number}", handlers=handlers)

    with ThreadPoolExecutor(count) as pool:
        found = [(each.text, each.exit_code) for each in pool.map(run, range(count))]
    assert found == [(str(number), number) for number in range(count)]


@exercises("CommandsAdapter", "create_session run_in_session delete_session")
def test_sessions(commands, tmp_path):
    session = commands.create_session(working_directory=str(tmp_path / "made"))
    run = commands.run_in_session(session, "pwd; echo err >&2; export A=1; cd /usr; exit 7")
    assert (run.text, run.exit_code, run.id) == (f"{tmp_path}/made\nerr", 7, session)
    run = commands.run_in_session(session, "echo $A $PWD")
    assert (run.text, run.exit_code) == ("1 /usr", 0)
    commands.run_in_session(session, "true", working_directory="/etc")
    run = commands.run_in_session(session, "sleep 999", timeout=BRIEF)
    assert (run.error.name, run.exit_code) == ("RuntimeError", None)
    assert commands.run_in_session(session, "pwd").text == "/etc"
    assert commands.run_in_session(commands.create_session(), "echo $A$PWD").text == str(tmp_path)

    left = int(commands.run_in_session(session, "sleep 999 & echo $!").text)
    commands.delete_session(session)
    wait_for_exit(left)
    with refused(404, "CONTEXT_NOT_FOUND"):
        commands.run_in_session(session, "true")
    with refused(404, "CONTEXT_NOT_FOUND"):
        commands.delete_session(session)


@exercises("CommandsAdapter", "run_in_session interrupt")
def test_interrupting_a_session_ends_it(client, commands):
    session = commands.create_session()
    handlers = client.handlers(on_stdout=lambda _: commands.interrupt(session))
    run = commands.run_in_session(session, "echo up; sleep 999", handlers=handlers)
    assert (run.text, run.complete) == ("up", None)
    assert run.error
    with refused(404, "CONTEXT_NOT_FOUND"):
        commands.run_in_session(session, "true")
