"""mkdir, chmod, delete and move."""

import base64
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.files import file_url, picture, populate, url, varied_tree
from support.system import MIB, in_mount_namespace

root = pytest.mark.root


@pytest.fixture
def elsewhere(tmp_path):
    """A folder on another file system."""
    folder = Path(tempfile.mkdtemp(dir="/dev/shm"))
    assert folder.stat().st_dev != tmp_path.stat().st_dev
    yield folder
    os.system(f"chmod -R u+w {folder}; rm -rf {folder}")


@pytest.fixture(params=["rename", "copy"])
def target(request, tmp_path):
    if request.param == "copy":
        return request.getfixturevalue("elsewhere")
    return populate(tmp_path / "target", {"./": ""})


def move(daemon, source, to, **fields):
    return daemon.post("/v1/move", {"from": str(source), "to": str(to), **fields})


def test_mkdir(daemon, tmp_path):
    assert daemon.put(url("dirs", tmp_path / "a/b") + "/", mode="2777").json(201)["mode"] == "2777"
    assert daemon.put(url("dirs", tmp_path / "a/b"), mode="700").json(200)["mode"] == "2777"
    (tmp_path / "f").touch()
    assert (tmp_path / "a").stat().st_mode & 0o777 != 0o777
    for name in ("f", "f/below"):
        daemon.put(url("dirs", tmp_path / name)).error(409, "CONFLICT")
    assert daemon.put("/v1/dirs/").status == 200


def test_chmod_follows_a_link_and_opens_nothing(daemon, tmp_path):
    os.mkfifo(tmp_path / "fifo", 0)
    (tmp_path / "link").symlink_to("fifo")
    assert daemon.patch(url("stat", tmp_path / "link"), {"mode": "0640"}).json()["type"] == "other"
    assert (tmp_path / "fifo").stat().st_mode & 0o7777 == 0o640
    for body, words in [
        ({}, "at least one"),
        ({"mode": 644}, "a string"),
        ({"owner": "nope"}, "no such user"),
        ({"group": "nope"}, "no such group"),
    ]:
        assert words in daemon.patch(url("stat", tmp_path), body).error(400, "INVALID_ARGUMENT")
    daemon.patch(url("stat", tmp_path / "gone"), {"mode": "600"}).error(404, "NOT_FOUND")


@root
def test_chown_by_name_and_number_keeps_the_mode_that_is_given(daemon, tmp_path):
    (tmp_path / "f").touch()
    entry = daemon.patch(
        url("stat", tmp_path / "f"), {"owner": "nobody", "group": "4321", "mode": "4755"}
    ).json()
    assert (entry["owner"], entry["group"], entry["mode"]) == ("nobody", "4321", "4755")


def test_delete(daemon, tmp_path):
    populate(tmp_path, {"f": "", "empty/": "", "full/f": ""})
    (tmp_path / "link").symlink_to("full")
    for name in ("f", "empty", "link/"):
        assert daemon.delete(f"/v1/files{tmp_path}/{name}", recursive=name == "link/").status == 204
    assert "recursive=true" in daemon.delete(file_url(tmp_path / "full")).error(409, "CONFLICT")
    daemon.delete(file_url(tmp_path / "f")).error(404, "NOT_FOUND")
    for dots in (".", "full/.."):
        daemon.delete(f"/v1/files{tmp_path}/{dots}", recursive="true").error(
            400, "INVALID_ARGUMENT"
        )
    assert list(picture(tmp_path)) == ["full", "full/f"]


def test_delete_heeds_if_match_and_a_trailing_slash(daemon, tmp_path):
    path = file_url(tmp_path / "f")
    tag = daemon.put(path, b"x").headers["ETag"]
    daemon.delete(path, headers={"If-Match": '"old"'}).error(412, "PRECONDITION_FAILED")
    daemon.delete(path + "/").error(404, "NOT_FOUND")
    assert daemon.delete(path, headers={"If-Match": tag}).status == 204


def test_recursive_delete_takes_any_tree_and_follows_no_link(daemon, tmp_path, deep):
    outside = populate(tmp_path / "outside", {"f": "kept"})
    varied_tree(tmp_path / "deep/varied")
    (tmp_path / "deep/out").symlink_to(outside)
    assert daemon.delete(file_url(tmp_path / "deep"), recursive="true").status == 204
    assert (os.listdir(outside), (tmp_path / "deep").exists()) == (["f"], False)


def test_move_of_a_tree_keeps_all_of_it(daemon, tmp_path, target):
    source = varied_tree(tmp_path / "source")
    source.chmod(0o751)
    before = picture(source)
    entry = move(daemon, source, target / "a/b").json()
    assert (entry["path"], entry["mode"]) == (f"{target}/a/b", "0751")
    assert picture(target / "a/b") == before
    assert (source.exists(), os.listdir(target / "a")) == (False, ["b"])


def test_move_of_files_and_links(daemon, tmp_path, target):
    source = varied_tree(tmp_path / "source")
    before = picture(source)
    for name in ("bytes", "dangling", "fifo", "empty"):
        move(daemon, source / name, target / name).json()
        assert picture(target)[name] == before[name]
        assert not os.path.lexists(source / name)
    exact = {
        "from_base64": os.fsencode(source) + b"/latin\xe9\xff",
        "to_base64": os.fsencode(target) + b"/\xff",
    }
    daemon.post(
        "/v1/move", {key: base64.b64encode(path).decode() for key, path in exact.items()}
    ).json()
    assert os.path.exists(exact["to_base64"])


