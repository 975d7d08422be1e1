"""The OpenAPI description of /v1, with this cluster's own columns and classes."""

from functools import cache
from typing import Any, get_args

from peer.schema.columns import Column, Kind, Schema
from peer.schema.weights import MAX_WEIGHT

Json = dict[str, Any]

TEXT: Json = {"type": "string"}
COUNT: Json = {"type": "integer", "minimum": 0}
NUMBER: Json = {"type": "number"}
FLAG: Json = {"type": "boolean"}
TIME: Json = {"type": "string", "format": "date-time"}
VERSION: Json = {"type": ["string", "null"]}
FIGURE: Json = {"type": ["number", "null"]}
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
    422: "A row is wrong, or there is no such version or site. Nothing was stored.",
    501: "The peer lacks the package onnx.",
    503: "There is no trained model yet.",
    507: "The disk is full or failing. Nothing was stored.",
}
TOKEN: Json = {"security": [{"token": []}]}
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


def _prediction(outputs: Json) -> Json:
    pending = COUNT | {"description": "Rows kept for a late label; 0 if the disk is full."}
    return _object(outputs | {"model": _named("ModelAge")}, {"pending": pending})


def _for_classes(schema: Schema) -> Json:
    classes, chances = _array(_named("Class")), _array(_array({"type": "number", "minimum": 0, "maximum": 1}))
    return {
        "Class": {"type": "string", "enum": schema.classes},
        "Label": {
            "type": ["string", "number", "boolean"],
            "description": "One of the classes, in any letter case. 1 and 1.0 both name the class '1'.",
            "examples": schema.classes,
        },
        "Prediction": _prediction({"labels": classes, "classes": classes, "probabilities": chances}),
        "Quality": _object(
            {
                "rows": COUNT,
                **dict.fromkeys(("error", "auc", "average_precision"), SHARE),
                "log_loss": FIGURE,
                "recall": {"type": "object", "additionalProperties": SHARE},
            }
        ),
    }


def _for_target() -> Json:
    interval = _array(NUMBER, minItems=2, maxItems=2, description="The low and high end of a 90% interval.")
    return {
        "Label": NUMBER,
        "Prediction": _prediction({"values": _array(NUMBER), "intervals": _array(interval)}),
        "Quality": _object({"rows": COUNT, "rmse": FIGURE, "mae": FIGURE, "coverage": SHARE}),
    }


def _schemas(schema: Schema) -> Json:
    anything = {"type": ["string", "number", "boolean", "null"], "description": "Not learned from."}
    cells = {column.name: _cell(column) for column in schema.columns} | dict.fromkeys(schema.ignore, anything)
    if schema.id:
        cells[schema.id] = {"type": ["string", "integer", "null"], "description": "The row's id."}
    if schema.time:
        cells[schema.time] = {"type": ["string", "number", "null"], "description": "ISO 8601 or Unix time."}
    if schema.weight:
        cells[schema.weight] = FIGURE | {"minimum": 0, "maximum": MAX_WEIGHT, "description": "1 if missing."}
    counters = ("cycles", "rows_accepted", "view_size", "messages_sent", "messages_received", "bytes_sent")
    return {
        **(_for_target() if schema.target else _for_classes(schema)),
        "Row": _object({}, cells | {schema.label: anything}, additionalProperties=False),
        "LabelledRow": _object({schema.label: _named("Label")}, cells, additionalProperties=False),
        "ModelAge": _object({"age": COUNT, "ttl": {"type": ["integer", "null"]}, "version": TEXT}),
        "Status": _object(
            {
                "id": TEXT,
                "method": TEXT,
                "predicts": {"enum": ["class", "number"]},
                **dict.fromkeys((*counters, "drifts", "labels_scored", "pending_rows"), COUNT),
                "rejected": {"type": "object", "additionalProperties": COUNT},
                "model": {"anyOf": [_named("ModelAge"), {"type": "null"}]},
                "model_functions": {"type": ["integer", "null"], "description": "0 for a linear model."},
                "pinned": VERSION,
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
                "columns": _array(_object({"name": TEXT, "kind": {"enum": list(get_args(Kind))}})),
                "ignore": _array(TEXT),
                "fingerprint": TEXT,
                "limits": _object({"rows": COUNT, "body_bytes": COUNT}),
            },
            {
                "id": TEXT,
                "time": TEXT,
                "weight": TEXT,
                "target": _object({"center": NUMBER, "scale": NUMBER}),
            },
        ),
        "Error": _object({"error": TEXT}, {"row": COUNT, "column": TEXT}),
    }


def _controls(max_rows: int) -> Json:
    def control(name: str, summary: str, sent: Json, answer: Json) -> Json:
        return _operation(name, summary, _object(answer), (*POSTING, 507), requestBody=_body(sent), **TOKEN)

    site = {"name": TEXT}, {"name": TEXT, "excluded": FLAG}
    return {
        "/v1/forget": control(
            "forget",
            "Erase rows from the disk now, and from every site's model soon after.",
            {"ids": _array(ID, maxItems=max_rows)},
            {"forgotten": COUNT, "unknown": _array(ID)},
        ),
        "/v1/locate": control(
            "locate",
            "Where rows are stored. Many ids are forgotten fastest in the order of their places.",
            {"ids": _array(ID, maxItems=max_rows)},
            {"places": _array({"type": ["integer", "null"]})},
        ),
        "/v1/pin": control(
            "pin", "Serve this version; null unpins.", {"version": VERSION}, {"pinned": VERSION}
        ),
        "/v1/sites/exclude": control("exclude", "Take a site out of the shared model, everywhere.", *site),
        "/v1/sites/include": control("include", "Put an excluded site back.", *site),
        "/v1/sites/release": _operation(
            "release",
            "Share this site's held rows after all.",
            _object({"released": COUNT}),
            (*READING, 507),
            **TOKEN,
        ),
    }


