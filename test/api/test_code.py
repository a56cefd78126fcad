"""OpenSandbox's code routes, against a real Jupyter server."""

import base64
import contextlib
import json
import re
import socket
import time

import pytest

from support.client import Reply, read_all, take_until, text_of, without_pings
from support.daemon import NO_QUARANTINE
from support.jupyter import api, jupyter, jupyter_env
from support.services import reserved_port
from support.system import MIB, PATIENCE, eventually, resident_bytes

PYTHON = {"language": "python"}
SLEEP = "import time; print('up', flush=True); time.sleep(999)"


@pytest.fixture
def daemon(start, jupyter_server):
    daemon = start(env=jupyter_server)
    yield daemon
    daemon.delete("/code/contexts", language="python").bytes()


@pytest.fixture
def server(jupyter_server):
    return api(int(jupyter_server["JUPYTER_PORT"]))


def begin(daemon, code, context=PYTHON):
    return without_pings(daemon.post("/code", {"code": code, "context": context}).events())


def run(daemon, code, context=PYTHON):
    return list(begin(daemon, code, context))


def results(events):
    return [event["results"] for event in events if event["type"] == "result"]


def errors(events):
    return [event["error"]["ename"] for event in events if event["type"] == "error"]


def test_output_results_errors_and_displays(daemon):
    first, *rest = run(
        daemon, "import sys; x = 6; print('名\\0\\n'); print(1, file=sys.stderr); x * 7"
    )
    assert (text_of(rest), text_of(rest, "stderr")) == ("名\0\n\n", "1\n")
    count, result, last = (event for event in rest if "text" not in event)
    assert (count["execution_count"], result["results"]) == (1, {"text": "42", "text/plain": "42"})
    assert last["type"] == "execution_complete"
    assert daemon.get("/code/contexts").json() == [{"id": first["text"], **PYTHON}]

    _, failure, last = run(daemon, "x / 0")
    assert (failure["error"]["ename"], last["type"]) == ("ZeroDivisionError", "execution_complete")
    assert "x / 0" in re.sub("\x1b.*?m", "", "".join(failure["error"]["traceback"]))
    assert errors(run(daemon, "input()")) == ["StdinNotImplementedError"]

    (plot,) = results(run(daemon, "import matplotlib.pyplot as p; p.plot([1, x]); p.show()"))
    assert base64.b64decode(plot["image/png"]).startswith(b"\x89PNG")
    (data,) = results(run(daemon, "display({'application/json': {'a': [1]}}, raw=True)"))
    assert json.loads(data["application/json"]) == {"a": [1]}
    events = run(daemon, "display({'application/json': [0] * 200_000}, raw=True); x")
    assert ("dropped" in text_of(events, "stderr"), results(events)[0]["text"]) == (True, "6")


def test_contexts_keep_their_own_state_and_directory(daemon, server, tmp_path):
    made = daemon.post("/code/context", {**PYTHON, "cwd": "new/名 x"}).json()
    assert made["cwd"] == f"{tmp_path}/new/名 x"
    assert server.get(f"/api/sessions/{made['id']}", checked=False).status == 200
    run(daemon, "x = 1", made)
    assert text_of(run(daemon, "import os; print(x, os.getcwd())", made)) == f"1 {made['cwd']}\n"
    assert errors(run(daemon, "x")) == ["NameError"]
    path = f"/code/contexts/{made['id']}"
    assert daemon.get(path).json() == {"id": made["id"], **PYTHON}
    assert [
        len(daemon.get("/code/contexts", language=name).json()) for name in ("python", "go")
    ] == [2, 0]

    events = begin(daemon, SLEEP, made)
    take_until(events, "up\n")
    assert daemon.delete(path).bytes() == b""
    assert errors(events) == ["ContextDeleted"]
    assert server.get(f"/api/sessions/{made['id']}", checked=False).status == 404
    for reply in (daemon.get(path), daemon.delete(path)):
        reply.error(404, "CONTEXT_NOT_FOUND")
    daemon.post("/code", {"code": "1", "context": made}).error(500, "RUNTIME_ERROR")
    daemon.delete("/code/contexts").error(400, "MISSING_QUERY")


