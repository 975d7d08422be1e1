"""How good some predictions were: probabilities of classes, or a target's values with their intervals."""

from typing import Any

import numpy as np

from peer.learning.model import Floats, Labels

SMALLEST = 1e-12  # probability, so that one sure mistake does not make the loss infinite


def row_losses(probabilities: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """For each row: 1 if its prediction was wrong, and its log loss."""
    own = probabilities[np.arange(len(labels)), labels].astype(float)
    return (probabilities.argmax(axis=1) != labels).astype(float), -np.log(np.maximum(own, SMALLEST))


def row_errors(outputs: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Each row's squared and absolute error. `outputs` has a value, and its interval's ends, for each."""
    errors = np.abs(outputs[:, 0].astype(float) - values)
    return np.square(errors), errors


def measure_values(outputs: Floats, values: Floats) -> dict[str, Any]:
    """`coverage` is the share of the values that lie within their intervals, if `outputs` has those."""
    if not len(values):
        return {"rows": 0, "rmse": None, "mae": None, "coverage": None}
    squares, errors = row_errors(outputs, values)
    return {
        "rows": len(values),
        "rmse": float(np.sqrt(squares.mean())),
        "mae": float(errors.mean()),
        "coverage": float(np.mean((outputs[:, 1] <= values) & (values <= outputs[:, 2])))
        if outputs.shape[1] > 1
        else None,
    }


def ranking(scores: Floats, positive: Any) -> tuple[float, float]:
    """The area under the ROC curve, and the average precision. There must be rows of both kinds."""
    _, ranks = np.unique(-scores, return_inverse=True)
    hits, misses = np.bincount(ranks, positive), np.bincount(ranks, ~positive)
    found = hits.cumsum()
    auc = misses @ (found - hits / 2) / (found[-1] * misses.sum())
    return float(auc), float(hits @ (found / (found + misses.cumsum())) / found[-1])


def measure(probabilities: Floats, labels: Labels, classes: tuple[str, ...]) -> dict[str, Any]:
    """None for what these rows cannot show. Past two classes, rankings are means over the classes."""
    wrong, losses = row_losses(probabilities, labels)
    counts = np.bincount(labels, minlength=len(classes))
    ranked = [1] if len(classes) == 2 else range(len(classes))
    rankings = [ranking(probabilities[:, at], labels == at) for at in ranked if 0 < counts[at] < len(labels)]
    auc, precision = np.mean(rankings, axis=0).tolist() if rankings else (None, None)
    missed = np.bincount(labels, wrong, len(classes))
    return {
        "rows": len(labels),
        "error": float(wrong.mean()) if len(labels) else None,
        "log_loss": float(losses.mean()) if len(labels) else None,
        "auc": auc,
        "average_precision": precision,
        "recall": {
            name: float(1 - missed[at] / counts[at]) if counts[at] else None
            for at, name in enumerate(classes)
        },
    }
