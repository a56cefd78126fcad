"""URLs of paths, requests that stop halfway, and pictures of trees."""

import io
import json
import os
import stat
import tarfile
from pathlib import Path
from urllib.parse import quote

from .client import Reply, without_pings
from .system import eventually

ODD_NAMES = [
    "ü 名 $id.tsx",
    "a%20b+c?d#e&f",
    "new\nline\t\"q'\\",
    "-rf",
    "u\u0308 decomposed",
    os.fsdecode(b"latin\xe9\xff"),
    "x" * 255,
]
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


def url(route, path):
    return f"/v1/{route}{quote(os.fsencode(path))}"


def file_url(path):
    return url("files", path)


class Upload:
    """A request whose body is sent in the test's own time. The daemon has begun its work."""

    def __init__(self, client, target, size, headers=None, method="PUT", **query):
        self.target, self.method = target, method
        # A small body with a length is let in unseen.
        self.unsent, self.chunked = size, size <= 65536
        framing = (
            {"Transfer-Encoding": "chunked"} if self.chunked else {"Content-Length": str(size)}
        )
        headers = {**framing, "Expect": "100-continue", **(headers or {})}
        self.connection = client.send(method, target, None, headers, **query)
        # No further: a refusal may have come behind it already.
        assert self.connection.sock.recv(len(CONTINUE)) == CONTINUE

    def send(self, data):
        self.unsent -= len(data)
        if self.chunked:
            data = b"%x\r\n%s\r\n%s" % (len(data), data, b"" if self.unsent else b"0\r\n\r\n")
        self.connection.sock.sendall(data)
        return self

    def reply(self):
        return Reply(self.connection, self.method, self.target, True)

    def leave(self):
        self.connection.close()


def form(*parts, end=b"--edge--\r\n"):
    """Each is a dict of metadata, or a file's bytes."""
    body = b""
    for part in parts:
        name, data = (
            ("file", part) if isinstance(part, bytes) else ("metadata", json.dumps(part).encode())
        )
        head = (
            f'--edge\r\nContent-Disposition: form-data; name="{name}"; filename="ignored"\r\n\r\n'
        )
        body += head.encode() + data + b"\r\n"
    return body + end


def populate(root, files):
    """`files` maps relative paths to text or bytes; one that ends in / is a folder."""
    for name, content in files.items():
        path = Path(root, name)
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(root)


def picture(root, times=True):
    """All that a copy of a tree must keep. Hard links show as their first name."""
    found, first_names = {}, {}
    for path in sorted(Path(root).rglob("*")):
        info, name = path.lstat(), str(path.relative_to(root))
        if stat.S_ISLNK(info.st_mode):
            found[name] = os.readlink(path)
            continue
        content = path.read_bytes() if stat.S_ISREG(info.st_mode) else None
        first = first_names.setdefault(info.st_ino, name)
        found[name] = (oct(info.st_mode), content, first, times and int(info.st_mtime))
    return found


def varied_tree(root):
    """Long and odd names, links of both kinds, a FIFO, closed modes and old times."""
    long = "/".join(["long-folder-name" * 5] * 4)
    files = {name: name.encode(errors="replace") for name in ODD_NAMES}
    files |= {"empty": "", "bytes": bytes(range(256)) * 1000, "a/b/c": "c", "a.txt": "beside a"}
    populate(root, {**files, f"{long}/file": "far", "hollow/": "", "closed/file": "inside"})
    os.link(root / long / "file", root / "z-hard")
    (root / "link").symlink_to(f"{long}/file")
    (root / "dangling").symlink_to("/no/such")
    os.mkfifo(root / "fifo")
    for name, mode in {"bytes": 0o751, "a/b/c": 0o400, "hollow": 0o1777, "closed": 0o555}.items():
        (root / name).chmod(mode)
    for number, path in enumerate(sorted(root.rglob("*"))):
        os.utime(path, (0, 1_000_000_000 + number), follow_symlinks=False)
    return root


