"""A run of rows in time order, with what decides how its two sides may be compared."""

from typing import NamedTuple

import numpy as np

from peer.learning.model import Floats, Labels
from peer.scan.bayes import Cells, Classes

FAR = 8.0  # times a target's mean distance from its median


class Window(NamedTuple):
    cells: Cells
    labels: Classes
    targets: Floats | None = None  # if the classes are a target's quartiles
    slots: Labels | None = None  # each row's place in the week or the day, if the rule follows that

    def part(self, start: int, stop: int) -> "Window":
        return Window._make(None if own is None else own[start:stop] for own in self)

    def target_jumps(self, earlier: Labels, later: Labels) -> bool:
        """Whether the target lies far out of its range in some of these rows, as in another unit."""
        if self.targets is None:
            return False
        sides = self.targets[earlier], self.targets[later]
        return any(
            np.abs(other - (middle := np.median(own))).mean() > FAR * np.abs(own - middle).mean()
            for own, other in (sides, sides[::-1])
        )

    def matched_labels(self, row: int) -> Classes:
        """Only of as many rows in each slot before `row` as from there on: those nearest to it."""
        if self.slots is None:
            return self.labels
        matched, labelled = np.full_like(self.labels, -1), np.flatnonzero(self.labels >= 0)
        sides = labelled[labelled < row][::-1], labelled[labelled >= row]
        counts = [np.bincount(self.slots[side], minlength=self.slots.max() + 1) for side in sides]
        for side, own in zip(sides, counts, strict=True):
            by_slot = side[self.slots[side].argsort(kind="stable")]
            ranks = np.arange(len(side)) - (own.cumsum() - own).repeat(own)
            kept = by_slot[ranks < np.minimum(*counts).repeat(own)]
            matched[kept] = self.labels[kept]
        return matched
