"""Code through the official `opensandbox-code-interpreter` package, and a real Jupyter server."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest
from code_interpreter import CodeInterpreter, CodeInterpreterSync

from sdk.clients import Blocking, SyncClient, called, class_name, refused
from support.system import eventually


@pytest.fixture
def daemon_env(jupyter_server):
    return jupyter_server


def test_every_method(client, sandbox, tmp_path):
    half = CodeInterpreterSync if isinstance(client, SyncClient) else CodeInterpreter
    interpreter = Blocking(client, Blocking(client, half).create(sandbox.target))
    codes = Blocking(client, interpreter.codes)
    called.clear()
    assert (interpreter.is_healthy(), interpreter.ping()) == (True, True)
    assert codes.ping()

    context = codes.create_context("python")
    run = codes.run("x = 6; print('名'); x * 7", context=context)
    assert (run.id, run.execution_count, run.error) == (context.id, 1, None)
    assert (run.logs.stdout[0].text[0], run.result[0].text) == ("名", "42")
    run = codes.run("x / 0", context=context)
    assert (run.error.name, run.complete is not None) == ("ZeroDivisionError", True)

    with ThreadPoolExecutor() as pool:
        code = f"open('{tmp_path}/running', 'w').close(); __import__('time').sleep(999)"
        running = pool.submit(codes.run, code, context=context)
        eventually((tmp_path / "running").exists)
        codes.interrupt(context.id)
        assert running.result().error.name == "KeyboardInterrupt"

    assert codes.get_context(context.id) == context
    codes.delete_contexts("go")
    assert codes.list_contexts("python") == [context]
    codes.delete_context(context.id)
    with refused(404, match=context.id):
        codes.get_context(context.id)

    service = class_name(type(codes.target))
    public = {
        name for name, _ in inspect.getmembers(codes.target, inspect.ismethod) if name[0] != "_"
    }
    assert {f"{service}.{name}" for name in public - {"close", "aclose"}} <= called
