"""The two forms of a request to predict or explain. Each is answered in its own form."""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any, Protocol, TypeVar

import msgspec
from aiohttp import web

from peer.daemon.api import body
from peer.daemon.api.intake import Rows
from peer.daemon.api.service import Service
from peer.daemon.listener import answer_post, read_body
from peer.learning.model import Floats
from peer.schema import column_rows
from peer.schema.column_rows import ColumnRows
from peer.schema.json_objects import object_maker

T = TypeVar("T")


class BodyForm(Protocol):
    async def read(self, request: web.BaseRequest) -> bytes: ...

    async def decode(self, data: bytes, kind: type[T]) -> T: ...

    def slices(self, rows: msgspec.Raw) -> Iterable[Rows]: ...

    def ids(self, ids: msgspec.Raw) -> list[str | int]: ...

    async def array(self, values: Floats) -> Any: ...

    async def table(self, values: Floats) -> Any:
        """`values` has a column for each of the schema's."""

    def answer(self, request: web.BaseRequest, value: Any) -> web.StreamResponse: ...


class JsonForm:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def read(self, request: web.BaseRequest) -> bytes:
        data = await read_body(request, body.MAX_BODY_BYTES)
        if len(data) > body.SLICE_BYTES:
            await self._service.make_way()
        return data

    async def decode(self, data: bytes, kind: type[T]) -> T:
        """This pass over a large body is the longest step that can't be sliced, so it gets its own turn."""
        sent = body.decode_rows_body(data, kind)
        if len(data) > body.SLICE_BYTES:
            await self._service.make_way()
        return sent

    def slices(self, rows: msgspec.Raw) -> Iterable[Rows]:
        return body.slices(rows)

    def ids(self, ids: msgspec.Raw) -> list[str | int]:
        return body.decode_list(ids, body.Id, "ids")

    async def array(self, values: Floats, shape: Callable[[list[Any]], Any] = lambda rows: rows) -> Any:
        """`values`, as `shape` makes them, in a form for msgspec. A large array is written out in slices."""
        if values.size <= 4096:
            return shape(values.tolist())
        step = max(len(values) * 4096 // values.size, 1)
        parts = []
        for at in range(0, len(values), step):
            await self._service.make_way()
            parts.append(msgspec.json.encode(shape(values[at : at + step].tolist()))[1:-1])
        return msgspec.Raw(b"[%b]" % b",".join(parts))

    async def table(self, values: Floats) -> Any:
        row = object_maker(tuple(self._service.schema.names))
        return await self.array(values, lambda rows: list(starmap(row, rows)))

    def answer(self, request: web.BaseRequest, value: Any) -> web.StreamResponse:
        return answer_post(request, value)


class MsgpackForm:
    """It has the keys of the JSON. Tables go by column, and arrays as little-endian doubles."""

    def __init__(self, service: Service) -> None:
        self._schema = service.schema

    async def read(self, request: web.BaseRequest) -> bytes:
        return await read_body(request, column_rows.MAX_BYTES)

    async def decode(self, data: bytes, kind: type[T]) -> T:
        return body.decode_msgpack(data, kind, "the body")

    def slices(self, rows: msgspec.Raw) -> Iterable[Rows]:
        return [body.decode_columns(bytes(rows), self._schema, "'rows'")]

    def ids(self, ids: msgspec.Raw) -> list[str | int]:
        return body.decode_msgpack(ids, list[body.Id], "'ids'")

    async def array(self, values: Floats) -> Any:
        return values.astype("<f8", copy=False).tobytes()

    async def table(self, values: Floats) -> Any:
        return msgspec.Raw(ColumnRows(dict(zip(self._schema.names, values.T, strict=True))).pack())

    def answer(self, request: web.BaseRequest, value: Any) -> web.StreamResponse:
        return web.Response(body=msgspec.msgpack.encode(value), content_type=column_rows.MSGPACK)
