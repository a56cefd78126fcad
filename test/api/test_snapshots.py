"""Snapshots: what is saved, what a restore leaves, and what neither may touch."""

import hashlib
import json
import os
import random
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from support.schema import ROOT
from support.system import MIB, descriptors, eventually, in_mount_namespace

# Around the slash in the order of bytes, and past what a tar header holds.
NAMES = [
    b"a",
    b"a-b",
    b"a.b",
    b"a0",
    b"a\x01",
    b"b",
    b"\xff\n",
    "名".encode(),
    b"n" * 120,
    b".hidden",
]


@pytest.fixture
def daemon(start, tmp_path):
    return start("--state-dir", tmp_path / "state")


@pytest.fixture
def tree(tmp_path):
    return fill(tmp_path / "tree", {"a": "one", "in/b": "two"})


def fill(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def save(daemon, path, name="s", **fields):
    return daemon.post("/v1/snapshots", {"name": name, "path": str(path), **fields})


def restore(daemon, name="s", path=None):
    return daemon.post(f"/v1/snapshots/{name}/restore", path and {"path": str(path)})


def everything(root):
    found = (Path(at, name) for at, folders, files in os.walk(root) for name in folders + files)
    return [root, *sorted(found)]


def picture(root):
    def of(path):
        info = path.lstat()
        content = (
            os.readlink(path)
            if path.is_symlink()
            else stat.S_ISREG(info.st_mode) and path.read_bytes()
        )
        first_name = inodes.setdefault(info.st_ino, path.relative_to(root))
        return info.st_mode, info.st_uid, info.st_gid, info.st_mtime_ns, content, first_name

    inodes = {}
    return {path.relative_to(root): of(path) for path in everything(root)}


def mutate(rng, root, outside, steps):
    for _ in range(steps):
        paths = everything(root)
        folders = [each for each in paths if each.is_dir() and not each.is_symlink()]
        path = rng.choice(folders) / os.fsdecode(rng.choice(NAMES))
        kind = rng.choice("dddfffhlpmmx")
        if kind == "m":
            path = rng.choice(paths)
        else:
            subprocess.run(["rm", "-rf", path], check=True)
        files = [each for each in paths if each.is_file() and not each.is_symlink()]
        if kind == "d":
            path.mkdir()
        elif kind == "f":
            path.write_bytes(rng.randbytes(rng.choice([0, 1, 512, 70_000])))
        elif kind == "h" and files:
            os.link(rng.choice(files), path)
        elif kind == "l":
            path.symlink_to(rng.choice([outside, outside / "file", "a", "nowhere"]))
        elif kind == "p":
            os.mkfifo(path)
        elif kind == "m":
            if os.geteuid() == 0:
                os.lchown(path, rng.choice([0, 1234]), rng.choice([0, 77]))
            if not path.is_symlink():
                path.chmod(rng.choice([0o700, 0o2755, 0o1777, 0o4711]))
            os.utime(
                path, ns=(0, rng.choice([0, 10**9, rng.randrange(2**61)])), follow_symlinks=False
            )


@pytest.mark.parametrize("seed", range(12))
def test_restore_gives_back_any_tree_and_so_does_gnu_tar(daemon, tmp_path, seed):
    rng, outside = random.Random(seed), fill(tmp_path / "outside", {"file": "precious"})
    (root := tmp_path / "tree").mkdir()
    mutate(rng, root, outside, 60)
    saved, inode, untouched = picture(root), root.stat().st_ino, picture(outside)
    assert save(daemon, root).json(201)["members"] == len(saved)
    for _ in range(3):
        mutate(rng, root, outside, 25)
        assert restore(daemon).json()["unowned"] == 0
        assert (picture(root), root.stat().st_ino, picture(outside)) == (saved, inode, untouched)
    restore(daemon, path=tmp_path / "new/place").json()
    assert picture(tmp_path / "new/place") == saved

    (other := tmp_path / "other").mkdir()
    tar = [
        "tar",
        "--warning=no-timestamp",
        "-xpzf",
        tmp_path / "state/snapshots/s/snapshot.tar.gz",
        "-C",
        other,
    ]
    assert subprocess.run(tar, check=True, capture_output=True).stderr == b""
    assert {name: each[4:] for name, each in picture(other).items()} == {
        name: each[4:] for name, each in saved.items()
    }


def test_list_inspect_restart_and_delete(start, daemon, tree, tmp_path):
    assert daemon.get("/v1/snapshots").json() == {"items": []}
    assert not (tmp_path / "state").exists()
    (tmp_path / "link").symlink_to(tree)
    second, first = (
        save(daemon, f"{tree}/", "b").json(201),
        save(daemon, tmp_path / "link", "a").json(201),
    )
    archive = (tmp_path / "state/snapshots/a/snapshot.tar.gz").read_bytes()
    assert (first["path"], first["sha256"]) == (str(tree), hashlib.sha256(archive).hexdigest())
    save(daemon, tree, "a").error(409, "CONFLICT")

    again = start("--state-dir", tmp_path / "state")
    assert (again.get("/v1/snapshots").json()["items"], again.get("/v1/snapshots/b").json()) == (
        [first, second],
        second,
    )
    again.delete("/v1/snapshots/a").bytes(204)
    for reply in (
        again.get("/v1/snapshots/a"),
        again.delete("/v1/snapshots/a"),
        restore(again, "a"),
    ):
        reply.error(404, "NOT_FOUND")
    assert os.listdir(tmp_path / "state/snapshots") == ["b"]


def test_bad_requests_leave_nothing(daemon, tree, tmp_path):
    for name in ("", ".", "..", "a/b", ".hidden", "x" * 65):
        save(daemon, tree, name).error(400, "INVALID_ARGUMENT")
    for path in ("tree", tree / "a", tmp_path / "state", tmp_path / "state/snapshots"):
        save(daemon, path).error(400, "INVALID_ARGUMENT")
    save(daemon, tree / "none").error(404, "NOT_FOUND")
    save(daemon, tree, exclude=["{"]).error(400, "INVALID_ARGUMENT")
    daemon.get("/v1/snapshots/..%2Fsnapshots").error(400, "INVALID_ARGUMENT")
    assert os.listdir(tmp_path / "state/snapshots") == []
    save(daemon, tree).json(201)
    for path in ("relative", tmp_path / "state", tmp_path / "state/snapshots/new/deep"):
        restore(daemon, path=path).error(400, "INVALID_ARGUMENT")
    for rest in ("none/../state", "none/..", "none/.", "tree/./in"):
        assert ". or .." in restore(daemon, path=f"{tree.parent}/{rest}").error(
            400, "INVALID_ARGUMENT"
        )
    assert not (tmp_path / "none").exists()
    restore(daemon, path=tmp_path / ".a/.../..b").json()


@pytest.mark.parametrize("exclude", ["*.log", "a/"])
def test_excluded_paths_stay_even_in_a_saved_files_way(daemon, tree, exclude):
    save(daemon, tree, exclude=[exclude]).json(201)
    saved = picture(tree)
    (tree / "a").unlink()
    fill(tree, {"a/deep/x.log": "kept"})
    assert "make a: Directory not empty" in restore(daemon).error(409, "CONFLICT")
    assert (tree / "a/deep/x.log").read_text() == "kept"
    shutil.rmtree(tree / "a")
    restore(daemon).json()
    assert picture(tree) == saved


def test_times_that_a_tar_header_cannot_hold(daemon, tree):
    os.utime(tree / "a", (0, -86400))
    os.utime(tree / "in/b", (0, 2**33 + 5))
    saved = picture(tree)
    save(daemon, tree).json(201)
    restore(daemon).json()
    assert picture(tree) == saved


def test_excluded_paths_and_the_state_folder_stay(start, tree):
    daemon = start("--state-dir", tree / "var/state")
    fill(tree, {"in/cache/old": "1", "x.log": "1"})
    save(daemon, tree, exclude=["cache/", "*.log"]).json(201)
    archive = tree / "var/state/snapshots/s/snapshot.tar.gz"
    assert subprocess.check_output(["tar", "-tzf", archive], text=True).split() == [
        "./",
        "a",
        "in/",
        "in/b",
        "var/",
    ]
    fill(tree, {"x.log": "2", "extra/keep.log": "2", "extra/goes": "2", "var/goes": "2"})
    restore(daemon).json()
    files = {
        str(path.relative_to(tree))
        for path in tree.rglob("*")
        if path.is_file() and "state" not in path.parts
    }
    assert files == {"a", "in/b", "in/cache/old", "x.log", "extra/keep.log"}
    assert ((tree / "x.log").read_text(), archive.exists()) == ("2", True)


def test_links_at_and_above_the_directory_are_not_followed(daemon, tmp_path):
    tree, victim = (
        fill(tmp_path / "up/tree", {"a": "1"}),
        fill(tmp_path / "victim", {"tree/b": "2"}),
    )
    save(daemon, tree).json(201)
    saved, untouched = picture(tree), picture(victim)
    shutil.rmtree(tree)
    tree.symlink_to(victim)
    (tmp_path / "link").symlink_to(victim)
    assert "link" in restore(daemon, path=tmp_path / "link").error(409, "CONFLICT")
    restore(daemon).json()
    assert picture(tree) == saved
    shutil.rmtree(tree.parent)
    tree.parent.symlink_to(victim)
    assert "link" in restore(daemon).error(409, "CONFLICT")
    assert picture(victim) == untouched


@pytest.mark.parametrize(
    ("file", "damage", "status"),
    [
        ("snapshot.tar.gz", lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], 409),
        ("snapshot.tar.gz", lambda data: data[:-1], 409),
        ("snapshot.tar.gz", None, 409),
        ("manifest.json", lambda data: data[:50], 409),
        ("manifest.json", lambda data: data.replace(b'"exclude":[]', b'"exclude":[1]'), 409),
        ("manifest.json", lambda data: data.replace(b'"exclude":[]', b'"exclude":["a"]'), 409),
        ("manifest.json", lambda data: data.replace(b'/tree"', b'/trea"'), 409),
        ("manifest.json", lambda data: data.replace(b'"format":1', b'"format":2'), 501),
    ],
)
def test_damaged_snapshot_is_refused_before_anything_is_touched(
    daemon, tree, tmp_path, file, damage, status
):
    save(daemon, tree).json(201)
    path = tmp_path / "state/snapshots/s" / file
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    before = picture(fill(tree, {"a": "changed", "extra": ""}))
    restore(daemon).error(status, "CONFLICT" if status == 409 else "UNSUPPORTED")
    assert picture(tree) == before
    (listed,) = daemon.get("/v1/snapshots").json()["items"]
    assert ("error" in listed) == (file == "manifest.json")
    daemon.delete("/v1/snapshots/s").bytes(204)


