"""A strict client: a cut-off reply is an exception, and every reply is checked against OpenAPI."""

import base64
import http.client
import json
import socket
from urllib.parse import urlencode

from . import schema
from .system import PATIENCE

# Checking is slow, and a stream's events are alike.
CHECKED_EVENTS = 20


class Reply:
    def __init__(self, connection, method, path, checked):
        self.connection = connection
        self.response = connection.getresponse()
        self.status = self.response.status
        self.headers = self.response.headers
        self.type = self.headers.get("Content-Type", "").partition(";")[0]
        self.content = self.whole = None
        if checked and method not in ("HEAD", "OPTIONS"):
            self.content = schema.described_content(method, path, self.status)
            may_be_empty = not self.content or path.endswith("/files/replace")
            assert self.type in self.content if self.type else may_be_empty

    def check(self, value):
        if self.content:
            schema.check(self.content, self.type, value)
        return value

    # Not a cached_property: in Python 3.11 one lock would make all threads read in turn.
    @property
    def body(self):
        if self.whole is None:
            try:
                self.whole = self.response.read()
            finally:
                self.close()
        return self.whole

    def json(self, status=200):
        assert self.status == status, self.body
        assert self.body.endswith(b"\n")
        return self.check(json.loads(self.body))

    def bytes(self, status=200):
        assert self.status == status, self.body
        return self.body

    def error(self, status, code):
        """Returns the message."""
        error = self.json(status)
        assert error["code"] == code
        return error["message"]

    def lines(self):
        assert self.status == 200, self.body
        pending = []
        while chunk := self.response.read1(1 << 20):
            *whole, rest = chunk.split(b"\n")
            for line in whole:
                yield b"".join([*pending, line])
                pending = []
            pending.append(rest)
        assert not any(pending)
        self.close()

    def events(self):
        """Of NDJSON, or of the OpenSandbox dialect. Pings included."""
        for count, line in enumerate(filter(None, self.lines())):
            event = json.loads(line.decode())
            bulk = count > CHECKED_EVENTS and event["type"] in ("stdout", "stderr")
            yield event if bulk else self.check(event)

    def close(self):
        self.response.close()
        self.connection.close()


class Client:
    """`address` is (host, port) or the path of a Unix socket."""

    def __init__(self, address, headers=None):
        self.address = address
        self.headers = headers or {}

    def connect(self):
        if not isinstance(self.address, str):
            return socket.create_connection(self.address, PATIENCE)
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(PATIENCE)
        sock.connect(self.address)
        return sock

    def connection(self):
        connection = http.client.HTTPConnection("localhost")
        connection.sock = self.connect()
        return connection

    def send(self, method, path, /, body=None, headers=None, **query):
        """Sends a request and returns its connection, without waiting for the reply."""
        connection = self.connection()
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        target = f"{path}?{urlencode(query, doseq=True)}" if query else path
        connection.request(method, target, body, {**self.headers, **(headers or {})})
        return connection

    def request(self, method, path, /, body=None, headers=None, checked=True, **query):
        connection = self.send(method, path, body, headers, **query)
        return Reply(connection, method, path.partition("?")[0], checked)

    def get(self, path, /, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def put(self, path, body=b"", **options):
        return self.request("PUT", path, body, **options)

    def patch(self, path, body, **options):
        return self.request("PATCH", path, body, **options)

    def delete(self, path, /, **options):
        return self.request("DELETE", path, **options)

    def run(self, spec, **options):
        return self.post("/v1/exec", as_spec(spec), **options).json()

    def stream(self, spec, **options):
        return self.post("/v1/exec", as_spec(spec), format="ndjson", **options).events()

    def spawn(self, spec):
        """Returns the path of the new process."""
        return "/v1/processes/" + self.post("/v1/processes", as_spec(spec)).json(201)["id"]

    def wait(self, path):
        record = self.get(path, wait_ms=PATIENCE * 1000).json()
        assert record["state"] == "exited"
        return record

    def follow(self, path, **options):
        return self.get(f"{path}/output", follow="true", **options).events()

    def read_until(self, path, ending):
        """Follows a process until its output ends so, and returns the output."""
        return take_until(self.follow(path), ending)

    def ids(self, **query):
        return [record["id"] for record in self.get("/v1/processes", **query).json()["items"]]


def as_spec(spec):
    return {"command": spec} if isinstance(spec, str) else spec


def without_pings(events):
    return (event for event in events if event["type"] != "ping")


def take_until(events, ending):
    text, seen = "", []
    while not text.endswith(ending):
        seen.append(next(events, None))
        assert seen[-1], f"the stream ended before {ending!r}, with {seen[-4:-1]}"
        text += seen[-1].get("text", "")
    return text


def text_of(events, stream="stdout"):
    return "".join(event["text"] for event in events if event["type"] == stream)


def bytes_of(events, stream="stdout"):
    return b"".join(base64.b64decode(event["text"]) for event in events if event["type"] == stream)


def numbers(last):
    """What `seq last` prints."""
    return "".join(f"{n}\n" for n in range(1, last + 1))


def read_all(sock):
    parts = []
    while part := sock.recv(1 << 16):
        parts.append(part)
    return b"".join(parts)


def raw_post(path, spec, extra=b""):
    body = json.dumps(as_spec(spec)).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    return head.encode() + extra + b"\r\n" + body
