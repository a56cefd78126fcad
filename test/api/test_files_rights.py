"""?user= and --policy on the file routes."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.files import (
    FORM,
    Upload,
    Watch,
    file_routes_work,
    file_url,
    form,
    picture,
    populate,
    tar_of,
    url,
)
from support.system import as_nobody

pytestmark = pytest.mark.root


def owners(root):
    return {str(path.relative_to(root)): path.lstat().st_uid for path in root.rglob("*")}


def test_new_folders_are_the_users_and_old_ones_untouched(daemon, shared):
    def put(number):
        return daemon.put(file_url(shared / f"p/q/f{number}"), b"x", user="1234").status

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(put, range(1, 33))) == [201] * 32
    assert (set(owners(shared).values()), len(owners(shared)), shared.stat().st_uid) == (
        {1234},
        34,
        0,
    )


def test_users_at_once_never_get_each_others_rights(daemon, shared):
    def work(number):
        user = [None, "1234", "4321:77"][number % 3]
        who = {"user": user} if user else {}
        entry = daemon.put(file_url(shared / str(number)), b"x", checked=False, **who).json(201)
        return entry["owner"], entry["group"], daemon.get("/v1/files/etc/shadow", **who).status

    with ThreadPoolExecutor(12) as pool:
        assert (
            list(pool.map(work, range(300)))
            == [("root", "root", 200), ("1234", "1234", 403), ("4321", "77", 403)] * 100
        )
    assert daemon.run("id -u")["stdout"] == "0\n"


def test_every_route_is_refused_what_the_user_may_not(daemon, shared):
    closed = populate(shared / "closed", {"f": "secret"})
    closed.chmod(0o700)
    (shared / "link").symlink_to(closed / "f")
    before, who = picture(shared), {"user": "1234"}
    for reply in (
        daemon.get(file_url(shared / "link"), **who),
        daemon.get(file_url(shared / "link/below"), **who),
        daemon.get(file_url(closed / "f"), **who),
        daemon.put(file_url(closed / "f"), **who),
        daemon.patch(file_url(closed / "f"), {"edits": [{"old": "s", "new": ""}]}, **who),
        daemon.delete(file_url(closed), recursive="true", **who),
        daemon.patch(url("stat", closed), {"mode": "777"}, **who),
        daemon.put(url("dirs", closed / "a"), **who),
        daemon.post("/v1/move", {"from": f"{closed}/f", "to": f"{shared}/f"}, **who),
        daemon.put(url("archive", closed), tar_of(("a", b"")), **who),
        daemon.get(url("archive", shared), **who),
        daemon.get(url("grep", closed), pattern="s", **who),
        *(daemon.get(url(route, closed), **who) for route in ("dirs", "watch")),
    ):
        reply.error(403, "FORBIDDEN")
    assert picture(shared) == before
    assert daemon.get(url("dirs", shared), depth=0, **who).json()["unreadable"] == 1
    assert daemon.get(url("grep", shared), pattern="s", **who).json() == {
        "items": [],
        "truncated": False,
        "unreadable": 1,
    }
    watch = Watch(daemon, shared, recursive="true", **who)
    populate(shared, {"closed/unseen": "", "seen": ""})
    assert watch.next() == "create seen"
    closed.chmod(0o755)
    assert [watch.next(), watch.next()] == ["create closed/f", "create closed/unseen"]


def test_user_cannot_reach_what_the_daemon_has_open(daemon, tmp_path, shared):
    tmp_path.chmod(0o700)
    upload = Upload(daemon, file_url(populate(tmp_path, {"f": "secret"}) / "new"), 2).send(b"s")
    (shared / "fds").symlink_to("/proc/self/fd")
    worker = max(os.listdir(f"/proc/{daemon.pid}/task"), key=int)
    paths = [
        f"/proc/{own}/{name}"
        for own in ("self", "thread-self", worker)
        for name in ("cwd/f", "maps", "net/../maps")
    ]
    for number in os.listdir(f"/proc/{daemon.pid}/fd"):
        paths += [f"/proc/self/fd/{number}", f"{shared}/fds/{number}/f"]
    for path in paths:
        daemon.get(file_url(path), user="1234").error(403, "FORBIDDEN")
    assert (
        daemon.get(url("dirs", "/proc"), depth=2, glob=f"{daemon.pid}/*", user="1234").json()[
            "items"
        ]
        == []
    )
    for path in ("/proc/mounts", "/proc/net/dev"):
        assert daemon.get(file_url(path), user="1234").bytes()
    upload.leave()


def test_links_lead_a_user_where_they_lead_anyone(daemon, shared):
    populate(shared, {"a/b/f": "text"})
    for name, target in {
        "up": "a/b/..",
        "abs": f"{shared}/up/",
        "last": "abs//b/f",
        "loop": "loop",
    }.items():
        (shared / name).symlink_to(target)
    for path in ("last", "abs/b/../b/f", "last/x", "loop/x", "up", "gone/x", "a/b/f/.."):
        plain, acted = (
            daemon.get(f"/v1/files{shared}/{path}", **who) for who in ({}, {"user": "1234"})
        )
        assert (acted.status, acted.body) == (plain.status, plain.body)


def test_the_files_own_permission_counts_and_its_owner_stays(daemon, shared):
    populate(shared, {"locked": "old", "open": "old", "closed/open": "old", "theirs": "old"})
    for name in ("open", "closed/open"):
        (shared / name).chmod(0o666)
    os.chown(shared / "theirs", 1234, 77)
    daemon.put(file_url(shared / "locked"), b"new", user="1234").error(403, "FORBIDDEN")
    for name in ("open", "closed/open"):
        entry = daemon.put(file_url(shared / name), b"new", user="1234").json()
        assert (entry["owner"], entry["atomic"], (shared / name).read_text()) == (
            "root",
            False,
            "new",
        )
    entry = daemon.put(file_url(shared / "theirs"), b"new").json()
    assert (entry["owner"], entry["group"], entry["atomic"]) == ("1234", "77", True)


def test_user_unpacks_closed_folders_twice_owns_them_and_removes_them(daemon, shared):
    source = populate(shared / "source", {"a/b/f": "x"})
    for name in ("a/b/f", "a/b", "a"):
        (source / name).chmod(0o555)
    data = daemon.get(url("archive", source)).bytes()
    for _ in range(2):
        daemon.put(url("archive", shared / "to"), data, user="1234").json()
    assert (picture(shared / "to"), set(owners(shared / "to").values())) == (
        picture(source),
        {1234},
    )
    (shared / "to/a").chmod(0)
    assert daemon.delete(file_url(shared / "to"), recursive="true", user="1234").status == 204


def test_root_without_capabilities_removes_its_read_only_folders(start, tmp_path):
    daemon = start(wrapper=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    (populate(tmp_path, {"tree/closed/f": ""}) / "tree/closed").chmod(0o555)
    assert daemon.delete(file_url(tmp_path / "tree"), recursive="true").status == 204


def test_daemon_that_is_not_root(unprivileged, shared):
    daemon = unprivileged()
    assert (
        daemon.put(file_url(shared / "f"), b"x", user="65534:65534").json(201)["owner"] == "nobody"
    )
    assert "switch to user" in daemon.get(file_url(shared / "f"), user="0").error(
        501, "UNSUPPORTED"
    )
    daemon.get("/v1/filesystem/0/0/files/info", path="/").error(503, "SERVICE_UNAVAILABLE")


def test_daemons_own_capabilities_are_not_lent_to_a_user(unprivileged):
    given = "+setuid,+setgid,+dac_read_search"
    daemon = unprivileged(
        wrapper=[*as_nobody()[:-1], f"--inh-caps={given}", f"--ambient-caps={given}"]
    )
    for who, status in [({}, 200), ({"user": "1234"}, 403), ({"user": "0"}, 200)] * 2:
        assert daemon.get("/v1/files/etc/shadow", **who).status == status


@pytest.fixture
def under(start, shared):
    populate(shared, {"work/f": "x", "out/f": "safe", "single": "old"})
    (shared / "work/link").symlink_to(shared / "out/f")
    (shared / "work/way").symlink_to(shared / "out")

    def start_under(**policy):
        (shared / "policy").write_text(json.dumps(policy))
        return start("--policy", shared / "policy")

    return start_under


def test_policys_user_binds_both_dialects(under, shared):
    daemon = under(user="1234")
    assert daemon.put(file_url(shared / "new"), b"").json(201)["owner"] == "1234"
    daemon.get("/v1/files/etc/shadow").error(403, "FORBIDDEN")
    assert "policy" in daemon.get("/v1/files/etc/shadow", user="root").error(403, "FORBIDDEN")
    assert (
        "Permission denied"
        in daemon.get("/files/download", path="/etc/shadow").json(500)["message"]
    )
    daemon.get("/v1/filesystem/0/0/files/download", path="/etc/shadow").error(403, "FORBIDDEN")
    daemon.get("/v1/files/proc/self/environ").error(403, "FORBIDDEN")


@pytest.mark.parametrize("way", ["out/f", "work/link", "work/way/f", "work/../out/f"])
def test_policys_write_paths_bind_both_dialects(under, shared, way):
    daemon, path = under(write_paths=[f"{shared}/work"]), f"{shared}/{way}"
    before, folder = picture(shared), f"{shared}/work/way"
    for reply in (
        daemon.put(f"/v1/files{path}", b"x"),
        daemon.put(f"/v1/files{path}", b"x", append="true"),
        daemon.patch(f"/v1/files{path}", {"edits": [{"old": "safe", "new": ""}]}),
        daemon.patch(f"/v1/stat{path}", {"mode": "777"}),
        daemon.patch(f"/v1/stat{shared}/work/..", {"owner": "1234"}),
        daemon.put(f"/v1/dirs{folder}/new"),
        daemon.put(f"/v1/archive{folder}", tar_of(("f", b"x"))),
        daemon.delete(f"/v1/files{folder}/f"),
        daemon.delete(f"/v1/files{shared}/work", recursive="true"),
        daemon.post("/v1/move", {"from": f"{folder}/f", "to": f"{shared}/work/new"}),
        daemon.post("/v1/move", {"from": f"{shared}/work/f", "to": f"{folder}/new"}),
        daemon.post("/files/permissions", {path: {"mode": 777}}),
        daemon.post("/files/replace", {path: {"old": "safe", "new": ""}}),
        daemon.post("/files/upload", form({"path": path}, b"x"), headers=FORM),
        daemon.post("/directories", {f"{folder}/new": {}}),
        daemon.delete("/directories", path=f"{shared}/out"),
    ):
        assert "the policy does not allow writing" in reply.error(403, "FORBIDDEN")
    assert picture(shared) == before
    assert daemon.get(f"/v1/files{path}").bytes() == b"safe"


def test_within_write_paths_all_works(under, shared):
    daemon = under(write_paths=[f"{shared}/work", f"{shared}/single"])
    assert not daemon.put(file_url(shared / "single"), b"new").json()["atomic"]
    assert "memory takes" in daemon.put(file_url(shared / "single"), b"x" * (17 << 20)).error(
        507, "NO_SPACE"
    )
    assert (shared / "single").read_text() == "new"
    daemon.patch(url("stat", shared / "work"), {"mode": "750"}).json()
    daemon.put(file_url(shared / "work/a/b"), b"x").json(201)
    daemon.post("/v1/move", {"from": f"{shared}/work/a", "to": f"{shared}/work/c/d"}).json()
    assert daemon.delete(file_url(shared / "work/link")).status == 204
    assert daemon.run(f"touch {shared}/work/by-command")["success"]


def test_folder_that_leaves_write_paths_during_an_upload_gets_nothing(under, shared):
    daemon = under(write_paths=[f"{shared}/work"])
    (shared / "work/a").mkdir()
    upload = Upload(daemon, file_url(shared / "work/a/f"), 1)
    (shared / "work/a").rename(shared / "out/a")
    upload.send(b"x").reply().error(403, "FORBIDDEN")
    assert os.listdir(shared / "out/a") == []


def test_every_route_as_a_user(start, shared):
    shm = 'mount -t tmpfs none /dev/shm && exec "$0" "$@"'
    file_routes_work(start(wrapper=["unshare", "--mount", "sh", "-c", shm]), shared, user="1234")
