"""The batch solver: a loss plus a quadratic penalty, by L-BFGS (Nocedal and Wright, Algorithm 7.4)."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from peer.learning.loss import Array, Loss
from peer.learning.model import Floats
from peer.learning.sparse import Matrix, Sparse, dense_part, row_cells, with_dense

TOLERANCE = 0.01  # nats that a further step must promise
HISTORY = 10  # steps that the estimate of the curvature remembers
BLOCK_CELLS = 2**19  # of a design that are squared at a time
MAX_HESSIAN_WORK = 3e8  # multiplications, past which a diagonal stands for the Hessian


@dataclass(slots=True)
class Problem:
    """Weighted rows under a loss. Model weights are (outputs, terms)."""

    loss: Loss
    design: Matrix  # (rows, terms)
    targets: Array  # (outputs, rows)
    weights: Array  # of the rows
    offsets: Array | None = None  # added to the scores
    anchors: Floats | None = None  # (any, terms): half the square of each one's score is added to the loss

    def scores(self, model: Floats) -> Array:
        design, model = self.design, model.astype(self.design.dtype)
        scores = (design @ model.T).T.copy() if isinstance(design, Sparse) else model @ design.T
        return scores if self.offsets is None else scores + self.offsets

    def evaluate(self, model: Floats) -> tuple[float, Floats, Array]:
        """The summed loss, its gradient, and the predictions."""
        losses, predictions = self.loss.evaluate(self.scores(model), self.targets)
        gradient = (self.loss.gradient(predictions, self.targets) * self.weights) @ self.design
        value, gradient = float((losses * self.weights).sum(dtype=float)), gradient.astype(float)
        if self.anchors is not None:
            strains = model @ self.anchors.T
            value, gradient = value + np.vdot(strains, strains) / 2, gradient + strains @ self.anchors
        return value, gradient, predictions

    def bend(self, model: Floats, step: Floats) -> float:
        """By how much the loss's slope along a step rises from its start to its end."""
        return float(np.vdot(self.evaluate(model + step)[1] - self.evaluate(model)[1], step))

    def diagonals(self, predictions: Array) -> Floats:
        """The Hessian's, as (outputs, terms)."""
        curvature, total = self.loss.curvature(predictions) * self.weights, 0
        step = max(BLOCK_CELLS // row_cells(self.design), 1)
        for at in range(0, max(len(self.design), 1), step):
            block = self.design[at : at + step]
            total += curvature[:, at : at + step] @ with_dense(block, np.square(dense_part(block)))
        return np.asarray(total, float)

    def hessians(self, predictions: Array) -> Floats:
        """Each output's block of the Hessian; or, if that is too much work, (outputs, terms) diagonals."""
        rows, terms = self.design.shape
        if len(predictions) * terms**2 * (rows + 10 * terms) > MAX_HESSIAN_WORK:
            return self.diagonals(predictions)
        curvature, design = self.loss.curvature(predictions) * self.weights, np.asarray(self.design)
        hessians = np.array([(design.T * row) @ design for row in curvature], float)
        return hessians if self.anchors is None else hessians + self.anchors.T @ self.anchors


def minimise(problem: Problem, centre: Floats, penalty: Floats, start: Floats, steps: int = 100) -> Floats:
    """The weights w that minimise the problem's loss plus the sum of penalty * (w - centre)^2 / 2."""

    def objective(model: Floats) -> tuple[float, Floats, Array]:
        value, gradient, predictions = problem.evaluate(model)
        pull = penalty * (model - centre)
        return value + 0.5 * np.vdot(pull, model - centre), gradient + pull, predictions

    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=HISTORY)
    model = start
    value, gradient, predictions = objective(model)
    precondition = _inverse(problem.hessians(predictions), penalty)
    for _ in range(steps):
        step = -_divide_by_curvature(gradient, history, precondition)
        promised = -np.vdot(gradient, step)
        while promised > TOLERANCE:
            new_value, new_gradient, _ = objective(model + step)
            if new_value <= value - 0.01 * promised:
                break
            step, promised = step / 3, promised / 3
        else:
            break
        change = new_gradient - gradient
        if (bend := float(np.vdot(step, change))) > 0:  # always, but for rounding
            history.append((step, change, bend))
        model, value, gradient = model + step, new_value, new_gradient
    return model


def _inverse(hessians: Floats, penalty: Floats) -> Callable[[Floats], Floats]:
    if hessians.ndim == 2:
        return lambda gradient: gradient / (hessians + penalty)
    hessians.reshape(len(hessians), -1)[:, :: hessians.shape[1] + 1] *= 1 + 1e-5  # against rounding
    hessians.reshape(len(hessians), -1)[:, :: hessians.shape[1] + 1] += penalty
    inverses = np.linalg.inv(hessians)
    return lambda gradient: (inverses @ gradient[:, :, None])[:, :, 0]


def _divide_by_curvature(
    gradient: Floats, history: deque[tuple[Floats, Floats, float]], precondition: Callable[[Floats], Floats]
) -> Floats:
    shares = []
    for step, change, bend in reversed(history):
        shares.append(np.vdot(step, gradient) / bend)
        gradient = gradient - shares[-1] * change
    result = precondition(gradient)
    if history:
        _, change, bend = history[-1]
        result *= bend / np.vdot(change, precondition(change))
    for (step, change, bend), share in zip(history, reversed(shares), strict=True):
        result += (share - np.vdot(change, result) / bend) * step
    return result
