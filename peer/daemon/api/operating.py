"""The /v1 routes with which an operator inspects and steers the model."""

import asyncio

from aiohttp import web

from peer.daemon.api import body
from peer.daemon.api.controls import Controls
from peer.daemon.api.service import Service, describe
from peer.daemon.listener import Refusal, json_response, read_body
from peer.daemon.parts import PeerParts
from peer.daemon.sites import list_sites
from peer.learning.model import Model
from peer.learning.modelfile import dump_model
from peer.schema.names import show

SMALL_BODY = 2**14  # bytes
IMPORTANCE_ROWS = 2_000


async def _read_ids(request: web.BaseRequest) -> list[str | int]:
    sent = body.decode(await read_body(request, body.MAX_BODY_BYTES), body.IdsBody)
    return body.decode_list(sent.ids, body.Id, "ids")


class Operating:
    def __init__(self, peer: PeerParts, service: Service) -> None:
        self._peer, self._service = peer, service
        self._controls = Controls(peer, service)

    async def versions(self, request: web.BaseRequest) -> web.Response:
        return json_response(self._peer.versions.listing())

    async def pin(self, request: web.BaseRequest) -> web.Response:
        version = body.decode(await read_body(request, SMALL_BODY), body.PinBody).version
        await self._controls.pin(version)
        return json_response({"pinned": version})

    async def sites(self, request: web.BaseRequest) -> web.Response:
        return json_response({"sites": list_sites(self._peer.node)})

    async def exclude(self, request: web.BaseRequest) -> web.Response:
        name = body.decode(await read_body(request, SMALL_BODY), body.SiteBody).name
        excluded = request.path.endswith("/exclude")
        return json_response({"name": await self._controls.exclude(name, excluded), "excluded": excluded})

    async def release(self, request: web.BaseRequest) -> web.Response:
        return json_response({"released": await self._controls.release()})

    async def forget(self, request: web.BaseRequest) -> web.Response:
        return json_response(await self._controls.forget(await _read_ids(request)))

    async def locate(self, request: web.BaseRequest) -> web.Response:
        return json_response({"places": await self._controls.locate(await _read_ids(request))})

    async def quality(self, request: web.BaseRequest) -> web.Response:
        return json_response(await self._peer.quality.report())

    async def events(self, request: web.BaseRequest) -> web.Response:
        return json_response({"events": self._peer.events.listing()})

    async def columns(self, request: web.BaseRequest) -> web.Response:
        from peer.learning.effects import overview

        model, quality = self._asked(request), self._peer.quality
        await quality.catch_up()
        rows = quality.alone.features[-IMPORTANCE_ROWS:].astype(float)
        columns = await asyncio.to_thread(overview, model, self._service.schema, rows)
        return json_response({"columns": columns, "model": describe(model)})

    async def model(self, request: web.BaseRequest) -> web.Response:
        form = request.query.get("format", "json")
        if form not in ("json", "onnx"):
            raise Refusal(400, f"the format is json or onnx, not {show(form)}")
        model = self._asked(request)
        if form == "json":
            return web.Response(body=dump_model(model, self._service.schema), content_type="application/json")
        return web.Response(body=await asyncio.to_thread(self._onnx, model))

    def _asked(self, request: web.BaseRequest) -> Model:
        return self._service.model(version=request.query.get("version"))

    def _onnx(self, model: Model) -> bytes:
        try:
            from peer.learning.onnx_export import to_onnx

            return to_onnx(model, self._service.schema)
        except ModuleNotFoundError:
            raise Refusal(
                501, "this peer lacks the package onnx; use `driftpeer export --format onnx`"
            ) from None
        except ValueError as error:
            raise Refusal(422, str(error)) from None
