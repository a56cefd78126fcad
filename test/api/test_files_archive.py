"""Archives, both ways, against the tools that people use."""

import gzip
import http.client
import io
import os
import random
import subprocess
import tarfile

import pytest

from support.files import Upload, file_url, picture, populate, tar_of, url, varied_tree
from support.system import MIB, eventually

SYMLINK, HARDLINK, FOLDER = tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE


def python_pack(tree, form=tarfile.PAX_FORMAT):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=form) as archive:
        archive.add(tree, ".")
    return out.getvalue()


def python_unpack(data, target):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(target, filter="fully_trusted")


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    "tool",
    # busybox cannot fill a read-only folder unless it is root.
    ["tar -p", pytest.param("busybox tar", marks=pytest.mark.root), "python", "execd"],
)
def test_download_opens_everywhere(daemon, tmp_path, tool, compressed):
    tree, target = varied_tree(tmp_path / "tree"), populate(tmp_path, {"to/": ""}) / "to"
    data = daemon.get(url("archive", tree), gzip=compressed).bytes()
    if tool == "python":
        python_unpack(data, target)
    elif tool == "execd":
        daemon.put(url("archive", target), data).json()
    else:
        done = subprocess.run(
            [*tool.split(), "-xz" if compressed else "-x", "-C", target],
            input=data,
            capture_output=True,
        )
        assert (done.returncode, done.stderr) == (0, b"")
    # busybox does not come back to set a folder's time.
    assert picture(target, tool != "busybox tar") == picture(tree, tool != "busybox tar")


@pytest.mark.parametrize(
    "command",
    [
        "tar -c .",
        "tar -cz --format=posix .",
        "busybox tar -cz .",
        "find . -depth -print0 | tar -c --no-recursion --null -T -",
        "find . -print0 | LC_ALL=C sort -z | tar -c --no-recursion --null -T -",
        "tar -c . >../t; head -c 999 ../t | gzip; tail -c +1000 ../t | gzip; head -c 99 /dev/zero",
        "python",
    ],
)
def test_upload_from_every_tool(daemon, tmp_path, command):
    tree = varied_tree(tmp_path / "tree")
    data = (
        python_pack(tree)
        if command == "python"
        else subprocess.check_output(command, shell=True, cwd=tree)
    )
    assert daemon.put(url("archive", tmp_path / "new/to"), data).json()["skipped"] == 0
    assert picture(tmp_path / "new/to") == picture(tree)


def test_git_archive(daemon, tmp_path):
    files = {"a/" + "long" * 40 + "/名.txt": "text", "run": "#!/bin/sh"}
    tree = populate(tmp_path / "tree", files)
    (tree / "run").chmod(0o755)
    (tree / "link").symlink_to("run")
    commit = "git -c user.name=t -c user.email=t@example.com commit -qm m"
    script = f"git init -q; git add .; {commit}; git archive HEAD"
    data = subprocess.check_output(script, shell=True, cwd=tree)
    daemon.put(url("archive", tmp_path / "ours"), data).json()
    python_unpack(data, tmp_path / "theirs")
    assert picture(tmp_path / "ours") == picture(tmp_path / "theirs")
    assert sorted(os.listdir(tmp_path / "ours")) == ["a", "link", "run"]


def test_body_in_tiny_pieces(daemon, tmp_path):
    data = gzip.compress(tar_of(("f", b"text")))
    upload = Upload(daemon, url("archive", tmp_path), len(data))
    for byte in data:
        upload.send(bytes([byte]))
        daemon.get("/ping").bytes()
    assert upload.reply().json() == {"members": 1, "size_bytes": 4, "skipped": 0}


def test_exclude_empty_trees_and_any_depth(daemon, tmp_path, deep):
    populate(tmp_path / "tree", {"keep": "", "a.log": "", "node_modules/x": "", "empty/": ""})

    def names(path, **query):
        with tarfile.open(
            fileobj=io.BytesIO(daemon.get(url("archive", path), **query).bytes())
        ) as archive:
            return archive.getnames()

    assert names(tmp_path / "tree", exclude=["*.log", "node_modules"]) == ["empty", "keep"]
    assert (
        daemon.put(
            url("archive", tmp_path / "none"),
            daemon.get(url("archive", tmp_path / "tree/empty")).bytes(),
        ).json()["members"]
        == 0
    )
    daemon.put(
        url("archive", tmp_path / "copy"), daemon.get(url("archive", tmp_path / "deep")).bytes()
    ).json()
    assert names(tmp_path / "copy") == names(tmp_path / "deep")
    assert (
        daemon.get(file_url(tmp_path / "copy" / deep.relative_to(tmp_path / "deep"))).bytes()
        == b"needle\n"
    )


