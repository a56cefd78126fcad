"""Files through the official `opensandbox` package."""

import io
import random

import pytest
from opensandbox.models.filesystem import (
    ContentReplaceEntry,
    DirectoryListEntry,
    MoveEntry,
    SearchEntry,
    SetPermissionEntry,
    WriteEntry,
)

from sdk.clients import exercises, refused
from support.system import MIB

LARGE = random.Random(1).randbytes(2 * MIB)
# Each means something in a query, in JSON or in a part's header.
ODD_NAMES = ['ü "名"; name="metadata"', "a+b &c=%41#?", "line\r\nbreak", "A$1.class", "slash\\"]


@pytest.fixture
def files(sandbox):
    return sandbox.files


def mode(path):
    return path.stat().st_mode & 0o7777


@pytest.mark.filterwarnings("ignore:use_server_proxy is deprecated")
@exercises("FilesystemAdapter", "write_file write_files")
def test_writing(client, tmp_path):
    # The SDK sends a chunked body, but a sized one when it expects a server's proxy on the way.
    for sized in (False, True):
        files, folder = client.connect(use_server_proxy=sized).files, tmp_path / f"{sized}/deep"
        expected = {"bytes": bytes(range(256)), "empty": b"", "stream": LARGE}
        expected |= {name: name.encode() for name in ODD_NAMES}
        sources = expected | {"stream": io.BytesIO(LARGE)}
        files.write_files([WriteEntry(path=f"{folder}/{n}", data=d) for n, d in sources.items()])
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == expected
        assert mode(folder / "empty") == 0o755

        files.write_file(f"{sized}/deep/stream", "é\r\n", encoding="latin-1", mode=640)
        assert ((folder / "stream").read_bytes(), mode(folder / "stream")) == (b"\xe9\r\n", 0o640)

        # The answer is ready long before the SDK has sent the body and begins to read.
        with refused(500, "RUNTIME_ERROR", "empty"):
            files.write_file(f"{folder}/empty/below", LARGE * 4)
        with refused(400, "INVALID_FILE_METADATA"):
            files.write_file("decimal", "x", mode=0o755)


@exercises("FilesystemAdapter", "read_file read_bytes read_bytes_detailed")
def test_reading(files, tmp_path):
    for name in ODD_NAMES:
        (tmp_path / name).write_text(name)
        assert files.read_file(name) == name
    (tmp_path / "empty").touch()
    assert files.read_bytes("empty") == b""
    (tmp_path / "text").write_bytes(b"one\r\ntw\xf6\nthree\n")
    assert files.read_file("text", encoding="latin-1", offset=2) == "twö\nthree"
    assert files.read_file("text", limit=1) == "one"
    assert files.read_file("text", offset=9) == ""
    assert files.read_bytes("text", range_header="bytes=-3") == b"ee\n"

    whole = files.read_bytes_detailed("text")
    assert (whole.is_partial, whole.content_length, whole.total_size) == (False, 15, 15)
    assert whole.content_type == "application/octet-stream"
    assert whole.content_disposition.startswith('attachment; filename="text"')
    part = files.read_bytes_detailed("text", range_header="bytes=9-99")
    assert (part.is_partial, part.body, part.total_size) == (True, b"three\n", 15)
    assert (part.content_range.start, part.content_range.end) == (9, 14)

    with refused(404, "FILE_NOT_FOUND", "gone"):
        files.read_file("gone")
    with refused(416, "UNKNOWN"):
        files.read_bytes("text", range_header="bytes=15-")
    with refused(400):
        files.read_bytes("text", range_header="bytes=0-", limit=1)


@exercises("FilesystemAdapter", "read_bytes_stream read_bytes_stream_detailed")
def test_reading_streams(client, files, tmp_path):
    (tmp_path / "large").write_bytes(LARGE)
    assert b"".join(client.chunks(files.read_bytes_stream("large"))) == LARGE

    reply = files.read_bytes_stream_detailed("large", chunk_size=10, range_header="bytes=5-")
    assert (reply.content_length, reply.total_size) == (len(LARGE) - 5, len(LARGE))
    with client.entered(reply.body) as body:
        assert next(client.chunks(body)) == LARGE[5:15]
    # That download was dropped half way, which must not spoil the next call.
    with refused(404):
        list(client.chunks(files.read_bytes_stream("gone")))


