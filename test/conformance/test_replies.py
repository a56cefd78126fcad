"""Generated requests for every operation: none may get a 500, or a reply off its schema."""

import contextlib
import http.client
import json
import random
import re

import pytest
from jsonschema import ValidationError
from schemathesis.core.failures import FailureGroup

from support import oci, sealed
from support.containers import Container
from support.schema import OPENAPI

from . import aiming, exchange, scene
from .generation import SEED, description, generate

pytestmark = pytest.mark.root

OPERATIONS = {
    operation["operationId"]: (route, method)
    for route, methods in OPENAPI["paths"].items()
    for method, operation in methods.items()
    if method != "parameters"
}
# What the plain request gets where it cannot succeed. The container has no Jupyter server.
REFUSED = {
    "isolated": 503,
    "proxyWithoutPort": 400,
    "createContext": 500,
    "runCode": 500,
    "interruptCode": 500,
    "getContext": 404,
    "deleteContext": 404,
}
# OpenSandbox's protocol answers these mistakes of the caller's with 500 RUNTIME_ERROR, as the file
# says. Any other 500 is a fault there too. The kernel's refusals are in musl's words.
DIALECTS_500 = re.compile(
    "^no running command, session or code context |^running code needs a Jupyter server"
    "|^variable .* is not defined$"
    "|: (no such user|no such group|No such file or directory|Not a directory|Is a directory"
    "|File exists|Directory not empty|Filename too long|Symbolic link loop|Invalid argument"
    "|Permission denied|Operation not permitted|Read-only file system|Resource busy)$"
)


class Trial:
    def __init__(self, daemon, operation):
        self.daemon, self.operation = daemon, operation
        self.ids = scene.arrange(daemon, operation.path)
        self.faults = {}

    def attempt(self, parts):
        """Returns the status."""
        parts = aiming.bound(self.operation, parts)
        case, request = exchange.prepare(self.operation, parts)
        asked = f"{request.method} {request.path_url} {parts.headers} {request.body!r}"[:600]
        try:
            response = exchange.send(self.daemon, self.operation, request)
        except (OSError, http.client.HTTPException) as error:
            self.faults.setdefault(repr(error), asked)
            return None
        try:
            self.check_status(response)
            exchange.check(case, response)
        except (AssertionError, FailureGroup, ValidationError, ValueError) as error:
            self.faults.setdefault(str(error)[:300], f"{asked} -> {response.content[:300]}")
        if response.status_code < 300 and request.method != "GET":
            self.follow_token(parts.body)
            self.ids = scene.arrange(self.daemon, self.operation.path)
        return response.status_code

    def check_status(self, response):
        assert response.status_code != 401, "the token is lost, so nothing more is tested"
        if response.status_code == 500:
            error = json.loads(response.content)
            if not (error["code"] == "RUNTIME_ERROR" and DIALECTS_500.search(error["message"])):
                raise AssertionError(f"500 {error['code']} {error['message'].rpartition(': ')[2]}")

    def follow_token(self, body):
        field = {"configure": "access_token", "initialize": "accessTokenHash"}.get(
            aiming.name_of(self.operation)
        )
        if field and isinstance(body, dict) and (token := body.get(field)):
            token = scene.NEXT_TOKEN if token == scene.NEXT_DIGEST else token
            self.daemon.headers = {"X-EXECD-ACCESS-TOKEN": token.encode()}


@pytest.fixture
def daemon():
    flags = ("--access-token", scene.TOKEN, "--state-dir", "/tmp/state")
    headers = {"X-EXECD-ACCESS-TOKEN": scene.TOKEN}
    with contextlib.closing(sealed.Sealed(*flags, headers=headers)) as container:
        assert sealed.leaks(container.pid) == []
        yield container


@pytest.mark.parametrize("name", OPERATIONS)
def test_replies_conform(daemon, name):
    route, method = OPERATIONS[name]
    operation = description()[route][method]
    trial = Trial(daemon, operation)
    status = trial.attempt(aiming.plain(operation, trial.ids))
    assert status == REFUSED[name] if name in REFUSED else status < 300

    rng = random.Random(f"{SEED} {name}")
    for case in generate(operation):
        generated = aiming.Parts.of(case)
        trial.attempt(generated)
        trial.attempt(aiming.cross(rng, operation, generated, trial.ids))
    if trial.faults:
        pytest.fail("\n".join(f"{fault}\n    {asked}" for fault, asked in trial.faults.items()))


def test_an_ordinary_container_is_not_taken_for_sealed():
    with contextlib.closing(Container(mounts=[oci.tmpfs("/tmp")])) as container:
        leaks = sealed.leaks(container.pid)
    assert set(leaks) >= {
        *("can write /", "can write /run/execd", "can write /proc", "can fill /tmp"),
        *("has no bound on memory", "has no bound on pids", "has more capabilities"),
    }