def test_sparse_member_keeps_its_holes(daemon, tmp_path):
    script = "truncate -s 1G f; echo x >>f; truncate -s 2G f; tar -cS f"
    daemon.put(
        url("archive", tmp_path / "to"), subprocess.check_output(script, shell=True, cwd=tmp_path)
    ).json()
    info = (tmp_path / "to/f").stat()
    assert (info.st_size, info.st_blocks * 512 < MIB) == (2 << 30, True)
    assert (
        daemon.get(
            file_url(tmp_path / "to/f"), headers={"Range": f"bytes={1 << 30}-{1 << 30}"}
        ).body
        == b"x"
    )


def test_unpacking_merges_and_overwrites_and_leaves_the_target_as_it_is(daemon, tmp_path):
    target = populate(
        tmp_path / "to",
        {"kept": "kept", "dir/kept": "", "file": "old", "was-file": "", "was-dir/": ""},
    )
    target.chmod(0o1777)
    members = [
        ("./", FOLDER, ""),
        ("dir/new", b""),
        ("file", b"1"),
        ("file", b"2"),
        ("was-file", FOLDER, ""),
        ("was-dir", b"3"),
    ]
    assert (
        daemon.put(url("archive", target), tar_of(*members, ("null", tarfile.CHRTYPE, ""))).json()[
            "skipped"
        ]
        == 1
    )
    assert list(picture(target)) == [
        "dir",
        "dir/kept",
        "dir/new",
        "file",
        "kept",
        "was-dir",
        "was-file",
    ]
    assert ((target / "file").read_text(), target.stat().st_mode & 0o7777) == ("2", 0o1777)
    daemon.put(url("archive", target), tar_of(("dir", b"file"))).error(409, "CONFLICT")
    daemon.put(url("archive", target / "file"), tar_of()).error(409, "CONFLICT")


