"""GET /v1/watch."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.files import Watch, file_url, populate, url
from support.system import descriptors, eventually, stat

root = pytest.mark.root


@pytest.fixture
def tree(tmp_path):
    return populate(tmp_path / "tree", {"sub/deep/": ""})


def test_each_kind_of_change(daemon, tree):
    watch = Watch(daemon, tree)
    (tree / "sub/unseen").touch()
    (tree / "名").write_text("x")
    (tree / "名").rename(tree / "b")
    (tree / "b").rename(tree.parent / "out")
    (tree.parent / "out").rename(tree / "c")
    (tree / "c").unlink()
    (tree / "end").mkdir()
    assert watch.until("remove c") == [
        "create 名",
        "write 名",
        "rename 名 b",
        "remove b",
        "create c",
    ]
    assert next(watch.events) == {"type": "create", "path": f"{tree}/end", "directory": True}


def test_the_daemons_own_writes_show_as_what_they_are(daemon, tree):
    watch = Watch(daemon, tree)
    daemon.put(file_url(tree / "f"), b"one").json(201)
    for _ in range(50):
        daemon.put(file_url(tree / "f"), b"two", checked=False).bytes()
    daemon.delete(file_url(tree / "f")).bytes(204)
    assert watch.until("remove f") == ["create f"] + ["write f"] * 50


def test_one_file_through_saves_that_replace_it(daemon, tree):
    (tree / "f").touch()
    watch = Watch(daemon, tree / "f")
    populate(tree, {"other": "x", "f.tmp": "new"})
    (tree / "f.tmp").rename(tree / "f")
    assert watch.next() == f"write {tree}/f"
    (tree / "f").unlink()
    (tree / "f").touch()
    assert [watch.next(), watch.next()] == [f"remove {tree}/f", f"create {tree}/f"]


def test_new_folders_are_followed_without_a_miss(daemon, tree):
    watch, wanted = Watch(daemon, tree, recursive="true"), set()
    for number in range(300):
        populate(tree, {f"{number}/a/b/f": ""})
        wanted |= {f"create {number}{rest}" for rest in ("", "/a", "/a/b", "/a/b/f")}
    while wanted:
        wanted.discard(watch.next())


def test_folders_that_move_in_around_and_out(daemon, tree, tmp_path):
    watch = Watch(daemon, tree, recursive="true")
    populate(tmp_path / "guest", {"a/f": ""}).rename(tree / "guest")
    assert watch.until("create guest/a/f") == ["create guest", "create guest/a"]
    (tree / "sub").rename(tree / "guest/moved")
    assert watch.next() == "rename sub guest/moved"
    (tree / "guest/moved/deep/f").touch()
    watch.until("create guest/moved/deep/f")
    (tree / "guest").rename(tmp_path / "gone")
    (tmp_path / "gone/moved/deep/unseen").touch()
    (tree / "end").touch()
    assert [e for e in watch.until("create end") if e != "create guest/moved/deep/f"] == [
        "remove guest"
    ]


def test_folder_made_under_one_that_is_renamed_at_once(daemon, tree):
    watch = Watch(daemon, tree, recursive="true")
    for number in range(100):
        populate(tree / "sub", {f"{number}/f": ""})
        (tree / "sub").rename(tree / "other")
        (tree / "other").rename(tree / "sub")
    (tree / "end").touch()
    watch.until("create end")
    for number in range(100):
        (tree / f"sub/{number}/g").touch()
        watch.until(f"create sub/{number}/g")


def test_exclude_links_and_any_depth(daemon, tmp_path, deep):
    populate(tmp_path, {"deep/node_modules/a/": "", "outside/": ""})
    (tmp_path / "deep/link").symlink_to(tmp_path / "outside")
    watch = Watch(daemon, tmp_path / "deep", recursive="true", exclude=["node_modules", "*.log"])
    populate(tmp_path, {"deep/node_modules/a/f": "", "deep/a.log": "", "outside/f": ""})
    daemon.delete(file_url(deep)).bytes(204)
    assert watch.next() == f"remove {deep.relative_to(tmp_path / 'deep')}"


@pytest.mark.parametrize("spoil", [shutil.rmtree, lambda path: path.rename(f"{path}-2")])
def test_stream_ends_with_its_root(daemon, tree, spoil):
    watch = Watch(daemon, tree, recursive="true")
    spoil(tree)
    assert list(watch.events)[-1] == {"type": "remove", "path": str(tree), "directory": True}


def test_stream_ends_when_a_folder_above_is_renamed(daemon, tree):
    watch = Watch(daemon, tree / "sub", recursive="true")
    (tree.rename(tree.parent / "other") / "sub/new").mkdir()
    assert list(watch.events)[-1]["type"] == "remove"


def test_rename_brings_a_folder_under_an_exclusion(daemon, tree):
    watch = Watch(daemon, tree, recursive="true", exclude="new/deep")
    (tree / "sub").rename(tree / "new")
    assert watch.next() == "rename sub new"
    populate(tree, {"new/deep/unseen": "", "new/seen": ""})
    assert watch.next() == "create new/seen"


@pytest.mark.slow
@pytest.mark.parametrize("reading", [False, True])
def test_50000_creates_are_each_reported_or_an_overflow_is(daemon, tree, reading):
    name = "x" * (1 if reading else 240)
    watch = Watch(daemon, tree, recursive="true", checked=False)
    path = daemon.spawn(
        f"cd {tree}/sub; seq -f {name}%g 50000 | xargs touch; mkdir -p late/r; touch end"
    )
    if not reading:
        daemon.wait(path)
    seen = set()
    while not seen & {"overflow", "create sub/end"}:
        seen.add(watch.next())
    assert "overflow" in seen or seen >= {f"create sub/{name}{n}" for n in range(1, 50001)}
    assert reading or "overflow" in seen
    # A folder that was made while events were being lost is watched all the same.
    daemon.wait(path)
    daemon.spawn(f"while :; do echo >{tree}/sub/late/r/f; sleep .1; done")
    watch.until("write sub/late/r/f")


def test_overflow_catches_up_with_the_folders_that_came_and_went(daemon, tmp_path, tree):
    watch = Watch(daemon, tree, recursive="true", checked=False)
    queue_length = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queue_length > 100_000:
        pytest.skip("this kernel queues too many events to overflow quickly")
    populate(tree, {"0": "", "1": ""})
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: stat(daemon.pid)[0] == "T")
        # In turns, since the kernel merges an event with a like one before it.
        for number in range(queue_length + 1):
            os.truncate(tree / str(number % 2), 0)
        (tree / "sub").rename(tmp_path / "gone")
        populate(tree, {"late/deep/": ""})
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    watch.until("overflow")
    (tmp_path / "gone/deep/unseen").touch()
    (tree / "late/deep/seen").touch()
    assert watch.next() == "create late/deep/seen"


@root
def test_kernels_limits_are_named(start, tree):
    limits = (
        "echo 5 >/proc/sys/user/max_inotify_watches && echo 1 >/proc/sys/user/max_inotify_instances"
    )
    # In a user namespace these limits are its own.
    daemon = start(
        wrapper=["unshare", "--user", "--map-root-user", "sh", "-c", f'{limits} && exec "$0" "$@"']
    )
    watch = Watch(daemon, tree, recursive="true")
    assert "max_user_instances" in daemon.get(url("watch", tree)).error(429, "BUSY")
    populate(tree, {"a/b/c/d/": ""})
    last = list(watch.events)[-1]
    assert (last["type"], last["code"], "max_user_watches" in last["message"]) == (
        "error",
        "NO_SPACE",
        True,
    )
    assert "max_user_watches" in daemon.get(url("watch", tree), recursive="true").error(
        507, "NO_SPACE"
    )


def test_sse(daemon, tree):
    lines = daemon.get(url("watch", tree), headers={"Accept": "text/event-stream"}).lines()
    assert (next(lines), next(lines)) == (b'data: {"type":"ready"}', b"")
    os.mkdir(os.fsencode(tree) + b"/\xff")
    assert "path_base64" in json.loads(next(lines).removeprefix(b"data: "))


@pytest.mark.slow
def test_quiet_stream_gets_pings(daemon, tree):
    events = daemon.get(url("watch", tree)).events()
    assert [next(events)["type"], next(events)["type"]] == ["ready", "ping"]


@root
def test_leaving_frees_the_watch_and_shutdown_ends_the_stream(daemon, tree):
    idle = descriptors(daemon.pid)
    Watch(daemon, tree).reply.close()
    eventually(lambda: descriptors(daemon.pid) == idle)
    watch = Watch(daemon, Path("/"), exclude="*")
    daemon.process.terminate()
    assert list(watch.events) == []
