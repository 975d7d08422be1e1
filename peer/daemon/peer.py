"""A whole peer: node, store, gossip and HTTP API on one event loop."""

import asyncio
import gc
import os
import random
import signal
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import structlog
import uvloop

from peer.daemon import logs
from peer.daemon.announce import AddressFile, notify_systemd
from peer.daemon.api import serve
from peer.daemon.api.controls import Controls
from peer.daemon.api.service import describe
from peer.daemon.checkpoint import Checkpoint
from peer.daemon.config import CLUSTER_FILE, Options, read_cluster
from peer.daemon.diagnosis import EXCLUDED, RowDiagnosis, diagnose_files, diagnose_gossip
from peer.daemon.events import Events
from peer.daemon.keys import KEY_FILE, read_keys
from peer.daemon.quality import QualityTracker
from peer.daemon.seeds import Seeds
from peer.daemon.store import Store
from peer.daemon.store_file import StorageError
from peer.daemon.transport import Link, Transport, clock
from peer.daemon.versions import Versions
from peer.daemon.watch import WatchedFile
from peer.daemon.worker import Worker
from peer.learning.encode import Encoder
from peer.learning.model import Floats, Labels
from peer.learning.modelfile import adapt, load_model
from peer.protocol.address import join
from peer.protocol.cluster import Cluster
from peer.protocol.envelope import Envelope
from peer.protocol.method import Provenance
from peer.protocol.node import Node

log = structlog.get_logger()

UPKEEP_EVERY = 5.0  # seconds between looks at the key and token files, and at least between snapshots
SAVE_CYCLES, SAVE_WITHIN = 20, 30.0  # a snapshot is due after this many cycles, or seconds
SAVE_BYTES_PER_SECOND = 5_000
PAUSE = 4  # cycles without a row, after which the next rows are a new load
LEAVE_WITHIN = 2.0  # seconds for the last messages to arrive


