"""WebSockets: through the `websockets` package, and by hand for what it would never send."""

import base64
import contextlib
import json
import struct
from urllib.parse import urlencode

import pyte
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from . import schema
from .system import PATIENCE

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
KEY = base64.b64encode(bytes(16)).decode()
ATTACH_EVENT = {"json": {"schema": {"$ref": "#/components/schemas/AttachEvent"}}}


def target(path, query):
    return f"{path}?{urlencode(query)}" if query else path


def websocket(client, path, /, headers=None, subprotocols=None, **query):
    sock = client.connect()
    sock.settimeout(None)
    return connect(
        f"ws://localhost{target(path, query)}",
        sock=sock,
        additional_headers={**client.headers, **(headers or {})},
        subprotocols=subprotocols,
        open_timeout=PATIENCE,
        ping_interval=None,
        max_queue=None,
    ).__enter__()


def messages(socket):
    """Up to the close. Text is parsed as JSON."""
    try:
        while True:
            message = socket.recv(PATIENCE)
            yield json.loads(message) if isinstance(message, str) else message
    except ConnectionClosed:
        return


class Attachment:
    """Gathers a process's output, and the events that came between."""

    def __init__(self, client, path, **options):
        self.path = path
        self.socket = websocket(client, f"{path}/attach", **options)
        self.incoming = messages(self.socket)
        self.output = bytearray()
        self.events = []

    def send(self, message):
        self.socket.send(json.dumps(message) if isinstance(message, dict) else message)

    def take(self, message):
        if isinstance(message, dict):
            schema.check(ATTACH_EVENT, "json", message)
            self.events.append(message)
        else:
            self.output += message

    def wait_until(self, condition):
        while not condition():
            message = next(self.incoming, None)
            assert message is not None, f"closed, after {self.describe()}"
            self.take(message)

    def describe(self):
        return f"{bytes(self.output[-500:])} and {self.events}"

    def expect(self, text):
        self.wait_until(lambda: text in self.output)

    def next_event(self):
        count = len(self.events)
        self.wait_until(lambda: len(self.events) > count)
        return self.events[-1]

    def finish(self):
        for message in self.incoming:
            self.take(message)
        assert self.socket.close_code == 1000
        return bytes(self.output)


class Screen(pyte.Screen):
    def select_graphic_rendition(self, *attributes, private=False):
        """pyte fails on the private form, with which vim asks about the keyboard."""
        if not private:
            super().select_graphic_rendition(*attributes)


class Terminal(Attachment):
    """What a person would see."""

    def __init__(self, client, spec, rows=24, cols=80):
        self.screen = Screen(cols, rows)
        self.stream = pyte.ByteStream(self.screen)
        env = {"PS1": "ready> ", "HISTFILE": "", **spec.get("env", {})}
        path = client.spawn({**spec, "env": env, "pty": {"rows": rows, "cols": cols}})
        super().__init__(client, path, control="true")
        assert self.next_event() == {"type": "attached", "offset": 0}

    def take(self, message):
        super().take(message)
        if isinstance(message, bytes):
            self.stream.feed(message)

    def lines(self):
        return [line.rstrip() for line in self.screen.display]

    def describe(self):
        return "\n".join(self.lines())

    def type(self, keys):
        self.send(keys.encode())

    def see(self, line):
        self.wait_until(lambda: line in self.lines())

    def see_prompt(self, prompt="ready>"):
        self.wait_until(lambda: self.lines()[self.screen.cursor.y] == prompt)

    def resize(self, rows, cols):
        self.screen.resize(rows, cols)
        self.send({"type": "resize", "rows": rows, "cols": cols})


def frame(opcode, payload=b"", final=True, masked=True, reserved=0, length=None):
    length = len(payload) if length is None else length
    head = bytes([final << 7 | reserved << 4 | opcode])
    if length < 126:
        head += bytes([masked << 7 | length])
    else:
        head += struct.pack("!BQ", masked << 7 | 127, length)
    mask = b"\x37\xfa\x21\x3d" if masked else b""
    key = int.from_bytes(((mask or bytes(4)) * (len(payload) // 4 + 1))[: len(payload)])
    return head + mask + (int.from_bytes(payload) ^ key).to_bytes(len(payload))


def handshake(path):
    return (
        f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: keep-alive, Upgrade\r\n"
        f"Upgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {KEY}\r\n\r\n"
    ).encode()


class RawSocket:
    """Reads only when it is told to, and answers nothing by itself."""

    def __init__(self, client, path, /, first=b"", **query):
        self.sock = client.connect()
        self.sock.sendall(handshake(target(path, query)) + first)
        self.file = self.sock.makefile("rb")
        assert self.file.readline().startswith(b"HTTP/1.1 101 ")
        while self.file.readline() != b"\r\n":
            pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.sock.close()

    def send(self, *args, **options):
        self.sock.sendall(frame(*args, **options))

    def receive(self):
        """(opcode, payload), or None at the end of file."""
        if not (head := self.file.read(2)):
            return None
        length = head[1]
        assert (head[0] & 0xF0, length & 0x80) == (0x80, 0)
        if length >= 126:
            length = int.from_bytes(self.file.read(2 if length == 126 else 8))
        return head[0] & 15, self.file.read(length)

    def frames(self):
        """Without the daemon's own pings."""
        return (each for each in iter(self.receive, None) if each[0] != PING)

    def close_code(self):
        return next(int.from_bytes(data[:2]) for opcode, data in self.frames() if opcode == CLOSE)


def push_until_blocked(sock, data, most):
    sock.settimeout(1)
    with contextlib.suppress(TimeoutError):
        for _ in range(most // len(data)):
            sock.sendall(data)
        return False
    return True
