"""Bind the API's port, and take each request to its route."""

import socket
import ssl
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple, NoReturn

from aiohttp import web

from peer.daemon.api import metrics
from peer.daemon.api.access import Access, Need
from peer.daemon.api.operating import Operating
from peer.daemon.api.service import ModelUnavailable, Service, TooManyRows
from peer.daemon.api.v1 import V1
from peer.daemon.api.v2 import MODEL, SERVING, V2, version_in
from peer.daemon.listener import Handler, Refusal, json_response, listen
from peer.daemon.parts import PeerParts
from peer.daemon.sites import UnknownSite
from peer.daemon.sockets import cause_of
from peer.daemon.store import KeyConflict
from peer.daemon.store_file import StorageError
from peer.daemon.versions import UnknownVersion
from peer.learning.encode import RowError
from peer.protocol.address import split

STARTUP_CYCLES = 20  # ample to be sent a model, if any peer in reach has one

_STATUSES: dict[type[Exception], int] = {
    TooManyRows: 413,
    KeyConflict: 409,
    UnknownSite: 422,
    UnknownVersion: 422,
    ModelUnavailable: 503,
}
_REFUSED: tuple[type[Exception], ...] = (Refusal, RowError, StorageError, *_STATUSES)
# These may have taken effect in part when the disk fails, and do no harm twice.
_REPEATABLE = ("/v1/forget", "/v1/sites/exclude", "/v1/sites/include", "/v1/sites/release")


class Route(NamedTuple):
    method: str
    need: Need
    handler: Handler