def test_format_1_opens(daemon, tmp_path):
    shutil.copytree(ROOT / "test/fixtures/format-1", tmp_path / "state/snapshots/format-1")
    for folder in ("state", "state/snapshots"):
        (tmp_path / folder).chmod(0o700)
    out = fill(tmp_path / "out", {"extra": "", "kept.log": ""})
    restore(daemon, "format-1", out).json()
    found = {
        str(name): (oct(each[0]), *each[3:5], str(each[5])) for name, each in picture(out).items()
    }
    del found["kept.log"]
    time = 1_700_000_000_123_456_789
    assert found == {
        ".": ("0o40750", time, False, "."),
        "bin": ("0o40755", time, False, "bin"),
        "bin/run": ("0o100755", time, b"#!/bin/sh\n", "bin/run"),
        "link": ("0o120777", time, "bin/run", "link"),
        "same": ("0o100755", time, b"#!/bin/sh\n", "bin/run"),
        "名" * 40: ("0o100600", time, b"\0\xff", "名" * 40),
    }


def test_killed_daemon_leaves_no_half_snapshot_and_a_restore_can_be_run_again(
    start, tree, tmp_path
):
    def kill_during(request, condition):
        daemon = start("--state-dir", tmp_path / "state")
        connection = daemon.send("POST", *request)
        eventually(condition)
        daemon.process.kill()
        daemon.expected_status = daemon.process.wait()
        connection.close()
        return start("--state-dir", tmp_path / "state")

    with (tree / "large").open("wb") as file:
        file.truncate(100_000 * MIB)
    store = tmp_path / "state/snapshots"
    daemon = kill_during(
        ("/v1/snapshots", {"name": "s", "path": str(tree)}), lambda: list(store.glob("*/*"))
    )
    assert daemon.get("/v1/snapshots").json() == {"items": []}
    os.truncate(tree / "large", 60 * MIB)
    saved = picture(tree)
    save(daemon, tree).json(201)
    assert os.listdir(store) == ["s"]

    shutil.rmtree(tree)
    restore(kill_during(["/v1/snapshots/s/restore"], (tree / "large").exists)).json()
    assert picture(tree) == saved


