"""Requests at the edge of what is allowed. Each is refused with its cause, and does no harm."""

import io
import os
import socket
import tarfile

import pytest

from support.files import file_url, populate, tar_of, url
from support.system import MIB, PATIENCE, in_mount_namespace

INVALID = (400, "INVALID_ARGUMENT")
TOO_LARGE = (413, "TOO_LARGE")


def test_fields_of_a_start(daemon):
    for fields, words in [
        ({"id": ".."}, "id must not be"),
        ({"cwd": ""}, "cwd must have 1 to 4095"),
        ({"cwd": "/" * 4096}, "cwd must have 1 to 4095"),
        ({"user": "u" * 513}, "longer than 512"),
        ({"stdin": 1}, "must be a string"),
        ({"seccomp": {"deny": ["getppid"] * 513}}, "more than 512"),
    ]:
        assert words in daemon.post("/v1/exec", {"command": "true", **fields}).error(*INVALID)
    assert daemon.ids() == []


def test_environment_that_is_too_large_leaves_the_last_one(daemon):
    daemon.put("/v1/config", {"env": {"V": "kept"}}).bytes(204)
    for env, words in [
        ({"V": "x" * (128 * 1024 - 2)}, "a variable is larger"),
        ({f"V{n}": "x" * 100_000 for n in range(11)}, "the environment is larger"),
    ]:
        assert words in daemon.put("/v1/config", {"env": env}).error(*TOO_LARGE)
    assert daemon.run("echo $V$V0")["stdout"] == "kept\n"


def test_resuming_from_what_is_no_position(daemon):
    for path in (daemon.spawn("true") + "/output", "/v1/events"):
        assert "Last-Event-ID" in daemon.get(path, headers={"Last-Event-ID": "x"}).error(*INVALID)


def test_bad_patterns_name_their_parameter(daemon, tmp_path):
    for route in ("archive", "watch", "dirs"):
        assert "exclude" in daemon.get(url(route, tmp_path), exclude="x" * 1025).error(*INVALID)
    reply = daemon.get(url("grep", tmp_path), pattern="[[:nope:]]", regex=1)
    assert "unknown [:class:]" in reply.error(*INVALID)


def test_members_that_cannot_be_made(daemon, tmp_path):
    info, out = tarfile.TarInfo("holes"), io.BytesIO()
    holes = b"2000000\n" + b"0\n0\n" * 2_000_000
    info.size, info.pax_headers = len(holes), {"GNU.sparse.major": "1", "GNU.sparse.minor": "0"}
    with tarfile.open(fileobj=out, mode="w") as archive:
        archive.addfile(info, io.BytesIO(holes))
    target = url("archive", tmp_path)
    assert "headers have more" in daemon.put(target, out.getvalue()).error(*TOO_LARGE)
    assert "no target" in daemon.put(target, tar_of(("a", tarfile.SYMTYPE, ""))).error(*INVALID)
    assert os.listdir(tmp_path) == []

    populate(tmp_path, {"full/file": "kept"})
    for member in (("full", tarfile.SYMTYPE, "elsewhere"), ("full/file/below", b"")):
        daemon.put(target, tar_of(member)).error(409, "CONFLICT")
    assert (os.listdir(tmp_path), (tmp_path / "full/file").read_text()) == (["full"], "kept")


@pytest.mark.root
def test_read_only_mount_is_neither_written_nor_moved(start, tmp_path):
    setup = "mkdir ro other && mount -t tmpfs -o ro none ro && mount -t tmpfs none other"
    daemon = start(wrapper=in_mount_namespace(setup))
    assert "Read-only" in daemon.put(file_url(tmp_path / "ro/f"), b"x").error(403, "FORBIDDEN")
    paths = {"from": f"{tmp_path}/ro", "to": f"{tmp_path}/other/ro"}
    assert "busy" in daemon.post("/v1/move", paths).error(409, "CONFLICT")
    assert daemon.get(url("dirs", tmp_path / "other")).json()["items"] == []


def test_write_past_the_daemons_file_size_limit_keeps_the_old_file(start, tmp_path):
    daemon = start(wrapper=["prlimit", f"--fsize={MIB}"])
    populate(tmp_path, {"f": "old"})
    daemon.put(file_url(tmp_path / "f"), bytes(2 * MIB)).error(507, "NO_SPACE")
    assert (os.listdir(tmp_path), (tmp_path / "f").read_text()) == (["f"], "old")


def test_opensandbox_paths_and_commands(start):
    daemon = start(wrapper=["env", "-u", "HOME"])
    assert "HOME" in daemon.get("/files/info", path="~/f").error(400, "INVALID_REQUEST_BODY")
    assert "NUL" in daemon.post("/directories", {"a\0b": {}}).error(400, "INVALID_REQUEST_BODY")
    assert "65536" in daemon.post("/pty", {"command": "x" * 65537}).error(*TOO_LARGE)


def test_context_that_is_being_opened_counts_towards_the_limit(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        host = f"http://127.0.0.1:{silent.getsockname()[1]}"
        daemon = start("--max-sessions=1", env={"JUPYTER_HOST": host, "JUPYTER_TOKEN": "any"})
        first = daemon.send("POST", "/code/context", {"language": "python"})
        with silent.accept()[0]:
            second = daemon.post("/code/context", {"language": "python"})
            assert "--max-sessions" in second.error(429, "BUSY")
        first.close()
