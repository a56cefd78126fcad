"""The file routes of OpenSandbox's dialect, on the wire."""

import os
import random
import subprocess

import pytest

from support.files import FORM, Upload, form, picture, populate
from support.system import MIB, PATIENCE


def names(reply, root):
    return [info["path"].removeprefix(f"{root}/") for info in reply.json()]


def test_info_is_keyed_by_the_path_as_sent(start, tmp_path):
    daemon = start(env={"HOME": str(tmp_path), "NAME": "f"})
    populate(tmp_path, {"f": "abc", "A$1.class": ""})
    (tmp_path / "f").chmod(0o4750)
    (tmp_path / "link").symlink_to("f")
    sent = ["~/f", "./${NAME}", f"{tmp_path}/./$NAME", "link", "A$1.class", "."]
    infos = daemon.get("/files/info", path=sent).json()
    assert list(infos) == sent
    assert daemon.get("/files/info", path=["f", "link", "f"]).bytes().count(b'"f":') == 1
    assert [info["path"] for info in infos.values()] == [
        str(tmp_path / name) for name in ["f"] * 3 + sent[3:]
    ]
    assert (infos["~/f"]["mode"], infos["~/f"]["size"], infos["link"]["type"]) == (
        4750,
        3,
        "symlink",
    )
    daemon.get("/files/info", path=["f", "gone"]).error(404, "FILE_NOT_FOUND")
    assert "NOPE" in daemon.get("/files/info", path="$NOPE/f").error(500, "RUNTIME_ERROR")


@pytest.mark.parametrize(
    "route",
    [
        "GET /files/info",
        "GET /files/search",
        "GET /files/download",
        "GET /directories/list",
        "DELETE /files",
        "DELETE /directories",
    ],
)
def test_path_is_required(daemon, route):
    daemon.request(*route.split(), path_="unknown").error(400, "MISSING_QUERY")


def test_delete(daemon, tmp_path):
    populate(tmp_path, {"a": "", "b": "", "c": "", "dir/sub/f": ""})
    assert daemon.delete("/files", path=["a", "gone"]).bytes() == b""
    daemon.delete("/files", path=["b", "dir", "c"]).error(500, "RUNTIME_ERROR")
    assert sorted(os.listdir(tmp_path)) == ["c", "dir"]
    assert daemon.delete("/directories", path=["dir", "gone/below", "c"]).bytes() == b""
    assert os.listdir(tmp_path) == []


def test_permissions_and_directories(daemon, tmp_path):
    def mode(name):
        return (tmp_path / name).stat().st_mode & 0o7777

    daemon.post(
        "/directories", {"a/b": {"mode": 700, "owner": None}, "c": None, "d": {"mode": 0}}
    ).bytes()
    daemon.post("/directories", {"a/b": {"mode": 777}}).bytes()
    assert (mode("a/b"), mode("a"), mode("d")) == (0o700, mode("c"), mode("c"))
    daemon.post("/files/permissions", {"a/b": {"mode": 2750, "group": ""}}).bytes()
    assert mode("a/b") == 0o2750
    for body, status in [
        ({"a": {"mode": 789}}, 400),
        ([], 400),
        ({"a": 5}, 400),
        ({"gone": {"mode": 600}}, 500),
        ({"a": {"owner": "nope"}}, 500),
    ]:
        daemon.post("/files/permissions", body).json(status)


def test_move(daemon, tmp_path):
    populate(tmp_path, {"a": "a", "b": "b"})
    daemon.post("/files/mv", [{"src": "a", "dest": "x/y"}, {"src": "x", "dest": "z"}]).bytes()
    daemon.post("/files/mv", [{"src": "a", "dest": "c"}]).error(404, "FILE_NOT_FOUND")
    daemon.post("/files/mv", [{"src": "b", "dest": "z/y"}]).error(500, "RUNTIME_ERROR")
    for body in ([{"src": "b", "dest": ""}], [{"src": "b"}], {}):
        daemon.post("/files/mv", body).error(400, "INVALID_REQUEST_BODY")
    assert (tmp_path / "z/y").read_text() == "a"


