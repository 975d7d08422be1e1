"""Serves the dashboard: its page, the state that it shows, and its controls."""

import errno
import random
import socket
import time
from dataclasses import asdict
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
from aiohttp import web

from peer.client import PeerError
from peer.daemon.api.access import Access, Need
from peer.daemon.listener import Refusal, json_response, read_body
from peer.testbed.controls import CONTROLS
from peer.testbed.experiment import Experiment

DEFAULT_PORT = 8480
SAMPLES_SHOWN = 360  # three minutes
WATCH_SECONDS = 5.0
MAX_BODY_BYTES = 1 << 20

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
# No other page may frame this one and steer a click on to a control.
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


class _Question(msgspec.Struct):
    peer: int
    row: dict[str, Any]


def bind(port: int | None) -> socket.socket:
    """On loopback. Without a port: the usual one, or any free one if that is taken."""
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return bind(0)
        raise OSError(
            f"cannot serve the dashboard on port {port}: {error.strerror}; set another --port"
        ) from None


class Dashboard:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        # A loopback peer's rules, with no token: only this page, or a local program.
        self._access = Access(lambda: (), "127.0.0.1", open_predict=False, open_metrics=False)
        self._files = {f"/{file.name}": file for file in files(__package__).joinpath("page").iterdir()}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path = "/index.html" if request.path == "/" else request.path
        if path == "/healthz":
            return json_response({"live": True})
        self._access.check(request, Need.PAGE if path == "/index.html" else Need.READ)
        try:
            match request.method, path.split("/")[1:]:
                case "GET", _ if path in self._files:
                    kind = _TYPES[path.rpartition(".")[2]]
                    text = self._files[path].read_text(encoding="utf-8")
                    return web.Response(text=text, content_type=kind, headers=_PAGE_HEADERS)
                case "GET", ["state"]:
                    return json_response(self._state())
                case "GET", ["example"]:
                    return json_response(self._example())
                case "GET", ["run.csv"]:
                    return web.Response(text=self._experiment.record.as_csv(), content_type="text/csv")
                case "POST", ["predict"]:
                    return json_response(await self._predict(await _read(request, _Question)))
                case "POST", ["control", name] if name in CONTROLS:
                    control = await _read(request, CONTROLS[name])
                    return json_response({"done": self._experiment.control(control)})
        except PeerError as error:
            raise Refusal(error.status or 503, str(error)) from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise Refusal(400, f"the body is not the JSON that this route takes: {error}") from None
        except ValueError as error:
            raise Refusal(400, str(error)) from None
        raise Refusal(404, f"no such route; the controls are POST /control/{{{','.join(CONTROLS)}}}")

    def _state(self) -> dict[str, Any]:
        experiment = self._experiment
        experiment.watched_until = time.monotonic() + WATCH_SECONDS
        shared, history = experiment.shared, experiment.record.latest(SAMPLES_SHOWN)
        since = history[0].seconds if history else 0.0
        return {
            "title": experiment.title,
            "warning": experiment.warning,
            "drop": shared.faults.drop,
            "delay": shared.faults.delay,
            "drifts": len(experiment.workload.drifts(experiment.cycle)),
            "history": history,
            "events": [event._asdict() for event in experiment.record.events if event.seconds >= since],
            "peers": [
                {"index": index, "state": slot.state, "side": slot.side, "pid": slot.pid}
                | {
                    "url": slot.url if slot.pid else "",
                    **msgspec.structs.asdict(experiment.observer.seen[index]),
                }
                for index, slot in shared.present().items()
            ],
        }

    def _example(self) -> dict[str, Any]:
        workload, cycle = self._experiment.workload, self._experiment.cycle
        if workload.in_order:  # it has no test set, and so no true label to show
            index, label = random.randrange(len(workload.features)), None
        else:
            at = random.randrange(len(workload.test_index))
            index, label = workload.test_index[at], workload.cells(workload.test_labels(cycle))[at]
        [row] = workload.records(np.array([index]))
        return {"row": row, "label": label, "drifts": len(workload.drifts(cycle))}

    async def _predict(self, question: _Question) -> dict[str, Any]:
        if question.peer not in self._experiment.shared.present():
            raise ValueError(f"there is no peer {question.peer}")
        prediction = await self._experiment.swarm.client(question.peer).predict([question.row])
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in asdict(prediction).items()}


async def _read(request: web.BaseRequest, kind: type[Any]) -> Any:
    return msgspec.json.decode(await read_body(request, MAX_BODY_BYTES) or b"{}", type=kind)
