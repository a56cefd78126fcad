"""File work neither holds up the daemon nor outlives its client."""

import os
import select

import pytest

from support.client import Reply
from support.daemon import NO_QUARANTINE
from support.files import FORM, Upload, file_url, populate, tar_of, url
from support.system import MIB, descriptors, eventually, open_files, resident_bytes, status

pytestmark = pytest.mark.root

# Nearly every step of it stays alive at every byte.
SLOW_PATTERN = "(.?){1000}(.?){1000}never"


def idle_descriptors(fresh_daemon):
    """With the socket of the keeper that will wait for the next command."""
    return descriptors(fresh_daemon.pid) + 1


def serves(daemon, path):
    daemon.get("/ping").bytes()
    assert daemon.run("echo ok")["stdout"] == "ok\n"
    daemon.put(file_url(path / "probe"), b"ok").bytes(201)
    daemon.put(url("archive", path / "probed"), tar_of(("f", b""))).json()
    assert daemon.get(url("grep", path / "probe"), pattern="ok").json()["items"]


def test_stalled_transfers_hold_no_worker_and_little_memory(start, tmp_path):
    daemon = start(env=NO_QUARANTINE)
    populate(tmp_path, {"tree/large": b"line\n" * 10 * MIB})
    idle = idle_descriptors(daemon)
    serves(daemon, tmp_path / "first")
    before = resident_bytes(daemon.pid)
    stalled = []
    for number in range(30):
        stalled += [
            Upload(daemon, file_url(tmp_path / f"up{number}"), 9 * MIB).send(b"x" * MIB).connection,
            daemon.get(file_url(tmp_path / "tree/large")),
            daemon.get(file_url(tmp_path / "tree/large"), lines="1-"),
            daemon.get(url("archive", tmp_path / "tree")),
            daemon.get(url("grep", tmp_path / "tree"), pattern="line"),
        ]
    serves(daemon, tmp_path)
    eventually(lambda: resident_bytes(daemon.pid) - before < 64 * MIB)
    assert status(daemon.pid, "Threads") <= 24
    for each in stalled:
        each.close()
    eventually(lambda: descriptors(daemon.pid) == idle)


def test_stalled_archives_have_a_limit_of_their_own(daemon, tmp_path):
    uploads = [Upload(daemon, url("archive", tmp_path), MIB).send(b"x") for _ in range(63)]
    serves(daemon, tmp_path)
    uploads.append(Upload(daemon, url("archive", tmp_path), MIB))
    assert "64 archives" in daemon.put(url("archive", tmp_path), tar_of()).error(429, "BUSY")
    for upload in uploads:
        upload.leave()
    eventually(lambda: status(daemon.pid, "Threads") == 2)


def test_endless_work_takes_turns_and_stops_when_its_client_leaves(daemon, tmp_path):
    populate(tmp_path, {"tree/text": b"a" * 20 * MIB, "tree/sparse": b"old"})
    os.truncate(tmp_path / "tree/sparse", 1 << 42)
    idle = idle_descriptors(daemon)
    busy = [
        daemon.send("GET", url("grep", tmp_path / "tree"), pattern=SLOW_PATTERN, regex=1)
        for _ in range(20)
    ]
    busy += [
        daemon.send("GET", file_url(tmp_path / "tree/sparse"), lines="2"),
        daemon.send("GET", url("archive", tmp_path / "tree"), gzip=1),
        daemon.send(
            "PATCH", file_url(tmp_path / "tree/sparse"), {"edits": [{"old": "old", "new": ""}]}
        ),
    ]
    serves(daemon, tmp_path)
    for connection in busy:
        connection.close()
    eventually(lambda: descriptors(daemon.pid) == idle)
    assert (tmp_path / "tree/sparse").stat().st_size == 1 << 42


@pytest.fixture
def stuck(start):
    """A daemon with `dead`, a FUSE mount whose server never answers. It goes with the daemon."""
    mount = "mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead dead"
    setup = f'mkdir dead && exec 9<>/dev/fuse && {mount} && exec "$0" "$@"'
    return start(
        wrapper=["unshare", "--mount", "bash", "-c", setup], env={"ASAN_OPTIONS": "detect_leaks=0"}
    )


def hung_threads(daemon):
    """Each has opened the mount. State D would also count those that wait for the table of
    descriptors to grow."""
    return sum(target.endswith("/dead") for target in open_files(daemon.pid))


def hang(daemon, path, count):
    """Returns the requests, once each holds a thread."""
    requests = [daemon.send("GET", url("stat", path / "dead/f")) for _ in range(count)]
    eventually(lambda: hung_threads(daemon) == count)
    return requests


def test_dead_mount_delays_nothing_else_nor_the_stop(stuck, tmp_path):
    requests = hang(stuck, tmp_path, 40)
    serves(stuck, tmp_path)
    for request in requests:
        request.close()


def test_abandoned_requests_do_not_pile_up_while_every_thread_hangs(stuck, tmp_path):
    requests = hang(stuck, tmp_path, 128)
    idle = descriptors(stuck.pid)
    # Together they are more than may be under way, so any that stayed would cause a refusal.
    for _ in range(2):
        listings = [stuck.send("GET", url("dirs", tmp_path)) for _ in range(200)]
        stuck.get("/ping").bytes()
        assert not select.select([listing.sock for listing in listings], [], [], 0.2)[0]
        for listing in listings:
            listing.close()
        eventually(lambda: descriptors(stuck.pid) == idle)
    for request in requests:
        request.close()


def test_requests_under_way_count_their_json_as_it_is_once_parsed(stuck, tmp_path):
    body = {"dead/new": {"ignored": [0] * 99_000}}
    requests = [stuck.send("POST", "/directories", body) for _ in range(12)]

    def answered():
        return [each for each in requests if select.select([each.sock], [], [], 0)[0]]

    eventually(lambda: hung_threads(stuck) + len(answered()) == len(requests))
    # Each is 300 KB of text, and more than 7 MB as a tree.
    assert 1 < hung_threads(stuck) < 10
    assert "under way" in Reply(answered()[0], "POST", "/directories", True).error(429, "BUSY")
    serves(stuck, tmp_path)
    for request in requests:
        request.close()


def test_requests_under_way_count_their_copies_of_the_environment(daemon, tmp_path):
    daemon.put("/v1/config", {"env": {f"V{n}": "x" * 104_000 for n in range(10)}}).bytes(204)
    uploads = [Upload(daemon, "/files/upload", MIB, FORM, "POST") for _ in range(60)]
    daemon.get("/files/info", path=".").json()
    # Nothing follows these headers, so each gets the refusal or 100 Continue.
    headers = {**FORM, "Content-Length": str(MIB), "Expect": "100-continue"}
    more = [daemon.send("POST", "/files/upload", None, headers) for _ in range(10)]
    assert {each.sock.recv(12) for each in more} == {b"HTTP/1.1 100", b"HTTP/1.1 429"}
    serves(daemon, tmp_path)
    for upload in uploads:
        upload.leave()
    eventually(lambda: daemon.get("/files/info", path=".").status == 200)
    for request in more:
        request.close()