def _inspections() -> Json:
    def listing(name: str, summary: str, entry: Json, **others: Json) -> Json:
        return _operation(name, summary, _object({name: _array(_object(entry)), **others}), READING)

    version = {"name": "version", "in": "query", "schema": TEXT}
    form = {"name": "format", "in": "query", "schema": {"enum": ["json", "onnx"]}}
    model = _operation(
        "model",
        "The serving model or an earlier version, as a model file or as ONNX.",
        _object({}),
        (400, *READING, 422, 501, 503),
        parameters=[version, form],
        **TOKEN,
    )
    model["responses"]["200"]["content"]["application/octet-stream"] = {}
    figures = _named("Quality")
    history = _array(_object({"time": TIME, "rows": COUNT}))
    curves = {"type": "object", "additionalProperties": _array(NUMBER)}
    column = _object({"name": TEXT, "importance": NUMBER, "values": _array({}), "curves": curves})
    site = {"name": TEXT, "id": TEXT, "rows": COUNT, "held": COUNT, "updated": TIME, "self": FLAG}
    return {
        "/v1/model": model,
        "/v1/columns": _operation(
            "columns",
            "Each column's importance and curve.",
            _object({"columns": _array(column), "model": _named("ModelAge")}),
            (*READING, 422, 503),
            parameters=[version],
            **TOKEN,
        ),
        "/v1/versions": listing(
            "versions",
            "The models that this peer keeps, the oldest first.",
            {"version": TEXT, "time": TIME, "age": COUNT},
            serving=VERSION,
            pinned=VERSION,
        ),
        "/v1/sites": listing(
            "sites", "The cluster's sites.", site | {"state": {"enum": ["active", "held", "excluded"]}}
        ),
        "/v1/events": listing(
            "events",
            "Drifts, held rows, pins, exclusions and erasures, the oldest first.",
            {"kind": TEXT, "time": TIME, "sites": _array(TEXT), "columns": _array(TEXT), "text": TEXT},
        ),
        "/v1/quality": _operation(
            "quality",
            "How the site's, the shared and a lone model did on rows that they had not yet learned.",
            _object({**dict.fromkeys(("site", "shared", "alone"), figures), "history": history}),
            READING,
        ),
    }


def document(schema: Schema, max_rows: int) -> Json:
    ids = _array(ID, maxItems=max_rows, uniqueItems=True)
    key = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": 200}}
    member = _object({"id": TEXT, "address": TEXT, "age": {"type": "number"}})
    which = {"model": {"enum": ["site", "shared"]}, "version": VERSION}
    explanation = _object(
        {
            "base": {"anyOf": [NUMBER, _array(NUMBER)], "description": "One per row, past two classes."},
            "contributions": _array({"type": "object", "additionalProperties": NUMBER}),
        }
        | ({} if schema.target else {"toward": _array(_named("Class"))})
    )
    posts = _controls(max_rows) | {
        "/v1/predict": _operation(
            "predict",
            "Predict rows. With one id per row, and the token, keep them for a late label.",
            _named("Prediction"),
            (*POSTING, 503, 507),
            requestBody=_body(
                {"rows": _array(_named("Row"), maxItems=max_rows)},
                {"ids": ids, **which},
            ),
        ),
        "/v1/explain": _operation(
            "explain",
            "Predict rows, and give each column's contribution to the value, or to the class in `toward`.",
            {"allOf": [_named("Prediction"), explanation]},
            (*POSTING, 503),
            requestBody=_body({"rows": _array(_named("Row"), maxItems=max_rows)}, which),
            **TOKEN,
        ),
        "/v1/learn": _operation(
            "learn",
            "Store labelled rows, all or none. A repeat with the same Idempotency-Key counts once.",
            _object({"accepted": COUNT}),
            (*POSTING, 409, 507),
            requestBody=_body(
                {"rows": _array(_named("LabelledRow"), maxItems=max_rows)},
                {"ids": _array(ID, maxItems=max_rows)},
            ),
            parameters=[key],
            **TOKEN,
        ),
        "/v1/label": _operation(
            "label",
            "Give one label per id, for rows that were predicted earlier, or to correct a stored one.",
            _object({"accepted": COUNT, "unknown": _array(ID), "live_accuracy": SHARE}),
            (*POSTING, 507),
            requestBody=_body({"ids": ids, "labels": _array(_named("Label"), maxItems=max_rows)}),
            **TOKEN,
        ),
    }
    gets = _inspections() | {
        "/v1/status": _operation("status", "Counters and problems.", _named("Status"), READING),
        "/v1/members": _operation("members", "The view.", _object({"members": _array(member)}), READING),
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