@pytest.mark.parametrize(
    ("members", "status"),
    [
        ([("../outside/f", b"x")], 400),
        ([("a/../../outside/f", b"x")], 400),
        ([("OUTSIDE/f", b"x")], 200),
        ([("l", SYMLINK, "OUTSIDE"), ("l/f", b"x")], 400),
        ([("l", SYMLINK, "../outside"), ("l/new/", FOLDER, "")], 400),
        ([("l", SYMLINK, "OUTSIDE/f"), ("l", b"x")], 200),
        ([("l", SYMLINK, "OUTSIDE"), ("l", FOLDER, ""), ("l/f", b"x")], 200),
        ([("d", FOLDER, ""), ("d", SYMLINK, "OUTSIDE"), ("d/f", b"x")], 400),
        ([("h", HARDLINK, "../outside/f")], 400),
        ([("h", HARDLINK, "OUTSIDE/f")], 400),
        ([("l", SYMLINK, "OUTSIDE"), ("h", HARDLINK, "l/f")], 400),
        ([("l", SYMLINK, "OUTSIDE/f"), ("h", HARDLINK, "l"), ("h", b"x")], 200),
        ([("planted/f", b"x")], 400),
        ([("planted-file", b"x"), ("planted-twin", b"x")], 200),
        ([(".", SYMLINK, "OUTSIDE")], 400),
    ],
    ids=str,
)
def test_nothing_lands_outside(daemon, tmp_path, members, status):
    outside, target = populate(tmp_path / "outside", {"f": "safe"}), tmp_path / "to"
    target.mkdir()
    (target / "planted").symlink_to(outside)
    (target / "planted-file").symlink_to(outside / "f")
    os.link(outside / "f", target / "planted-twin")
    before = picture(outside), outside.stat().st_mode
    placed = [
        [
            part.replace("OUTSIDE", str(outside)) if isinstance(part, str) else part
            for part in member
        ]
        for member in members
    ]
    daemon.put(url("archive", target), tar_of(*placed)).json(status)
    assert (picture(outside), outside.stat().st_mode) == before
    assert sorted(os.listdir(tmp_path)) == ["outside", "to"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_input_that_is_cut_anywhere_is_400_and_files_stay_whole(daemon, tmp_path, compress):
    new = random.Random(1).randbytes(1500)
    data = compress(tar_of(("a", new), ("b", new))[: 2 * 2048 + 1024])
    whole = len(data) - (512 if compress is bytes else 0)
    for size in {*range(0, whole, 128), whole - 8, whole - 1}:
        populate(tmp_path, {"a": "old", "b": "old"})
        daemon.put(url("archive", tmp_path), data[:size]).error(400, "INVALID_ARGUMENT")
        assert {path.read_bytes() for path in tmp_path.iterdir()} <= {b"old", new}
    daemon.put(url("archive", tmp_path), data).json()


def test_what_is_no_archive_or_is_damaged(daemon, tmp_path):
    for data in (b"", b"hello", b"PK\3\4" + b"x" * 9999, gzip.compress(b"hello" * 999)):
        daemon.put(url("archive", tmp_path / "new"), data).error(400, "INVALID_ARGUMENT")
    assert os.listdir(tmp_path) == []
    stored = gzip.compress(tar_of(("f", b"text")), compresslevel=0)
    assert "damaged" in daemon.put(
        url("archive", tmp_path), stored.replace(b"text", b"test")
    ).error(400, "INVALID_ARGUMENT")
    two = tar_of(("a", b""), ("b", b""))
    daemon.put(url("archive", tmp_path), two[:512] + b"c" + two[513:]).error(
        400, "INVALID_ARGUMENT"
    )


@pytest.mark.parametrize("member", [("f", SYMLINK, "x" * 5000), ("f", HARDLINK, "dir")], ids=len)
def test_link_that_cannot_be_made_takes_nothing_away(daemon, tmp_path, member):
    before = picture(populate(tmp_path, {"f": "old", "dir/": ""}))
    assert daemon.put(url("archive", tmp_path), tar_of(member)).status >= 400
    assert picture(tmp_path) == before


def test_client_that_leaves_halfway_spares_the_old_file(daemon, tmp_path):
    populate(tmp_path, {"large": "old"})
    data = tar_of(("dir", FOLDER, ""), ("dir/first", b""), ("large", b"x" * 10 * MIB))
    upload = Upload(daemon, url("archive", tmp_path), len(data)).send(data[: 5 * MIB])
    eventually((tmp_path / "dir/first").exists)
    upload.leave()
    daemon.close()
    assert (list(picture(tmp_path)), (tmp_path / "large").read_text()) == (
        ["dir", "dir/first", "large"],
        "old",
    )


def test_file_that_shrinks_fails_the_download_and_one_that_vanishes_is_left_out(daemon, tmp_path):
    populate(tmp_path, {"a": b"x" * 64 * MIB, "b": "b", "c": "c"})
    reply = daemon.get(url("archive", tmp_path))
    (tmp_path / "b").unlink()
    with tarfile.open(fileobj=io.BytesIO(reply.bytes())) as archive:
        assert archive.getnames() == ["a", "c"]
    reply = daemon.get(url("archive", tmp_path))
    os.truncate(tmp_path / "a", 0)
    with pytest.raises(http.client.IncompleteRead):
        reply.bytes()


def test_name_of_a_member_is_bounded_and_so_its_depth(daemon, tmp_path):
    longest = "/".join(["d" * 255] * 256) + "f"
    archive = url("archive", tmp_path / "to")
    try:
        assert "65536" in daemon.put(archive, tar_of((f"a{longest}", b""))).error(413, "TOO_LARGE")
        assert "65536" in daemon.put(archive, tar_of(("a/" * 40_000, b""))).error(413, "TOO_LARGE")
        assert os.listdir(tmp_path / "to") == []
        assert daemon.put(archive, tar_of((longest[:-2] + "/f", b""))).json()["members"] == 1
    finally:
        subprocess.run(["rm", "-rf", tmp_path / "to"], check=True)
