"""PUT and PATCH /v1/files: all or nothing."""

import os
import random
import shutil
import signal
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.files import Upload, file_url, populate, url
from support.system import MIB, PATIENCE, descriptors, eventually, in_mount_namespace

root = pytest.mark.root


@pytest.fixture
def old(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/f").write_bytes(b"old")
    return tmp_path / "in/f"


@pytest.fixture(params=["nameless", "named"])
def writer(request, start, workload):
    """A daemon that can make files without a name, and one that cannot, as on gVisor."""
    return lambda: start(wrapper=[workload, "without-tmpfile"] if request.param == "named" else [])


@pytest.mark.parametrize("size", [0, 1, 3 * MIB + 1])
@pytest.mark.parametrize("chunked", [False, True])
def test_new_file_with_its_parents(writer, tmp_path, size, chunked):
    content, path = random.Random(1).randbytes(size), tmp_path / "a/b/f"
    entry = writer().put(file_url(path), iter([content]) if chunked else content).json(201)
    assert path.read_bytes() == content
    assert (entry["size_bytes"], entry["atomic"]) == (size, True)
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert [p.name for p in sorted(tmp_path.rglob("*"))] == ["a", "b", "f", "plain"]


def test_curl_uploads(daemon, tmp_path):
    (tmp_path / "source").write_bytes(content := random.Random(1).randbytes(5 * MIB))
    base = "http://{}:{}".format(*daemon.address) + file_url(tmp_path / "to")
    for source, target in (("source", base + "/"), ("-", base + "/piped")):
        curl = ["curl", "-sSf", "--noproxy", "*", "-T", source, target]
        subprocess.run(curl, cwd=tmp_path, input=content, check=True, timeout=PATIENCE)
    assert [path.read_bytes() for path in (tmp_path / "to").iterdir()] == [content] * 2


def test_replacing_keeps_mode_and_attributes_and_spares_open_readers(writer, old):
    daemon = writer()
    old.chmod(0o4751)
    os.setxattr(old, "user.note", b"kept")
    with old.open("rb") as reader:
        assert daemon.put(file_url(old), b"new", sync="true").json()["mode"] == "4751"
        assert (reader.read(), old.read_bytes()) == (b"old", b"new")
    assert os.getxattr(old, "user.note") == b"kept"
    assert daemon.put(file_url(old), b"", mode="666").json()["mode"] == "0666"
    assert os.listdir(old.parent) == ["f"]


def test_running_program_can_be_replaced(daemon, tmp_path):
    program = shutil.copy("/bin/sleep", tmp_path)
    daemon.spawn({"argv": [program, "999"]})
    assert daemon.put(file_url(program), b"new").json()["atomic"]


def test_writes_through_links_even_to_nowhere(daemon, old, tmp_path):
    (tmp_path / "one").symlink_to("in/f")
    (tmp_path / "two").symlink_to(tmp_path / "one")
    (tmp_path / "dangling").symlink_to("new/g")
    assert daemon.put(file_url(tmp_path / "two"), b"a").json()["type"] == "file"
    daemon.put(file_url(tmp_path / "dangling"), b"b").json(201)
    assert (old.read_text(), (tmp_path / "new/g").read_text()) == ("a", "b")
    assert all((tmp_path / name).is_symlink() for name in ("one", "two", "dangling"))


def test_hard_links_stay_one_file(daemon, old):
    os.link(old, old.parent / "twin")
    assert not daemon.put(file_url(old), b"n").json()["atomic"]
    assert (old.parent / "twin").read_bytes() == b"n"


def test_kernels_file_is_written_in_place(daemon):
    pid = daemon.get(daemon.spawn({"argv": ["sleep", "999"]})).json()["pid"]
    assert not daemon.put(f"/v1/files/proc/{pid}/coredump_filter", b"0x7").json()["atomic"]
    assert daemon.get(f"/v1/files/proc/{pid}/coredump_filter").bytes() == b"00000007\n"
    daemon.put(f"/v1/files/proc/{pid}/coredump_filter", b"no").error(400, "INVALID_ARGUMENT")


def test_append(daemon, old):
    with old.open("ab", buffering=0) as other:
        assert daemon.put(file_url(old), b"1", append="true").json()["size_bytes"] == 4
        other.write(b"2")
    assert old.read_bytes() == b"old12"
    daemon.put(file_url(old.parent / "new"), b"1", append="true").json(201)


def test_appends_at_once_never_mix(daemon, tmp_path):
    def append(number):
        return daemon.put(
            file_url(tmp_path / "log"), bytes([number]) * 300_000, append="true"
        ).status

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(append, range(16))) == [200] * 15 + [201]
    content = (tmp_path / "log").read_bytes()
    parts = [set(content[at : at + 300_000]) for at in range(0, len(content), 300_000)]
    assert sorted(parts, key=min) == [{number} for number in range(16)]