def test_interrupt_busy_and_a_client_that_leaves(daemon, gate, tmp_path):
    first, second = (
        daemon.send("POST", "/code", {"code": SLEEP, "context": PYTHON}) for _ in range(2)
    )
    streams = [Reply(each, "POST", "/code", True).events() for each in (first, second)]
    (name,) = {next(events)["text"] for events in streams}
    assert daemon.delete("/code", id=name).bytes() == b""
    endings = sorted(error for events in streams for error in errors(events))
    assert endings == ["KeyboardInterrupt", "RuntimeError"]

    events = begin(daemon, f"x = 1; {SLEEP}")
    take_until(events, "up\n")
    assert "session is busy" in run(daemon, "1")[-1]["error"]["evalue"]
    daemon.delete("/code", id=name).bytes()
    assert errors(events) == ["KeyboardInterrupt"]

    code = f"print('up', flush=True); open('{tmp_path}/gate').readline(); x += 1"
    reply = daemon.post("/code", {"code": code, "context": PYTHON})
    take_until(reply.events(), "up\n")
    reply.close()
    gate.open()
    assert eventually(lambda: results(run(daemon, "x")))[0]["text"] == "2"


def test_kernel_that_dies_or_is_taken_away(daemon, server):
    name = run(daemon, "x = 1")[0]["text"]
    assert errors(run(daemon, "import os; os._exit(1)")) == ["KernelDied"]
    assert eventually(lambda: errors(run(daemon, "x")) == ["NameError"])
    assert server.delete(f"/api/sessions/{name}", checked=False).status == 204
    assert errors(run(daemon, "1")) == ["KernelDied"]
    events = run(daemon, "1")
    assert (events[0]["text"] != name, results(events)[0]["text"]) == (True, "1")


def test_kernel_that_is_killed_through_jupyter_while_it_runs(daemon, server):
    events = begin(daemon, f"import signal; signal.signal(2, signal.SIG_IGN); {SLEEP}")
    name = next(events)["text"]
    take_until(events, "up\n")
    assert server.delete(f"/api/sessions/{name}", checked=False).status == 204
    assert errors(events) in (["KernelDied"], ["KernelConnectionLost"])


def test_server_that_starts_late_under_a_path_and_then_goes(start, shared):
    with reserved_port() as port:
        env = {**jupyter_env(shared, port), "JUPYTER_TOKEN": ""}
        daemon = start("-jupyter-host", f"http://localhost:{port}/base/", env=env)
        asked = time.monotonic()
        waiting = daemon.send("POST", "/code", {"code": SLEEP, "context": PYTHON})
        with jupyter(shared, port, "--ServerApp.base_url=/base") as process:
            events = without_pings(Reply(waiting, "POST", "/code", True).events())
            # On a busy machine Jupyter takes longer to start than the 20 s that a request waits.
            while not next(events)["text"]:
                assert errors(events) == ["JupyterUnavailable"]
                assert time.monotonic() - asked > 19
                assert process.poll() is None
                asked, events = time.monotonic(), begin(daemon, SLEEP)
            take_until(events, "up\n")
            process.terminate()
            assert errors(events)[-1] in ("KernelConnectionLost", "KernelDied", "KeyboardInterrupt")
        assert errors(run(daemon, "1")) == ["KernelConnectionLost"]


@pytest.mark.slow
def test_server_that_never_comes(start, tmp_path):
    with reserved_port() as port:
        daemon = start(env=jupyter_env(tmp_path, port))
        creation = daemon.send("POST", "/code/context", PYTHON)
        assert errors(run(daemon, "1")) == ["JupyterUnavailable"]
        assert "starting" in Reply(creation, "POST", "/code/context", True).error(
            500, "RUNTIME_ERROR"
        )
    assert daemon.get("/code/contexts").json() == []


def test_shutdown_ends_a_run(start, jupyter_server, server):
    daemon = start(env=jupyter_server)
    events = begin(daemon, SLEEP)
    name = next(events)["text"]
    take_until(events, "up\n")
    daemon.process.terminate()
    assert errors(events) == ["KernelConnectionLost"]
    assert server.delete(f"/api/sessions/{name}", checked=False).status == 204


