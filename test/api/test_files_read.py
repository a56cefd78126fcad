"""GET /v1/files and /v1/stat."""

import base64
import http.client
import os
import random
import socket

import pytest

from support.client import read_all
from support.files import ODD_NAMES, file_url, url
from support.system import MIB, descriptors, eventually

SIZES = [0, 1, 65535, 65536, 65537, 3 * MIB + 1]


def random_file(path, size):
    content = random.Random(size).randbytes(size)
    path.write_bytes(content)
    return content


@pytest.mark.parametrize("size", SIZES)
def test_bytes_length_and_head_on_one_connection(daemon, tmp_path, size):
    content, connection = random_file(tmp_path / "f", size), daemon.connection()
    for method, body in (("GET", content), ("HEAD", b""), ("GET", content)):
        connection.request(method, file_url(tmp_path / "f"))
        reply = connection.getresponse()
        assert (reply.read(), reply.headers["Content-Length"]) == (body, str(size))


@pytest.mark.parametrize("name", ODD_NAMES, ids=lambda name: ascii(name[:20]))
def test_any_name_and_any_bytes(daemon, tmp_path, name):
    path = tmp_path / name
    entry = daemon.put(file_url(path), bytes(range(256))).json(201)
    assert path.read_bytes() == daemon.get(file_url(path)).bytes() == bytes(range(256))
    exact = base64.b64decode(entry["path_base64"]) if "latin" in name else entry["path"].encode()
    assert exact == os.fsencode(path)
    assert ("path_base64" in entry) == ("latin" in name)


@pytest.mark.parametrize("size", [1000, MIB])
def test_ranges(daemon, tmp_path, size):
    content = random_file(tmp_path / "f", size)

    def get(text, **headers):
        return daemon.get(file_url(tmp_path / "f"), headers={"Range": text, **headers})

    for text, start, end in [
        ("bytes=0-0", 0, 1),
        ("bytes=10-19, 30-39", 10, 20),
        ("bytes=990-", 990, size),
        ("bytes=-5", size - 5, size),
        ("bytes=-99999999", 0, size),
        ("bytes=5-99999999999999999999999", 5, size),
    ]:
        reply = get(text)
        assert reply.bytes(206) == content[start:end]
        assert reply.headers["Content-Range"] == f"bytes {start}-{end - 1}/{size}"
    for text in (
        f"bytes={size}-",
        "bytes=5-4",
        "bytes=-0",
        "bytes=-",
        "bytes=a-b",
        "0-1",
        "bytes=1-2x",
    ):
        refused = get(text)
        refused.error(416, "RANGE_NOT_SATISFIABLE")
        assert refused.headers["Content-Range"] == f"bytes */{size}"
    assert get("bytes=0-0", **{"If-Range": reply.headers["ETag"]}).status == 206
    for stale in ('"old"', "*", "W/" + reply.headers["ETag"]):
        assert get("bytes=0-0", **{"If-Range": stale}).bytes() == content


def test_etag(daemon, tmp_path):
    path = tmp_path / "f"
    tag = daemon.put(file_url(path), b"a").headers["ETag"]
    assert daemon.get(url("stat", path)).headers["ETag"] == tag
    for header in (tag, f'"other", W/{tag}', tag.strip('"'), "*"):
        reply = daemon.get(file_url(path), headers={"If-None-Match": header})
        assert (reply.bytes(304), reply.headers["ETag"]) == (b"", tag)
    for weak in (f"W/{tag}", f'"a", W/{tag}'):
        daemon.get(file_url(path), headers={"If-Match": weak}).error(412, "PRECONDITION_FAILED")
    daemon.get("/v1/files/proc/version", headers={"If-Match": tag}).error(
        412, "PRECONDITION_FAILED"
    )
    path.write_text("bb")
    assert daemon.get(file_url(path), headers={"If-None-Match": tag}).bytes() == b"bb"
    daemon.get(file_url(path), headers={"If-Match": tag}).error(412, "PRECONDITION_FAILED")


@pytest.mark.parametrize("padding", [b"", b"x" * 200_000])
def test_lines_are_the_files_own_bytes(daemon, tmp_path, padding):
    lines = [b"\xef\xbb\xbfone\r\n", b"\n", b"th\rree\xff" + padding + b"\n", b"last"]
    (tmp_path / "f").write_bytes(b"".join(lines))
    for text, wanted in {"1": [0], "2-3": [1, 2], "3-": [2, 3], "4-99": [3], "5-9": []}.items():
        assert daemon.get(file_url(tmp_path / "f"), lines=text).bytes() == b"".join(
            lines[i] for i in wanted
        )


