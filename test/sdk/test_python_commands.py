"""Commands through the official `opensandbox` package."""

import asyncio
from datetime import timedelta

import pytest
from opensandbox import Sandbox, SandboxSync
from opensandbox.config import ConnectionConfig, ConnectionConfigSync
from opensandbox.exceptions import SandboxApiException
from opensandbox.models.execd import RunCommandOpts
from opensandbox.models.execd_sync import ExecutionHandlersSync

from support.system import eventually


@pytest.fixture
def commands(domain):
    config = ConnectionConfigSync(domain=domain, api_key="unused")
    sandbox = SandboxSync.create("any", connection_config=config)
    assert sandbox.is_healthy()
    yield sandbox.commands
    sandbox.kill()
    sandbox.close()


def test_output_and_exit_codes(commands):
    run = commands.run("echo a; echo; echo 名; echo err >&2")
    assert [message.text for message in run.logs.stdout] == ["a\n", "\n", "名\n"]
    assert [message.text for message in run.logs.stderr] == ["err\n"]
    assert (run.text, run.exit_code, run.error) == ("a\n\n名", 0, None)
    assert commands.run("exit 3").exit_code == 3
    assert commands.run(["printf", "%s", "$literal"]).text == "$literal"
    assert commands.run(["no-such-program"]).exit_code is None


def test_options(commands):
    options = RunCommandOpts(working_directory="/usr", envs={"A": "b"})
    assert commands.run("echo $PWD $A", opts=options).text == "/usr b"
    run = commands.run("sleep 99", opts=RunCommandOpts(timeout=timedelta(milliseconds=100)))
    assert (run.error.name, run.exit_code) == ("CommandTimeout", -1)
    with pytest.raises(SandboxApiException, match="/no/such"):
        commands.run("true", opts=RunCommandOpts(working_directory="/no/such"))


def test_background_status_logs_and_interrupt(commands):
    name = commands.run("echo up; sleep 999", opts=RunCommandOpts(background=True)).id
    logs = eventually(lambda: (got := commands.get_background_command_logs(name)).content and got)
    assert (logs.content, logs.cursor) == ("up\n", 3)
    assert commands.get_background_command_logs(name, logs.cursor).content == ""
    assert commands.get_command_status(name).running
    commands.interrupt(name)
    status = commands.get_command_status(name)
    assert (status.running, status.exit_code) == (False, -1)
    assert status.finished_at >= status.started_at


def test_handlers_see_output_while_the_command_runs(commands, gate):
    handlers = ExecutionHandlersSync(on_stdout=lambda _: gate.open())
    assert commands.run(f"echo one; {gate.wait}; echo two", handlers=handlers).text == "one\ntwo"


def test_set_env_round_trips(commands):
    for value in ("plain", 'a "b" $c \\n\nd 名', 'it\'s\t"x"\\\nnext', ""):
        commands.set_env("VALUE", value)
        assert "".join(m.text for m in commands.run('printf "%s." "$VALUE"').logs.stdout) == (
            value + "."
        )


def test_sessions(commands, tmp_path):
    session = commands.create_session(working_directory=str(tmp_path / "made"))
    run = commands.run_in_session(session, "pwd; echo err >&2; export A=1; cd /usr; exit 7")
    assert (run.text, run.exit_code, run.id) == (f"{tmp_path}/made\nerr", 7, session)
    run = commands.run_in_session(session, "echo $A $PWD")
    assert (run.text, run.exit_code) == ("1 /usr", 0)
    commands.run_in_session(session, "true", working_directory="/etc")
    run = commands.run_in_session(session, "sleep 99", timeout=timedelta(milliseconds=100))
    assert (run.error.name, run.exit_code) == ("RuntimeError", None)
    assert commands.run_in_session(session, "pwd").text == "/etc"
    commands.delete_session(session)
    with pytest.raises(SandboxApiException, match="no session"):
        commands.run_in_session(session, "true")


def test_async_client(domain):
    async def main():
        config = ConnectionConfig(domain=domain, api_key="unused")
        sandbox = await Sandbox.connect("s1", connection_config=config)
        runs = await asyncio.gather(*(sandbox.commands.run(f"echo {n}") for n in range(16)))
        await sandbox.close()
        return [(run.text, run.exit_code) for run in runs]

    assert asyncio.run(main()) == [(str(n), 0) for n in range(16)]
