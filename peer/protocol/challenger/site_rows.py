"""A site's rows of the current concept, as the method holds them in memory."""

from collections import deque
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import msgspec
import numpy as np

from peer.learning.loss import Array, loss_for
from peer.learning.model import Floats, Labels
from peer.learning.row_buffer import RowBuffer
from peer.learning.sampling import sample
from peer.learning.sparse import Layout, Matrix, row_cells
from peer.privacy.gate import FEWEST_ROWS, Arrival, Gate
from peer.protocol.method import Provenance
from peer.schema.columns import Schema


class Bookmark(msgspec.Struct, array_like=True):
    """What a restart needs besides the stored rows, which it tells by their numbers."""

    first: int = 0  # the rows before it have gone
    screened: int = 0  # those before it have been tested for conflict
    since: float = -inf  # rows from before this time have gone,
    joined: tuple[int, float] = (0, -inf)  # but those before this number count from this time
    held: list[tuple[int, int]] = []  # runs: from, until
    forgetting: list[int] = []  # rows that the store has lost, and the buffer not yet
    forgotten: int = 0  # rows that have gone from the groups
    withheld: list[tuple[int, int]] = []  # which are not shared until `min_rows` have


@dataclass(frozen=True, slots=True)
class Selection:
    """Some rows of a buffer. Valid until rows are dropped from it."""

    all_features: Matrix
    all_labels: Array
    all_strata: Array
    all_weights: Array  # in a sample, how many rows each stands for
    all_importances: Array | None  # from the weight column
    all_numbers: Array
    places: Array
    new_weights: Array | None = None

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, part: Any) -> "Selection":
        return self._at(self.places[part], None if self.new_weights is None else self.new_weights[part])

    @property
    def features(self) -> Floats:
        rows = self.all_features  # `take` is the faster
        return rows.take(self.places, axis=0) if isinstance(rows, np.ndarray) else rows[self.places]

    @property
    def labels(self) -> Labels:
        return self.all_labels[self.places]

    @property
    def weights(self) -> Array:
        return self.all_weights[self.places] if self.new_weights is None else self.new_weights

    @property
    def numbers(self) -> Labels:
        return self.all_numbers[self.places]

    @property
    def strata(self) -> Labels:
        return self.all_strata[self.places]

    @property
    def importances(self) -> Array | None:
        return None if self.all_importances is None else self.all_importances[self.places]

    @property
    def relative_weights(self) -> Array:
        """`weights` times the importances, as multiples of their mean in these rows."""
        weights, importances = self.weights, self.importances
        if importances is None:
            return weights
        weighted = weights * importances
        return weighted / (weighted.sum() or 1) * weights.sum()

    def sample(self, size: int, salt: int = 0) -> "Selection":
        """By the buffer's weights, so take it from all of the rows and not from another sample."""
        if len(self) <= size:
            return self
        return self._at(*sample(self.all_strata, self.all_weights, self.all_numbers, size, self.places, salt))

    def thinned(self, size: int) -> "Selection":
        """At most `size` rows, evenly spaced. Their weights stay as they are."""
        return self[:: -(-len(self) // size) or 1]

    def cells(self, terms: int) -> int:
        """How many a row takes in a design of so many terms."""
        return terms - self.all_features.shape[1] + row_cells(self.all_features)

    def blocks(self, terms: int) -> list["Selection"]:
        """Parts whose designs, of so many terms, take little memory."""
        step = max(64, 2**18 // self.cells(terms))
        return [self[at : at + step] for at in range(0, len(self), step)]

    def _at(self, places: Array, weights: Array | None) -> "Selection":
        return replace(self, places=places, new_weights=weights)


class SiteRows:
    """Rows are shared, held and dropped in whole groups, which the gate forms."""

    def __init__(self, schema: Schema, gate: Gate, max_bytes: int) -> None:
        self._loss, self._weighted = loss_for(len(schema.classes)), bool(schema.weight)
        self._strata = "strata" if schema.target else "labels"  # a class is its own stratum
        self._layout = Layout(schema, sparse=gate.local is None)  # a randomised row has no zeros
        row = {
            "features": np.dtype((np.float32, (self._layout.cells,))),
            "labels": np.float32,
            self._strata: np.int16,
        }
        copies = {} if gate.local is None else {f"sent_{name}": kind for name, kind in row.items()}
        self.buffer = RowBuffer(
            max_bytes,
            **row,
            **({"importances": np.float32} if self._weighted else {}),
            weights=np.float32,
            **{"numbers": np.int64, "times": np.float64, **copies},
            slow=np.bool_,  # its request had few rows
            starts=np.bool_,  # the first row of a group
        )
        self.bookmark = Bookmark()
        self.private = 0  # the rows before this number are never shared
        self.observed = 0  # the number of the next row
        self.closed = 0  # that of the first row whose group is not complete
        self.withdrawn = 0  # shared rows that have been held, released or dropped; only ever rises
        self.shared = 0  # the site's summary covers the rows before this number
        self.urgent = False  # some of those have been held, released or forgotten since
        self._gate, self._sent = gate, "sent_" if copies else ""
        self._unmarked: list[range] = []  # the starts of complete groups
        self._expired_at = -inf
        self._slow: deque[bool] = deque(maxlen=3)  # whether the latest batches were of such requests
        self._erased = 0  # rows that were forgotten before they were shared

    def resume(self, bookmark: Bookmark) -> None:
        self.bookmark, self.observed = bookmark, bookmark.first
        self.closed = max(bookmark.first, self.private)
        bookmark.screened = max(bookmark.screened, self.closed)

    def add(self, features: Floats, labels: Labels, provenance: Provenance | None, now: float) -> None:
        count = len(labels)
        if (
            provenance is not None
            and count
            and not len(self.buffer)
            and provenance.numbers[0] > self.observed
        ):
            self.bookmark.first = int(provenance.numbers[0])  # the store has no earlier rows to give
            self.resume(self.bookmark)
        if provenance is None:
            steps = np.arange(count) if count > 1 else 0
            provenance = Provenance(self.observed + steps, now + 1e-6 * steps, [self.observed + count])  # type: ignore[arg-type]
        columns = self._columns("", features, labels)
        if self._sent and count:
            sent = self._gate.randomise(features, labels, np.atleast_1d(provenance.numbers))
            columns |= self._columns(self._sent, *sent)
        if self._weighted:
            columns["importances"] = 1.0 if provenance.importances is None else provenance.importances
        slow: Any = (count if provenance.requests is None else provenance.requests) < FEWEST_ROWS
        if provenance.requests is None:
            self._slow.append(slow)
        elif count:
            self._slow.extend(slow[provenance.numbers.searchsorted(provenance.ends[-3:]) - 1])
        self.buffer.append(
            count,
            weights=1.0 if provenance.weights is None else provenance.weights,
            numbers=provenance.numbers,
            times=provenance.times,
            slow=slow,
            starts=self._gate.min_rows == 1,
            **columns,
        )
        for end in provenance.ends:
            if starts := self._gate.group_starts(self.closed, end):
                self.closed = end
                if self._gate.min_rows > 1:
                    self._unmarked.append(starts)
        self.observed = provenance.ends[-1]
        if self.bookmark.since > -inf and count and np.min(provenance.times) < self.bookmark.since:
            self._expired_at = -inf

    def _columns(self, prefix: str, features: Floats, labels: Labels) -> dict[str, Any]:
        features, strata = self._layout.pack(features), self._loss.stratify(labels)
        return {f"{prefix}features": features, f"{prefix}labels": labels, prefix + self._strata: strata}

    def place(self, number: int) -> int:
        return int(self.buffer["numbers"].searchsorted(number))

    def select(self, start: int, end: int, *, held: bool = False, exact: bool = False) -> Selection:
        """The rows with these numbers: as they may be shared or, if `exact`, as they came."""
        first, last = self.buffer["numbers"].searchsorted((start if exact else max(start, self.private), end))
        places = np.arange(first, max(first, last), dtype=np.int32)
        for run in [] if held else self.bookmark.held + ([] if exact else self.bookmark.withheld):
            low, high = places.searchsorted(self.buffer["numbers"].searchsorted(run))
            places = np.delete(places, slice(low, high))
        buffer, prefix = self.buffer, "" if exact else self._sent
        features, labels, strata = (buffer[prefix + name] for name in ("features", "labels", self._strata))
        # Importances are not randomised, so under local privacy they stay out of what is shared.
        importances = buffer["importances"] if self._weighted and not prefix else None
        features = self._layout.unpack(features)
        return Selection(features, labels, strata, buffer["weights"], importances, buffer["numbers"], places)

    def arrival(self, rows: Selection) -> Arrival:
        # The last request of a load may be short.
        return Arrival(all(self._slow), float(self.buffer["slow"][rows.places].sum() / max(len(rows), 1)))

    def group_starts(self, first: int, last: int) -> Labels:
        """The groups between two places, as offsets from the first, which always starts one."""
        if self._unmarked:
            numbers = np.concatenate([np.arange(r.start, r.stop, r.step) for r in self._unmarked])
            places = self.buffer["numbers"].searchsorted(numbers)
            self.buffer["starts"][places[places < len(self.buffer)]] = True
            self._unmarked = []
        starts = self.buffer["starts"][first:last]
        starts[:1] = True
        return np.flatnonzero(starts)

    def shareable(self, start: int, end: int) -> int:
        """How many rows with these numbers are not held."""
        start = max(start, self.private, self.bookmark.first)
        held = sum(max(0, min(end, until) - max(start, at)) for at, until in self.bookmark.held)
        return max(0, end - start) - held

    def waiting(self, start: int, end: int) -> int:
        """How many `shareable` rows are still there. A group may lose some before it is shared."""
        return max(min(self.shareable(start, end), self.place(end) - self.place(start)), 0)

    @property
    def removed(self) -> int:
        """Rows that a model of the site's own must lose. It only ever rises."""
        return self.withdrawn + self._erased

    @property
    def held(self) -> int:
        """Held rows that are still there, as a run may have lost some. Of thinned rows it is an estimate."""
        count = 0.0
        for at, until in self.bookmark.held:
            count += float(self.buffer["weights"][self.place(at) : self.place(until)].sum(dtype=float))
            count += max(until - max(at, self.observed), 0)  # those that a restart has yet to bring
        return round(count)

    def hold(self, runs: list[tuple[int, int]]) -> None:
        before = self.shareable(0, self.shared)
        self.bookmark.held = [(max(at, self.bookmark.first), until) for at, until in runs if until > at]
        self._withdraw(abs(self.shareable(0, self.shared) - before))

    def _withdraw(self, count: int) -> None:
        self.withdrawn += count
        self.urgent |= count > 0

    def expire(self, since: float, first: int | None = None) -> None:
        """Drop the groups that are mostly from before the time `since`.

        At a new concept, `first` is given: then those with any such row go, and all from before that row.
        """
        mark, buffer = self.bookmark, self.buffer
        mark.since = max(mark.since, since)
        if (mark.since == self._expired_at and first is None) or not (closed := self.place(self.closed)):
            return
        # The rows whose group is not complete get their turn later.
        self._expired_at = (
            mark.since if self.times(slice(closed, None)).min(initial=inf) >= mark.since else -inf
        )
        numbers, starts = buffer["numbers"], self.group_starts(0, closed)
        sizes = np.diff(starts, append=closed)
        old = np.add.reduceat(self.times(slice(closed)) < mark.since, starts, dtype=np.int32)
        if first is None:
            gone = np.repeat(2 * old > sizes, sizes)
        else:
            latest = self.times(slice(self.place(first), None)).min(initial=inf)  # as its label may be late
            gone = np.repeat((old > 0) | ((numbers[starts] < first) & (self.times(starts) <= latest)), sizes)
        if not gone.any():
            return
        self.withdrawn += int(np.count_nonzero(gone[: self.place(self.shared)]))
        buffer.keep(np.append(np.flatnonzero(~gone), np.arange(closed, len(buffer))))
        mark.first = int(buffer["numbers"][0]) if len(buffer) else self.closed
        mark.screened = max(mark.screened, mark.first)
        for runs in (mark.held, mark.withheld):
            runs[:] = [(max(at, mark.first), until) for at, until in runs if until > mark.first]

    def forget(self) -> None:
        """Drop forgotten rows. Shared ones take their groups along, until enough hide each other."""
        mark, buffer = self.bookmark, self.buffer
        gone, mark.forgetting = np.array(mark.forgetting, np.int64), []
        numbers, starts = buffer["numbers"], self.group_starts(0, self.place(self.closed))
        grouped = gone[(gone >= max(mark.first, self.private)) & (gone < self.shared)]
        # A held row is in no summary, so its going hides no other's.
        mark.forgotten += sum(
            not any(at <= row < until for at, until in mark.held) for row in grouped.tolist()
        )
        self._erased += len(gone) - len(grouped)
        if mark.forgotten >= self._gate.min_rows:
            mark.forgotten, mark.withheld = 0, []
        elif len(starts):
            bounds = np.append(numbers[starts], self.closed).tolist()
            groups = np.searchsorted(bounds, grouped, "right").clip(1).tolist()
            mark.withheld = sorted({*mark.withheld, *((bounds[at - 1], bounds[at]) for at in groups)})
        self._withdraw(max(len(grouped), self._gate.min_rows) if len(grouped) else 0)
        self._keep(np.flatnonzero(~np.isin(numbers, gone)))
        mark.withheld = [run for run in mark.withheld if self.place(run[0]) < self.place(run[1])]

    def times(self, places: Any) -> Floats:
        times, (number, joined_at) = self.buffer["times"][places], self.bookmark.joined
        if number <= self.bookmark.first:
            return times
        return np.where(self.buffer["numbers"][places] < number, np.maximum(times, joined_at), times)

    def thin(self, most: float = inf) -> None:
        """Past the limit, the newest quarter stays whole, and a weighted sample stands for the rest."""
        buffer, limit = self.buffer, int(min(self.buffer.limit, most))
        if len(buffer) <= limit:
            return
        old = len(buffer) - limit // 4
        kept, weights = sample(
            buffer[self._strata][:old], buffer["weights"][:old], buffer["numbers"][:old], limit // 2
        )
        buffer["weights"][kept] = weights
        self._keep(np.append(kept, np.arange(old, len(buffer))))

    def _keep(self, places: Array) -> None:
        """Drop all other rows. The rest stay in their groups."""
        groups = np.zeros(len(self.buffer), np.int32)
        groups[self.group_starts(0, len(groups))] = 1
        self.buffer["starts"][places] = np.diff(groups.cumsum()[places], prepend=0) > 0
        self.buffer.keep(places)
