"""The /v1 routes."""

from collections.abc import Callable
from functools import cached_property
from itertools import starmap
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from peer.daemon.api import body, quick
from peer.daemon.api.access import Access, Need
from peer.daemon.api.service import ModelUnavailable, Predicted, Service, describe
from peer.daemon.listener import Refusal, answer_post, json_response, read_body
from peer.daemon.parts import PeerParts
from peer.learning.model import Floats
from peer.schema import column_rows
from peer.schema.columns import MAX_WIDTH
from peer.schema.json_objects import object_maker

T = TypeVar("T")

MAX_KEY_LENGTH = 200


class Answer(msgspec.Struct, omit_defaults=True):
    labels: list[str]
    classes: tuple[str, ...]
    probabilities: Any
    model: dict[str, Any]
    pending: int | None = None


class TargetAnswer(msgspec.Struct, omit_defaults=True):
    values: Any
    intervals: Any
    model: dict[str, Any]
    pending: int | None = None


async def array_json(
    service: Service, values: Floats, shape: Callable[[list[Any]], Any] = lambda rows: rows
) -> Any:
    """`values`, as `shape` makes them, in a form for msgspec. A large array is written out in slices."""
    if values.size <= 4096:
        return shape(values.tolist())
    step = max(len(values) * 4096 // values.size, 1)
    parts = []
    for at in range(0, len(values), step):
        await service.make_way()
        parts.append(msgspec.json.encode(shape(values[at : at + step].tolist()))[1:-1])
    return msgspec.Raw(b"[%b]" % b",".join(parts))


class V1:
    def __init__(self, peer: PeerParts, service: Service, access: Access) -> None:
        self._peer, self._service, self._access = peer, service, access

    @cached_property
    def _quick(self) -> quick.Quick | None:
        try:
            return quick.Quick(self._peer.encoder)
        except ValueError:
            return None

    async def predict(self, request: web.BaseRequest) -> web.StreamResponse:
        data, service = await read_body(request, body.MAX_BODY_BYTES), self._service
        if len(data) > body.SLICE_BYTES:
            await service.make_way()
        if (shortcut := self._quick) is not None:
            try:
                rows = shortcut.rows(data) if len(data) <= body.SMALL_BYTES else []
                if len(rows) == 1 and shortcut.narrow:
                    return answer_post(request, self._answer_one(shortcut, rows[0]))
                slices = [rows] if rows else shortcut.slices(data)
                result = await service.predict_slices(slices, None, shortcut.features)
                return answer_post(request, await self._answer(result))
            except (ValueError, msgspec.DecodeError, ModelUnavailable):
                pass
        sent = await self._decode(data, body.PredictBody)
        ids = None
        if sent.ids:
            self._access.check(request, Need.LEARN)  # these rows will be learned from
            ids = body.decode_list(sent.ids, body.Id, "ids")
        shared = sent.model == "shared"
        result = await service.predict_slices(body.slices(sent.rows), ids, None, shared, sent.version)
        return answer_post(request, await self._answer(result))

    async def explain(self, request: web.BaseRequest) -> web.Response:
        service, row = self._service, object_maker(tuple(self._service.schema.names))
        sent = await self._decode(await read_body(request, body.MAX_BODY_BYTES), body.ExplainBody)
        result = await service.explain(body.slices(sent.rows), sent.model == "shared", sent.version)
        answer = {
            "base": result.base,
            "contributions": await array_json(
                service, result.contributions, lambda rows: list(starmap(row, rows))
            ),
        }
        if not service.schema.target:
            answer["toward"] = result.toward
        rest = msgspec.structs.asdict(await self._answer(result.prediction))
        del rest["pending"]
        return json_response(answer | rest)

    def _answer_one(self, shortcut: quick.Quick, row: Any) -> Answer | TargetAnswer:
        service = self._service
        model, classes = service.model(), service.schema.classes
        found = shortcut.one(row, model)
        service.predictions += 1
        if not classes:
            return TargetAnswer(found[:1], [found[1:]], describe(model))
        return Answer([classes[found.index(max(found))]], classes, [found], describe(model))

    async def _answer(self, result: Predicted) -> Answer | TargetAnswer:
        service, model = self._service, describe(result.model)
        if result.values is not None and result.intervals is not None:
            values, intervals = [
                await array_json(service, part) for part in (result.values, result.intervals)
            ]
            return TargetAnswer(values, intervals, model, result.pending)
        chances = await array_json(service, result.probabilities)
        return Answer(result.labels, result.classes, chances, model, result.pending)

    async def learn(self, request: web.BaseRequest) -> web.StreamResponse:
        key = request.headers.get("Idempotency-Key") or None
        if key and len(key) > MAX_KEY_LENGTH:
            raise Refusal(400, f"an Idempotency-Key has at most {MAX_KEY_LENGTH} characters")
        if request.headers.get("Content-Type") == column_rows.MEDIA_TYPE:
            most = MAX_WIDTH + 1 + len(self._service.schema.ignore)
            rows = body.decode_columns(await read_body(request, column_rows.MAX_BYTES), most)
            count, new = await self._service.learn_slices([rows], key)
        else:
            count, new = await self._learn_json(await read_body(request, body.MAX_BODY_BYTES), key)
        if new:
            return answer_post(request, {"accepted": count})
        return json_response({"accepted": count}, headers={"Idempotent-Replayed": "true"})

    async def _learn_json(self, data: bytes, key: str | None) -> tuple[int, bool]:
        if len(data) > body.SLICE_BYTES:
            await self._service.make_way()
        try:
            return await self._service.learn_slices(body.guess_slices(data), key)
        except body.Unusual:
            sent = await self._decode(data, body.LearnBody)
            ids = body.decode_list(sent.ids, body.Id, "ids") if sent.ids else None
            return await self._service.learn_slices(body.slices(sent.rows), key, ids)

    async def _decode(self, data: bytes, kind: type[T]) -> T:
        """This pass over a large body is the longest step that can't be sliced, so it gets its own turn."""
        sent = body.decode_rows_body(data, kind)
        if len(data) > body.SLICE_BYTES:
            await self._service.make_way()
        return sent

    async def label(self, request: web.BaseRequest) -> web.Response:
        sent = body.decode(await read_body(request, body.MAX_BODY_BYTES), body.LabelBody)
        ids = body.decode_list(sent.ids, body.Id, "ids")
        labels = body.decode_list(sent.labels, body.Cell, "labels")
        return json_response(await self._service.label(ids, labels))

    async def status(self, request: web.BaseRequest) -> web.Response:
        return json_response(self._peer.status())

    async def members(self, request: web.BaseRequest) -> web.Response:
        return json_response({"members": self._peer.members()})

    async def schema(self, request: web.BaseRequest) -> web.Response:
        limits = {"rows": self._service.max_rows, "body_bytes": body.MAX_BODY_BYTES}
        extra = {"fingerprint": self._service.schema.fingerprint.hex(), "limits": limits}
        return json_response(msgspec.to_builtins(self._service.schema) | extra)
