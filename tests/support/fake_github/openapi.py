"""GitHub's published description of its REST API, as a check on both sides of an exchange."""

import re
from functools import cache

import msgspec
from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

from tests.support.tools import TOOLS

OCTOKIT = TOOLS / "npm/node_modules/@octokit"
# GitHub documents these once for the whole API, and only some operations repeat them.
ANYWHERE = {304, 401, 403, 404}
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
_FORMATS = {"uri": "https://example.test/", "date-time": "2020-01-01T00:00:00Z"}


class _Sections(msgspec.Struct):
    """Entries stay undecoded until they are used, since the file is large."""

    paths: dict[str, msgspec.Raw]
    components: dict[str, dict[str, msgspec.Raw]]


@cache
def _description():
    text = (OCTOKIT / "openapi/generated/api.github.com.json").read_bytes()
    return msgspec.json.decode(text, type=_Sections)


@cache
def _component(reference):
    section, name = reference.split("/")[2:]
    return _resolved(msgspec.json.decode(_description().components[section][name]))


def _resolved(node):
    """With references filled in, and OpenAPI's `nullable` said in JSON Schema."""
    if isinstance(node, list):
        return [_resolved(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _component(node["$ref"])
    node = {key: _resolved(value) for key, value in node.items() if key != "examples"}
    return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node


@cache
def _templates():
    """Those with the most fixed parts come first. A ref or a file's path may hold slashes."""
    patterns = {
        template: re.sub(r"\{[\w-]+\}", "[^/]+", re.sub(r"\{(ref|path)\}$", ".+", template))
        for template in _description().paths
    }
    return sorted(patterns.items(), key=lambda item: (".+" in item[1], item[0].count("{")))


@cache
def _path_item(template):
    return msgspec.json.decode(_description().paths[template])


@cache
def _operation(template, method):
    return _resolved(_path_item(template)[method])


def operation(method, path):
    for template, pattern in _templates():
        stem = template.partition("{")[0]
        fits = path.startswith(stem) and re.fullmatch(pattern, path)
        if fits and method.lower() in _path_item(template):
            return _operation(template, method.lower())
    raise AssertionError(f"GitHub describes no {method} {path}")


def _validate(value, schema):
    if found := best_match(Draft4Validator(schema).iter_errors(value)):
        raise AssertionError(f"{found.json_path}: {found.message[:300]}")


def _json_schema(holder):
    return holder.get("content", {}).get("application/json", {}).get("schema")


def check_request(described, request):
    known = {
        each["name"]: each for each in described.get("parameters", []) if each["in"] == "query"
    }
    for name, value in request.query.items():
        assert name in known, f"GitHub describes no query parameter {name!r} here"
        schema = known[name]["schema"]
        _validate(int(value) if schema.get("type") == "integer" else value, schema)
    body = described.get("requestBody", {})
    if request.body or body.get("required"):
        assert body, "GitHub describes no body here"
        _validate(request.json, _json_schema(body))
        fields = _json_schema(body).get("properties", request.json)
        assert not request.json.keys() - fields, f"unknown among {list(request.json)}"


def checked_reply(described, reply):
    """The reply's body, with the required fields that it left out filled in."""
    response = described["responses"].get(str(reply.status))
    if response is None:
        assert reply.status in ANYWHERE or "rate limit" in reply.body["message"], reply.status
        response = _component("#/components/responses/not_found")
    if isinstance(reply.body, bytes):
        assert reply.status in (204, 302, 304), f"no JSON with status {reply.status}"
        return reply.body
    if (schema := _json_schema(response)) is None:
        return reply.body
    body = _completed(reply.body, schema)
    _validate(body, schema)
    return body


def _completed(value, schema):
    if value is not None and (choices := schema.get("anyOf") or schema.get("oneOf")):
        fitting = [each for each in choices if _could_be(value, each)]
        assert fitting, f"no choice fits {value}"
        return _completed(value, fitting[-1])
    if isinstance(value, list):
        return [_completed(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    parts, fields = schema.get("allOf", [schema]), _fields(schema)
    if isinstance(others := schema.get("additionalProperties"), dict) and others:
        fields = dict.fromkeys(value, others) | fields
    assert not value.keys() - fields, f"GitHub describes no field {value.keys() - fields}"
    required = [name for part in parts for name in part.get("required", [])]
    # The labels of a pull request require a field that their description leaves out.
    blanks = {name: _blank(fields[name]) if name in fields else None for name in required}
    return blanks | {name: _completed(item, fields[name]) for name, item in value.items()}


def _could_be(value, schema):
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return any(_could_be(value, each) for each in choices)
    if isinstance(value, dict):
        fields = _fields(schema)
        kinds = fields.get("type", {}).get("enum")  # Rules differ by this, and not by their keys.
        is_of_kind = not (kinds and "type" in value) or value["type"] in kinds
        return is_of_kind and value.keys() <= fields.keys()
    return schema.get("type") != "null"


def _fields(schema):
    parts = schema.get("allOf", [schema])
    return {name: field for part in parts for name, field in part.get("properties", {}).items()}


def _blank(schema):
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _blank(choices[0])
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return _completed({}, schema)
    return _FORMATS.get(schema.get("format"), _BLANKS.get(schema.get("type")))