@pytest.mark.parametrize(
    ("name", "query", "status", "words"),
    [
        ("in", {}, 400, "is a directory"),
        ("in/new/", {}, 400, "ends in a slash"),
        ("in/f/below", {}, 409, "Not a directory"),
        ("in/fifo", {}, 400, "not a regular file"),
        ("in/loop", {}, 400, "open"),
        ("gone/../in/f", {}, 404, "No such file"),
        *(
            ("in/f", {"mode": mode}, 400, "mode must be")
            for mode in ("888", "rw", "", "17777", "7")
        ),
        ("in/f", {"user": "no-such-user"}, 400, "no such user"),
        ("in/f", {"user": ""}, 400, "user must be"),
        ("in/f", {"apend": "true"}, 400, "apend"),
    ],
)
def test_refusals_come_before_the_body(daemon, old, tmp_path, name, query, status, words):
    os.mkfifo(old.parent / "fifo")
    (old.parent / "loop").symlink_to("loop")
    headers = {"Content-Length": "65537", "Expect": "100-continue"}
    connection = daemon.send("PUT", f"/v1/files{tmp_path}/{name}", None, headers, **query)
    assert connection.sock.recv(12, 2) == f"HTTP/1.1 {status}".encode()
    assert words in connection.getresponse().read().decode()
    assert (old.read_bytes(), os.listdir(tmp_path)) == (b"old", ["in"])


def test_conditions(daemon, old):
    def put(path, **headers):
        return daemon.put(
            file_url(path), b"new", headers={k.replace("_", "-"): v for k, v in headers.items()}
        )

    tag, new = daemon.get(file_url(old)).headers["ETag"], old.parent / "a/new"
    assert "exists" in put(old, If_None_Match="*").error(412, "PRECONDITION_FAILED")
    assert "does not exist" in put(new, If_Match="*").error(412, "PRECONDITION_FAILED")
    assert "Content-Range" in put(old, Content_Range="bytes 3-5/6").error(400, "INVALID_ARGUMENT")
    assert os.listdir(old.parent) == ["f"]
    assert (put(new, If_None_Match="*").status, put(old, If_Match=tag).status) == (201, 200)
    assert "has changed" in put(old, If_Match=tag).error(412, "PRECONDITION_FAILED")


@pytest.mark.parametrize("linked", [False, True])
def test_every_write_has_a_new_etag(daemon, old, linked):
    if linked:
        os.link(old, old.parent / "twin")
    assert (
        len({daemon.put(file_url(old), b"new", checked=False).headers["ETag"] for _ in range(200)})
        == 200
    )


@pytest.mark.parametrize("case", ["replace", "in place", "create"])
def test_of_writers_with_one_condition_one_wins(writer, old, case):
    daemon, path = writer(), old.parent / "a/new" if case == "create" else old
    if case == "in place":
        os.link(old, old.parent / "twin")
    tag = daemon.get(file_url(old)).headers["ETag"]
    condition = {"If-None-Match": "*"} if case == "create" else {"If-Match": tag}
    uploads = [Upload(daemon, file_url(path), 3, condition).send(b"%02d" % n) for n in range(20)]
    for upload in uploads:
        upload.send(b".")
    statuses = [upload.reply().status for upload in uploads]
    assert statuses.count(412) == 19
    assert path.read_bytes() == b"%02d." % statuses.index(min(statuses))


def test_readers_see_one_writers_file_or_anothers(writer, old):
    daemon = writer()
    old.write_bytes(b"z" * MIB)
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(daemon.put, file_url(old), bytes([n]) * MIB) for n in range(40)]
        while not all(write.done() for write in writes):
            content = old.read_bytes()
            assert content == content[:1] * MIB
    assert {write.result().status for write in writes} == {200}


