"""Each call as a generator that yields requests and is sent replies, so that both clients share it."""

import hashlib
import re
import secrets
import ssl
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec
import numpy as np
from numpy.typing import NDArray

from peer.client import rows as shapes
from peer.client.answers import (
    BadRows,
    Explanation,
    Forgotten,
    Labelled,
    Member,
    NoModel,
    PeerError,
    Prediction,
    Unreachable,
    output_widths,
    read_answer,
)
from peer.client.retries import BadGateway
from peer.client.rows import Records, Rows
from peer.schema import column_rows
from peer.schema.column_rows import ColumnRows
from peer.schema.frames import as_cells
from peer.schema.ids import id_text

DEFAULT_URL = "http://127.0.0.1:8470"
HEADER_LENGTH = "Inference-Header-Content-Length"
REPLY_HEADERS = HEADER_LENGTH, "Content-Type"  # those that a `Reply` has

_URL = re.compile(r"https?://(\[[^\]\s]+\]|[^\s:/@\[]+)(:\d+)?(/[!-~]*)?")
_FEW_ROWS = 256  # every peer takes this many at once, so its limits need not be asked for
_PART_CELLS = 100_000  # of one JSON request
_PART_BYTES = 4 * 2**20
_HEADER_BYTES = 1024  # room for the JSON before a binary tensor
_PART_IDS = 2_000  # callers may count on this: an id can repeat in a later part, but not within one
_MAX_KEY = 200  # characters
_REFUSALS = (400, 409, 413, 415, 422)  # of a body

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Request:
    path: str
    body: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"


class Reply(NamedTuple):
    status: int
    body: bytes
    json_length: str | None  # where binary tensors follow the JSON
    media_type: str | None


Call = Generator[Request, Reply, T]


class _Parts(NamedTuple):
    """The rows of a call, to be sent `step` at a time."""

    rows: Records | ColumnRows
    step: int

    def by_column(self, part: slice) -> bytes | None:
        """None if the rows have no such form, or are a few dicts, which a peer reads sooner as JSON."""
        rows = self.rows[part]
        with suppress(ValueError):
            if not isinstance(rows, ColumnRows) and len(self.rows) > _FEW_ROWS:
                rows = ColumnRows.of(rows) if set(map(type, rows)) == {dict} else rows
            if isinstance(rows, ColumnRows):
                return data if len(data := rows.pack()) <= column_rows.MAX_BYTES else None
        return None

    def json(self, part: slice) -> bytes:
        try:
            return shapes.to_json(self.rows[part])
        except BadRows as error:
            error.row = None if error.row is None else part.start + error.row
            raise


class _SchemaChanged(Exception):
    """The peer has come back with another schema than the one that the rows were laid out by."""


class _Column(msgspec.Struct):
    name: str
    kind: str


class _Schema(msgspec.Struct):
    label: str
    classes: list[str]
    columns: list[_Column]
    fingerprint: str
    limits: dict[str, int]
    id: str | None = None
    time: str | None = None
    weight: str | None = None
    ignore: list[str] = []

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def others(self) -> list[str]:
        """The columns that are no features."""
        return [self.label, *self.ignore]