@exercises("FilesystemAdapter", "get_file_info list_directory search")
def test_describing(files, tmp_path):
    top = tmp_path / "top"
    (top / "a").mkdir(parents=True)
    (top / "a/f.c").write_text("12345")
    (top / "a/f.c").chmod(0o640)
    (top / "b.h").touch()
    (top / "link").symlink_to("a")

    found = files.get_file_info(["top/a/f.c", f"{top}/link", "/dev/null"])
    assert {path: info.entry_type for path, info in found.items()} == {
        "top/a/f.c": "file",
        f"{top}/link": "symlink",
        "/dev/null": "other",
    }
    info, stat = found["top/a/f.c"], (top / "a/f.c").stat()
    assert (info.path, info.mode, info.size) == (f"{top}/a/f.c", 640, 5)
    assert (info.owner, info.group) == (top.owner(), top.group())
    assert info.modified_at.timestamp() == pytest.approx(stat.st_mtime, abs=0.002)
    assert info.created_at.timestamp() <= stat.st_ctime + 0.002

    def names(entries):
        return [entry.path.removeprefix(f"{top}/") for entry in entries]

    def listed(**options):
        return names(files.list_directory(DirectoryListEntry(path="top", **options)))

    def matches(pattern):
        return names(files.search(SearchEntry(path="top", pattern=pattern)))

    assert (listed(), listed(depth=0)) == (["a", "b.h", "link"], [])
    assert listed(depth=2) == ["a", "a/f.c", "b.h", "link"]
    assert (matches("*.{c,h}"), matches("**/*.c")) == (["a/f.c", "b.h"], ["a/f.c"])
    assert matches("*.py") == []

    with refused(404, "FILE_NOT_FOUND"):
        files.get_file_info(["top", "gone"])
    with refused(404, "FILE_NOT_FOUND"):
        files.search(SearchEntry(path="gone", pattern="*"))
    with refused(400, "INVALID_REQUEST_BODY"):
        files.list_directory(DirectoryListEntry(path="top/b.h"))


@exercises("FilesystemAdapter", "create_directories set_permissions move_files")
@exercises("FilesystemAdapter", "replace_contents replace_contents_detailed")
@exercises("FilesystemAdapter", "delete_files delete_directories")
def test_changing(files, tmp_path):
    files.create_directories([WriteEntry(path="a/b", mode=750), WriteEntry(path="c")])
    assert (mode(tmp_path / "a/b"), mode(tmp_path / "c")) == (0o750, 0o755)
    file = tmp_path / "a/f"
    file.write_text("x.x x")
    files.set_permissions([SetPermissionEntry(path="a/f", mode=600)])

    files.replace_contents([ContentReplaceEntry(path="a/f", old_content=".", new_content="")])
    edit = ContentReplaceEntry(path="a/f", old_content="x", new_content="名")
    for count in (3, 0):
        (result,) = files.replace_contents_detailed([edit])
        assert (result.path, result.replaced_count) == ("a/f", count)
    assert (file.read_text(), mode(file)) == ("名名 名", 0o600)

    move = MoveEntry(src="a/f", dest="d/g")
    files.move_files([move])
    assert (file.exists(), (tmp_path / "d/g").read_text()) == (False, "名名 名")
    with refused(404, "FILE_NOT_FOUND"):
        files.move_files([move])
    with refused(404):
        files.replace_contents([edit])
    with refused(500, "RUNTIME_ERROR"):
        files.set_permissions([SetPermissionEntry(path="a/f")])
    with refused(500, "RUNTIME_ERROR"):
        files.delete_files(["a"])

    files.delete_files(["gone", "d/g"])
    files.delete_directories(["a", "gone", "c"])
    assert [path.name for path in tmp_path.rglob("*")] == ["d"]


def test_batches_may_be_empty_or_long(files, tmp_path):
    assert (files.get_file_info([]), files.replace_contents_detailed([])) == ({}, [])
    for method in ["create_directories", "set_permissions", "move_files", "delete_directories"]:
        assert getattr(files, method)([]) is None

    # The paths all go into one query, which httpx allows to be 64 KiB long.
    names = [f"{number:0200}" for number in range(300)]
    for name in names:
        (tmp_path / name).touch()
    assert list(files.get_file_info(names)) == names
    files.delete_files([])
    files.delete_files(names)
    assert not list(tmp_path.iterdir())


@pytest.mark.root
@exercises("Sandbox", "files_with_identity")
@exercises("FilesystemAdapter", "with_identity")
def test_owners_and_identities(sandbox, files, shared):
    files.write_file(f"{shared}/secret", "x", mode=600, owner="daemon", group="daemon")
    assert ((shared / "secret").owner(), (shared / "secret").group()) == ("daemon", "daemon")
    files.set_permissions([SetPermissionEntry(path=f"{shared}/secret", mode=600, owner="root")])
    assert ((shared / "secret").owner(), (shared / "secret").group()) == ("root", "daemon")

    theirs = sandbox.files_with_identity(1234, 77)
    theirs.write_file(f"{shared}/a/f", "x")
    theirs.create_directories([WriteEntry(path=f"{shared}/a/b")])
    made = [shared / "a", shared / "a/f", shared / "a/b"]
    assert {(path.stat().st_uid, path.stat().st_gid) for path in made} == {(1234, 77)}
    assert theirs.get_file_info([f"{shared}/a"])[f"{shared}/a"].owner == "1234"
    with refused(500, "RUNTIME_ERROR", "denied"):
        theirs.read_file(f"{shared}/secret")
    assert files.with_identity(0, 0).read_file(f"{shared}/secret") == "x"
