"""Crosses generated requests with one that succeeds, so that they get past the first check."""

import dataclasses
from urllib.parse import quote

from schemathesis.core import NOT_SET

from . import scene

# A request may ask to wait for ever, and a command may well be `sh` or `yes`.
LONGEST_MS = 20
TIMEOUTS = {"exec": "timeout_ms", "runCommand": "timeout", "runInShellSession": "timeout"}


@dataclasses.dataclass
class Parts:
    path_parameters: dict
    query: dict
    headers: dict
    body: object
    media_type: str | None

    @classmethod
    def of(cls, case):
        places = (case.path_parameters, case.query, case.headers)
        return cls(*(dict(place or {}) for place in places), case.body, case.media_type)


def name_of(operation):
    return operation.definition.raw["operationId"].removesuffix("AsUser")


def in_url(name, value):
    return quote(value.removeprefix("/")) if name == "path" else value


def plain(operation, ids):
    given = scene.PLAIN.get(name_of(operation), {})
    usual = {"id": ids[0], "name": ids[0], "uid": 0, "gid": 0, "port": scene.SERVICE_PORT}
    usual |= {"path": given.get("path", scene.FILE), **given.get("query", {})}
    in_path = {each.name: in_url(each.name, usual[each.name]) for each in operation.path_parameters}
    query = {each.name: usual[each.name] for each in operation.query if each.is_required}
    media_type = next((body.media_type for body in operation.body), None)
    empty = {None: NOT_SET, "application/json": {}}.get(media_type, b"")
    return Parts(in_path, query, {}, given.get("body", empty), media_type)


def give_meaning(rng, name, value, meanings):
    """Replaces some strings, at any depth. The keys of the dialect's batches are paths."""
    if isinstance(value, list):
        return [give_meaning(rng, name, item, meanings) for item in value]
    if isinstance(value, dict):
        return {
            give_meaning(rng, "path" if name == "batch" else None, key, meanings): (
                give_meaning(rng, key, item, meanings)
            )
            for key, item in value.items()
        }
    if isinstance(value, str) and name in meanings and rng.random() < 0.5:
        # The root is read-only, so a generated name needs a folder.
        below = [f"{scene.FOLDER}/{value}"] * 4 if meanings[name] is scene.PATHS else []
        return rng.choice([*meanings[name], *below])
    return value


def cross(rng, operation, generated, ids):
    """The plain request with some of the generated values, and some that name what exists."""
    base = plain(operation, ids)
    meanings = {**scene.MEANINGFUL, "id": ids, "name": ids}

    def mix(usual, other, name=None):
        if isinstance(usual, dict) and isinstance(other, dict):
            # About two, or one of them would nearly always be refused.
            share = min(0.7, 2 / (len(other) or 1))
            mixed = usual | {key: value for key, value in other.items() if rng.random() < share}
        else:
            mixed = other if type(usual) is type(other) and rng.random() < 0.5 else usual
        return give_meaning(rng, name, mixed, meanings)

    in_path = {
        name: in_url(name, rng.choice(meanings[name]))
        if name in meanings and rng.random() < 0.5
        else value
        for name, value in base.path_parameters.items()
    }
    if in_path.get("path") == base.path_parameters.get("path", "") and rng.random() < 0.3:
        in_path["path"] = f"{in_url('path', scene.FOLDER)}/{generated.path_parameters['path']}"
    if "uid" in in_path:
        in_path["uid"] = rng.choice([0, 1000, 1234])
    is_batch = isinstance(base.body, dict) and any(key.startswith("/") for key in base.body)
    body = mix(base.body, generated.body, "batch" if is_batch else None)
    query, headers = mix(base.query, generated.query), mix({}, generated.headers)
    return Parts(in_path, query, headers, body, base.media_type)


def is_long(value):
    """Values that the daemon must refuse stay as they are."""
    text = str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
    return text.isascii() and text.isdigit() and LONGEST_MS < int(text) < 2**53


def bound(operation, parts):
    """Cuts waits and commands short. /v1/processes does not wait, so it gets the long times."""
    query, body = dict(parts.query), parts.body
    waits = query.get("wait_ms")
    if any(map(is_long, waits if isinstance(waits, list) else [waits])):
        query["wait_ms"] = LONGEST_MS
    field = TIMEOUTS.get(name_of(operation))
    if field and isinstance(body, dict):
        body = dict(body)
        if body.get(field) in (None, 0) or is_long(body[field]):
            body[field] = 10 * LONGEST_MS
        if is_long(body.get("kill_grace_ms")):
            body["kill_grace_ms"] = LONGEST_MS
    return dataclasses.replace(parts, query=query, body=body)
