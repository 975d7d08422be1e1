"""The second pass, for changes that leave naive Bayes's errors as they were.

Under one rule, a fitted model's residuals are unrelated to every feature at all times. A step in their
covariance marks a suspect: the fluctuation test of Zeileis and Hornik (2007).
"""

import numpy as np

from peer.drift import mosum
from peer.drift.expansion import affordable_terms, expand, renumber, screen, standardise
from peer.learning.fit import fit
from peer.learning.model import Floats, outputs_for
from peer.scan.bayes import Cells, Classes
from peer.scan.confirm import Verdict, balanced, judge, sample_size

BINS = 64
MIN_BIN_ROWS = 4
SUSPECT = 1.0  # a loose bound on the chance of a suspect where nothing changed
NEARBY = 1024  # rows
EVIDENCE = 15.0  # nats


def review(cells: Cells, labels: Classes) -> list[Verdict]:
    """The changes of rule in these rows, in order."""
    found: list[Verdict] = []
    for start, row, stop in _suspects(cells, labels):
        start = max([start, *(change.row for change in found if change.row <= row)])
        stop = min([stop, *(change.row for change in found if change.row > row)])
        if (verdict := _judge(cells, labels, start, row, stop)).evidence > EVIDENCE:
            # Nearby rows need no thinning. If they suffice to show the change, they place it exactly.
            start, stop = max(start, verdict.row - NEARBY), min(stop, verdict.row + NEARBY)
            near = _judge(cells, labels, start, verdict.row, stop)
            found.append(near if near.evidence > EVIDENCE else verdict)
    return sorted(found, key=lambda change: change.row)


def _judge(cells: Cells, labels: Classes, start: int, row: int, stop: int) -> Verdict:
    """A suspect is placed only roughly, and misplaced rows would count against it. So it is moved first."""
    window = cells[start:stop], labels[start:stop]
    verdict = judge(*window, judge(*window, row - start).row)
    return verdict._replace(row=start + verdict.row)


def _suspects(cells: Cells, labels: Classes) -> list[tuple[int, int, int]]:
    """Rows at which the rule may have changed, each between the first row and the end of its window."""
    kept = balanced(labels, labels, sample_size(labels))
    present, classes = renumber(labels[kept])
    if len(kept) < BINS * MIN_BIN_ROWS or len(present) < 2:
        return []
    outputs, features = outputs_for(len(present)), cells.take(kept, axis=0)
    values = standardise(features[:, screen(features, classes)])
    terms = expand(values, affordable_terms(len(kept), outputs)).terms
    members = (classes == np.arange(len(present))[:, None]).T.astype(np.float32)
    # The class shares alone are a first model, which spares most histories the fit.
    if not _steps(terms, (members - members.mean(axis=0))[:, -outputs:]):
        return []
    residuals = members - fit(terms, classes, len(present)).probabilities(terms)
    edges = np.append(kept, len(labels))[np.r_[np.arange(BINS) * (len(kept) // BINS), len(kept)]].tolist()
    return [
        (edges[start], edges[step], edges[stop])
        for start, step, stop in _steps(terms, residuals[:, -outputs:])
    ]


def _steps(terms: Floats, residuals: Floats) -> list[tuple[int, int, int]]:
    """In bins."""
    size = len(terms) // BINS
    right = np.vstack((terms.T - terms.mean(axis=0)[:, None], np.ones(len(terms), terms.dtype)))
    left = residuals[: BINS * size].astype(terms.dtype).reshape(BINS, size, -1)
    right = right[:, : BINS * size].reshape(-1, BINS, size).transpose(1, 0, 2)
    sums, squares = ((right**power @ left**power).reshape(BINS, -1).astype(float) for power in (1, 2))
    series, spans = mosum.Series(np.full_like(sums, size), sums, squares), mosum.windows(BINS, 2)
    steps, variances = mosum.contrasts(*series, spans)
    scores = np.square(steps) / variances - mosum.critical_value(steps.size, SUSPECT)
    return [(spans[at, 0], step, spans[at, 2]) for at, step in mosum.strongest(series, spans, scores, [])]
