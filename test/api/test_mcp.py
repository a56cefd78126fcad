"""/mcp, through the official client and by hand."""

import asyncio
import json
import random
import re
import socket

import pytest
from jsonschema import Draft202012Validator
from mcp import Client, MCPError

from support.client import Reply, numbers
from support.schema import ROOT
from support.system import PATIENCE, eventually, exists

LONG = PATIENCE * 1000
PAGE = (ROOT / "docs/mcp.md").read_text()
MODERN = "2026-07-28"
TOOLS = [
    *("exec", "read_output", "write_stdin", "kill"),
    *("read_file", "write_file", "edit_file", "list_dir", "grep", "list_ports"),
]
CUT = re.compile(r"\[(\d+) bytes left out; get them with [^]]* offset=(\d+) end=(\d+)]\n")
RUNS_ON = re.compile(r"go on with read_output id=(\S+) offset=(\d+)]$")


def message(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def tool_message(name, **arguments):
    """With the longest id, which counts towards a result's size."""
    return message("tools/call", {"name": name, "arguments": arguments}, id="i" * 254)


def text_of(reply, failed=False):
    answer = reply.json()
    assert len(reply.body) <= 64 * 1024
    assert answer["id"] == "i" * 254
    assert answer["result"]["isError"] == failed, answer
    (content,) = answer["result"]["content"]
    return content["text"]


def call(daemon, name, **arguments):
    return text_of(daemon.post("/mcp", tool_message(name, **arguments)))


def failure(daemon, name, **arguments):
    return text_of(daemon.post("/mcp", tool_message(name, **arguments)), failed=True)


def run(daemon, command, **arguments):
    return call(daemon, "exec", command=command, wait_ms=LONG, **arguments)


def begin(daemon, command, **arguments):
    return RUNS_ON.search(call(daemon, "exec", command=command, wait_ms=0, **arguments))[1]


def url_of(daemon):
    return f"http://127.0.0.1:{daemon.address[1]}/mcp"


def follow_notes(text, whole, read, start=0, end=None):
    """Checks that the text and what its notes lead to are exactly those bytes of `whole`."""
    end = len(whole) if end is None else end
    while cut := CUT.search(text):
        count, low, high = map(int, cut.groups())
        head, tail = whole[start:low].decode(), whole[high:end].decode()
        assert (count, bool(head), bool(tail)) == (high - low, True, True)
        assert text[: cut.start()] == (head if head.endswith("\n") else head + "\n")
        assert text[cut.end() :] == tail
        text, start, end = read(offset=low, end=high), low, high
    assert text == whole[start:end].decode()


@pytest.mark.parametrize(("mode", "version"), [("auto", MODERN), ("legacy", "2025-11-25")])
def test_the_official_client_uses_every_tool(daemon, tmp_path, mode, version):
    path = str(tmp_path / "new/a.txt")

    async def use():
        async with Client(url_of(daemon), mode=mode) as client:
            assert (client.protocol_version, client.server_info.name) == (version, "execd")
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert list(tools) == TOOLS

            async def text(name, **arguments):
                Draft202012Validator(tools[name].input_schema).validate(arguments)
                result = await client.call_tool(name, arguments)
                assert not result.is_error, result
                return result.content[0].text

            assert await text("write_file", path=path, content="one\n") == (
                "[wrote 4 bytes to a new file]"
            )
            assert await text("edit_file", path=path, old="one", new="é") == "[replacements: 1]"
            assert await text("read_file", path=path) == "é\n"
            assert await text("list_dir", path=str(tmp_path), depth=0) == "new/\nnew/a.txt\t3\n"
            assert await text("grep", path=str(tmp_path), pattern="é") == f"{path}:1:é\n"
            assert json.loads(await text("list_ports", port=daemon.address[1]))["daemon"]
            name = RUNS_ON.search(await text("exec", command="cat", wait_ms=0))[1]
            await text("write_stdin", id=name, text="hi\n", close=True)
            assert await text("read_output", id=name, wait_ms=LONG) == "hi\n[exit code 0]"
            assert await text("kill", id=name) == "[exit code 0]"
            assert (await client.call_tool("read_file", {"path": 1})).is_error
            with pytest.raises(MCPError, match="unknown tool"):
                await client.call_tool("nothing", {})

    asyncio.run(use())


def test_the_token_guards_it_and_the_documented_client_passes(start):
    daemon = start("--access-token", "secret")
    refused = daemon.post("/mcp", message("ping"))
    assert "token" in refused.json(401)["error"]["message"]
    assert refused.headers["WWW-Authenticate"] == "Bearer"
    example = {}
    exec(re.search(r"(?s)```python\n(.*?)```", PAGE)[1], example)
    assert asyncio.run(example["uname"](url_of(daemon), "secret")) == "Linux\n[exit code 0]"


def test_the_older_handshake(daemon):
    for asked, given in [("2025-06-18",) * 2, ("2025-03-26",) * 2, ("1999-01-01", "2025-11-25")]:
        hello = {"protocolVersion": asked, "capabilities": {}, "clientInfo": {"name": "test"}}
        reply = daemon.post("/mcp", message("initialize", hello))
        result = reply.json()["result"]
        assert (result["protocolVersion"], result["capabilities"]) == (given, {"tools": {}})
        assert "Mcp-Session-Id" not in reply.headers
    daemon.headers = {"MCP-Protocol-Version": "2025-06-18"}
    for quiet in ({"method": "notifications/initialized"}, {"id": 1, "result": {}}):
        assert daemon.post("/mcp", {"jsonrpc": "2.0", **quiet}).bytes(202) == b""
    for id in (0, -7, 2**53 - 1, "", "7", 'é"\0'):
        answer = daemon.post("/mcp", message("ping", id=id)).json()
        assert answer == {"jsonrpc": "2.0", "id": id, "result": {}}
    assert run(daemon, "echo hi") == "hi\n[exit code 0]"


def test_every_argument_is_described(daemon):
    for tool in daemon.post("/mcp", message("tools/list")).json()["result"]["tools"]:
        schema = tool["inputSchema"]
        Draft202012Validator.check_schema(schema)
        assert all(each["description"].endswith(".") for each in schema["properties"].values())
        (row,) = re.findall(rf"(?m)^\| `{tool['name']}` \|(.*?)\|", PAGE)
        assert re.findall(r"`(\w+)`", row) == list(schema["properties"])
        assert re.findall(r"\*`(\w+)`\*", row) == schema["required"]


def test_protocol_errors(start):
    daemon = start("--max-body-bytes", 4096)

    def refusal(body, status, headers=None):
        answer = daemon.post("/mcp", body, headers=headers).json(status)
        return answer["id"], answer["error"]["code"]

    for body in (b"", b"{", b'"\xff"'):
        assert refusal(body, 400) == (None, -32700)
    for body in ([message("ping")], b"3", {"method": "ping"}):
        assert refusal(body, 400) == (None, -32600)
    for id in (None, 1.5, 2**53, True, {}, "i" * 255):
        assert refusal(message("ping", id=id), 400) == (None, -32600)
    assert refusal({"jsonrpc": "2.0", "id": 4}, 400) == (4, -32600)
    assert refusal(message("resources/list"), 200) == (1, -32601)
    assert refusal(message("tools/call"), 200) == (1, -32602)
    assert refusal(message("ping"), 400, {"MCP-Protocol-Version": "1999"}) == (1, -32022)
    assert refusal(message("ping"), 403, {"Origin": "http://page.example"}) == (None, -32600)
    assert refusal(message("x" * 5000), 413) == (None, -32600)
    for reply in (daemon.get("/mcp"), daemon.delete("/mcp")):
        reply.error(405, "METHOD_NOT_ALLOWED")
        assert reply.headers["Allow"] == "POST"

    def modern(method, status, version=MODERN, **headers):
        meta = {"protocolVersion": version, "clientCapabilities": {}}
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
        headers = {"MCP-Protocol-Version": version, "Mcp-Method": method, **headers}
        return refusal(message(method, {"_meta": meta, "name": "exec"}), status, headers)[1]

    assert modern("resources/list", 404) == -32601
    assert modern("tools/list", 400, "2999-01-01") == -32022
    assert modern("tools/list", 400, **{"Mcp-Method": "ping"}) == -32020
    assert modern("tools/call", 400, **{"Mcp-Name": "grep"}) == -32020
    assert refusal(message("tools/list"), 400, {"MCP-Protocol-Version": MODERN}) == (1, -32602)


def test_a_failed_tool_names_the_cause(daemon, tmp_path):
    file, done = str(tmp_path / "file"), daemon.run("echo")["id"]
    call(daemon, "write_file", path=file, content="aa")
    for name, arguments, cause in [
        ("exec", {}, "INVALID_ARGUMENT: command is required"),
        ("exec", {"command": "", "session": "s"}, "command is empty"),
        ("exec", {"command": ":", "timeout": 1}, 'unknown field "timeout"'),
        ("exec", {"command": ":", "wait_ms": -1}, "wait_ms must be an integer"),
        ("exec", {"command": ":", "cwd": "/none"}, "/none: No such file"),
        ("exec", {"command": ":", "session": "a b"}, "session: id must be"),
        ("read_output", {"id": "none"}, "NOT_FOUND: no process none"),
        ("read_output", {"id": done, "offset": 2}, "past the end"),
        ("read_output", {"id": done, "offset": 1, "end": 0}, "end must not be less"),
        ("write_stdin", {"id": done}, "give text"),
        ("write_stdin", {"id": done, "text": "x"}, "CONFLICT"),
        ("kill", {"id": "none"}, "no process none"),
        ("read_file", {"path": "file"}, "must be absolute"),
        ("read_file", {"path": file + "x"}, "No such file"),
        ("read_file", {"path": str(tmp_path)}, "directory"),
        ("read_file", {"path": file, "end_line": 1, "offset": 1}, "not both"),
        ("read_file", {"path": file, "start_line": 2, "end_line": 1}, "end_line must not"),
        ("write_file", {"path": file + "/", "content": ""}, "ends in a slash"),
        ("edit_file", {"path": file, "old": "a", "new": "b"}, "CONFLICT"),
        ("edit_file", {"path": file, "old": "c", "new": "b"}, "CONFLICT"),
        ("list_dir", {"path": file}, "directory"),
        ("grep", {"path": file, "pattern": "(", "regex": True}, "INVALID_ARGUMENT"),
        ("list_ports", {"port": 0}, "from 1 to 65535"),
    ]:
        assert cause in failure(daemon, name, **arguments)
    listed = message("tools/call", {"name": "exec", "arguments": []}, id="i" * 254)
    assert "must be an object" in text_of(daemon.post("/mcp", listed), failed=True)
    assert call(daemon, "read_file", path=file) == "aa"
    assert daemon.get("/v1/sessions").json()["items"] == []


def test_how_a_command_ends(daemon):
    assert run(daemon, "echo a; echo b >&2; printf c; exit 3") == "a\nb\nc\n[exit code 3]"
    assert run(daemon, "pwd", cwd="/usr") == "/usr\n[exit code 0]"
    assert "reason: timeout" in run(daemon, "cat", timeout_ms=1)
    assert run(daemon, r"printf '\377\342'") == (
        "��\n[bytes that are not UTF-8 are shown as U+FFFD]\n[exit code 0]"
    )
    text = run(daemon, "sleep 999 & echo $!")
    child = int(text.split()[0])
    assert "[exit code 0]\n[its background processes run on" in text
    assert exists(child)
    call(daemon, "kill", id=RUNS_ON.search(text)[1])
    assert not exists(child)


def test_a_command_runs_on_past_the_wait(daemon, gate):
    name = begin(daemon, rf"printf 'a\342\202'; {gate.wait}; printf '\254\n'; cat")
    daemon.read_until(f"/v1/processes/{name}", "a")
    assert call(daemon, "read_output", id=name, wait_ms=1) == (
        f"a\n[still running; go on with read_output id={name} offset=1]"
    )
    gate.open()
    daemon.read_until(f"/v1/processes/{name}", "\n")
    assert call(daemon, "kill", id=name) == "[exit code 143; reason: killed, by SIGTERM]"
    assert call(daemon, "read_output", id=name, offset=1).startswith("€\n[exit code 143")


def test_input_waits_for_room_but_not_for_ever(daemon, gate):
    name = begin(daemon, f"{gate.wait}; wc -c")
    large = "\0" + "x" * 2_000_000
    said = failure(daemon, "write_stdin", id=name, text=large, wait_ms=0)
    taken = int(re.search(r"only (\d+) of 2000001 bytes", said)[1])
    gate.open()
    call(daemon, "write_stdin", id=name, text=large[taken:], close=True, wait_ms=LONG)
    assert call(daemon, "read_output", id=name, wait_ms=LONG) == "2000001\n[exit code 0]"


def test_a_client_that_leaves_takes_its_command_along(daemon):
    connection = daemon.send("POST", "/mcp", tool_message("exec", command="cat", wait_ms=LONG))
    daemon.wait_for_log("process.start")
    (name,) = eventually(daemon.ids)
    connection.close()
    assert daemon.wait(f"/v1/processes/{name}")["reason"] == "killed"


def test_first_calls_race_for_one_session(start, gate, tmp_path):
    (tmp_path / "env").write_text(f"[ -e opened ] || {{ {gate.wait}; : >opened; }}\n")
    daemon = start(env={"BASH_ENV": str(tmp_path / "env")})
    body = tool_message("exec", command="echo $((n += 1))", session="s", wait_ms=LONG)
    racers = [daemon.send("POST", "/mcp", body) for _ in range(6)]
    daemon.wait_for_log("process.start")
    assert daemon.get("/v1/sessions").json()["items"] == []
    gate.open()
    texts = sorted(text_of(Reply(each, "POST", "/mcp", True)) for each in racers)
    assert texts == [f"{n}\n[exit code 0]" for n in range(1, 7)]


def test_a_reset_ends_calls_that_wait_for_their_session(start, gate, tmp_path):
    (tmp_path / "env").write_text(f"[ -e opened ] || {{ : >opened; {gate.wait}; }}\n")
    daemon = start(env={"BASH_ENV": str(tmp_path / "env")})
    body = tool_message("exec", command="touch ran", session="s", wait_ms=LONG)
    racers = [daemon.send("POST", "/mcp", body) for _ in range(3)]
    eventually((tmp_path / "opened").exists)
    daemon.post("/v1/reset").bytes(204)
    for each in racers:
        text_of(Reply(each, "POST", "/mcp", True), failed=True)
    assert not (tmp_path / "ran").exists()
    assert daemon.get("/v1/sessions").json()["items"] == []


def test_reading_waits_for_what_background_processes_say(daemon, gate):
    name, offset = RUNS_ON.search(
        run(daemon, rf"printf '\303'; ({gate.wait}; printf '\251\n'; sleep 999) &")
    ).groups()
    body = tool_message("read_output", id=name, offset=int(offset), wait_ms=LONG)
    reader = daemon.send("POST", "/mcp", body)
    daemon.get("/ping").bytes()
    gate.open()
    assert text_of(Reply(reader, "POST", "/mcp", True)).startswith("é\n[exit code 0]")


def test_a_session_keeps_its_state_and_its_order(start, gate):
    daemon = start("--max-sessions", 1)
    first = begin(daemon, f"cd /usr; f() {{ pwd; }}; {gate.wait}", session="s")
    text = call(daemon, "exec", command="f", session="s", wait_ms=0)
    assert text.startswith(f"[the session is busy with {first}]\n[queued; ")
    assert "reason: killed" in call(daemon, "kill", id=begin(daemon, "cd /", session="s"))
    gate.open()
    second = RUNS_ON.search(text)[1]
    assert call(daemon, "read_output", id=second, wait_ms=LONG) == "/usr\n[exit code 0]"
    assert "--max-sessions" in failure(daemon, "exec", command=":", session="other")


@pytest.mark.parametrize("count", [14_000, 47_000, 130_000])
@pytest.mark.parametrize("alphabet", ["ab\n", "é€😀", '\0"\\\u2028\x85x😀'])
def test_the_notes_lead_to_all_that_was_left_out(daemon, tmp_path, alphabet, count):
    whole = "".join(random.Random(count).choices(alphabet, k=count)).encode()
    (tmp_path / "file").write_bytes(whole)

    def read_file(**bounds):
        return call(daemon, "read_file", path=str(tmp_path / "file"), **bounds)

    def bare(text, end=None):
        added = "" if whole[:end].endswith(b"\n") else "\n"
        return text.removesuffix(added + "[exit code 0]")

    def read_output(**bounds):
        return bare(call(daemon, "read_output", id=daemon.ids()[0], **bounds), bounds["end"])

    follow_notes(read_file(), whole, read_file)
    follow_notes(bare(run(daemon, "cat file")), whole, read_output)


def test_the_head_outlasts_the_log(start):
    daemon = start("--max-log-bytes", 128 * 1024)
    text = run(daemon, "seq 300000")
    assert text.startswith(numbers(1000))
    assert text.endswith("\n299999\n300000\n[exit code 0]")
    _, low, high = map(int, CUT.search(text).groups())
    rest = call(daemon, "read_output", id=daemon.ids()[0], offset=low, end=high)
    kept = re.match(r"\[the output before offset (\d+) is no longer kept]\n", rest)
    assert rest[kept.end() :][:1000] == numbers(300000)[int(kept[1]) :][:1000]


def test_reading_and_writing_files(daemon, tmp_path):
    file = tmp_path / "file"
    path, whole = str(file), numbers(100_000)
    call(daemon, "write_file", path=path, content=whole)

    def read(**bounds):
        return call(daemon, "read_file", path=path, **bounds)

    assert read(start_line=50_000, end_line=50_001) == "50000\n50001\n"
    assert read(start_line=100_001) == f"[nothing to show: the file has {len(whole)} bytes]"
    start, end = len(numbers(19_999)), len(numbers(90_000))
    follow_notes(read(start_line=20_000, end_line=90_000), whole.encode(), read, start, end)
    follow_notes(read(start_line=20_000), whole.encode(), read, start)
    assert call(daemon, "read_file", path="/proc/version").startswith("Linux")
    file.write_bytes(b"\xff" * 100_000)
    assert read().endswith("�\n[bytes that are not UTF-8 are shown as U+FFFD]")
    with file.open("wb") as sparse:
        sparse.truncate(1 << 36)
    assert int(CUT.search(read())[1]) > (1 << 36) - 65536

    file.chmod(0o751)
    assert call(daemon, "write_file", path=path, content="a\0") == "[wrote 2 bytes]"
    assert call(daemon, "write_file", path=path, content="a", append=True) == "[appended 1 bytes]"
    assert call(daemon, "edit_file", path=path, old="a", new="", all=True) == "[replacements: 2]"
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\0", 0o751)


def test_listing_and_searching(daemon, tmp_path):
    path = str(tmp_path)
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.c").write_text("One\ntwo\n")
    (tmp_path / "link").symlink_to("d")
    (tmp_path / "n").write_text(numbers(20_000))
    assert call(daemon, "list_dir", path=path) == "d/\nlink -> d\nn\t108894\n"
    assert call(daemon, "list_dir", path=path, depth=0, glob=["*.c"]) == "d/a.c\t8\n"
    assert call(daemon, "list_dir", path=path, limit=1).startswith("d/\n[stopped at 1; ")
    found = call(daemon, "grep", path=path, pattern="^o.e$", regex=True, ignore_case=True)
    assert found == f"{path}/d/a.c:1:One\n"
    assert call(daemon, "grep", path=path, pattern="two", exclude=["d"]) == "[nothing found]"
    lines = call(daemon, "grep", path=f"{path}/n", pattern="1", limit=99_999).splitlines()
    assert (lines[0], lines[-1]) == (f"{path}/n:1:1", f"{path}/n:19999:19999")
    (note,) = (line for line in lines if not re.fullmatch(rf"{path}/n:(\d+):\1", line))
    assert "bytes left out; to see them, narrow" in note


def test_ports(daemon):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        (only,) = (
            listener
            for listener in map(json.loads, call(daemon, "list_ports", port=port).splitlines())
            if (listener["protocol"], listener["address"]) == ("tcp", "127.0.0.1")
        )
        assert only["port"] == port
        assert f'"port":{port},' in call(daemon, "list_ports")


@pytest.mark.root
def test_the_policy_binds_the_tools(start, tmp_path, shared):
    inside, outside = shared / "inside", shared / "outside"
    inside.mkdir()
    inside.chmod(0o777)
    (shared / "secret").touch(0o600)
    (tmp_path / "policy").write_text(json.dumps({"user": "nobody", "write_paths": [str(inside)]}))
    daemon = start("--policy", tmp_path / "policy", cwd=shared)
    for where in ({}, {"session": "s"}):
        assert run(daemon, "id -un", **where) == "nobody\n[exit code 0]"
        assert "Permission denied" in run(daemon, f"touch {outside}", **where)
    assert "FORBIDDEN" in failure(daemon, "write_file", path=str(outside), content="")
    assert "FORBIDDEN" in failure(daemon, "read_file", path=str(shared / "secret"))
    call(daemon, "write_file", path=str(inside / "file"), content="")
    assert ((inside / "file").owner(), outside.exists()) == ("nobody", False)
