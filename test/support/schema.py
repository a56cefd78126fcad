"""Checks real replies against the OpenAPI file."""

import functools
import json
import re
from pathlib import Path

from jsonschema import Draft202012Validator

ROOT = Path(__file__).resolve().parents[2]
OPENAPI = json.loads((ROOT / "src/api/v1/openapi.json").read_text())
ANY_ROUTE = {"responses": {"default": {"$ref": "#/components/responses/Error"}}}


def operation(method, path):
    for pattern, methods in OPENAPI["paths"].items():
        regex = re.sub(r"\{\w+\}", "[^/]+", pattern.replace("/{path}", "(/.*)?"))
        if re.fullmatch(regex, path) and method in methods:
            return methods[method]
    return ANY_ROUTE


def described_content(method, path, status):
    responses = operation(method.lower(), path)["responses"]
    assert status >= 400 or str(status) in responses, f"{status} is not described for {path}"
    response = responses.get(str(status), responses["default"])
    if "$ref" in response:
        response = OPENAPI["components"]["responses"][response["$ref"].rpartition("/")[2]]
    return response.get("content", {})


@functools.cache
def validator(schema_text):
    schema = json.loads(schema_text)
    # The file leaves room for later fields; here, each one must be described.
    closed = {} if schema == {"type": "object"} else {"unevaluatedProperties": False}
    return Draft202012Validator(
        {**schema, **closed, "components": OPENAPI["components"]},
        format_checker=Draft202012Validator.FORMAT_CHECKER,
    )


def check(content, content_type, value):
    validator(json.dumps(content[content_type]["schema"])).validate(value)
