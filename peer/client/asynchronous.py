"""The client for asyncio programs. Its calls are those of `Client`."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from peer.client.answers import Explanation, Forgotten, Id, Labelled, Member, Prediction, Unreachable
from peer.client.calls import DEFAULT_URL, REPLY_HEADERS, Call, Calls, Reply, Request, T
from peer.client.retries import Retries
from peer.client.rows import Rows

if TYPE_CHECKING:
    import aiohttp


class AsyncClient:
    """Calls may overlap. A `session` that is passed in is used as it is, and is left open."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        timeout: float = 30.0,
        patience: float = 0.0,
        ca_file: str | PathLike[str] | None = None,
        session: "aiohttp.ClientSession | None" = None,
    ) -> None:
        self._calls = Calls(url, token, ca_file)
        self.url, self.patience = self._calls.url, patience
        self._timeout, self._session, self._shared = timeout, session, session is not None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._session and not self._shared:
            await self._session.close()
            self._session = None

    async def predict(
        self, rows: Rows, ids: Iterable[Id] | None = None, *, shared: bool = False, version: str | None = None
    ) -> Prediction:
        return await self._run(self._calls.predict(rows, ids, shared, version))

    async def learn(
        self,
        rows: Rows,
        labels: Iterable[Any] | None = None,
        key: str | None = None,
        *,
        ids: Iterable[Id] | None = None,
    ) -> int:
        return await self._run(self._calls.learn(rows, labels, key, ids))

    async def label(self, ids: Iterable[Id], labels: Iterable[Any]) -> Labelled:
        return await self._run(self._calls.label(ids, labels))

    async def explain(self, rows: Rows, *, shared: bool = False, version: str | None = None) -> Explanation:
        return await self._run(self._calls.explain(rows, shared, version))

    async def columns(self, version: str | None = None) -> list[dict[str, Any]]:
        return await self._run(self._calls.listing("columns", version))

    async def forget(self, ids: Iterable[Id]) -> Forgotten:
        return await self._run(self._calls.forget(ids))

    async def versions(self) -> dict[str, Any]:
        return await self._run(self._calls.get("/v1/versions"))

    async def pin(self, version: str | None) -> None:
        await self._run(self._calls.post("/v1/pin", version=version))

    async def unpin(self) -> None:
        await self._run(self._calls.post("/v1/pin", version=None))

    async def sites(self) -> list[dict[str, Any]]:
        return await self._run(self._calls.listing("sites"))

    async def exclude(self, name: str) -> None:
        await self._run(self._calls.post("/v1/sites/exclude", name=name))

    async def include(self, name: str) -> None:
        await self._run(self._calls.post("/v1/sites/include", name=name))

    async def release(self) -> int:
        answer = await self._run(self._calls.post("/v1/sites/release"))
        return answer["released"]

    async def quality(self) -> dict[str, Any]:
        return await self._run(self._calls.get("/v1/quality"))

    async def events(self) -> list[dict[str, Any]]:
        return await self._run(self._calls.listing("events"))

    async def status(self) -> dict[str, Any]:
        return await self._run(self._calls.get("/v1/status"))

    async def members(self) -> list[Member]:
        return await self._run(self._calls.members())

    async def schema(self) -> dict[str, Any]:
        return await self._run(self._calls.get("/v1/schema"))

    async def model(self, version: str | None = None, format: str = "json") -> bytes:
        return await self._run(self._calls.model(version, format))

    async def ready(self) -> bool:
        return await self._run(self._calls.ready())

    async def _run(self, call: Call[T]) -> T:
        try:
            request = next(call)
            while True:
                try:
                    request = call.send(await self._send(request))
                except Unreachable as error:
                    call.throw(error)
        except StopIteration as done:
            return done.value

    async def _send(self, request: Request) -> Reply:
        # Imported here, since they take longer to load than most blocking commands take to run.
        import asyncio
        import io

        import aiohttp

        self._session = self._session or aiohttp.ClientSession()
        retries = Retries(self.patience)
        while True:
            body = request.body
            try:
                async with self._session.request(
                    request.method,
                    self.url + request.path,
                    data=io.BytesIO(body) if body and len(body) > 2**20 else body,  # aiohttp streams these
                    headers=self._calls.headers | request.headers,
                    ssl=self._calls.tls or True,
                    timeout=aiohttp.ClientTimeout(self._timeout),
                    allow_redirects=False,
                ) as response:
                    reply = Reply(
                        response.status, await response.read(), *map(response.headers.get, REPLY_HEADERS)
                    )
                return self._calls.check_gateway(request, reply)
            except (OSError, aiohttp.ClientError) as error:
                if (pause := retries.pause(error)) is None:
                    raise self._calls.unreachable(error) from error
                await asyncio.sleep(pause)
