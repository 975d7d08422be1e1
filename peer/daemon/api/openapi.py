"""The OpenAPI description of /v1, with this cluster's own columns and classes."""

from functools import cache
from typing import Any

from peer.schema.columns import Column, Schema

Json = dict[str, Any]

TEXT: Json = {"type": "string"}
COUNT: Json = {"type": "integer", "minimum": 0}
SHARE: Json = {"type": ["number", "null"], "minimum": 0, "maximum": 1}
ID: Json = {"anyOf": [{"type": "string", "minLength": 1, "maxLength": 200}, {"type": "integer"}]}

REFUSALS = {
    400: "The body is not the JSON that this route takes.",
    401: "The token is missing or wrong.",
    403: "The request came from a web page on another origin, or under a foreign host name.",
    408: "The body stopped arriving.",
    409: "The Idempotency-Key was already used for other rows.",
    413: "The request is past a limit on bytes or rows.",
    415: "The Content-Encoding is neither gzip nor deflate.",
    422: "A row is wrong. Nothing was stored.",
    503: "There is no trained model yet.",
    507: "The disk is full or failing. Nothing was stored.",
}
READING = (401, 403)
POSTING = (400, 401, 403, 408, 413, 415, 422)


@cache
def version() -> str:
    from importlib import metadata  # slow to import, and most peers are never asked

    return metadata.version("driftpeer")


def _object(required: Json, optional: Json | None = None, **more: Any) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required), **more}


def _array(items: Json, **more: Any) -> Json:
    return {"type": "array", "items": items, **more}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _operation(name: str, summary: str, answer: Json, refusals: tuple[int, ...], **more: Any) -> Json:
    responses = {"200": {"description": "Done.", **_content(answer)}} | {
        str(code): {"description": REFUSALS[code], **_content(_named("Error"))} for code in refusals
    }
    return {"operationId": name, "summary": summary, "responses": responses, **more}


def _body(required: Json, optional: Json | None = None) -> Json:
    return {"required": True, **_content(_object(required, optional, additionalProperties=False))}


def _cell(column: Column) -> Json:
    if column.kind == "number":
        return {"type": ["number", "null"], "examples": [column.center]}
    if column.kind == "boolean":
        return {"type": ["boolean", "string", "number", "null"], "examples": [True]}
    return {"type": ["string", "number", "boolean", "null"], "examples": list(column.values[:3])}


def _schemas(schema: Schema) -> Json:
    anything = {"type": ["string", "number", "boolean", "null"], "description": "Not learned from."}
    cells = {column.name: _cell(column) for column in schema.columns} | dict.fromkeys(schema.ignore, anything)
    counters = ("cycles", "rows_accepted", "view_size", "messages_sent", "messages_received", "bytes_sent")
    return {
        "Class": {"type": "string", "enum": schema.classes},
        "Label": {
            "type": ["string", "number", "boolean"],
            "description": "One of the classes, in any letter case. 1 and 1.0 both name the class '1'.",
            "examples": schema.classes,
        },
        "Row": _object({}, cells | {schema.label: anything}, additionalProperties=False),
        "LabelledRow": _object({schema.label: _named("Label")}, cells, additionalProperties=False),
        "ModelAge": _object({"age": COUNT, "ttl": {"type": ["integer", "null"]}, "version": TEXT}),
        "Prediction": _object(
            {
                "labels": _array(_named("Class")),
                "classes": _array(_named("Class")),
                "probabilities": _array(_array({"type": "number", "minimum": 0, "maximum": 1})),
                "model": _named("ModelAge"),
            },
            {"pending": COUNT | {"description": "Rows kept for a late label; 0 if the disk is full."}},
        ),
        "Status": _object(
            {
                "id": TEXT,
                "method": TEXT,
                **dict.fromkeys((*counters, "drifts", "labels_scored", "pending_rows"), COUNT),
                "rejected": {"type": "object", "additionalProperties": COUNT},
                "model": {"anyOf": [_named("ModelAge"), {"type": "null"}]},
                "diagnosis": _array(TEXT),
                "network_error": SHARE,
                "live_accuracy": SHARE,
                "peers_estimate": {"type": ["integer", "null"]},
                "storage_error": {"type": ["string", "null"]},
            }
        ),
        "Schema": _object(
            {
                "label": TEXT,
                "classes": _array(TEXT),
                "columns": _array(
                    _object({"name": TEXT, "kind": {"enum": ["number", "category", "boolean"]}})
                ),
                "ignore": _array(TEXT),
                "fingerprint": TEXT,
                "limits": _object({"rows": COUNT, "body_bytes": COUNT}),
            }
        ),
        "Error": _object({"error": TEXT}, {"row": COUNT, "column": TEXT}),
    }


def document(schema: Schema, max_rows: int) -> Json:
    ids = _array(ID, maxItems=max_rows, uniqueItems=True)
    token: Json = {"security": [{"token": []}]}
    key = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": 200}}
    member = _object({"id": TEXT, "address": TEXT, "age": {"type": "number"}})
    posts = {
        "/v1/predict": _operation(
            "predict",
            "Predict rows. With one id per row, and the token, keep them for a late label.",
            _named("Prediction"),
            (*POSTING, 503, 507),
            requestBody=_body(
                {"rows": _array(_named("Row"), maxItems=max_rows)},
                {"ids": ids, "model": {"enum": ["site", "shared"]}},
            ),
        ),
        "/v1/learn": _operation(
            "learn",
            "Store labelled rows, all or none. A repeat with the same Idempotency-Key counts once.",
            _object({"accepted": COUNT}),
            (*POSTING, 409, 507),
            requestBody=_body({"rows": _array(_named("LabelledRow"), maxItems=max_rows)}),
            parameters=[key],
            **token,
        ),
        "/v1/label": _operation(
            "label",
            "Give one label per id, for rows that were predicted earlier.",
            _object({"accepted": COUNT, "unknown": _array(ID), "live_accuracy": SHARE}),
            (*POSTING, 507),
            requestBody=_body({"ids": ids, "labels": _array(_named("Label"), maxItems=max_rows)}),
            **token,
        ),
        "/v1/sites/release": _operation(
            "release",
            "Share this site's held rows after all.",
            _object({"released": COUNT}),
            (*READING, 507),
            **token,
        ),
    }
    gets = {
        "/v1/status": _operation("status", "Counters and problems.", _named("Status"), READING),
        "/v1/members": _operation("members", "The view.", _object({"members": _array(member)}), READING),
        "/v1/model": _operation(
            "model", "The serving model, as a model file.", _object({}), (*READING, 503), **token
        ),
        "/v1/schema": _operation("schema", "Columns, classes and limits.", _named("Schema"), READING),
        "/healthz": _operation("live", "Alive.", _object({"live": {"const": True}}), (), security=[]),
        "/readyz": _operation("ready", "Serving.", _object({"ready": {"const": True}}), (503,), security=[]),
        "/startupz": _operation(
            "started",
            "Serving, or no longer expecting a model from another peer.",
            _object({"started": {"const": True}}),
            (503,),
            security=[],
        ),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "driftpeer", "version": version()},
        "paths": {path: {"post": post} for path, post in posts.items()}
        | {path: {"get": get} for path, get in gets.items()},
        "security": [{}, {"token": []}],  # most reading needs no token on loopback
        "components": {
            "schemas": _schemas(schema),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