@root
@pytest.mark.parametrize("case", ["replace", "in place", "append", "create"])
def test_client_that_leaves_halfway_changes_nothing(writer, old, tmp_path, case):
    daemon = writer()
    if case == "in place":
        os.link(old, tmp_path / "twin")
    idle, before = descriptors(daemon.pid), sorted(tmp_path.rglob("*"))
    target = file_url(old.parent / "a/b/new" if case == "create" else old)
    Upload(daemon, target, 20 * MIB, append=case == "append").send(b"x" * 10 * MIB).leave()
    eventually(lambda: descriptors(daemon.pid) == idle)
    assert (old.read_bytes(), sorted(tmp_path.rglob("*"))) == (b"old", before)


def test_upload_that_stalls_is_refused(start, old):
    upload = Upload(start("--stall-timeout-ms", 200), file_url(old), 10).send(b"half")
    upload.reply().error(408, "TIMEOUT")
    assert old.read_bytes() == b"old"


def test_killed_daemon_leaves_the_old_file_and_the_next_write_clears_its_litter(writer, old):
    daemon, other = writer(), writer()
    uploads = [Upload(daemon, file_url(old), 10).send(b"half") for _ in range(5)]
    living = Upload(other, file_url(old.parent / "living"), 2).send(b"o")
    daemon.expected_status = -signal.SIGKILL
    daemon.process.kill()
    daemon.process.wait()
    assert old.read_bytes() == b"old"
    other.put(file_url(old.parent / "next"), b"").json(201)
    living.send(b"k").reply().json(201)
    assert sorted(os.listdir(old.parent)) == ["f", "living", "next"]
    del uploads


@pytest.mark.parametrize("name", [".execd-part-2", ".execd-part-7/tree/file"])
def test_litter_is_cleared_whatever_its_number(writer, old, name):
    populate(old.parent, {name: "", ".execd-part-mine": ""})
    writer().put(file_url(old.parent / "new"), b"").json(201)
    assert sorted(os.listdir(old.parent)) == [".execd-part-mine", "f", "new"]


def test_file_that_is_removed_during_an_upload_comes_back_with_its_mode(daemon, old):
    old.chmod(0o754)
    upload = Upload(daemon, file_url(old), 1)
    old.unlink()
    assert upload.send(b"x").reply().json(201)["mode"] == "0754"


