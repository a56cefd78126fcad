"""File routes and snapshots while calls fail. Whatever happens, no write is left half done."""

import io
import os
import random
import shutil
import tarfile
import time

from faults.box import Refused, accepted
from faults.sweep import swept
from support.files import FORM, file_url, form, picture, url
from support.system import PATIENCE

OLD = b"old\n" * 100
# Several batches, and more than zlib can make small.
NEW = random.Random(1).randbytes(200_000)
TREE = {"a.txt": "needle one\nhay\n", "sub/b.txt": "hay\nNeedle two\n", "sub/c.bin": OLD, "e/": ""}


def contents(box, folder):
    """Of the files below it. Drafts would show too."""
    root = box.seen(folder)
    return {
        str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def check_outcome(box, found, before, after):
    assert found == after or (box.refusal and found == before), (found.keys(), box.refusal)


def varied_tree(box):
    tree = box.fill(TREE)
    root = box.seen(tree)
    (root / "link").symlink_to("a.txt")
    os.link(root / "a.txt", root / "sub/hard")
    os.mkfifo(root / "fifo")
    (root / "sub/c.bin").chmod(0o751)
    for number, path in enumerate(sorted(root.rglob("*"))):
        os.utime(path, (0, 1_000_000_000 + number), follow_symlinks=False)
    return tree


def complete(listing):
    if listing.get("unreadable"):
        raise Refused(listing)
    assert not listing["truncated"]
    return listing["items"]


@swept("pthread_create", "linkat", "renameat", "fsync", "fsetxattr", cold=True)
def test_write_over(box):
    tree = box.fill({"f": OLD})
    seen = box.seen(tree / "f")
    os.chown(seen, 65534, 65534)
    seen.chmod(0o640)
    os.setxattr(seen, "trusted.note", b"kept")
    with box.trial() as client:
        assert client.put(file_url(tree / "f"), NEW, sync="true").json()["size_bytes"] == len(NEW)
    check_outcome(box, contents(box, tree), {"f": OLD}, {"f": NEW})
    assert (seen.stat().st_mode & 0o777, seen.stat().st_uid) == (0o640, 65534)
    assert os.getxattr(seen, "trusted.note") == b"kept"


@swept("mkdirat")
def test_write_new_as_a_user(box):
    tree = box.fill({})
    box.seen(tree).chmod(0o777)
    with box.trial() as client:
        client.put(file_url(tree / "a/b/f"), OLD, user="nobody", mode="0600").json(201)
        made = box.seen(tree / "a/b/f").stat()
        assert (made.st_uid, made.st_gid, made.st_mode & 0o777) == (65534, 65534, 0o600)
    check_outcome(box, contents(box, tree), {}, {"a/b/f": OLD})


@swept("fallocate")
def test_append(box):
    tree = box.fill({"f": OLD})
    with box.trial() as client:
        client.put(file_url(tree / "f"), NEW, append="true").json()
    check_outcome(box, contents(box, tree), {"f": OLD}, {"f": OLD + NEW})


@swept("sendfile", "read")
def test_read(box):
    tree = box.fill({"large": NEW, "lines": "one\ntwo\nthree\n"})
    with box.trial() as client:
        assert client.get(file_url(tree / "large")).bytes() == NEW
        assert client.get(file_url(tree / "lines"), lines="2").bytes() == b"two\n"


@swept("renameat")
def test_edit(box):
    tree = box.fill({"f": b"first\n" + OLD})
    edits = [{"old": "first", "new": "1"}, {"old": "old", "new": "newer", "all": True}]
    with box.trial() as client:
        assert client.patch(file_url(tree / "f"), {"edits": edits}).json()["replaced"] == 101
    after = {"f": b"1\n" + b"newer\n" * 100}
    check_outcome(box, contents(box, tree), {"f": b"first\n" + OLD}, after)


@swept("syscall", "fstatat", "readlinkat")
def test_list(box):
    tree = varied_tree(box)
    names = ["a.txt", "e", "link", "sub", "sub/b.txt", "sub/hard"]
    with box.trial() as client:
        reply = client.get(url("dirs", tree), depth=0, exclude=["*.{bin,o}", "fifo"])
        items = complete(reply.json())
        assert [item["path"] for item in items] == [f"{tree}/{name}" for name in names]
        assert items[2]["target"] == "a.txt"


@swept("openat")
def test_grep(box):
    tree = box.fill(TREE)
    query = {"pattern": r"^needle \w+", "regex": "true", "ignore_case": "true", "glob": "*.txt"}
    with box.trial() as client:
        items = complete(client.get(url("grep", tree), **query).json())
        found = [(item["line"], item["text"]) for item in items]
        assert found == [(1, "needle one"), (2, "Needle two")]


@swept("archive_write_new", "libz")
def test_pack(box):
    tree = varied_tree(box)
    with box.trial() as client:
        packed = client.get(url("archive", tree), gzip="true").bytes()
        copy = box.seen(box.other / "copy")
        shutil.rmtree(copy, ignore_errors=True)
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(copy)
        assert picture(copy) == picture(box.seen(tree))


@swept("archive_read_new", "libz", "symlinkat", "mknodat", "futimens")
def test_unpack(box):
    root = box.seen(varied_tree(box))
    wanted, packed = picture(root), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(root, ".")
    after = contents(box, box.work / "tree")
    tree = box.fill({"a.txt": OLD})
    with box.trial() as client:
        client.put(url("archive", tree), packed.getvalue()).json()
        assert picture(root) == wanted
    found = contents(box, tree)
    assert "a.txt" in found
    assert found.items() <= after.items() | {("a.txt", OLD), ("link", OLD)}


@swept("syncfs", "unlinkat")
def test_move_to_another_file_system(box):
    """At all times one of the two is whole."""
    tree, moved = varied_tree(box), box.other / "moved"
    shutil.rmtree(box.seen(moved), ignore_errors=True)
    wanted = picture(box.seen(tree))
    with box.trial() as client:
        client.post("/v1/move", {"from": str(tree), "to": str(moved)}).json()
        assert not box.seen(tree).exists()
    assert picture(box.seen(moved if box.seen(moved).exists() else tree)) == wanted


@swept("unlinkat")
def test_delete(box):
    tree = box.fill(TREE)
    (box.seen(tree) / "sub/out").symlink_to("../e")
    with box.trial() as client:
        client.delete(file_url(tree / "sub"), recursive="true").bytes(204)
        assert sorted(os.listdir(box.seen(tree))) == ["a.txt", "e"]
    assert {"a.txt", "e"} <= set(os.listdir(box.seen(tree)))


@swept("inotify_init1", "inotify_add_watch")
def test_watch(box):
    """A change is reported, or else that some were lost."""
    tree = box.fill({"sub/": ""})
    root = box.seen(tree)

    def expect(events, name):
        deadline = time.monotonic() + PATIENCE
        for event in events:
            if event["type"] in ("error", "overflow"):
                raise Refused(event)
            assert time.monotonic() < deadline, f"nothing was said of {name}"
            if event.get("path", event["type"]) in (name, f"{tree}/{name}"):
                return
        raise AssertionError("the stream has ended")

    with box.trial() as client:
        reply = client.get(url("watch", tree), recursive="true")
        events = reply.events()
        expect(events, "ready")
        (root / "sub/new").mkdir()
        expect(events, "sub/new")
        (root / "sub/new/f").touch()
        expect(events, "sub/new/f")
        (root / "sub").rename(root / "moved")
        expect(events, "moved")
        (root / "moved/new/g").touch()
        expect(events, "moved/new/g")
        reply.close()


@swept("archive_write_new", "libz", "fsync")
def test_snapshot(box):
    """If there is one afterwards, it is whole."""
    tree = varied_tree(box)
    wanted = picture(box.seen(tree))
    with box.trial() as client:
        client.post("/v1/snapshots", {"name": "s", "path": str(tree)}).json(201)
    if not box.refusal or box.get("/v1/snapshots", checked=False).json()["items"]:
        box.fill({})
        box.post("/v1/snapshots/s/restore", checked=False).json()
        assert picture(box.seen(tree)) == wanted
        box.delete("/v1/snapshots/s").bytes(204)


@swept("archive_read_new", "libz", "libcjson", "unlinkat")
def test_restore(box):
    """It is not atomic, but what is excluded stays whatever happens."""
    if not box.trials:
        tree = varied_tree(box)
        box.kept = picture(box.seen(tree))
        box.post("/v1/snapshots", {"name": "s", "path": str(tree), "exclude": ["*.log"]}).json(201)
    tree = box.fill({"a.txt": OLD, "extra/f": "", "link/f": "", "z": "", "own.log": "mine"})
    with box.trial() as client:
        client.post("/v1/snapshots/s/restore").json()
        found = picture(box.seen(tree))
        del found["own.log"]
        assert found == box.kept
    assert contents(box, tree)["own.log"] == b"mine"


@swept("fstat")
def test_guard_of_the_state_folder(box):
    """A check that cannot be made must not pass."""
    if not box.trials:
        box.post("/v1/snapshots", {"name": "s", "path": str(box.fill(TREE))}).json(201)
    inside = box.other / "state/snapshots/inside"
    with box.trial():
        reply = box.post("/v1/snapshots/s/restore", {"path": str(inside)})
        if reply.status != 400:
            accepted(reply)
        assert "state folder" in reply.error(400, "INVALID_ARGUMENT")
    assert not box.seen(inside).exists()


@swept("libcjson", "renameat")
def test_opensandbox_upload(box):
    tree = box.fill({"f": OLD})
    body = form({"path": str(tree / "f"), "mode": 600}, NEW)
    with box.trial() as client:
        client.post("/files/upload", body, headers=FORM).bytes()
        assert box.seen(tree / "f").stat().st_mode & 0o777 == 0o600
    check_outcome(box, contents(box, tree), {"f": OLD}, {"f": NEW})