@pytest.mark.parametrize("text", ["0", "0-5", "5-4", "-5", "a", "1-2-3", "", "1,2"])
def test_bad_lines(daemon, text):
    assert "lines must be" in daemon.get("/v1/files/etc/passwd", lines=text).error(
        400, "INVALID_ARGUMENT"
    )


def test_kernels_files_whose_size_is_wrong(daemon):
    for path in ("/proc/version", "/sys/devices/system/cpu/online", "/proc/kallsyms"):
        with open(path, "rb") as file:
            content = file.read()
        reply = daemon.get(file_url(path))
        assert (reply.bytes()[:100_000], reply.headers["ETag"]) == (content[:100_000], None)
        assert daemon.get(file_url(path), lines="1").bytes() == content.splitlines(True)[0]


def test_what_is_no_file_is_refused_at_once(daemon, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "dangling").symlink_to("gone")
    with socket.socket(socket.AF_UNIX) as sock:
        sock.bind(str(tmp_path / "sock"))
    for name, status, words in [
        ("fifo", 400, "not a regular file"),
        ("sock", 400, "not a regular file"),
        ("/dev/zero", 400, "not a regular file"),
        (".", 400, "is a directory"),
        ("loop", 400, "open"),
        ("x" * 256, 400, "too long"),
        ("gone", 404, f"open {tmp_path}/gone: No such file or directory"),
        ("dangling", 404, "No such file"),
        ("fifo/below", 404, "Not a directory"),
    ]:
        assert words in daemon.get(file_url(tmp_path / name)).json(status)["message"]
    daemon.get("/v1/files/a%00b").error(400, "INVALID_ARGUMENT")
    daemon.get("/v1/files/$HOME").error(404, "NOT_FOUND")


def test_file_that_shrinks_cuts_the_reply_and_one_that_vanishes_does_not(daemon, tmp_path):
    path = tmp_path / "f"
    for spoil in (path.unlink, lambda: os.truncate(path, MIB)):
        with path.open("wb") as file:
            file.truncate(100 * MIB)
        reply = daemon.get(file_url(path))
        spoil()
        if not path.exists():
            assert len(reply.bytes()) == 100 * MIB
            continue
        with pytest.raises(http.client.IncompleteRead):
            reply.bytes()


def test_half_closed_and_old_clients_get_all_of_it(daemon, tmp_path):
    content = random_file(tmp_path / "f", 20 * MIB)
    for version in ("1.0", "1.1"):
        with daemon.connect() as sock:
            sock.sendall(
                f"GET {file_url(tmp_path / 'f')} HTTP/{version}\r\nHost: localhost\r\n\r\n".encode()
            )
            sock.shutdown(socket.SHUT_WR)
            assert read_all(sock).partition(b"\r\n\r\n")[2] == content


@pytest.mark.root
def test_stalled_download_is_dropped(start, tmp_path):
    daemon = start("--stall-timeout-ms", 200)
    idle = descriptors(daemon.pid)
    random_file(tmp_path / "f", 50 * MIB)
    reply = daemon.get(file_url(tmp_path / "f"))
    daemon.wait_for_log("http.reader_dropped")
    eventually(lambda: descriptors(daemon.pid) == idle)
    reply.close()


def test_stat(daemon, tmp_path):
    (tmp_path / "f").write_text("abc")
    (tmp_path / "f").chmod(0o2640)
    os.utime(tmp_path / "f", ns=(0, -1_500_000_000))
    (tmp_path / "link").symlink_to(os.fsdecode(b"\xff"))
    assert daemon.get(f"/v1/stat/{tmp_path}//f/").json() == {
        "path": f"{tmp_path}/f",
        "type": "file",
        "size_bytes": 3,
        "mode": "2640",
        "owner": (tmp_path / "f").owner(),
        "group": (tmp_path / "f").group(),
        "modified_at": "1969-12-31T23:59:58.500Z",
    }
    link = daemon.get(url("stat", tmp_path / "link")).json()
    assert (link["type"], link["target"], link["target_base64"]) == ("symlink", "\ufffd", "/w==")
    assert daemon.get("/v1/stat/dev/null").json()["type"] == "other"
    for root in ("/v1/stat", "/v1/stat/"):
        assert daemon.get(root).json()["path"] == "/"
    daemon.get(url("stat", tmp_path / "a/b")).error(404, "NOT_FOUND")