def test_replace(daemon, tmp_path):
    populate(tmp_path, {"a": "x.x\r\n", "b": "none"})
    inode = (tmp_path / "b").stat().st_ino
    reply = daemon.post(
        "/files/replace", {name: {"old": "x", "new": "$1"} for name in "ab"}, verbose="true"
    )
    assert reply.json() == {"a": {"replacedCount": 2}, "b": {"replacedCount": 0}}
    assert daemon.post("/files/replace", {"a": {"old": "."}}).bytes() == b""
    assert ((tmp_path / "a").read_bytes(), (tmp_path / "b").stat().st_ino) == (b"$1$1\r\n", inode)
    daemon.post("/files/replace", {"a": {"old": "", "new": "y"}}).error(400, "INVALID_REQUEST_BODY")
    daemon.post("/files/replace", {"gone": {"old": "x", "new": "y"}}).error(404, "FILE_NOT_FOUND")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", "!x .h a.c dir.c/b.c link"),
        ("*.c", "a.c dir.c/b.c"),
        ("**/*.c", "a.c dir.c/b.c"),
        ("dir.c/*.c", ""),
        ("/a.c", ""),
        ("./*", ""),
        ("{[^b].?,.*}", ".h a.c"),
        ("!x", "!x"),
    ],
)
def test_search_matches_base_names(daemon, tmp_path, pattern, expected):
    populate(tmp_path, dict.fromkeys(["a.c", ".h", "!x", "dir.c/b.c"], ""))
    (tmp_path / "link").symlink_to("dir.c")
    assert (
        names(daemon.get("/files/search", path=".", pattern=pattern), tmp_path) == expected.split()
    )


def test_list_and_the_errors_of_both(daemon, tmp_path):
    populate(tmp_path, {"b/c/d": "", "a": ""})
    (tmp_path / "link").symlink_to("b")
    for depth, expected in (("", "a b link"), (0, ""), (2, "a b b/c link")):
        assert (
            names(daemon.get("/directories/list", path=tmp_path, depth=depth), tmp_path)
            == expected.split()
        )
    for query in ({"path": "link"}, {"path": "a"}, {"path": "b", "depth": -1}):
        daemon.get("/directories/list", **query).error(400, "INVALID_REQUEST_BODY")
    for route in ("/directories/list", "/files/search"):
        daemon.get(route, path="gone").error(404, "FILE_NOT_FOUND")
    daemon.get("/files/search", path=".", pattern="[").error(400, "INVALID_REQUEST_BODY")
    assert names(daemon.get("/files/search", path="a"), tmp_path) == ["a"]


def test_download(daemon, tmp_path):
    name = 'é "x"\r\n;.txt'
    populate(tmp_path, {name: "0123456789"})
    reply = daemon.get("/files/download", path=name)
    assert (reply.bytes(), reply.headers["Content-Length"]) == (b"0123456789", "10")
    assert (
        reply.headers["Content-Disposition"] == 'attachment; filename="%C3%A9 %22x%22%0D%0A%3B.txt"'
    )
    assert (
        daemon.get("/files/download", path=name, headers={"Range": "bytes=-3"}).bytes(206) == b"789"
    )
    daemon.get("/files/download", path=name, headers={"Range": "bytes=10-"}).error(416, "UNKNOWN")
    daemon.get("/files/download", path="gone").error(404, "FILE_NOT_FOUND")
    for query in (
        {"path": "."},
        {"path": name, "offset": 0},
        {"path": name, "limit": 1, "headers": {"Range": "bytes=0-1"}},
    ):
        daemon.get("/files/download", **query).error(400, "INVALID_REQUEST_BODY")


def test_lines_lose_their_ends_wherever_a_block_ends(daemon, tmp_path):
    for width in range(65533, 65538):
        lines = [b"x" * width, b"", b"a\rb", b"last"]
        for ending in (b"", b"\r\n"):
            populate(tmp_path, {"f": b"\r\n".join(lines) + ending})
            for query, wanted in [
                ({"offset": 1}, lines),
                ({"limit": 2}, lines[:2]),
                ({"offset": 3, "limit": 9}, lines[2:]),
                ({"offset": 5}, []),
            ]:
                reply = daemon.get("/files/download", path="f", **query)
                assert (reply.bytes(), reply.type) == (b"\n".join(wanted), "text/plain")


def test_upload_of_several_pairs(daemon, tmp_path):
    populate(tmp_path, {"old": "old"})
    (tmp_path / "old").chmod(0o600)
    large = random.Random(1).randbytes(3 * MIB) + b"\r\n--edg"
    body = form(
        {"path": "a/large", "mode": 640, "owner": None},
        large,
        {"path": "old"},
        {"path": "new"},
        b"",
        b"\r\n",
    )
    assert daemon.post("/files/upload", iter([body]), headers=FORM).bytes() == b""
    (tmp_path / "made").touch(0o777)
    shown = {name: entry[:2] for name, entry in picture(tmp_path).items()}
    assert (shown["a/large"], shown["old"]) == (("0o100640", large), ("0o100600", b""))
    assert shown["new"] == (shown["made"][0], b"\r\n")


