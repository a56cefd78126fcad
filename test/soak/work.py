"""The kinds of work. Each checks what it completes, and leaves nothing that could pile up."""

import base64
import collections
import contextlib
import io
import tarfile

from support.client import bytes_of, text_of
from support.files import FORM, form, tar_of
from support.sockets import BINARY, CLOSE, RawSocket
from support.system import MIB

from .corpus import LINE_BYTES, SIZE, Slice, digest
from .mischief import Gone

KINDS = []


def kind(function):
    KINDS.append(function)
    return function


class Worker:
    """One client. `sizes` are the least and the most that a piece of work moves, as powers of 2."""

    def __init__(self, name, client, rng, service_port, sizes=(6, 21)):
        self.name, self.client, self.calm, self.rng = name, client, client.calm, rng
        self.service_port, self.sizes = service_port, sizes
        self.serial = 0
        self.checked = collections.Counter()
        self.checked_bytes = self.abandoned = 0

    def do(self, work):
        self.serial += 1
        self.work, self.id = work, f"{self.name}-{self.serial}"
        try:
            work(self)
        except Gone:
            self.abandoned += 1

    def slice(self, path="/data/binary", most=SIZE):
        lines = min(int(2 ** self.rng.uniform(*self.sizes)), most) // LINE_BYTES
        first = self.rng.randrange(SIZE // LINE_BYTES - lines + 1)
        return Slice(path, first * LINE_BYTES, lines * LINE_BYTES)

    def check(self, got, *expected):
        """It must be one of those."""
        wanted = list(map(digest, expected))
        sizes = [len(each) for each in expected]
        assert digest(got) in wanted, f"{len(got)} bytes, from {got[:80]}, in place of {sizes}"
        self.checked[self.work.__name__] += 1
        self.checked_bytes += len(got)

    def insist(self, attempt):
        while True:
            with contextlib.suppress(Gone):
                return attempt()

    @contextlib.contextmanager
    def process(self, **spec):
        """A named one, so that a start can be repeated."""
        reply = self.insist(
            lambda: whole(self.client.post("/v1/processes", {"id": self.id, **spec}))
        )
        assert reply.status in (200, 201), reply.body
        try:
            yield f"/v1/processes/{self.id}"
        finally:
            # Kept, these would push out the record that a stalled client has yet to read.
            self.calm.delete(f"/v1/processes/{self.id}", forget="true").json()

    @contextlib.contextmanager
    def folder(self):
        path = f"/work/{self.id}"
        self.calm.put(f"/v1/dirs{path}").json(201)
        try:
            yield path
        finally:
            # A write whose client has left may still be landing in it.
            while (
                reply := whole(self.calm.delete(f"/v1/files{path}", recursive="true"))
            ).status == 409:
                pass
            reply.bytes(204)


def whole(reply):
    assert reply.body is not None
    return reply


@kind
def result(worker):
    out, err = worker.slice(), worker.slice(most=MIB)
    spec = f"{out.command}; {err.command} >&2"
    got = worker.client.run(spec, encoding="base64", max_output_bytes=SIZE)
    assert got["success"], got["reason"]
    worker.check(base64.b64decode(got["stdout"]), out.data)
    worker.check(base64.b64decode(got["stderr"]), err.data)


@kind
def stream(worker):
    text = worker.slice("/data/text")
    events = list(worker.client.stream(text.command))
    assert events[-1]["success"], events[-1]
    worker.check(text_of(events).encode(), text.data)


@kind
def raw(worker):
    part = worker.slice()
    reply = worker.client.post("/v1/exec", {"command": part.command}, format="raw")
    worker.check(reply.bytes(), part.data)


@kind
def resume(worker):
    part, events = worker.slice(), []

    def follow():
        offset = max((event.get("next", 0) for event in events), default=0)
        for event in worker.client.follow(path, offset=offset, encoding="base64"):
            events.append(event)

    with worker.process(command=part.command) as path:
        worker.insist(follow)
    assert events[-1]["success"], events[-1]
    worker.check(bytes_of(events), part.data)


@kind
def stdin(worker):
    data = worker.slice().data

    def send():
        if (offset := worker.calm.get(path).json()["stdin_bytes"]) < len(data):
            worker.client.post(f"{path}/stdin", data[offset:], offset=offset).bytes(204)

    with worker.process(argv=["cat"], stdin_open=True) as path:
        worker.insist(send)
        worker.calm.post(f"{path}/stdin", b"", close="true").bytes(204)
        reply = worker.client.get(f"{path}/output", follow="true", format="raw")
        worker.check(reply.bytes(), data)


class Upgrading:
    def __init__(self, client):
        self.connect = lambda: client.connect(upgrades=True)


@kind
def terminal(worker):
    # A terminal keeps 1 MiB, and adds a CR to each line.
    text, output = worker.slice("/data/text", most=MIB // 2), bytearray()

    def watch():
        with RawSocket(Upgrading(worker.client), f"{path}/attach", offset=len(output)) as socket:
            if not output:
                socket.send(BINARY, b"\n")
            for opcode, payload in socket.frames():
                if opcode == CLOSE:
                    return int.from_bytes(payload[:2])
                output.extend(payload)

    with worker.process(command=f"read -r _; {text.command}", pty={}) as path:
        assert worker.insist(watch) == 1000
    # The key is echoed, and again if it was typed again. The text has no empty line.
    worker.check(bytes(output).replace(b"\r\n", b""), text.data.replace(b"\n", b""))


@kind
def session(worker):
    worker.calm.post("/v1/sessions", {"id": worker.id}).json(201)
    try:
        text = worker.slice("/data/text")
        spec = {"session": worker.id, "command": f"cd /data; SHOW='{text.command}'"}
        assert worker.client.run(spec)["state_saved"]
        got = worker.client.run({**spec, "command": "pwd; $SHOW"}, max_output_bytes=2 * SIZE)
        worker.check(got["stdout"].encode(), b"/data\n" + text.data)
    finally:
        worker.calm.delete(f"/v1/sessions/{worker.id}").bytes(204)


@kind
def upload(worker):
    old, new = worker.slice().data, worker.slice().data
    with worker.folder() as folder:
        url = f"/v1/files{folder}/file"
        worker.calm.put(url, old).json(201)
        allowed = [old, new]
        with contextlib.suppress(Gone):
            worker.client.put(url, new).json()
            allowed = [new]
        worker.check(worker.calm.get(url).bytes(), *allowed)


@kind
def download(worker):
    part = worker.slice()
    wanted = {"Range": f"bytes={part.start}-{part.start + part.size - 1}"}
    worker.check(worker.client.get(f"/v1/files{part.path}", headers=wanted).bytes(206), part.data)


@kind
def archive(worker):
    members = [(f"{n % 2}/{n}", worker.slice(most=MIB // 4).data) for n in range(4)]
    with worker.folder() as folder:
        worker.client.put(f"/v1/archive{folder}", tar_of(*members)).json()
        gzip = worker.rng.choice(["true", "false"])
        packed = worker.client.get(f"/v1/archive{folder}", gzip=gzip).bytes()
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        for name, data in members:
            worker.check(tar.extractfile(name).read(), data)


@kind
def proxy(worker):
    data = worker.slice().data
    worker.check(worker.client.post(f"/proxy/{worker.service_port}/echo", data).bytes(), data)


@kind
def opensandbox_command(worker):
    text = worker.slice("/data/text", most=MIB // 4)
    events = list(worker.client.post("/command", {"command": text.command}).events())
    assert events[-1]["type"] == "execution_complete", events[-1]
    worker.check(text_of(events).encode(), text.data)


@kind
def opensandbox_files(worker):
    data = worker.slice().data
    with worker.folder() as folder:
        path = f"{folder}/file"
        worker.client.post("/files/upload", form({"path": path}, data), headers=FORM).bytes()
        worker.check(worker.client.get("/files/download", path=path).bytes(), data)