class Router:
    def __init__(self, peer: PeerParts, service: Service) -> None:
        self._peer, self._service = peer, service
        options = peer.options
        self._access = Access(
            lambda: peer.store.tokens.value, service.address[0], options.open_predict, options.open_metrics
        )
        self._answers: Counter[tuple[str, int]] = Counter()
        v1, v2 = V1(peer, service, self._access), V2(service, peer.encoder)
        operating = Operating(peer, service)
        self._routes = {
            "/": Route("GET", Need.PAGE, self._page),
            "/healthz": Route("GET", Need.PROBE, self._live),
            "/readyz": Route("GET", Need.PROBE, self._ready),
            "/startupz": Route("GET", Need.PROBE, self._started),
            "/metrics": Route("GET", Need.METRICS, self._metrics),
            "/openapi.json": Route("GET", Need.PREDICT, self._openapi),
            "/v1/predict": Route("POST", Need.PREDICT, v1.predict),
            "/v1/learn": Route("POST", Need.LEARN, v1.learn),
            "/v1/label": Route("POST", Need.LEARN, v1.label),
            "/v1/explain": Route("POST", Need.MODEL, v1.explain),
            "/v1/columns": Route("GET", Need.MODEL, operating.columns),
            "/v1/forget": Route("POST", Need.LEARN, operating.forget),
            "/v1/locate": Route("POST", Need.LEARN, operating.locate),
            "/v1/versions": Route("GET", Need.READ, operating.versions),
            "/v1/pin": Route("POST", Need.LEARN, operating.pin),
            "/v1/sites": Route("GET", Need.READ, operating.sites),
            "/v1/sites/exclude": Route("POST", Need.LEARN, operating.exclude),
            "/v1/sites/include": Route("POST", Need.LEARN, operating.exclude),
            "/v1/sites/release": Route("POST", Need.LEARN, operating.release),
            "/v1/quality": Route("GET", Need.READ, operating.quality),
            "/v1/events": Route("GET", Need.READ, operating.events),
            "/v1/schema": Route("GET", Need.PREDICT, v1.schema),
            "/v1/status": Route("GET", Need.READ, v1.status),
            "/v1/members": Route("GET", Need.READ, v1.members),
            "/v1/model": Route("GET", Need.MODEL, operating.model),
            "/v2": Route("GET", Need.PREDICT, v2.server),
            "/v2/health/live": Route("GET", Need.PROBE, self._live),
            "/v2/health/ready": Route("GET", Need.PROBE, v2.ready),
        }
        for model in (f"/v2/models/{MODEL}", f"/v2/models/{MODEL}/versions/{SERVING}"):
            self._routes[model] = Route("GET", Need.PREDICT, v2.metadata)
            self._routes[f"{model}/ready"] = Route("GET", Need.PREDICT, v2.ready)
            self._routes[f"{model}/infer"] = Route("POST", Need.PREDICT, v2.infer)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path
        route = self._routes.get(path)
        if route is None and (version := version_in(path)):
            path = path.replace(f"/versions/{version}", f"/versions/{SERVING}", 1)
            route = self._routes.get(path)
        if route is None:
            self._access.check(request, Need.PREDICT)
            hint = f"the only model is '{MODEL}'" if path.startswith("/v2/models/") else "see /openapi.json"
            raise Refusal(404, f"no such route; {hint}")
        status = 500
        try:
            self._access.check(request, route.need)
            if request.method != route.method and (request.method, route.method) != ("HEAD", "GET"):
                allowed = "GET, HEAD" if route.method == "GET" else route.method
                raise Refusal(405, f"{path} takes {route.method}", {"Allow": allowed})
            response = await route.handler(request)
            status = response.status
            return response
        except _REFUSED as error:
            refusal = _refusal(error, path)
            status = refusal.status
            return refusal.response()
        finally:
            self._answers[path, status] += 1

    async def _live(self, request: web.BaseRequest) -> web.Response:
        return json_response({"live": True})

    async def _ready(self, request: web.BaseRequest) -> web.Response:
        self._service.model()
        return json_response({"ready": True})

    async def _started(self, request: web.BaseRequest) -> web.Response:
        """For a rollout to wait on. `/readyz` would stall it for good where no peer has a model to give."""
        if self._peer.node.cycles < STARTUP_CYCLES:
            self._service.model()
        return json_response({"started": True})

    async def _openapi(self, request: web.BaseRequest) -> web.Response:
        from peer.daemon.api import openapi

        return json_response(openapi.document(self._service.schema, self._service.max_rows))

    async def _metrics(self, request: web.BaseRequest) -> web.Response:
        text = metrics.render(self._peer.status(), self._service.predictions, self._answers)
        return web.Response(text=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def _page(self, request: web.BaseRequest) -> web.Response:
        from peer.daemon.api import console  # here, since a peer's memory is tight and few are asked

        html = await console.render(self._peer)
        return web.Response(text=html, content_type="text/html", headers=console.headers())


def _refusal(error: Exception, path: str) -> Refusal:
    match error:
        case Refusal():
            return error
        case RowError(column=None):
            return Refusal(422, str(error), row=error.row)
        case RowError():
            return Refusal(422, str(error), row=error.row, column=error.column)
        case StorageError():
            return Refusal(
                507, f"{error}; {'send it again' if path in _REPEATABLE else 'nothing was stored'}"
            )
        case UnknownVersion() if path.startswith("/v2/"):
            return Refusal(404, str(error))
    return Refusal(_STATUSES[type(error)], str(error))


def _tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    def ask_password() -> NoReturn:
        raise OSError("the key is encrypted")

    if certificate is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, ask_password)
    except OSError as error:
        raise ValueError(
            f"cannot use {certificate} and {key} as a PEM certificate and its key: {error}"
        ) from None
    return context


@asynccontextmanager
async def serve(peer: PeerParts) -> AsyncIterator[Service]:
    tls = _tls(peer.options.tls_cert, peer.options.tls_key)
    host, port = split(peer.options.http)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        bound = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = cause_of(error)
        raise OSError(f"cannot serve the API on {peer.options.http}: {cause}; set another --http") from None
    with bound:
        service = Service(peer, bound.getsockname()[:2])
        async with listen(bound, Router(peer, service).handle, tls):
            yield service
