"""The /v1 routes."""

from functools import cached_property
from typing import Any

import msgspec
from aiohttp import web

from peer.daemon.api import body, quick
from peer.daemon.api.access import Access, Need
from peer.daemon.api.forms import BodyForm, JsonForm, MsgpackForm
from peer.daemon.api.service import ModelUnavailable, Predicted, Service, describe
from peer.daemon.listener import Refusal, answer_post, json_response, read_body
from peer.daemon.parts import PeerParts
from peer.schema import column_rows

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


class V1:
    def __init__(self, peer: PeerParts, service: Service, access: Access) -> None:
        self._peer, self._service, self._access = peer, service, access
        self._json, self._msgpack = JsonForm(service), MsgpackForm(service)

    @cached_property
    def _quick(self) -> quick.Quick | None:
        try:
            return quick.Quick(self._peer.encoder)
        except ValueError:
            return None

    def _form(self, request: web.BaseRequest) -> BodyForm:
        return (
            self._msgpack
            if request.headers.get("Content-Type", "").startswith(column_rows.MSGPACK)
            else self._json
        )

    async def predict(self, request: web.BaseRequest) -> web.StreamResponse:
        form, service = self._form(request), self._service
        data = await form.read(request)
        if form is self._json and (shortcut := self._quick) is not None:
            try:
                rows = shortcut.rows(data) if len(data) <= body.SMALL_BYTES else []
                if len(rows) == 1 and shortcut.narrow:
                    return answer_post(request, self._answer_one(shortcut, rows[0]))
                slices = [rows] if rows else shortcut.slices(data)
                result = await service.predict_slices(slices, None, shortcut.features)
                return answer_post(request, await self._answer(result, form))
            except (ValueError, msgspec.DecodeError, ModelUnavailable):
                pass
        sent = await form.decode(data, body.PredictBody)
        ids = None
        if sent.ids:
            self._access.check(request, Need.LEARN)  # these rows will be learned from
            ids = form.ids(sent.ids)
        shared = sent.model == "shared"
        result = await service.predict_slices(form.slices(sent.rows), ids, None, shared, sent.version)
        return form.answer(request, await self._answer(result, form))

    async def explain(self, request: web.BaseRequest) -> web.StreamResponse:
        form, service = self._form(request), self._service
        sent = await form.decode(await form.read(request), body.ExplainBody)
        result = await service.explain(form.slices(sent.rows), sent.model == "shared", sent.version)
        answer = {"base": result.base, "contributions": await form.table(result.contributions)}
        if not service.schema.target:
            answer["toward"] = result.toward
        rest = msgspec.structs.asdict(await self._answer(result.prediction, form))
        del rest["pending"]
        return form.answer(request, answer | rest)

    def _answer_one(self, shortcut: quick.Quick, row: Any) -> Answer | TargetAnswer:
        service = self._service
        model, classes = service.model(), service.schema.classes
        found = shortcut.one(row, model)
        service.predictions += 1
        if not classes:
            return TargetAnswer(found[:1], [found[1:]], describe(model))
        return Answer([classes[found.index(max(found))]], classes, [found], describe(model))

    async def _answer(self, result: Predicted, form: BodyForm) -> Answer | TargetAnswer:
        model = describe(result.model)
        if result.values is not None and result.intervals is not None:
            values, intervals = await form.array(result.values), await form.array(result.intervals)
            return TargetAnswer(values, intervals, model, result.pending)
        chances = await form.array(result.probabilities)
        return Answer(result.labels, result.classes, chances, model, result.pending)

    async def learn(self, request: web.BaseRequest) -> web.StreamResponse:
        key = request.headers.get("Idempotency-Key") or None
        if key and len(key) > MAX_KEY_LENGTH:
            raise Refusal(400, f"an Idempotency-Key has at most {MAX_KEY_LENGTH} characters")
        if request.headers.get("Content-Type") == column_rows.MEDIA_TYPE:
            data = await read_body(request, column_rows.MAX_BYTES)
            rows = body.decode_columns(data, self._service.schema, "the body")
            count, new = await self._service.learn_slices([rows], key)
        else:
            count, new = await self._learn_json(await self._json.read(request), key)
        if new:
            return answer_post(request, {"accepted": count})
        return json_response({"accepted": count}, headers={"Idempotent-Replayed": "true"})

    async def _learn_json(self, data: bytes, key: str | None) -> tuple[int, bool]:
        try:
            return await self._service.learn_slices(body.guess_slices(data), key)
        except body.Unusual:
            sent = await self._json.decode(data, body.LearnBody)
            ids = self._json.ids(sent.ids) if sent.ids else None
            return await self._service.learn_slices(body.slices(sent.rows), key, ids)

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
