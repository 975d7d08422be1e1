"""The second pass, for changes that leave naive Bayes's errors as they were.

Under one rule, a fitted model's residuals are unrelated to every feature at all times. A step in their
covariance marks a suspect: the fluctuation test of Zeileis and Hornik (2007).
"""

import numpy as np

from peer.drift import mosum
from peer.drift.expansion import affordable_terms, expand, renumber, screen, standardise
from peer.drift.jit import kernel
from peer.learning.fit import fit
from peer.learning.model import Floats, Labels, outputs_for
from peer.scan.bayes import Cells
from peer.scan.confirm import Verdict, balanced, class_totals, judge, sample_size
from peer.scan.noise import beyond_noise
from peer.scan.sample import rows_at
from peer.scan.window import Window

BINS = 64
MIN_BIN_ROWS = 4
SUSPECT = 1.0  # a loose bound on the chance of a suspect where nothing changed
NEARBY = 1024  # rows
EVIDENCE = 15.0  # nats


def review(window: Window) -> list[Verdict]:
    """The changes of rule in these rows, in order."""
    found: list[Verdict] = []
    for start, row, stop in _suspects(window):
        start = max([start, *(change.row for change in found if change.row <= row)])
        stop = min([stop, *(change.row for change in found if change.row > row)])
        if (verdict := _judge(window, start, row, stop)).evidence > EVIDENCE:
            # Nearby rows need no thinning. If they suffice to show the change, they place it exactly.
            start, stop = max(start, verdict.row - NEARBY), min(stop, verdict.row + NEARBY)
            near = _judge(window, start, verdict.row, stop)
            found.append(near if near.evidence > EVIDENCE else verdict)
    return sorted(found, key=lambda change: change.row)


def _judge(window: Window, start: int, row: int, stop: int) -> Verdict:
    """A suspect is placed only roughly, and misplaced rows would count against it. So it is moved first."""
    part = window.part(start, stop)
    verdict = beyond_noise(part, judge(part, judge(part, row - start).row), EVIDENCE)
    return verdict._replace(row=start + verdict.row)


def _suspects(window: Window) -> list[tuple[int, int, int]]:
    """Rows at which the rule may have changed, each between the first row and the end of its window."""
    cells, labels = window.cells, window.labels
    totals = class_totals(labels)
    kept = balanced(labels, totals, sample_size(totals))
    present, classes = renumber(labels[kept])
    if len(kept) < BINS * MIN_BIN_ROWS or len(present) < 2:
        return []
    outputs, features = outputs_for(len(present)), rows_at(cells, kept)
    values = standardise(features[:, screen(features, classes)])
    terms = expand(values, affordable_terms(len(kept), outputs)).terms
    members = (classes == np.arange(len(present))[-outputs:, None]).astype(np.float32)
    slots = None if window.slots is None else window.slots[kept]
    # The class shares alone are a first model, which spares most histories the fit.
    if not _steps(terms, members - members.sum(axis=1, keepdims=True) / len(kept), slots):
        return []
    residuals = members - fit(terms, classes, len(present)).probabilities(terms).T[-outputs:]
    edges = np.append(kept, len(labels))[np.r_[np.arange(BINS) * (len(kept) // BINS), len(kept)]].tolist()
    return [(edges[start], edges[step], edges[stop]) for start, step, stop in _steps(terms, residuals, slots)]


def _steps(terms: Floats, residuals: Floats, slots: Labels | None) -> list[tuple[int, int, int]]:
    """In bins. `residuals` is (outputs, rows)."""
    sums, squares = np.empty((2, BINS, (terms.shape[1] + 1) * len(residuals)))
    room = np.empty(len(terms), np.float32)
    _bin(np.ascontiguousarray(terms.T), np.ascontiguousarray(residuals, np.float32), room, sums, squares)
    if slots is not None:
        sums -= _usual_sums(terms, residuals, slots)
    series, spans = (
        mosum.Series(np.full_like(sums, len(terms) // BINS), sums, squares),
        mosum.windows(BINS, 2),
    )
    steps, variances = mosum.contrasts(series, spans)
    scores = np.square(steps) / variances - mosum.critical_value(steps.size, SUSPECT)
    return [(spans[at, 0], step, spans[at, 2]) for at, step in mosum.strongest(series, spans, scores, [])]


def _usual_sums(terms: Floats, residuals: Floats, slots: Labels) -> Floats:
    """What `_bin` would give if each row were the mean of those in its slot of the week or the day."""
    rows, binned = np.bincount(slots), slots[: len(slots) // BINS * BINS].reshape(BINS, -1)
    weights = np.array([np.bincount(own, minlength=len(rows)) for own in binned])[:, slots] / rows[slots]
    centred = np.column_stack((terms - terms.mean(axis=0), np.ones(len(terms))))
    return np.stack([(weights * own) @ centred for own in residuals], axis=2).reshape(BINS, -1)


@kernel(fastmath={"reassoc"})
def _bin(terms: Floats, residuals: Floats, centred: Cells, sums: Floats, squares: Floats) -> None:
    """Each bin's sums, and sums of squares, of each residual times each centred term and then times 1."""
    (width, rows), outputs = terms.shape, len(residuals)
    size = rows // BINS
    for term in range(width + 1):
        mean = np.float32(0)
        for row in range(rows if term < width else 0):
            mean += terms[term, row] / np.float32(rows)
        for row in range(rows):
            centred[row] = terms[term, row] - mean if term < width else np.float32(1)
        for output in range(outputs):
            for at in range(BINS):
                total = square = np.float32(0)
                for row in range(np.uint64(at * size), np.uint64((at + 1) * size)):
                    product = centred[row] * residuals[output, row]
                    total, square = total + product, square + product * product
                sums[at, term * outputs + output], squares[at, term * outputs + output] = total, square
