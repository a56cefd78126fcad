"""The examples that a newcomer meets run as they are written, on the default port."""

import json
import re
import subprocess

import pytest

from support.schema import ROOT
from support.system import PATIENCE, in_mount_namespace, in_network_namespace

pytestmark = pytest.mark.root


@pytest.fixture
def shell(start, public_binary):
    wrapper = [*in_mount_namespace("mount -t tmpfs none /tmp"), *in_network_namespace()]
    daemon = start("--state-dir=/tmp/state", wrapper=wrapper, listen=(), binary=public_binary)

    def run(line):
        strict = 'curl() { command curl -sS --fail-with-body --noproxy "*" "$@"; }; '
        enter = ["nsenter", f"--net=/proc/{daemon.pid}/ns/net"]
        return subprocess.check_output([*enter, "bash", "-c", strict + line], timeout=PATIENCE)

    return run


def examples(text):
    return re.findall(r"(?m)^ *(curl .*)", text)


def test_readme(shell):
    result, stream, started, followed = map(shell, examples((ROOT / "README.md").read_text()))
    assert json.loads(result)["stdout"].startswith("Linux ")
    assert stream == b"1\n2\n3\n"
    assert json.loads(started)["id"] == "build"
    *output, last = map(json.loads, followed.splitlines())
    assert "".join(event["text"] for event in output) == "working\ndone\n"
    assert (last["type"], last["success"]) == ("exit", True)


def test_api_page(shell):
    outputs = [shell(line) for line in examples((ROOT / "docs/api.md").read_text())]
    assert json.loads(outputs[-1])["stdout"] == "a\nb\n"


def test_terminals_page(shell):
    outputs = [shell(line) for line in examples((ROOT / "docs/terminals.md").read_text())]
    assert b"50 132\r\n" in outputs[-1]


def test_sessions_page(shell):
    outputs = [shell(line) for line in examples((ROOT / "docs/sessions.md").read_text())]
    assert json.loads(outputs[2])["stdout"] == "hi\n/usr 1\n"


def test_ports_page(shell):
    outputs = [shell(line) for line in examples((ROOT / "docs/ports.md").read_text())]
    assert json.loads(outputs[1])["ready"]
    assert outputs[-1].startswith(b"root:")


def test_snapshots_page(shell):
    outputs = [shell(line) for line in examples((ROOT / "docs/snapshots.md").read_text())]
    assert outputs[-1] == b"before"


def test_control_plane_guide(shell):
    lines = examples((ROOT / "docs/control-plane.md").read_text())
    _, started, resumed, _, _, status, history = map(shell, lines)
    assert json.loads(started)["stdout"].startswith("one\n")
    assert json.loads(resumed.splitlines()[0])["text"] == "two\n"
    assert json.loads(status)["running"] == 0
    types = [json.loads(line)["type"] for line in history.splitlines()]
    assert types == ["process.start", "process.exit", "sandbox.reset", "config.update"]


def test_files_page(shell):
    outputs = [shell(line) for line in examples((ROOT / "docs/files.md").read_text())]
    assert outputs[2] == b"2\n"
    assert json.loads(outputs[3])["items"] == [
        {"path": "/tmp/demo/a.txt", "line": 1, "text": "one"}
    ]
    assert "/tmp/demo/copy/a.txt" in [item["path"] for item in json.loads(outputs[5])["items"]]


def test_crib(shell):
    outputs = [shell(line) for line in examples(shell("curl localhost:44772").decode())]
    assert json.loads(outputs[1])["stdout"] == "3\n"
    assert outputs[2] == b"one\ntwo\n"
    assert json.loads(outputs[-8])["signal"] == "SIGINT"
    assert outputs[-5] == b"hallo"
