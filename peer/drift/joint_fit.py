"""Whether one model can fit both new rows and earlier ones, so that they do not conflict after all.

That is so where the new rows lie in a new range of several columns together, which no one column shows.
"""

from dataclasses import replace

import numpy as np

from peer.drift.conflict import Scored, capped_losses, emptied_features, is_worse
from peer.learning.loss import LogLoss
from peer.learning.model import Floats, squash, to_probabilities
from peer.learning.solver import Problem, minimise
from peer.learning.sparse import concatenate, dense_part, with_dense

CORRECTION_PRIOR = 0.2  # the ridge on a correction that must serve both new rows and earlier ones
SLIGHT_HARM = 0.05  # to those, as a share of its gain on the new ones


def one_model_fits(rows: Scored, earlier: Scored, shares: Floats) -> bool:
    """For rows that seem to conflict. A spoilt column is an accident, whatever could be made to fit it."""
    if rows.is_wild or not earlier.is_telling or emptied_features(rows, earlier).any():
        return False
    new, old = _corrected(rows, earlier)
    harm, gain = _plain_loss(old) - _plain_loss(earlier), _plain_loss(rows) - _plain_loss(new)
    return harm < SLIGHT_HARM * gain and not is_worse(new, earlier, shares)


def _plain_loss(rows: Scored) -> float:
    return float(np.average(capped_losses(rows), weights=rows.weights))


def _corrected(rows: Scored, earlier: Scored) -> tuple[Scored, Scored]:
    """Both, under a linear correction that is fitted to both. Each half is scored by a fit to the other."""
    loss, both = LogLoss(rows.probabilities.shape[1]), (rows, earlier)
    design = squash(concatenate([part.features for part in both]))
    design = with_dense(design, np.column_stack((dense_part(design), np.ones(len(design)))))
    logs = np.log(np.concatenate([part.probabilities for part in both]) + 1e-30).T
    offsets = logs[1:] - logs[:1] if loss.outputs == 1 else logs
    targets = loss.targets(np.concatenate([part.labels for part in both]))
    weights, halves = np.concatenate([part.weights for part in both]), np.arange(len(design)) % 2
    zero, scores = np.zeros((loss.outputs, design.shape[1])), offsets.copy()
    for half in (0, 1):
        problem = Problem(loss, design, targets, 2 * weights * (halves != half), offsets)
        correction = minimise(problem, zero, np.full(design.shape[1], CORRECTION_PRIOR), zero, steps=15)
        scores[:, halves == half] = problem.scores(correction)[:, halves == half]
    new, old = np.split(to_probabilities(scores.T), [len(rows)])
    return replace(rows, probabilities=new), replace(earlier, probabilities=old)
