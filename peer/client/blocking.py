"""The client for ordinary code."""

import http.client
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from typing import Any, Self

from peer.client.answers import Explanation, Forgotten, Id, Labelled, Member, Prediction, Unreachable
from peer.client.calls import DEFAULT_URL, REPLY_HEADERS, Call, Calls, Reply, Request, T
from peer.client.retries import Retries
from peer.client.rows import Rows


class Client:
    """One kept-alive connection to a peer. Threads may share it, and take turns.

    A request that gets no answer is sent once more at once, and then again for `patience` seconds.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        timeout: float = 30.0,
        patience: float = 0.0,
        ca_file: str | PathLike[str] | None = None,
    ) -> None:
        self._calls = calls = Calls(url, token, ca_file)
        self.url, self.patience = calls.url, patience
        host = calls.parts.netloc
        self._connection = (
            http.client.HTTPSConnection(host, timeout=timeout, context=calls.tls)
            if calls.tls
            else http.client.HTTPConnection(host, timeout=timeout)
        )
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def predict(
        self, rows: Rows, ids: Iterable[Id] | None = None, *, shared: bool = False, version: str | None = None
    ) -> Prediction:
        """With `ids`, the peer holds each row until `label` gives its label.

        `shared` asks the cluster's model in place of the site's own, and `version` one that the peer keeps.
        """
        return self._run(self._calls.predict(rows, ids, shared, version))

    def learn(
        self,
        rows: Rows,
        labels: Iterable[Any] | None = None,
        key: str | None = None,
        *,
        ids: Iterable[Id] | None = None,
    ) -> int:
        """Store labelled rows durably, and return their number. A repeat with the same `key` counts once.

        A row replaces any that had its id.
        """
        return self._run(self._calls.learn(rows, labels, key, ids))

    def label(self, ids: Iterable[Id], labels: Iterable[Any]) -> Labelled:
        """Give the true labels of rows that were predicted with `ids`, or correct those of stored rows."""
        return self._run(self._calls.label(ids, labels))

    def explain(self, rows: Rows, *, shared: bool = False, version: str | None = None) -> Explanation:
        """Predict, and give each column's contribution."""
        return self._run(self._calls.explain(rows, shared, version))

    def columns(self, version: str | None = None) -> list[dict[str, Any]]:
        """Each column's importance and curve, the most important first."""
        return self._run(self._calls.listing("columns", version))

    def forget(self, ids: Iterable[Id]) -> Forgotten:
        """Erase rows from the peer's disk now, and from every site's model soon after."""
        return self._run(self._calls.forget(ids))

    def versions(self) -> dict[str, Any]:
        """The `versions` that the peer keeps, and which of them is `serving` and `pinned`."""
        return self._run(self._calls.get("/v1/versions"))

    def pin(self, version: str | None) -> None:
        """Make the peer serve this version until `unpin`."""
        self._run(self._calls.post("/v1/pin", version=version))

    def unpin(self) -> None:
        self._run(self._calls.post("/v1/pin", version=None))

    def sites(self) -> list[dict[str, Any]]:
        return self._run(self._calls.listing("sites"))

    def exclude(self, name: str) -> None:
        """Take a site out of the shared model, at every peer."""
        self._run(self._calls.post("/v1/sites/exclude", name=name))

    def include(self, name: str) -> None:
        self._run(self._calls.post("/v1/sites/include", name=name))

    def release(self) -> int:
        """Share this site's held rows after all, and return their number."""
        answer = self._run(self._calls.post("/v1/sites/release"))
        return answer["released"]

    def quality(self) -> dict[str, Any]:
        return self._run(self._calls.get("/v1/quality"))

    def events(self) -> list[dict[str, Any]]:
        return self._run(self._calls.listing("events"))

    def status(self) -> dict[str, Any]:
        return self._run(self._calls.get("/v1/status"))

    def members(self) -> list[Member]:
        return self._run(self._calls.members())

    def schema(self) -> dict[str, Any]:
        return self._run(self._calls.get("/v1/schema"))

    def model(self, version: str | None = None, format: str = "json") -> bytes:
        """The serving model or an earlier version, as a model file or in the format "onnx"."""
        return self._run(self._calls.model(version, format))

    def ready(self) -> bool:
        """Whether a trained model is serving."""
        return self._run(self._calls.ready())

    def _run(self, call: Call[T]) -> T:
        try:
            request = next(call)
            while True:
                try:
                    reply = self._send(request)
                except Unreachable as error:
                    call.throw(error)
                request = call.send(reply)
        except StopIteration as done:
            return done.value

    def _send(self, request: Request) -> Reply:
        retries = Retries(self.patience)
        while True:
            try:
                with self._lock:
                    return self._calls.check_gateway(request, self._exchange(request))
            except (OSError, http.client.HTTPException) as error:
                if (pause := retries.pause(error)) is None:
                    raise self._calls.unreachable(error) from error
                time.sleep(pause)

    def _exchange(self, request: Request) -> Reply:
        path, headers = self._calls.parts.path + request.path, self._calls.headers | request.headers
        try:
            # A proxy may answer 413 and hang up while the body is still being sent.
            with suppress(BrokenPipeError, ConnectionResetError):
                self._connection.request(request.method, path, request.body, headers)
            response = self._connection.getresponse()
            return Reply(response.status, response.read(), *map(response.getheader, REPLY_HEADERS))
        except BaseException:
            self._connection.close()  # or the next call would read this one's answer
            raise
