"""The model that a site would have had without the others."""

import asyncio
import math
import time
from concurrent.futures import Executor

from peer.learning.lone_learner import GROWTH, LoneLearner
from peer.learning.model import Model
from peer.protocol.cluster import Cluster

MAP_CELLS = 2**22  # 16 MB while it is fitted: 200 functions for 20,000 rows, and 700 for 6,000
INLINE_CELLS = 5_000  # about a millisecond of linear fitting, which a thread would only slow down
TIME_SHARE = 0.02  # the most that fits take once the window is full, when a new one adds little


class Alone(LoneLearner):
    def __init__(self, cluster: Cluster, thread: Executor) -> None:
        super().__init__(cluster.schema, 0 if cluster.linear else MAP_CELLS)
        self._thread, self._rests_until = thread, 0.0

    @property
    def room(self) -> int:
        full = self._model is not None and self._model.age == len(self.features) == self.capacity
        return int(GROWTH * self.capacity) if full and time.monotonic() < self._rests_until else super().room

    async def model(self) -> Model:
        if self._model is not None and self.room > 0:
            return self._model
        if not self._grows_map() and math.prod(self.features.shape) * max(self._classes, 2) <= INLINE_CELLS:
            return self.fitted()
        started = time.monotonic()
        self._model = await asyncio.get_running_loop().run_in_executor(self._thread, self._next_fit())
        self._rests_until = started + (time.monotonic() - started) / TIME_SHARE
        return self._model