def test_refusals(start, jupyter_server, tmp_path):
    def refusal(daemon, language, status=500, code="RUNTIME_ERROR"):
        assert text_of(run(daemon, "echo hi", {"language": "command", "id": "any"})) == "hi\n"
        daemon.post("/code/context", {"language": language}).error(status, code)
        body = {"code": "1", "context": {"language": language}}
        return daemon.post("/code", body).error(status, code)

    daemon = start(env=jupyter_server)
    assert daemon.get("/v1/capabilities").json()["features"]["code"]["via"] == "jupyter"
    assert "it has: python" in refusal(daemon, "cobol")
    assert "sql" in refusal(daemon, "sql")
    assert "JUPYTER_TOKEN" in refusal(start("--jupyter-token=wrong", env=jupyter_server), "python")
    (tmp_path / "policy").write_text('{"seccomp":"default"}')
    assert "--policy" in refusal(
        start("--policy", "policy", env=jupyter_server), "python", 403, "FORBIDDEN"
    )

    plain = start()
    assert "JUPYTER_HOST" in refusal(plain, "python")
    for context in (None, {}, {"language": "bash"}):
        assert run(plain, "exit 3", context)[-1]["error"]["evalue"] == "3"
    for code in ("", "a\0b"):
        plain.post("/code", {"code": code}).error(400, "INVALID_REQUEST_BODY")
    assert plain.get("/code/contexts").json() == []
    plain.delete("/code", id="none").error(500, "RUNTIME_ERROR")


def test_reset_deletes_the_contexts_and_their_kernels(daemon, server):
    name = run(daemon, "x = 1")[0]["text"]
    daemon.post("/v1/reset").bytes(204)
    assert daemon.get("/code/contexts").json() == []
    assert server.get(f"/api/sessions/{name}", checked=False).status == 404


def test_requests_that_wait_for_a_kernel_hold_no_env_file(start, tmp_path):
    (tmp_path / "envs").write_text("".join(f"V{n}={'x' * 65000}\n" for n in range(64)))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        host = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {"JUPYTER_HOST": host, "JUPYTER_TOKEN": "any", "EXECD_ENVS": "envs", **NO_QUARANTINE}
        daemon = start(env=env)
        before = resident_bytes(daemon.pid)
        requests = [daemon.send("POST", "/code/context", PYTHON) for _ in range(30)]
        calls = [silent.accept()[0] for _ in requests]
        assert resident_bytes(daemon.pid) - before < 60 * MIB
        for each in requests + calls:
            each.close()


def test_calls_to_a_stalled_server_have_a_limit(start):
    def answer(value):
        with stalled.accept()[0] as call:
            call.recv(65536)
            call.sendall(
                b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + json.dumps(value).encode()
            )
            call.shutdown(socket.SHUT_WR)
            read_all(call)

    with socket.create_server(("127.0.0.1", 0)) as stalled:
        stalled.settimeout(PATIENCE)
        host = f"http://127.0.0.1:{stalled.getsockname()[1]}"
        daemon = start("--max-sessions=1", env={"JUPYTER_HOST": host, "JUPYTER_TOKEN": "any"})
        creation = daemon.send("POST", "/code/context", PYTHON)
        answer({"kernelspecs": {"python3": {"spec": PYTHON}}})
        answer({"id": "one", "kernel": {"id": "kernel"}})
        Reply(creation, "POST", "/code/context", True).json()
        calls = []
        for _ in range(66):
            with contextlib.closing(daemon.send("DELETE", "/code", id="one")):
                calls.append(stalled.accept()[0])
        assert "66 calls" in daemon.delete("/code", id="one").error(429, "BUSY")
        for call in calls:
            call.shutdown(socket.SHUT_WR)
            read_all(call)
            call.close()
        interrupt = daemon.send("DELETE", "/code", id="one")
        answer({})
        Reply(interrupt, "DELETE", "/code", True).bytes()
