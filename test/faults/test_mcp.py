"""MCP tools, whose failures come inside a 200."""

from faults.box import Refused
from faults.sweep import swept
from support.system import PATIENCE

HONEST_CODES = ("SPAWN_FAILED", "BUSY", "INTERNAL", "NO_SPACE")
INTERNAL_ERROR = -32603


def call_tool(client, name, **arguments):
    params = {"name": name, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}
    answer = client.post("/mcp", message).json()
    if "error" in answer:
        assert answer["error"]["code"] == INTERNAL_ERROR, answer
        raise Refused(answer)
    assert answer["id"] == 7
    (content,) = answer["result"]["content"]
    if answer["result"]["isError"]:
        assert content["text"].startswith(HONEST_CODES), answer
        raise Refused(answer)
    return content["text"]


@swept("execd-keeper")
def test_exec(box):
    with box.trial() as client:
        text = call_tool(client, "exec", command="echo out; exit 3", wait_ms=PATIENCE * 1000)
        if "lost" in text or "no longer kept" in text:
            raise Refused(text)
        assert text == "out\n[exit code 3]"


@swept("openat")
def test_read_file(box):
    path = box.fill({"f": "one\ntwo\nthree\n"}) / "f"
    with box.trial() as client:
        assert call_tool(client, "read_file", path=str(path), start_line=2) == "two\nthree\n"
