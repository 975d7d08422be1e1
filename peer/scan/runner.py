"""Where mappers run: on this machine's cores, or on a Dask cluster.

Every task is a pure function and all state stays with the reducer, so a task may run anywhere, or twice.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

MAX_MAPPERS = 1024
CONNECT_SECONDS = 15
READ_AHEAD = 12  # more tasks in hand, so that no worker idles while the reducer places a drift
THREAD_GRAIN = 50_000  # less work is done sooner than it is handed to a thread
PARSING = 8  # a file's cell takes as long to read as to score for this many classes

T = TypeVar("T")


@dataclass(frozen=True)
class Runner:
    # Apart, so that the reducer never waits for a mapper that is queued behind rows it does not need yet.
    mappers: Executor
    readers: Executor
    workers: int
    grain: float = 0  # the least work worth sending, in cells times classes
    fewest_classes: float = 0  # with fewer, readers keep the other workers busy while one maps

    def each(self, function: Callable[..., T], arguments: list[tuple[Any, ...]]) -> list[T]:
        """Run one task for each tuple of arguments, and wait for all: a barrier."""
        futures = [self.mappers.submit(function, *own) for own in arguments]
        return [future.result() for future in futures]

    def ahead(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        """The results in order, with a few tasks for each worker running ahead of the caller."""
        running: deque[Future[T]] = deque()
        lead = 0 if isinstance(self.readers, _Inline) else 2 * self.workers + READ_AHEAD
        for task in tasks:
            running.append(self.readers.submit(task))
            if len(running) > lead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _Inline(Executor):
    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(function(*arguments, **keywords))
        except ValueError as error:  # kept, so that a file's faults are reported in order
            future.set_exception(error)
        return future


class _OnDask(ThreadPoolExecutor):
    """A thread waits for each task. Dask's own executor takes no priority."""

    def __init__(self, client: Any, priority: int) -> None:
        super().__init__(MAX_MAPPERS)
        self._send = partial(client.submit, pure=False, priority=priority)

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        return super().submit(self._send(function, *arguments, **keywords).result)


@contextmanager
def local(mappers: int | None, from_file: bool = False) -> Iterator[Runner]:
    """Threads, since the parser and the compiled mappers release the GIL. Rows in memory need no parser."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(mappers or cores, cores)
    pool = _Inline if workers == 1 else partial(ThreadPoolExecutor, workers)
    with pool() as first, pool() if from_file else _Inline() as second:
        yield Runner(first, second, workers, THREAD_GRAIN, from_file * PARSING / max(workers - 1, 1))


@contextmanager
def dask(scheduler: str) -> Iterator[Runner]:
    try:
        import distributed
    except ImportError:
        raise ValueError("a scheduler needs Dask: pip install 'driftpeer[dask]'") from None
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise OSError(f"no Dask scheduler answers at {scheduler}") from None
    # The client closes first, which frees any thread that still waits for a task.
    with _OnDask(client, priority=1) as mappers, _OnDask(client, priority=0) as readers, client:
        workers = _ready_threads(client, scheduler)
        try:
            yield Runner(mappers, readers, workers)
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise OSError(f"the Dask cluster at {scheduler} gave up a task: {error}") from None


def _ready_threads(client: Any, scheduler: str) -> int:
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        raise OSError(f"the Dask cluster at {scheduler} has no workers") from None
    own = version("driftpeer")
    for worker, theirs in client.run(version, "driftpeer", on_error="return").items():
        if theirs != own and not isinstance(theirs, OSError):  # the scheduler replaces a worker that is gone
            raise OSError(f"the Dask worker at {worker} needs driftpeer {own} installed")
    return max(1, sum(client.nthreads().values()))
