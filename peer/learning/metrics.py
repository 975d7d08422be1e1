"""How good some predicted probabilities were."""

from typing import Any

import numpy as np

from peer.learning.model import Floats, Labels

SMALLEST = 1e-12  # probability, so that one sure mistake does not make the loss infinite


def row_losses(probabilities: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """For each row: 1 if its prediction was wrong, and its log loss."""
    own = probabilities[np.arange(len(labels)), labels].astype(float)
    return (probabilities.argmax(axis=1) != labels).astype(float), -np.log(np.maximum(own, SMALLEST))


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