def test_replacing_does_not_take_on_the_folders_default_acl(daemon, old):
    # Owner, user 65534, group, mask and others, as (tag, rights, id).
    entries = [(1, 7, -1), (2, 7, 65534), (4, 5, -1), (16, 7, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(old.parent, "system.posix_acl_default", acl)
    daemon.put(file_url(old), b"new").json()
    daemon.put(file_url(old.parent / "new"), b"new").json(201)
    assert (os.listxattr(old), os.listxattr(old.parent / "new")) == (
        [],
        ["system.posix_acl_access"],
    )


def test_upload_under_way_is_finished_at_shutdown(daemon, old):
    upload = Upload(daemon, file_url(old), 3).send(b"n")
    daemon.process.terminate()
    daemon.wait_for_log("daemon.stopping")
    upload.send(b"ew").reply().json()
    assert old.read_bytes() == b"new"


@root
def test_full_disk_is_507_and_spares_the_old_file(start, tmp_path):
    setup = "mkdir disk && mount -t tmpfs -o size=1m none disk && cd disk && echo old >f"
    daemon = start(wrapper=in_mount_namespace(f"{setup} && echo old >linked && ln linked twin"))
    edits = {"edits": [{"old": "old", "new": "x" * 2 * MIB}]}
    for reply in (
        daemon.put(file_url(tmp_path / "disk/f"), b"x" * 2 * MIB),
        daemon.patch(file_url(tmp_path / "disk/f"), edits),
        # These fit once, as a draft, and not twice.
        daemon.put(file_url(tmp_path / "disk/linked"), b"x" * 700_000),
        daemon.put(file_url(tmp_path / "disk/f"), b"x" * 700_000, append="true"),
    ):
        assert "No space left" in reply.error(507, "NO_SPACE")
    look = daemon.run("cat f linked; ls -A; df --output=used . | tail -1")["stdout"].split()
    assert look == ["old", "old", "f", "linked", "twin", "8"]


@root
def test_bind_mounted_file_is_written_in_place(start, old, tmp_path):
    (tmp_path / "point").touch()
    daemon = start(wrapper=in_mount_namespace("mount --bind in/f point"))
    assert not daemon.put(file_url(tmp_path / "point"), b"n").json()["atomic"]
    assert not daemon.patch(
        file_url(tmp_path / "point"), {"edits": [{"old": "n", "new": "ed"}]}
    ).json()["atomic"]
    assert (old.read_bytes(), sorted(os.listdir(tmp_path))) == (b"ed", ["in", "point"])


def edit(daemon, path, *edits, **options):
    fields = [dict(zip(("old", "new", "all"), each, strict=False)) for each in edits]
    return daemon.patch(file_url(path), {"edits": fields}, **options)


def test_edits_leave_every_other_byte(daemon, old):
    old.write_bytes(b"\xef\xbb\xbfa = 1\r\n\xff\0b = 1\r\nend")
    old.chmod(0o750)
    entry = edit(
        daemon, old, ("a = 1", "名 = 2"), ("名 = 2\r\n", ""), ("\0b", "\0$&"), (" ", "", True)
    )
    assert (entry.json()["replaced"], entry.json()["mode"]) == (5, "0750")
    assert old.read_bytes() == b"\xef\xbb\xbf\xff\0$&=1\r\nend"
    assert entry.headers["ETag"] == daemon.get(file_url(old)).headers["ETag"]


@pytest.mark.parametrize(
    ("edits", "status", "words"),
    [
        ([("o", "0"), ("x", "y")], 409, "edits[1]: old is not in the file"),
        ([("x", "y", True)], 409, "not in the file"),
        ([("o", "l"), ("l", "y")], 409, "edits[1]: old is in the file more than once"),
        ([("o", "0"), ("", "y")], 400, "edits[1]: old is empty"),
        ([("o",)], 400, "edits[0]: new is required"),
        ([], 400, "1 to 1000"),
        ([("o", "o")] * 1001, 400, "1 to 1000"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_edit_that_fails_changes_nothing(daemon, old, edits, status, words):
    assert words in edit(daemon, old, *edits).json(status)["message"]
    assert (old.read_bytes(), os.listdir(old.parent)) == (b"old", ["f"])


def test_edit_needs_its_file_and_its_etag(daemon, old):
    edit(daemon, old.parent / "a/gone", ("a", "b")).error(404, "NOT_FOUND")
    edit(daemon, old, ("o", "b"), headers={"If-Match": '"x"'}).error(412, "PRECONDITION_FAILED")
    edit(daemon, old, ("o", "b"), headers={"If-None-Match": "*"}).error(412, "PRECONDITION_FAILED")
    assert edit(daemon, old, *[("old", "old")] * 1000).json()["replaced"] == 1000


def test_edits_agree_with_str_replace(daemon, old):
    rng = random.Random(4)

    def text(most):
        return "".join(rng.choices("ab", k=rng.randint(1, most)))

    for _ in range(40):
        expected, edits = text(400_000), []
        old.write_text(expected)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(expected))
            edits.append((expected[at : at + rng.choice([1, 3, 9, 10_000])], text(4), True))
            expected = expected.replace(*edits[-1][:2])
        edit(daemon, old, *edits).json()
        assert old.read_text() == expected


def test_match_that_overlaps_another_is_ambiguous_wherever_it_lies(daemon, old):
    for before in range(4090, 4110):
        old.write_text("x" * before + "}\n}\n}\n" + "x" * 9999)
        assert "more than once" in edit(daemon, old, ("}\n}\n", "")).error(409, "CONFLICT")
        edit(daemon, old, ("x}\n}", "y")).json()
        assert old.read_text() == "x" * (before - 1) + "y\n}\n" + "x" * 9999


def test_edits_at_once_all_count(daemon, old):
    old.write_text("".join(f"<{n}>" for n in range(30)))
    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(lambda n: edit(daemon, old, (f"<{n}>", "x")).status, range(30))) == {
            200
        }
    assert old.read_text() == "x" * 30


def test_edit_keeps_a_sparse_file_sparse(daemon, old):
    os.truncate(old, 200 * MIB)
    assert edit(daemon, old, ("old", "newer")).json()["size_bytes"] == 200 * MIB + 2
    assert old.stat().st_blocks * 512 < MIB


def test_paths_longer_than_path_max(daemon, deep):
    assert (
        daemon.put(file_url(deep.parent / "a/b"), b"far").json(201)["path"] == f"{deep.parent}/a/b"
    )
    edit(daemon, deep, ("needle", "pin")).json()
    assert daemon.get(file_url(deep)).bytes() == b"pin\n"
    assert daemon.get(url("stat", deep.parent)).json()["type"] == "directory"