class Peer:
    """Runs while it is entered:

    async with Peer(*load_cluster(folder), Options(state)) as peer:
        await peer.api.learn(rows)
    """

    def __init__(
        self,
        cluster: Cluster,
        keys: Sequence[bytes],
        options: Options,
        wrap_transport: Callable[[Link], Link] | None = None,
    ) -> None:
        self.cluster = cluster
        self.options = options
        self.encoder = Encoder(
            cluster.schema, sparse=cluster.method == "challenger" and cluster.epsilon is None
        )
        self.cycles_missed = self._fed_at = 0
        folder = options.cluster_dir or Path()  # read only if it was given
        self._keys = WatchedFile(folder / KEY_FILE, partial(read_keys, folder), list(keys))
        self._cluster_file = WatchedFile(folder / CLUSTER_FILE, partial(read_cluster, folder), cluster)
        self._wrap_transport = wrap_transport
        self.replayed = asyncio.Event()  # set once the node has the stored rows again
        self._diagnosis: dict[str, str] = {}
        self._milestones = (False, False)  # has had a model, has had a view

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self.store = Store(self.options.state, self.options.limits)
            stack.push_async_callback(self.store.close)
            self.node = Node(self.cluster, int.from_bytes(self.store.identity), np.random.default_rng())
            self.node.advance(clock())
            self.node.method.name = self.options.name or self.store.setting("name")
            self._checkpoint = Checkpoint(self.store, self.node, self.encoder)
            self._checkpoint.restore()
            self._start_from_earlier_model()
            self.versions = Versions(self.store, self.node.method, self.cluster.schema)
            thread = ThreadPoolExecutor(1, "fit")  # for all fits, which then take turns in the same memory
            stack.callback(thread.shutdown, wait=False)
            self.quality = QualityTracker(self.store, self.node.method, self.cluster, thread)
            self.events = Events(self.store, self.node, lambda: self.quality.alone.features)
            self._checkpoint.on_replay, self.store.on_removed = self.quality.alone.add, self._unlearn
            if self.options.name:
                await self.store.put_settings({"name": self.options.name})
            await self._save()  # before any row: the method's secrets must outlive a crash
            self._started_at = clock()
            self._diagnose_rows = RowDiagnosis(
                self.node, self.store, self.options.state, self._checkpoint.unfit
            )

            self.transport = Transport(self.node, self._keys.value, self._wrap_transport)
            self._worker = Worker(self.node, self.transport, thread, self.store.editing)
            self.transport.on_message = self._worker.nudge
            await self.transport.start(self.options.gossip)
            stack.push_async_callback(self._leave)
            self.gossip_address = self.transport.address
            self._seeds = Seeds(self.options, self.transport)

            self.api = await stack.enter_async_context(serve(self))
            self.controls = Controls(self, self.api)
            self.http_address = join(*self.api.address)
            self._upkeep_due = asyncio.Event()
            for job in (self._seeds.follow(), self._learn(), self._keep_up()):
                stack.push_async_callback(_cancel, _start(job))
            self._loop = asyncio.get_running_loop()
            self._due = self._loop.time()
            self._timer = self._loop.call_at(self._due, self._tick)
            stack.callback(lambda: self._timer.cancel())
            self._announce(stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()
        log.info("stopped", cycles=self.node.cycles)

    def status(self) -> dict[str, Any]:
        """The body of `GET /v1/status`."""
        node, transport, store = self.node, self.transport, self.store
        model, report = self.versions.serving(), node.method.report()
        diagnosis = self._diagnose()
        if report.peers is not None:  # the method knows only of sites with rows, and of some that have left
            full = len(node.view) == self.cluster.view_size
            report.peers = max(report.peers * full, len(node.view) + 1)
        return {
            "id": f"{node.identity:016x}",
            "name": node.method.name,
            "method": self.cluster.method,
            "predicts": "number" if self.cluster.schema.target else "class",
            "cycle": self.cluster.cycle,
            "uptime": round(clock() - self._started_at, 3),
            "gossip_address": node.address or self.gossip_address,
            "seeds": list(self.options.join),
            "keys": [name.hex() for name in transport.envelope.keys],
            "cycles": node.cycles,
            "cycles_missed": self.cycles_missed,
            "rows_accepted": store.rows_accepted,
            "rows_skipped": 0,
            "rows_waiting": report.waiting,
            "rows_held": report.held,
            "view_size": len(node.view),
            "messages_sent": node.messages_sent,
            "messages_sent_by_http": transport.sent_by_http,
            "messages_unsent": transport.unsent,
            "messages_received": node.messages_received,
            "bytes_sent": transport.bytes_sent,
            "bytes_received": transport.bytes_received,
            "rejected": dict(node.rejected),
            "model": None if model is None else describe(model),
            "model_functions": None if model is None else model.feature_map.size,
            "pinned": self.versions.pinned_version,
            "report": asdict(report),
            "network_error": report.error,
            "drifts": report.drifts,
            "peers_estimate": report.peers,
            "live_accuracy": store.live_accuracy,
            "labels_scored": store.labels_scored,
            "pending_rows": store.pending.count,
            "pending_dropped": store.pending.dropped,
            "storage_error": store.failure,
            "diagnosis": list(diagnosis.values()),
            "diagnosis_codes": list(diagnosis),
        }

    def members(self) -> list[dict[str, Any]]:
        """The peers in view; `age` is in cycles."""
        return [
            {"id": f"{identity:016x}", "address": address, "age": round(age, 1)}
            for identity, address, age in self.node.view.members(clock())
        ]

    def reload(self) -> None:
        """Take up changed tokens and keys. A file that has become unusable is a diagnosis."""
        if self.store.tokens.reload():
            log.info("API tokens changed", count=len(self.store.tokens.value))
        if self.options.cluster_dir is None:
            return
        self._cluster_file.reload()  # only to check it: its settings apply from the next start
        if self._keys.reload():
            self.transport.envelope = Envelope(self.cluster, self._keys.value)
            log.info("keys changed", keys=[name.hex() for name in self.transport.envelope.keys])

    def observe(self, features: Floats, labels: Labels, provenance: Provenance) -> None:
        """Take rows that have just been stored."""
        if self.node.cycles - self._fed_at > PAUSE:
            self.versions.note()  # the one to go back to, should these rows be wrong
        self._fed_at = self.node.cycles
        if self.replayed.is_set():
            self.quality.take(features, labels, provenance)
        self._checkpoint.observe(features, labels, provenance)
        self._worker.nudge()

    async def commit(self) -> None:
        """Act on a change to the method, and store it."""
        self._worker.wake()
        await self._checkpoint.save()
        await self.events.save()

    def _unlearn(self, numbers: Labels, successors: list[int]) -> None:
        self._checkpoint.forget(numbers)
        self.quality.forget(numbers, successors)
        self._worker.wake()

    async def _learn(self) -> None:
        await self._checkpoint.replay()
        self.replayed.set()
        await self._worker.run()

    def _start_from_earlier_model(self) -> None:
        if (path := self.options.model) is None or self._checkpoint.upgraded:
            # The paper's methods start afresh: a model that they start from never makes way.
            if self._checkpoint.earlier_model is not None and self.cluster.method == "challenger":
                self.node.method.start_from(self._checkpoint.earlier_model)
            return
        try:
            model, schema = load_model(path.read_bytes())
            model = adapt(model, schema, self.cluster.schema)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        if self.node.model is None:
            self.node.method.start_from(model)
        else:  # or a flag left in a unit file would undo the learning at every restart
            log.info("the state folder has a model, so the model file is not used", file=str(path))

    def _announce(self, stack: AsyncExitStack) -> None:
        host, port = self.api.address
        local = join({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)
        url = f"{'https' if self.options.tls_cert else 'http'}://{local}"
        found = {"gossip": self.gossip_address, "http": self.http_address, "url": url, "pid": os.getpid()}
        self._address_file = AddressFile(self.options.state, found)
        self._address_file.publish()
        stack.callback(self._address_file.withdraw)
        log.info("started", id=f"{self.node.identity:016x}", method=self.cluster.method, **found)

    def _tick(self) -> None:
        loop, cycle, node = self._loop, self.cluster.cycle, self.node
        missed = max(int((loop.time() - self._due) / cycle), 0)  # after a pause, do not catch up
        self.cycles_missed += missed
        # Peers that start together must not stay in step, so the first cycle has a random length.
        self._due += cycle * (missed + 1 if node.cycles else 0.5 + random.SystemRandom().random())
        self._timer = loop.call_at(self._due, self._tick)

        for address, packet in node.tick(clock()):
            self.transport.link.send(address, packet)
        if not node.method.due:
            return
        self._worker.wake()
        self.events.watch(clock())
        if self._milestones != (True, True):
            milestones = (node.model is not None, self._milestones[1] or bool(node.view))
            if milestones != self._milestones:
                self._milestones = milestones
                self._upkeep_due.set()

    async def _keep_up(self) -> None:
        saved_at, save_every = clock(), min(SAVE_CYCLES * self.cluster.cycle, SAVE_WITHIN)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(UPKEEP_EVERY):
                    await self._upkeep_due.wait()
            save = self._upkeep_due.is_set() or clock() - saved_at >= save_every
            self._upkeep_due.clear()
            try:
                self._address_file.publish()
                self.reload()
                self._log_diagnosis()
                self.versions.note()
                if save:
                    saved_at = clock()
                    # A large cluster's records take a while to write, and gossip would soon bring them back.
                    saved_at += min(await self._save() / SAVE_BYTES_PER_SECOND, SAVE_WITHIN)
                with suppress(StorageError):
                    await self.store.thin(self.cluster.schema.label, self.cluster.schema.target or None)
                    await self.store.pending.expire(clock())
                    await self.quality.keep_up()
            except Exception as error:  # or the peer would serve on, and never save or read its keys again
                logs.failure("upkeep failed", error)

    def _diagnose(self) -> dict[str, str]:
        files = diagnose_files(file.error for file in (self._keys, self._cluster_file, self.store.tokens))
        excluded = {"excluded": EXCLUDED} if self.events.is_excluded() else {}
        return (
            self._diagnose_rows() | excluded | files | diagnose_gossip(self.transport, self._seeds.unresolved)
        )

    def _log_diagnosis(self) -> None:
        before, self._diagnosis = self._diagnosis, self._diagnose()
        for code in self._diagnosis.keys() - before.keys():
            log.warning(self._diagnosis[code], diagnosis=code)
        for code in before.keys() - self._diagnosis.keys():
            log.info("resolved", diagnosis=code)

    async def _save(self) -> int:
        with suppress(StorageError):  # the store logs it, and status shows it
            # Started together, they share one commit.
            return (await asyncio.gather(self._checkpoint.save(), self.versions.save(), self.events.save()))[
                0
            ]
        return 0

    async def _leave(self) -> None:
        for address, packet in self.node.leave(clock()):
            self.transport.link.send(address, packet)
        await self.transport.close(LEAVE_WITHIN)
        await self._save()
        with suppress(StorageError):
            await self.quality.save()


def _start(job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    def report(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            logs.failure("a background job failed", error)

    task = asyncio.create_task(job)
    task.add_done_callback(report)
    return task


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


def run(
    cluster: Cluster,
    keys: Sequence[bytes],
    options: Options,
    wrap_transport: Callable[[Link], Link] | None = None,
) -> None:
    """Run a peer until SIGTERM or SIGINT. SIGHUP makes it read its keys and tokens again at once."""

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        loop.add_signal_handler(signal.SIGINT, stop.set)
        loop.add_signal_handler(signal.SIGHUP, lambda: None)  # a reload must not kill a peer that is starting
        async with Peer(cluster, keys, options, wrap_transport) as peer:
            loop.add_signal_handler(signal.SIGHUP, peer.reload)
            gc.freeze()  # or a full collection would walk every import, and stall predictions
            notify_systemd("READY=1")
            await stop.wait()

    uvloop.run(main())