@pytest.mark.root
def test_full_disk(start, tree, tmp_path):
    (tmp_path / "state").mkdir()
    daemon = start(
        "--state-dir", "state", wrapper=in_mount_namespace("mount -t tmpfs -o size=1m none state")
    )
    save(daemon, tree, "small").json(201)
    before = descriptors(daemon.pid)
    (tree / "noise").write_bytes(random.Random(1).randbytes(2 * MIB))
    save(daemon, tree).error(507, "NO_SPACE")
    assert daemon.run("ls -A state/snapshots")["stdout"] == "small\n"
    eventually(lambda: descriptors(daemon.pid) <= before + 1)


def test_folder_that_others_can_write_is_refused(daemon, tree, tmp_path):
    save(daemon, tree).json(201)
    for folder in (tmp_path / "state", tmp_path / "state/snapshots"):
        assert folder.stat().st_mode & 0o777 == 0o700
        folder.chmod(0o777)
        assert "another user" in restore(daemon).error(403, "FORBIDDEN")
        folder.chmod(0o700)


@pytest.mark.root
@pytest.mark.parametrize("by", ["policy", "account"])
def test_as_another_user(start, unprivileged, shared, tmp_path, by):
    tree, theirs = (
        fill(shared / "tree", {"closed/a": "1", "root's": "2"}),
        fill(shared / "theirs", {"b": "1"}),
    )
    for path in (tree, tree / "closed", tree / "closed/a"):
        os.chown(path, 65534, 65534)
    (tree / "closed").chmod(0o500)
    (tree / "root's").chmod(0o4755)
    (tmp_path / "policy").write_text(json.dumps({"user": "nobody", "write_paths": [str(tree)]}))
    if by == "policy":
        daemon = start("--policy", "policy", "--state-dir", tmp_path / "state")
    else:
        daemon = unprivileged(env={"HOME": str(shared), "XDG_STATE_HOME": ""})
    save(daemon, tree).json(201)
    closed = picture(tree / "closed")
    (tree / "closed/a").write_text("changed")
    (tree / "closed").chmod(0)
    assert restore(daemon).json()["unowned"] == 1
    assert (picture(tree / "closed"), (tree / "root's").stat().st_mode) == (closed, 0o100755)
    restore(daemon, path=theirs).error(403, "FORBIDDEN")
    save(daemon, tmp_path, "secret").error(403, "FORBIDDEN")
    assert os.listdir(theirs) == ["b"]