def test_upload_with_curl(daemon, tmp_path):
    populate(tmp_path, {"source": (content := bytes(range(256)) * 9000), "meta": '{"path":"two"}'})
    fields = [
        'metadata={"path":"one"};type=application/json',
        "file=@source",
        "metadata=@meta",
        "file=@source",
    ]
    curl = ["curl", "-sSf", "--noproxy", "*", "http://{}:{}/files/upload".format(*daemon.address)]
    subprocess.run(
        [*curl, *(f"-F{field}" for field in fields)], cwd=tmp_path, check=True, timeout=PATIENCE
    )
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes() == content


def test_upload_as_the_csharp_sdk_sends_it(daemon, tmp_path):
    body = form({"path": "f"}, b"x").replace(b'name="file"', b"name=file; filename*=utf-8''a")
    daemon.post(
        "/files/upload", body, headers={"Content-Type": 'multipart/form-data; boundary="edge"'}
    ).bytes()
    assert (tmp_path / "f").read_text() == "x"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (form(), "INVALID_FILE_METADATA"),
        (form(b"x"), "INVALID_FILE_METADATA"),
        (form({"mode": 644}, b"x"), "INVALID_FILE_METADATA"),
        (form({"path": ""}, b"x"), "INVALID_FILE_METADATA"),
        (form(["f"], b"x"), "INVALID_FILE_METADATA"),
        (form({"path": "x" * MIB}, b"x"), "INVALID_FILE_METADATA"),
        (form({"path": "f"}), "INVALID_FILE_CONTENT"),
        (form({"path": "g"}, b"x", {"path": "f"}), "INVALID_FILE"),
        (form({"path": "g"}, b"x", b"y"), "INVALID_FILE"),
        (form({"path": "f"}, b"cut off", end=b""), "INVALID_FILE"),
        (form({"path": "f"}, b"x", end=b"--edgeless\r\n--edge--"), "INVALID_FILE"),
        (b"--edge\r\n" + b"X: y\r\n" * 9999, "INVALID_FILE"),
        (b"", "INVALID_FILE"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_bad_upload(daemon, tmp_path, body, code):
    populate(tmp_path, {"f": "old"})
    daemon.post("/files/upload", body, headers=FORM).error(400, code)
    assert (tmp_path / "f").read_text() == "old"


def test_upload_that_is_not_multipart_or_is_left(daemon, tmp_path):
    daemon.post("/files/upload", b"{}").error(400, "INVALID_FILE")
    body = form({"path": "a/f"}, b"x" * 9 * MIB)
    Upload(daemon, "/files/upload", len(body), FORM, "POST").send(body[:-99]).leave()
    daemon.close()
    assert os.listdir(tmp_path) == []


@pytest.mark.root
def test_owner_goes_to_new_folders_too(daemon, tmp_path):
    owner = {"owner": "nobody", "group": "77"}
    daemon.post("/files/upload", form({"path": "a/b/f", **owner}, b""), headers=FORM).bytes()
    daemon.post("/directories", {"c/d": owner}).bytes()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.rglob("*")} == {
        (65534, 77)
    }
    assert tmp_path.stat().st_uid == 0


@pytest.mark.root
def test_as_another_user(daemon, shared):
    base = "/v1/filesystem/1234/77"
    daemon.post(
        f"{base}/files/upload", form({"path": str(shared)[1:] + "/f"}, b"x"), headers=FORM
    ).bytes()
    (info,) = daemon.get(f"{base}/directories/list", path=shared).json()
    assert (info["owner"], info["group"]) == ("1234", "77")
    assert daemon.get(f"{base}/files/info", path="~").json()["~"]["path"] == "/"
    assert daemon.get("/v1/filesystem/0/0/files/info", path="~").json()["~"]["path"] == "/root"
    daemon.get(f"{base}/files/info", path="$HOME").error(500, "RUNTIME_ERROR")
    daemon.get(f"{base}/files/download", path="/etc/shadow").error(500, "RUNTIME_ERROR")
    for ids in ("root/0", "0/-1", "4294967295/0"):
        daemon.get(f"/v1/filesystem/{ids}/files/info", path="/").error(400, "INVALID_REQUEST_BODY")