class Calls:
    """What the two clients have in common: everything but the socket."""

    def __init__(self, url: str, token: str | None, ca_file: str | PathLike[str] | None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.parts = urlsplit(self.url)
        if not _URL.fullmatch(self.url) or self.parts.port == 0:
            raise ValueError(f"{url!r} is not a peer's URL, such as {DEFAULT_URL}")
        self.tls = ssl.create_default_context(cafile=ca_file) if self.parts.scheme == "https" else None
        self.headers = {"Content-Type": "application/json"}
        if token is not None:
            if not re.fullmatch(r"[!-~]+", token.strip()):
                raise ValueError("that is not an API token: the peer keeps it in STATE/api.token")
            self.headers["Authorization"] = f"Bearer {token.strip()}"
        self._schema: _Schema | None = None
        self._too_large: dict[str, int] = {}  # by path, the smallest body in bytes that got a 413

    def check_gateway(self, request: Request, reply: Reply) -> Reply:
        """Raises if a proxy says that it got no answer. A peer's own 503 means that it has no model."""
        from_peer = reply.status == 503 and reply.body.startswith(b'{"error"')
        if reply.status in (502, 503, 504) and not from_peer and request.path != "/readyz":
            raise BadGateway(reply.status)
        return reply

    def unreachable(self, error: Exception) -> Unreachable:
        reason = getattr(error, "strerror", None) or str(error) or "it timed out"
        unreachable = Unreachable(f"no answer from a peer at {self.url}: {reason}")
        unreachable.status = error.status if isinstance(error, BadGateway) else None
        return unreachable

    def get(self, path: str, kind: Any = dict[str, Any]) -> Call[Any]:
        return self._read((yield Request(path)), kind)

    def members(self) -> Call[list[Member]]:
        return msgspec.convert((yield from self.get("/v1/members"))["members"], list[Member])

    def listing(self, name: str, version: str | None = None) -> Call[list[dict[str, Any]]]:
        return (yield from self.get(f"/v1/{name}{_query(version=version)}"))[name]

    def post(self, path: str, **body: Any) -> Call[dict[str, Any]]:
        return self._read((yield Request(path, shapes.encode(body))))

    def model(self, version: str | None, format: str) -> Call[bytes]:
        reply = yield Request(f"/v1/model{_query(version=version, format=format)}")
        if reply.status != 200 or format == "json":
            self._read(reply, msgspec.Raw)
        return reply.body

    def ready(self) -> Call[bool]:
        return (yield Request("/readyz")).status == 200

    def predict(self, rows: Rows, ids: Any, shared: bool, version: str | None) -> Call[Prediction]:
        records = shapes.as_records(rows)
        if records is None and ids is None and not shared and version is None:
            for _ in range(2):  # again if the peer has come back with another schema
                schema = self._schema or (yield from self._fetch_schema())
                try:
                    numeric = all(column.kind == "number" for column in schema.columns)
                    if (
                        not numeric
                        or (matrix := shapes.as_numbers(rows, schema.names, schema.others)) is None
                    ):
                        break
                    return (yield from self._predict_binary(matrix, schema))
                except _SchemaChanged:
                    pass
                except BadRows:
                    if (yield from self._fetch_schema()).fingerprint == schema.fingerprint:
                        raise
                self._schema = None
        return Prediction.of_answers(
            (yield from self._ask("/v1/predict", rows, records, ids, shared, version))
        )

    def explain(self, rows: Rows, shared: bool, version: str | None) -> Call[Explanation]:
        answers = yield from self._ask("/v1/explain", rows, shapes.as_records(rows), None, shared, version)
        return Explanation.of_answers(answers)

    def _ask(
        self, path: str, rows: Rows, records: Records | None, ids: Any, shared: bool, version: str | None
    ) -> Call[list[dict[str, Any]]]:
        which = ({"model": "shared"} if shared else {}) | ({} if version is None else {"version": version})
        parts = yield from self._parts(
            rows, records, stored=ids is not None, most=None if ids is None else _PART_IDS
        )
        ids = None if ids is None else shapes.as_list(ids, len(parts.rows), "ids")
        answers, untrained = [], []

        def body(packed: bytes, part: slice) -> dict[str, Any]:
            return {"rows": msgspec.Raw(packed)} | ({} if ids is None else {"ids": ids[part]}) | which

        def by_column(part: slice) -> Request | None:
            if (data := parts.by_column(part)) and (ids is None or set(map(type, ids[part])) <= {int, str}):
                with suppress(OverflowError):  # an id of over 64 bits
                    packed = msgspec.msgpack.encode(body(data, part))
                    return Request(path, packed, {"Content-Type": column_rows.MSGPACK})
            return None

        def request(part: slice) -> Request:
            return Request(path, shapes.encode(body(parts.json(part), part)))

        def take(reply: Reply, part: slice) -> None:
            try:
                answers.append(self._read(reply, at=part.start))
            except NoModel as error:
                if ids is None:
                    raise
                untrained.append(error)  # it holds the rows all the same, so it gets the rest too

        yield from self._post_rows(parts, by_column, request, take)
        if untrained:
            raise untrained[-1]
        return answers

    def learn(self, rows: Rows, labels: Any, key: str | None, ids: Any) -> Call[int]:
        # Every request has a key, so that one whose answer is lost can be sent again.
        prefix = quote(key) if key else secrets.token_hex(16)
        parts = yield from self._parts(
            rows, shapes.as_records(rows), stored=True, labelled=True, labels=labels
        )
        ids = None if ids is None else shapes.as_list(ids, len(parts.rows), "ids")
        accepted = 0

        def keyed(part: slice) -> dict[str, str]:
            name = f"{prefix}#{part.start}" if part.start else prefix
            return {
                "Idempotency-Key": name
                if len(name) <= _MAX_KEY
                else hashlib.sha256(name.encode()).hexdigest()
            }

        def by_column(part: slice) -> Request | None:
            if ids is None and (data := parts.by_column(part)):
                return Request("/v1/learn", data, keyed(part) | {"Content-Type": column_rows.MEDIA_TYPE})
            return None

        def request(part: slice) -> Request:
            named = b"" if ids is None else b',"ids":%b' % shapes.encode(ids[part])
            return Request("/v1/learn", b'{"rows":%b%b}' % (parts.json(part), named), keyed(part))

        def take(reply: Reply, part: slice) -> None:
            nonlocal accepted
            accepted += self._read(reply, at=part.start)["accepted"]

        try:
            yield from self._post_rows(parts, by_column, request, take)
        except PeerError as error:
            error.accepted = accepted
            raise
        return accepted

    def label(self, ids: Any, labels: Any) -> Call[Labelled]:
        ids = shapes.as_list(ids, None, "ids")
        labels = shapes.as_list(labels, len(ids), "labels")
        step = yield from self._ids_at_once(len(ids))
        if len(set(map(id_text, ids))) < len(ids):
            step = min(step, _PART_IDS)
        total = Labelled(0, [], None)

        def request(part: slice) -> Request:
            return Request("/v1/label", shapes.encode({"ids": ids[part], "labels": labels[part]}))

        def take(reply: Reply, part: slice) -> None:
            nonlocal total
            answer = self._read(reply, Labelled, part.start)
            total.unknown.extend(answer.unknown)
            total = Labelled(total.accepted + answer.accepted, total.unknown, answer.live_accuracy)

        try:
            yield from self._post(_cut(len(ids), step), request, take)
        except PeerError as error:
            error.accepted = total.accepted
            raise
        return total

    def forget(self, ids: Any) -> Call[Forgotten]:
        ids = shapes.as_list(ids, None, "ids")
        step = yield from self._ids_at_once(len(ids))
        if len(ids) > step:
            # Each request rewrites the stored batches that hold its rows, so requests should share none.
            # Unknown ids all get the key 0, and so keep their order.
            located = yield from self._post_ids("/v1/locate", ids, step, dict[str, list[int | None]])
            places = [place or 0 for answer in located for place in answer["places"]]
            ids = [ids[at] for at in np.argsort(places, kind="stable").tolist()]
        answers = yield from self._post_ids("/v1/forget", ids, step, Forgotten)
        unknown = [id for answer in answers for id in answer.unknown]
        return Forgotten(sum(answer.forgotten for answer in answers), unknown, answers[-1].warning)

    def _post_ids(self, path: str, ids: list[Any], step: int, kind: type[T]) -> Call[list[T]]:
        answers: list[T] = []
        yield from self._post(
            _cut(len(ids), step),
            lambda part: Request(path, shapes.encode({"ids": ids[part]})),
            lambda reply, part: answers.append(self._read(reply, kind, part.start)),
        )
        return answers

    def _ids_at_once(self, count: int) -> Call[int]:
        """As many as the peer takes, since it fits its model again after each request."""
        if count <= _FEW_ROWS:
            return _FEW_ROWS
        return (yield from self._fetch_schema()).limits["rows"]

    def _post_rows(
        self,
        parts: _Parts,
        by_column: Callable[[slice], Request | None],
        as_json: Callable[[slice], Request],
        take: Callable[[Reply, slice], None],
    ) -> Call[None]:
        """Refused rows go again as JSON, which has more kinds of cell and may have had their key."""
        for part in _cut(len(parts.rows), parts.step):
            if (request := by_column(part)) and (reply := (yield request)).status not in _REFUSALS:
                take(reply, part)
            else:
                yield from self._post([part], as_json, take)

    def _post(
        self, parts: list[slice], request: Callable[[slice], Request], take: Callable[[Reply, slice], None]
    ) -> Call[None]:
        """Send these parts of some rows, in order. One that is too large for the peer or a proxy is halved.

        Halving always ends in the same parts, so a repeated call has the same idempotency keys.
        """
        parts = parts[::-1]
        while parts:
            part = parts.pop()
            post, count = request(part), part.stop - part.start
            size = len(post.body or b"")
            if count <= 1 or size < self._too_large.get(post.path, _PART_BYTES):
                reply = yield post
                if reply.status != 413 or count <= 1:
                    take(reply, part)
                    continue
                self._too_large[post.path] = size
            middle = part.start + (count + 1) // 2
            parts += [slice(middle, part.stop), slice(part.start, middle)]

    def _fetch_schema(self) -> Call[_Schema]:
        schema = self._schema = yield from self.get("/v1/schema", _Schema)
        return schema

    def _parts(
        self,
        rows: Rows,
        records: Records | None,
        most: int | None = None,
        stored: bool = False,
        labelled: bool = False,
        labels: Any = None,
    ) -> Call[_Parts]:
        if records is not None and labels is None and len(records) <= _FEW_ROWS:
            return _Parts(records, _FEW_ROWS)
        schema = yield from self._fetch_schema()
        step = min(schema.limits["rows"], most or _PART_CELLS, max(1, _PART_CELLS // len(schema.columns)))
        if records is not None:
            if labels is not None:
                pairs = zip(
                    shapes.only_dicts(records), shapes.as_list(labels, len(records), "labels"), strict=True
                )
                records = [{**record, schema.label: label} for record, label in pairs]
            return _Parts(records, step)
        optional = (schema.id, schema.time, schema.weight)
        roles = shapes.present(rows, optional, schema.names + schema.others) if stored else []
        columns = shapes.as_columns(
            rows, schema.names, roles + [schema.label] * (labelled and labels is None), schema.others
        )
        count = len(columns[schema.columns[0].name])
        if labels is not None:
            columns[schema.label] = as_cells(shapes.as_list(labels, count, "labels"))
        kinds = {column.name: column.kind for column in schema.columns} | {schema.time: "date"}
        cells = {name: shapes.as_kind(column, name, kinds.get(name)) for name, column in columns.items()}
        return _Parts(ColumnRows(cells), step)

    def _predict_binary(self, matrix: NDArray[Any], schema: _Schema) -> Call[Prediction]:
        step = max(1, min(schema.limits["rows"], (_PART_BYTES - _HEADER_BYTES) // matrix[0].nbytes))
        widths = output_widths(schema.classes)
        outputs = {name: np.empty((len(matrix), width)) for name, width in widths.items()}
        model: dict[str, Any] = {}
        versions: list[str] = []

        def request(part: slice) -> Request:
            cells = matrix[part]
            tensor = {"name": "rows", "shape": cells.shape, "datatype": f"FP{8 * cells.itemsize}"}
            header = shapes.encode(
                {
                    "inputs": [tensor | {"parameters": {"binary_data_size": cells.nbytes}}],
                    "outputs": [{"name": name, "parameters": {"binary_data": True}} for name in outputs],
                }
            )
            headers = {HEADER_LENGTH: str(len(header)), "Content-Type": "application/octet-stream"}
            return Request("/v2/models/default/infer", header + cells.tobytes(), headers)

        def take(reply: Reply, part: slice) -> None:
            nonlocal model
            length = int(reply.json_length or len(reply.body))
            model = self._read(reply._replace(body=reply.body[:length]), at=part.start)["parameters"]
            if model["schema"] != schema.fingerprint:
                raise _SchemaChanged
            versions.extend([model.get("version", "")] * (part.stop - part.start))
            for output in outputs.values():
                output[part].ravel()[:] = np.frombuffer(reply.body, "<f8", output[part].size, length)
                length += output[part].nbytes

        yield from self._post(_cut(len(matrix), step), request, take)
        return Prediction.of_outputs(outputs, list(schema.classes), model, versions)

    def _read(self, reply: Reply, kind: Any = dict[str, Any], at: int = 0) -> Any:
        decode = msgspec.msgpack.decode if reply.media_type == column_rows.MSGPACK else msgspec.json.decode
        return read_answer(self.url, reply.status, partial(decode, reply.body), kind, at)


def _cut(rows: int, step: int) -> list[slice]:
    return [slice(at, min(at + step, rows)) for at in range(0, rows or 1, step)]


def _query(**values: str | None) -> str:
    given = {name: value for name, value in values.items() if value is not None}
    return f"?{urlencode(given)}" if given else ""
