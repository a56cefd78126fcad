"""Things for requests to find, since a generated name or path would only ever be a 404."""

import hashlib
import tarfile

from support.client import text_of
from support.files import form, tar_of

TOKEN = "first"
NEXT_TOKEN = "next"
NEXT_DIGEST = "sha256:" + hashlib.sha256(NEXT_TOKEN.encode()).hexdigest()
SERVICE_PORT = 8000
FILE, FOLDER, NEW = "/tmp/w/file", "/tmp/w/folder", "/tmp/w/new/name"
PATHS = [
    *(FILE, FOLDER, NEW, f"{FILE}/below", f"{FILE}/", f"{FOLDER}/..", f"{FOLDER}/."),
    *(f"/tmp/w/{name}" for name in ("link", "loop", "dangling", "fifo", "x" * 256)),
    *("$HOME", "$UNDEFINED", "~"),
    # Read-only, a mount point, another file system, and files that are no files. Not
    # /proc/1/mem: a read fails with EIO, which is a true 500.
    *("/etc/passwd", "/etc/new", "/home", "/dev/shm", "/dev/shm/new", "/dev/full", "/dev/pts/new"),
    *("/proc/1/status", "/proc/1/fd/2", "/proc/1/ns/net", "/proc/1/attr"),
]
USERS = ["root", "user", "nobody", "1234", "user:nogroup"]
# By the name of a field, parameter or header: values that mean something.
MEANINGFUL = {
    **dict.fromkeys(["path", "cwd", "from", "to", "src", "dest", "write_paths"], PATHS),
    **dict.fromkeys(["user", "owner", "group"], USERS),
    **dict.fromkeys(["glob", "exclude", "pattern"], ("*", "**/f*", "!file", "o+", "{a,b}")),
    **dict.fromkeys(["If-Match", "If-None-Match", "If-Range"], ("*", '"other"')),
    "Range": ["bytes=0-1", "bytes=-1", "bytes=999-"],
    "lines": ["1", "2-", "9-10"],
    "signal": ["SIGINT", "SIGSTOP", "SIGKILL"],
    "command": ["echo out; echo err >&2; exit 3", r"printf '\377'", "kill -9 $$", "cat"],
    "capabilities": ["kill", "sys_admin"],
    "deny": ["mkdirat", "execve"],
    "session": ["work"],
    "process_id": ["service"],
    "http_path": ["/file", "/missing"],
    "language": ["python", "bash"],
    "access_token": [NEXT_TOKEN, NEXT_DIGEST],
    "accessTokenHash": [NEXT_DIGEST],
}
TREE = tar_of(
    ("file", b"one\ntwo\n"),
    ("folder/inner", b"one\n"),
    ("link", tarfile.SYMTYPE, "folder"),
    ("loop", tarfile.SYMTYPE, "loop"),
    ("dangling", tarfile.SYMTYPE, "nowhere"),
    ("fifo", tarfile.FIFOTYPE, ""),
)
# By operation, less its "AsUser": what a request that succeeds has. `path` goes where it belongs.
PLAIN = {
    "exec": {"body": {"command": "echo hello"}},
    "startProcess": {"body": {"command": "echo hello"}},
    "runCommand": {"body": {"command": "echo hello"}},
    "runInShellSession": {"body": {"command": "echo hello"}},
    "signalProcess": {"body": {"signal": "SIGCONT"}},
    "resizeProcess": {"body": {"rows": 1, "cols": 1}},
    "editFile": {"body": {"edits": [{"old": "one", "new": "1"}]}},
    "changeStat": {"body": {"mode": "0600"}},
    "move": {"body": {"from": FILE, "to": NEW}},
    "grep": {"path": FOLDER, "query": {"pattern": "one"}},
    "unpack": {"path": FOLDER, "body": TREE},
    "createSnapshot": {"body": {"name": "new", "path": FOLDER}},
    "mcp": {"body": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}},
    "initialize": {"body": {"sandboxId": "box", "generation": 1}},
    "runCode": {"body": {"code": "1", "context": {"language": "python"}}},
    "createContext": {"body": {"language": "python"}},
    "deleteContexts": {"query": {"language": "python"}},
    "setPermissions": {"body": {FILE: {"mode": 600}}},
    "makeDirectories": {"body": {NEW: {"mode": 700}}},
    "moveFiles": {"body": [{"src": FILE, "dest": NEW}]},
    "replaceContents": {"body": {FILE: {"old": "one", "new": "1"}}},
    "uploadFiles": {"body": form({"path": NEW}, b"one")},
    **{name: {"path": "/file"} for name in ("proxy", "proxyAsLocalhost")},
    **{
        name: {"path": FOLDER}
        for name in ("listDir", "makeDir", "pack", "searchFiles", "listDirectory")
    },
}


def lay_files(daemon):
    reply = daemon.delete("/v1/files/tmp/w", recursive="true", checked=False)
    assert reply.status in (204, 404), reply.body
    reply.close()
    daemon.put("/v1/archive/tmp/w", TREE, checked=False).json()


def start_processes(daemon):
    daemon.spawn({"id": "live", "command": "echo hello; exec cat", "pty": {}})
    daemon.run({"id": "done", "command": r"echo out; printf '\377' >&2"})
    return ["live", "done"]


def start_command(daemon):
    spec = {"command": "echo hello; exec sleep 999", "background": True}
    return [text_of(daemon.post("/command", spec).events(), "init")]


def make_session(daemon):
    return [daemon.post("/v1/sessions", {"id": "work"}).json(201)["id"]]


def make_shell_session(daemon):
    return [daemon.post("/session", {}).json()["session_id"]]


def make_pty(daemon):
    return [daemon.post("/pty", {"command": "cat"}).json(201)["session_id"]]


def take_snapshot(daemon):
    for snapshot in daemon.get("/v1/snapshots").json()["items"]:
        daemon.delete(f"/v1/snapshots/{snapshot['name']}").bytes(204)
    return [daemon.post("/v1/snapshots", {"name": "saved", "path": FOLDER}).json(201)["name"]]


def start_service(daemon):
    server = ["httpd", "-f", "-p", f"127.0.0.1:{SERVICE_PORT}", "-h", "/tmp/w"]
    daemon.spawn({"id": "service", "argv": server})
    assert daemon.get(f"/v1/ports/{SERVICE_PORT}", wait_ms=60_000).json()["ready"]
    return ["service"]


# By how a route begins. Each returns the ids of what it has made.
SETTINGS = {
    "/v1/processes/": start_processes,
    "/v1/exec": make_session,
    "/v1/sessions": make_session,
    "/v1/snapshots": take_snapshot,
    "/v1/ports": start_service,
    "/proxy": start_service,
    "/command": start_command,
    "/session/": make_shell_session,
    "/pty/": make_pty,
}


def arrange(daemon, route):
    """Undoes what earlier requests did to the things that this route finds. Returns their ids."""
    daemon.post("/v1/reset").bytes(204)
    lay_files(daemon)
    for beginning, make in SETTINGS.items():
        if route.startswith(beginning):
            return make(daemon)
    return ["none"]
