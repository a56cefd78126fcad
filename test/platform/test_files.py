"""The file routes on each platform, and the cases that need a container."""

import errno
import hashlib
import random

import pytest

from support import oci
from support.containers import Container, Gvisor
from support.files import Upload, file_routes_work, file_url, url
from support.rootfs import WORKLOAD
from support.system import MIB, eventually

KINDS = pytest.mark.parametrize("kind", [Container, Gvisor])


@KINDS
@pytest.mark.parametrize(
    ("folder", "user"), [("/root", None), ("/home/user", "user"), ("/tmp", "4321")]
)
def test_every_route(launch, kind, folder, user):
    file_routes_work(launch(kind=kind), folder, user)


def test_not_root_read_only_and_no_shell(launch):
    container = launch(
        bare=True, read_only=True, user=1234, mounts=[oci.tmpfs("/data", "mode=777")]
    )
    file_routes_work(container, "/data")
    assert "Read-only" in container.put("/v1/files/new", b"x").error(403, "FORBIDDEN")


def test_old_runtime_that_refuses_new_calls(launch):
    refuse = {"faccessat2": errno.EPERM, "renameat2": errno.ENOSYS, "sendfile": errno.ENOSYS}
    container = launch(refuse=refuse)
    file_routes_work(container, "/home/user", "user")
    container.put("/v1/files/etc/passwd", b"x", user="user").error(403, "FORBIDDEN")


def test_without_proc(launch):
    wrapper = ["sh", "-c", 'umount -l /proc && exec "$@"', "sh"]
    capabilities = (*oci.DOCKER_CAPABILITIES, "SYS_ADMIN")
    file_routes_work(launch(wrapper=wrapper, capabilities=capabilities), "/home/user", "user")


@KINDS
def test_a_user_is_really_acted_as(launch, kind):
    container = launch(kind=kind)
    container.put("/v1/files/root/secret", b"x").json(201)
    container.get("/v1/files/root/secret", user="user").error(403, "FORBIDDEN")
    container.put("/v1/files/etc/passwd", b"x", user="user").error(403, "FORBIDDEN")


@KINDS
def test_root_cannot_be_deleted_or_moved_by_any_name(launch, kind):
    container = launch(kind=kind)
    container.run("ln -s / /tmp/top")
    for path in ("", "/", "//", "/.", "/tmp/..", "/tmp/top/.", "/tmp/top/tmp/../"):
        reply = container.delete(f"/v1/files{path}", recursive="true")
        assert "root folder" in reply.error(400, "INVALID_ARGUMENT")
    for path in ("/", ".", "/tmp/..", "/tmp/top/tmp/.."):
        container.delete("/directories", path=path).error(400, "INVALID_REQUEST_BODY")
    container.post("/v1/move", {"from": "/", "to": "/dev/shm/all"}).error(400, "INVALID_ARGUMENT")
    assert container.delete("/v1/files/tmp/top/", recursive="true").status == 204
    assert container.run("echo ok")["stdout"] == "ok\n"


@KINDS
def test_bind_mounted_file_is_written_in_place(launch, kind, tmp_path):
    (tmp_path / "hosts").write_text("old and longer")
    container = launch(kind=kind, mounts=[oci.bind(tmp_path / "hosts", "/etc/hosts")])
    assert not container.put("/v1/files/etc/hosts", b"new").json()["atomic"]
    assert (tmp_path / "hosts").read_text() == "new"
    assert container.run("ls -A /etc")["stdout"].split() == ["group", "hosts", "passwd"]


def test_full_disk(launch):
    container = launch(mounts=[oci.tmpfs("/data", "size=1m")])
    container.put("/v1/files/data/f", b"old").json(201)
    container.put("/v1/files/data/f", b"x" * 2 * MIB).error(507, "NO_SPACE")
    assert container.run("cat /data/f; ls -A /data")["stdout"] == "oldf\n"


def test_3_gib_both_ways_in_128_mb(launch):
    container = launch(memory=128 * 1000 * 1000)
    block, sent, got = random.Random(1).randbytes(MIB), hashlib.sha1(), hashlib.sha1()
    upload = Upload(container, file_url("/root/large"), 3072 * MIB)
    for number in range(3072):
        part = b"%8d" % number + block[8:]
        sent.update(part)
        upload.send(part)
    assert upload.reply().json(201)["size_bytes"] == 3 << 30
    reply = container.get(file_url("/root/large"))
    while part := reply.response.read(MIB):
        got.update(part)
    assert got.digest() == sent.digest()
    assert int(container.run("awk '/VmHWM/ {print $2}' /proc/1/status")["stdout"]) < 16 * 1024


def test_files_are_served_when_a_workload_has_taken_every_pid(launch):
    container = launch(pids=64)
    container.get(url("stat", "/")).json()
    container.spawn({"argv": [WORKLOAD, "threads", "500"]})
    eventually(lambda: container.post("/v1/exec", {"argv": ["true"]}).status != 200)
    file_routes_work(container, "/root")
