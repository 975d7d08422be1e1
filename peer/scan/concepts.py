"""What sets segments apart: the concept that each follows, its model, and the columns that changed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from peer.learning.ddm import WRONG
from peer.learning.fit import fit
from peer.learning.model import Floats, Model, unsquash
from peer.learning.schema import Schema
from peer.scan.bayes import Cells, Classes, count, score, with_classes
from peer.scan.sample import Sample

REMEMBERED = 32  # concepts that can be recognised when they come back; the one unseen for longest goes
PROBE_ROWS = 2000  # to train on, and as many to test on
DIFFERENT = 3.0  # standard errors by which a segment's own learner must beat another concept's
NEGLIGIBLE = 0.01  # in error: so small a win counts for nothing, however sure
UNPROVEN = 0.2  # in error: two segments that may be this far apart are not called the same
SIGNIFICANT = 4.0  # standard errors by which a column must change to be named
NAMED_COLUMNS = 3


class _Probe(NamedTuple):
    """A learner trained on part of a segment, with other rows of it and its errors on them."""

    statistics: Floats
    cells: Cells
    labels: Classes
    wrong: Floats

    @classmethod
    def of(cls, sample: Sample) -> "_Probe":
        cut = min(0.5, PROBE_ROWS / max(1, len(sample)))
        cells, labels = sample.part(cut, 2 * cut)
        statistics, test = count(cells, labels, int(labels.max(initial=0)) + 1), sample.part(0.0, cut)
        return cls(statistics, *test, _wrong(statistics, *test))

    def handicap(self, other: "_Probe") -> tuple[float, float]:
        """How much more the other's learner errs on these rows than their own, and the standard error."""
        gaps, rows = _wrong(other.statistics, self.cells, self.labels) - self.wrong, max(1, len(self.labels))
        mean = float(gaps.sum()) / rows
        return mean, float(np.sqrt(((gaps @ gaps + 1) / rows - mean**2) / rows))

    def distance(self, other: "_Probe") -> float | None:
        """None unless both follow one concept: what the longer taught must serve for the shorter."""
        shorter, longer = sorted((self, other), key=lambda probe: len(probe.labels))
        there, doubt = shorter.handicap(longer)
        if there > max(DIFFERENT * doubt, NEGLIGIBLE):
            return None
        # A poorly taught learner is easy to match. Adding the handicap the other way cancels that out.
        back, more_doubt = longer.handicap(shorter)
        most = max(there + back, 0.0) + 2 * float(np.hypot(doubt, more_doubt))
        return most if most < UNPROVEN else None


@dataclass
class _Concept:
    name: str
    sample: Sample  # of all its segments
    probe: _Probe  # of the one with the most to test on


class Concepts:
    def __init__(self, schema: Schema, with_models: bool) -> None:
        self._with_models = with_models
        self._columns = np.repeat(schema.names, [column.width for column in schema.columns])
        self._remembered: list[_Concept] = []  # the latest last
        self._named = 0
        self._models: dict[str, Model] = {}
        self._last: Floats | None = None

    def identify(self, sample: Sample) -> tuple[str, bool]:
        """The name of the next segment's concept, and whether it has been seen before."""
        probe = _Probe.of(sample)
        distances = (probe.distance(concept.probe) for concept in self._remembered)
        matches = [(distance, index) for index, distance in enumerate(distances) if distance is not None]
        if matches:
            concept = self._remembered.pop(min(matches)[1])
            concept.sample.merge(sample)
            concept.probe = max(concept.probe, probe, key=lambda own: len(own.labels))
        else:
            concept = _Concept(_letters(self._named), sample, probe)
            self._named += 1
        self._remembered.append(concept)
        if len(self._remembered) > REMEMBERED:
            self._retire(self._remembered.pop(0))
        return concept.name, bool(matches)

    def changed_columns(self, statistics: Floats) -> tuple[str, ...]:
        """The columns whose tie to the label differs most between the last segment and the next."""
        last, self._last = self._last, statistics
        if last is None:
            return ()
        (old, old_rows), (new, new_rows) = _ties(with_classes(last, len(statistics))), _ties(statistics)
        sizes = np.abs(new - old).max(axis=0)
        clear = sizes > SIGNIFICANT * np.sqrt(1 / old_rows + 1 / new_rows)
        ranked = [feature for feature in np.argsort(-sizes, kind="stable").tolist() if clear[feature]]
        return tuple(dict.fromkeys(self._columns[ranked].tolist()))[:NAMED_COLUMNS]

    def models(self) -> dict[str, Model]:
        """Each covers the classes up to the highest that its concept has. Ends the scan."""
        while self._remembered:
            self._retire(self._remembered.pop())
        return dict(sorted(self._models.items(), key=lambda item: (len(item[0]), item[0])))

    def _retire(self, concept: _Concept) -> None:
        if self._with_models:
            cells, labels = concept.sample.part()
            classes = int(labels.max(initial=1)) + 1
            self._models[concept.name] = fit(unsquash(cells.astype(float)), labels.astype(np.intp), classes)


def _wrong(statistics: Floats, cells: Cells, labels: Classes) -> Floats:
    return (score(statistics, cells, labels).correct == WRONG).astype(float)


def _ties(statistics: Floats) -> tuple[Floats, Floats]:
    """The correlation of each feature with each class, and the cells that each feature has."""
    present, sums, squares = statistics[:, :, :-1].transpose(1, 0, 2)
    rows = np.maximum(present.sum(axis=0), 1)
    share, mean = present / rows, sums.sum(axis=0) / rows
    variances = share * (1 - share) * (squares.sum(axis=0) / rows - mean**2)
    return (sums / rows - share * mean) / np.sqrt(np.maximum(variances, 1e-12)), rows


def _letters(number: int) -> str:
    """A to Z, then AA, as a spreadsheet names its columns."""
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)
