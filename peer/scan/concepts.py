"""What sets segments apart: the concept that each follows, and the columns that changed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.drift.ddm import WRONG
from peer.drift.expansion import screen
from peer.learning.capacity import FIRST_GENERATION
from peer.learning.model import Floats, Model
from peer.scan.associations import changed_features, without_strays
from peer.scan.bayes import Cells, Classes, count, score
from peer.scan.confirm import judge
from peer.scan.models import ConceptModels
from peer.scan.review import EVIDENCE
from peer.scan.sample import Sample
from peer.scan.window import Window
from peer.schema.columns import Schema

REMEMBERED = 32  # concepts that can be recognised when they come back; the one unseen for longest goes
PROBE_ROWS = 2000  # to train on, and as many to test on
DIFFERENT = 3.0  # standard errors: a larger gap between two segments makes them two concepts
NEGLIGIBLE = 0.01  # in error: so small a gap counts for nothing, however sure
UNPROVEN = 0.2  # in error: two segments that may be this far apart are not called the same
NEARER = 0.5  # a new concept resembles an earlier one that is within this share of the gap to the last
CHECKED = 3  # of the concepts that naive Bayes cannot tell from a segment, so many get a closer look
LATEST_FUNCTIONS = 256  # of the last concept's feature map, since that is the model that peers start from
NAMED_COLUMNS = 3


class _Gap(NamedTuple):
    size: float  # in error
    doubt: float  # its standard error

    @property
    def same(self) -> bool:
        return self.size < min(max(DIFFERENT * self.doubt, NEGLIGIBLE), UNPROVEN - 2 * self.doubt)


class _Probe(NamedTuple):
    """A learner trained on part of a segment, with other rows of it and its errors on them."""

    statistics: Floats
    cells: Cells
    labels: Classes
    wrong: NDArray[np.bool_]

    @classmethod
    def of(cls, sample: Sample) -> "_Probe":
        cut = min(0.5, PROBE_ROWS / max(1, len(sample)))
        cells, labels = sample.masked(cut, 2 * cut)
        statistics, test = count(cells, labels, int(labels.max(initial=0)) + 1), sample.part(0.0, cut)
        return cls(statistics, *test, _wrong(statistics, *test))

    def handicap(self, other: "_Probe") -> tuple[float, float]:
        """How much more the other's learner errs on these rows than their own, and the standard error."""
        theirs = without_strays(other.statistics, self.statistics)
        wrong, rows = _wrong(theirs, self.cells, self.labels), max(1, len(self.labels))
        mean = int(np.count_nonzero(wrong) - np.count_nonzero(self.wrong)) / rows
        return mean, math.sqrt(((np.count_nonzero(wrong != self.wrong) + 1) / rows - mean**2) / rows)

    def compare(self, other: "_Probe") -> _Gap:
        """Both handicaps, added. Within one concept they cancel, even if one learner has seen far more."""
        (there, doubt), (back, more_doubt) = self.handicap(other), other.handicap(self)
        return _Gap(there + back, math.hypot(doubt, more_doubt))


@dataclass
class _Concept:
    name: str
    sample: Sample  # of all its segments
    probe: _Probe  # of the one with the most to test on


class Concepts:
    def __init__(self, columns: list[str], models: ConceptModels | None, confirmed: bool) -> None:
        """`columns` names each feature's. If drifts are `confirmed`, no concept follows itself."""
        self._models, self._confirmed, self._columns = models, confirmed, columns
        self._remembered: list[_Concept] = []  # the latest last
        self._named = 0
        self._last: Floats | None = None

    def identify(self, sample: Sample) -> tuple[str, bool, str | None]:
        """The next segment's concept, whether it has been seen before and, if not, which one it resembles."""
        probe = _Probe.of(sample)
        gaps = [probe.compare(concept.probe) for concept in self._remembered]
        ranked = sorted(range(len(gaps)), key=lambda at: (not gaps[at].same, gaps[at].size + gaps[at].doubt))
        alike = [at for at in ranked if gaps[at].same and at < len(gaps) - self._confirmed][:CHECKED]
        same = next((at for at in alike if not _conflict(self._remembered[at].sample, sample)), None)
        returns, like = same is not None, None
        if same is not None:
            concept = self._remembered.pop(same)
            concept.sample.merge(sample)
            concept.probe = max(concept.probe, probe, key=lambda own: len(own.labels))
        else:
            # Real concepts seldom return exactly, so name one that is much nearer than the last.
            if ranked and max(gaps[ranked[0]].size / NEARER, DIFFERENT * gaps[-1].doubt) < gaps[-1].size:
                like = self._remembered[ranked[0]].name
            concept = _Concept(_letters(self._named), sample, probe)
            self._named += 1
        self._remembered.append(concept)
        if len(self._remembered) > REMEMBERED:
            self._retire(self._remembered.pop(0), functions=0)
        return concept.name, returns, like

    def changed_columns(self, statistics: Floats) -> tuple[str, ...]:
        """The columns whose association with the label differs most between the last segment and the next."""
        last, self._last = self._last, statistics
        if last is None:
            return ()
        names = (self._columns[feature] for feature in changed_features(last, statistics))
        return tuple(dict.fromkeys(names))[:NAMED_COLUMNS]

    def models(self, schema: Schema | None, classes: list[str]) -> dict[str, Model]:
        """At the end: each concept's model for `schema`. `classes` are those that the labels have indexed."""
        if schema is None or self._models is None:
            return {}
        for concept in self._remembered:
            self._retire(concept, LATEST_FUNCTIONS if concept is self._remembered[-1] else FIRST_GENERATION)
        self._remembered.clear()
        return self._models.for_schema(schema, classes)

    def _retire(self, concept: _Concept, functions: int) -> None:
        if self._models:
            self._models.fit(concept.name, concept.sample, functions)


def _conflict(one: Sample, other: Sample) -> bool:
    """Whether their rules differ in a way that naive Bayes may miss, as in a rare class."""
    sides = one.part(), other.part()
    columns = np.union1d(*(screen(*side) for side in sides))  # first, as a wide table is costly to copy
    cells = np.vstack([own.take(columns, axis=1) for own, _ in sides])
    window = Window(cells, np.concatenate([labels for _, labels in sides]))
    return judge(window, len(one)).evidence > EVIDENCE


def _wrong(statistics: Floats, cells: Cells, labels: Classes) -> NDArray[np.bool_]:
    return np.equal(score(statistics, cells, labels).correct, WRONG)


def _letters(number: int) -> str:
    """A to Z, then AA, as a spreadsheet names its columns."""
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)