def test_move_replaces_only_when_told_and_only_like_by_like(daemon, tmp_path, target):
    source = populate(tmp_path / "source", {"f": "new", "dir/f": ""})
    populate(target, {"f": "old", "full/f": "", "empty/": ""})
    before = picture(source, False), picture(target, False)
    move(daemon, source / "f", target / "f").error(409, "CONFLICT")
    for name, to in (("f", "empty"), ("dir", "f"), ("dir", "full")):
        move(daemon, source / name, target / to, overwrite=True).error(409, "CONFLICT")
    move(daemon, source / "gone", target / "a/b").error(404, "NOT_FOUND")
    assert "into itself" in move(daemon, source, source / "a/b").error(400, "INVALID_ARGUMENT")
    assert "absolute" in move(daemon, "f", target / "g").error(400, "INVALID_ARGUMENT")
    assert (picture(source, False), picture(target, False)) == before
    for name, to in (("f", "f"), ("dir", "empty")):
        move(daemon, source / name, target / to, overwrite=True).json()
    assert ((target / "f").read_text(), os.listdir(target / "empty")) == ("new", ["f"])


def test_move_onto_itself_by_any_name_is_refused(daemon, tmp_path):
    populate(tmp_path, {"real": "only"})
    (tmp_path / "link").symlink_to("real")
    os.link(tmp_path / "real", tmp_path / "twin")
    for name in ("real", "link", "twin"):
        reply = move(daemon, tmp_path / name, tmp_path / "real", overwrite=True)
        assert "the same file" in reply.error(400, "INVALID_ARGUMENT")
    assert (tmp_path / "real").read_text() == "only"


def test_no_append_that_was_answered_is_lost_to_a_move(daemon, tmp_path, elsewhere):
    source = populate(elsewhere, {"f": b"x" * 50 * MIB}) / "f"
    for delay in range(0, 200, 40):
        moving = daemon.send("POST", "/v1/move", {"from": str(source), "to": f"{tmp_path}/{delay}"})
        daemon.run(f"sleep .{delay:03}")
        assert daemon.put(file_url(source), b"<%d>" % delay, append="true").status < 300
        status = moving.getresponse().status
        holders = [path for path in (source, tmp_path / str(delay)) if path.exists()]
        assert any(path.read_bytes().endswith(b"<%d>" % delay) for path in holders), status
        source.write_bytes(b"x" * 50 * MIB)


def test_move_keeps_holes_and_any_depth(daemon, tmp_path, elsewhere, deep):
    with (tmp_path / "deep/sparse").open("wb") as file:
        file.seek(1 << 33)
        file.write(b"x")
        file.truncate(1 << 34)
    move(daemon, tmp_path / "deep", elsewhere / "deep").json()
    info = (elsewhere / "deep/sparse").stat()
    assert (info.st_size, info.st_blocks * 512 < MIB) == (1 << 34, True)
    assert daemon.get(file_url(elsewhere / deep.relative_to(tmp_path))).bytes() == b"needle\n"


@root
@pytest.mark.parametrize("name", ["tree", "tree/large"])
def test_move_to_a_full_disk_leaves_the_source_and_no_litter(start, tmp_path, name):
    source = populate(tmp_path / "tree", {"a": "small", "large": b"x" * 2 * MIB})
    before = picture(source)
    daemon = start(wrapper=in_mount_namespace("mkdir disk && mount -t tmpfs -o size=1m none disk"))
    move(daemon, tmp_path / name, tmp_path / "disk/to").error(507, "NO_SPACE")
    assert (picture(source), daemon.run("ls -A disk")["stdout"]) == (before, "")


@root
def test_move_between_two_mounts_of_one_folder_loses_nothing(start, tmp_path):
    populate(tmp_path, {"a/f": "only", "b/": ""})
    daemon = start(wrapper=in_mount_namespace("mount --bind a b"))
    move(daemon, tmp_path / "a/f", tmp_path / "b/f", overwrite=True).error(400, "INVALID_ARGUMENT")
    assert (tmp_path / "a/f").read_text() == "only"
    assert "into itself" in move(daemon, tmp_path / "a", tmp_path / "b/x").error(
        400, "INVALID_ARGUMENT"
    )


@root
def test_move_into_itself_through_a_mount(start, tmp_path):
    populate(tmp_path, {"a/sub/": "", "b/": ""})
    daemon = start(wrapper=in_mount_namespace("mount --bind a/sub b"))
    assert "into itself" in move(daemon, tmp_path / "a", tmp_path / "b/x").error(
        400, "INVALID_ARGUMENT"
    )
    assert os.listdir(tmp_path / "a/sub") == []


def test_tree_that_is_written_during_a_move_stays(daemon, tmp_path, elsewhere):
    source = populate(tmp_path / "source", {"a": "", **{f"b/{n}": "x" for n in range(3000)}})
    writer = daemon.spawn(f"exec 3>>{source}/a; echo up; while :; do echo >&3; done")
    daemon.read_until(writer, "up\n")
    assert "changed while" in move(daemon, source, elsewhere / "to").error(409, "CONFLICT")
    assert (len(os.listdir(source / "b")), os.listdir(elsewhere)) == (3000, [])
    daemon.delete(writer).json()
    shutil.rmtree(source)
