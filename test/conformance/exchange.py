"""Sends a request, and holds its reply against the OpenAPI file."""

import contextlib
import dataclasses
import json

import requests
import schemathesis
from schemathesis import checks

from support import schema
from support.files import FORM
from support.sockets import KEY

from .aiming import name_of

ENDLESS = {"getOutput", "watch", "events", "watchMetrics"}
# How long such a stream may be quiet. A slow machine has fewer events checked, and fails no sooner.
QUIET_SECONDS = 0.02
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": KEY,
}
BARE_REPLACE = ("replaceContents", 200, b"")
STREAMS = ("application/x-ndjson", "text/event-stream")


def prepare(operation, parts):
    case = operation.Case(**vars(parts))
    is_form = isinstance(parts.body, bytes) and parts.media_type == "multipart/form-data"
    if is_form:
        case = operation.Case(**vars(dataclasses.replace(parts, media_type=None)))
    options = case.as_transport_kwargs(base_url="http://localhost")
    if is_form:
        options |= {"data": parts.body, "headers": {**options["headers"], **FORM}}
    if "101" in operation.definition.raw["responses"]:
        options["headers"].update(UPGRADE)
    return case, requests.Request(**options).prepare()


def read_until_quiet(connection, reply):
    content = b""
    connection.sock.settimeout(QUIET_SECONDS)
    with contextlib.suppress(TimeoutError):
        while chunk := reply.read1():
            content += chunk
    return content[: content.rfind(b"\n") + 1]


def send(daemon, operation, request):
    with contextlib.closing(daemon.connection()) as connection:
        headers = {**request.headers, **daemon.headers}
        connection.request(request.method, request.path_url, request.body, headers)
        with connection.getresponse() as reply:
            endless = reply.status == 200 and name_of(operation) in ENDLESS
            content = read_until_quiet(connection, reply) if endless else reply.read()
    headers = {name: reply.headers.get_all(name) for name in reply.headers}
    return schemathesis.Response(reply.status, headers, content, request, elapsed=0, verify=False)


def values_of(kind, content):
    if kind == "application/json":
        return [json.loads(content.decode())]
    lines = [line.removeprefix("data: ") for line in content.decode().split("\n")]
    return [json.loads(line) for line in lines if line and not line.startswith(("id:", "event:"))]


def described(operation, status):
    responses = operation.definition.raw["responses"]
    listed = responses.get(str(status)) or responses.get(f"{status // 100}XX")
    assert listed or status >= 400, "only an error may be left to the default"
    response = listed or responses["default"]
    if "$ref" in response:
        response = schema.OPENAPI["components"]["responses"][response["$ref"].rpartition("/")[2]]
    return response.get("content", {})


def check(case, response):
    # OpenAPI cannot say that a body comes only with `verbose`.
    if (name_of(case.operation), response.status_code, response.content) == BARE_REPLACE:
        return
    kind = response.headers.get("content-type", [""])[0].partition(";")[0]
    chosen = [
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_headers_conformance,
    ]
    # Schemathesis would take the schema of an event for that of the whole stream.
    if kind not in STREAMS:
        chosen.append(checks.response_schema_conformance)
    case.validate_response(response, checks=chosen)
    # Ours also refuses a field that the file leaves out.
    content = described(case.operation, response.status_code)
    if kind in (*STREAMS, "application/json") and kind in content:
        for value in values_of(kind, response.content):
            schema.check(content, kind, value)