def tar_of(*members):
    """Each is a name and then bytes, or a name, a type and a link's target."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 1:
                info.size = len(rest[0])
            else:
                info.type, info.linkname = rest
                info.mode = 0o755
            archive.addfile(info, io.BytesIO(rest[0]) if info.size else None)
    return out.getvalue()


class Watch:
    def __init__(self, client, path, **query):
        self.root = str(path)
        self.reply = client.get(url("watch", path), **query)
        self.events = without_pings(self.reply.events())
        assert next(self.events) == {"type": "ready"}

    def next(self):
        """As "type relative/path", and for a rename with the old path before the new."""
        event = next(self.events)
        paths = [
            event[key].removeprefix(self.root + "/") for key in ("from", "path") if key in event
        ]
        return " ".join([event["type"], *paths])

    def until(self, last):
        return list(iter(self.next, last))


def watch_reports_changes(client, workload):
    folder = client.run("mktemp -d")["stdout"].strip()
    watch = Watch(client, folder, recursive="true")
    client.run(f"cd {folder}; mkdir -p a/b; echo x >a/b/c")
    watch.until("create a/b/c")
    client.put(file_url(f"{folder}/a/b/put"), b"1").json(201)
    client.run(f"cd {folder}; mv a/b/c a/d; rm a/d")
    seen = watch.until("remove a/d")
    assert [event for event in seen if event != "write a/b/c"][-1] == "rename a/b/c a/d"
    assert "create a/b/put" in seen
    assert not [event for event in seen if ".execd" in event]
    watch.reply.close()
    client.run(f"rm -r {folder}")
    return "inotify"


def file_routes_work(client, folder, user=None):
    """Every route once, through the API alone, so that it needs no shell."""
    who = {"user": user} if user else {}
    path, content = f"{folder}/work/a/ü 名.txt", b"one\r\ntwo\n" * 100_000
    made = client.put(file_url(path), content, **who)
    assert (made.json(201)["atomic"], made.json(201)["owner"] == user or not user) == (True, True)
    assert client.get(file_url(path), **who).bytes() == content
    assert client.get(file_url(path), lines="2", **who).bytes() == b"two\n"
    edits = {"edits": [{"old": "two", "new": "2", "all": True}]}
    guard = {"If-Match": made.headers["ETag"]}
    assert client.patch(file_url(path), edits, headers=guard, **who).json()["atomic"]
    client.put(file_url(path), b"late", headers=guard, **who).error(412, "PRECONDITION_FAILED")
    assert client.put(file_url(path), b"end", append="true", **who).json()["size_bytes"] == 700_003
    assert client.patch(url("stat", path), {"mode": "0600"}, **who).json()["mode"] == "0600"

    upload = Upload(client, file_url(path), 1 << 20, **who).send(b"x" * 300_000)
    upload.leave()
    eventually(lambda: len(client.get(url("dirs", f"{folder}/work/a"), **who).json()["items"]) == 1)
    (match,) = client.get(
        url("grep", f"{folder}/work"), pattern="^E", regex=1, ignore_case=1, **who
    ).json()["items"]
    assert (match["path"], match["line"], match["text"]) == (path, 200_001, "end")

    archive = client.get(url("archive", f"{folder}/work"), gzip="true", **who).bytes()
    assert client.put(url("archive", f"{folder}/copy"), archive, **who).json()["members"] == 2
    move = {"from": f"{folder}/copy", "to": "/dev/shm/moved"}
    assert client.post("/v1/move", move, **who).json()["type"] == "directory"
    assert client.get(file_url("/dev/shm/moved/a/ü 名.txt"), **who).bytes().endswith(b"2\nend")
    for gone in (f"{folder}/work", "/dev/shm/moved"):
        assert client.delete(file_url(gone), recursive="true", **who).status == 204
    assert client.get(url("dirs", folder), glob=["work", "copy"], **who).json()["items"] == []
