"""The sign of a gradual drift: new rows pull the weights along their motion harder than earlier ones."""

import numpy as np

from peer.drift.conflict import Scored
from peer.learning.model import Floats, Labels, Model, squash
from peer.protocol.challenger.site_rows import Selection


def pulls_along(motion: Model | None, rows: Selection, scored: Scored) -> Floats:
    if motion is None:
        return np.zeros(len(rows))
    return np.vecdot(scored.residuals, motion.scores(rows.features))


def class_means(values: Floats, labels: Labels, classes: int) -> Floats:
    """A class with few values gets about the mean of all."""
    return (np.bincount(labels, values, classes) + values.mean()) / (
        np.bincount(labels, minlength=classes) + 1
    )


def calibration(new: Floats, earlier: Floats, weights: Floats) -> Floats:
    """Weights for the `earlier` rows. A sum under them is what the `new` rows' inputs add to a mean.

    This is regression adjustment, as in the analysis of covariance.
    """
    weights, values = weights / weights.mean(), squash(earlier)
    centre = weights @ values / len(values)
    values = values - centre
    moments = values.T * weights @ values + np.eye(len(centre))
    return weights * (values @ np.linalg.solve(moments, squash(new).mean(axis=0) - centre))


def excess_pull(
    pulls: Floats, labels: Labels, earlier: Floats, earlier_labels: Labels, calibration: Floats
) -> tuple[float, float]:
    """By how much the new rows pull harder than earlier ones of their classes, and the variance of that."""
    if not len(earlier):
        return 0.0, 0.0
    classes = max(labels.max(), earlier_labels.max()) + 1
    counts, new = np.bincount(earlier_labels, minlength=classes), np.bincount(labels, minlength=classes)
    means = class_means(earlier, earlier_labels, classes)
    excess, usual, inputs = pulls - means[labels], earlier - means[earlier_labels], len(pulls) * calibration
    # By class, since a rare one's rows pull far harder, and a sample has more than their share.
    spreads = class_means(np.square(np.append(excess, usual)), np.append(labels, earlier_labels), classes)
    variance = spreads @ (new + new**2 / (counts + 1)) + spreads[earlier_labels] @ np.square(inputs)
    return float(excess.sum() - inputs @ usual), float(variance)
