"""The /v1 routes."""

from typing import TYPE_CHECKING, Any

import msgspec
from aiohttp import web

from peer.daemon.api import body
from peer.daemon.api.access import Access, Need
from peer.daemon.api.listener import Refusal, json_response, read_body
from peer.daemon.api.service import Service
from peer.learning.model import Floats
from peer.learning.modelfile import dump_model

if TYPE_CHECKING:
    from peer.daemon.peer import Peer

MAX_KEY_LENGTH = 200


def full_status(peer: "Peer") -> dict[str, Any]:
    store, report = peer.store, peer.node.method.report()
    return peer.status() | {
        "network_error": report.error,
        "drifts": report.drifts,
        "peers_estimate": report.peers,
        "live_accuracy": store.live_accuracy,
        "labels_scored": store.labels_scored,
        "pending_rows": store.pending_rows,
        "storage_error": store.failure,
    }


async def array_json(service: Service, values: Floats) -> Any:
    """`values` in a form for msgspec. A large array is written out in slices."""
    if values.size <= 4096:
        return values.tolist()
    step = len(values) * 4096 // values.size
    parts = []
    for at in range(0, len(values), step):
        await service.make_way()
        parts.append(msgspec.json.encode(values[at : at + step].tolist())[1:-1])
    return msgspec.Raw(b"[%b]" % b",".join(parts))


class V1:
    def __init__(self, peer: "Peer", service: Service, access: Access) -> None:
        self._peer, self._service, self._access = peer, service, access

    async def predict(self, request: web.BaseRequest) -> web.Response:
        sent = body.decode_rows_body(await read_body(request, body.MAX_BODY_BYTES), body.PredictBody)
        ids = None
        if sent.ids:
            self._access.check(request, Need.LEARN)  # these rows will be learned from
            ids = body.decode_list(sent.ids, body.Id, "ids")
        result = await self._service.predict_slices(body.slices(sent.rows), ids)
        answer = {
            "labels": result.labels,
            "classes": result.classes,
            "probabilities": await array_json(self._service, result.probabilities),
            "model": {"age": result.model.age, "ttl": result.model.ttl},
        }
        if ids is not None:
            answer["pending"] = result.pending
        return json_response(answer)

    async def learn(self, request: web.BaseRequest) -> web.Response:
        key = request.headers.get("Idempotency-Key") or None
        if key and len(key) > MAX_KEY_LENGTH:
            raise Refusal(400, f"an Idempotency-Key has at most {MAX_KEY_LENGTH} characters")
        sent = body.decode_rows_body(await read_body(request, body.MAX_BODY_BYTES), body.LearnBody)
        count, new = await self._service.learn_slices(body.slices(sent.rows), key)
        return json_response({"accepted": count}, headers=None if new else {"Idempotent-Replayed": "true"})

    async def label(self, request: web.BaseRequest) -> web.Response:
        sent = body.decode(await read_body(request, body.MAX_BODY_BYTES), body.LabelBody)
        ids = body.decode_list(sent.ids, body.Id, "ids")
        labels = body.decode_list(sent.labels, body.Cell, "labels")
        return json_response(await self._service.label(ids, labels))

    async def status(self, request: web.BaseRequest) -> web.Response:
        return json_response(full_status(self._peer))

    async def members(self, request: web.BaseRequest) -> web.Response:
        return json_response({"members": self._peer.members()})

    async def model(self, request: web.BaseRequest) -> web.Response:
        model = dump_model(self._service.model(), self._service.schema)
        return web.Response(body=model, content_type="application/json")

    async def schema(self, request: web.BaseRequest) -> web.Response:
        limits = {"rows": self._service.max_rows, "body_bytes": body.MAX_BODY_BYTES}
        extra = {"fingerprint": self._service.schema.fingerprint.hex(), "limits": limits}
        return json_response(msgspec.structs.asdict(self._service.schema) | extra)
