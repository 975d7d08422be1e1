"""A quick correction to a model, for streams in which the latest rows foretell the next."""

import numpy as np

from peer.learning.loss import Array, Loss
from peer.learning.model import Floats, Model
from peer.schema.feature_map import resized

# For each expert: how much of the model it builds on, its step size on the site's own rows, how much of
# its steps it keeps from one row to the next, and its gain on all sites' latest residuals.
BASES, STEPS, KEEP, GAINS = np.array(
    [
        (1, 0, 0, 0),  # no correction
        (1, 0.12, 0.95, 0),
        (1, 0.3, 0.7, 0),  # for runs of a few rows
        (1.5, 0.3, 0.7, 0),
        (1, 0, 0, 0.7),
        (1, 0, 0, 2),
        (1, 0.1, 0.95, 1.5),
        (0.5, 0.1, 1, 0),
        (0, 0.15, 1, 0),  # the site alone
    ]
).T
KEEP_POOLED = 0.6  # of those residuals
BIAS_WEIGHT = 4.0  # runs of labels move the bias most
MEMORY = 1000  # rows over which experts are compared
HEAD_START = 6.0  # nats by which an expert must beat making no correction
SOFTNESS = 0.25  # of the best expert's lead: one that is so far behind it has 1/e of its weight
WORST_LOSS = 5.0


class RecencyCorrection:
    """Online gradient descent on top of a model, under exponentially weighted experts."""

    def __init__(self, loss: Loss, terms: int) -> None:
        self._loss = loss
        self._own = np.zeros((len(STEPS), loss.outputs, terms))
        self._pooled = np.zeros(loss.outputs)
        self._regrets = np.zeros(len(STEPS))  # each expert's loss, less that of the first
        self._counts = np.zeros(loss.classes)  # of the latest rows
        self._unit = 1.0  # of the latest model
        self._running = self.promising = False

    def step(self, model: Model) -> Floats | None:
        """To add to the model's weights; None where the latest rows have foretold nothing."""
        if not self._running or (best := self._regrets.min()) > -HEAD_START:
            return None
        if (self._counts < 0.5).any():  # a site must still predict the classes that it does not label
            return None
        weights = np.exp((self._regrets - best) / (SOFTNESS * best))
        weights /= weights.sum()
        step = resized(np.tensordot(weights, self._own, 1), model.width, 0, model.feature_map.size)
        step += (weights @ BASES - 1) * model.weights
        step[:, -1] += weights @ GAINS * self._pooled * self._unit
        return step

    def take_own(self, design: Array, scores: Floats, labels: Array, unit: float) -> None:
        """Rows that came together, as a linear design, with the model's scores for them, and its `unit`."""
        count, experts = len(design), len(STEPS)
        self._running, self._unit, loss = True, unit, self._loss.in_nats(unit)
        corrected = (
            BASES[:, None, None] * scores
            + self._own @ design.T
            + GAINS[:, None, None] * self._pooled[:, None] * unit
        )
        targets = loss.targets(np.tile(labels, experts))
        losses, predictions = loss.evaluate(corrected.transpose(1, 0, 2).reshape(len(scores), -1), targets)
        losses = np.minimum(losses, WORST_LOSS).reshape(experts, -1).sum(axis=1)
        fade = MEMORY / (MEMORY + count)
        self._regrets = fade * self._regrets + losses - losses[0]
        self.promising = bool(self._regrets.min() < -HEAD_START / 2)
        self._counts = fade * self._counts + (labels == np.arange(loss.classes)[:, None]).sum(axis=1)

        gradients = (
            -loss.gradient(predictions, targets).reshape(-1, experts, count).transpose(1, 0, 2) @ design
        )
        gradients[:, :, -1] *= BIAS_WEIGHT
        steps = STEPS / (1 + STEPS * float(np.vdot(design, design)) / 4)  # so that none overshoots
        self._own *= KEEP[:, None, None] ** count
        self._own += unit**2 * steps[:, None, None] * gradients

    def take_pooled(self, residuals: Floats, rows: float) -> None:
        """The sums of some rows' residuals, from any site."""
        keep = KEEP_POOLED**rows
        self._pooled = keep * self._pooled + (1 - keep) / (1 - KEEP_POOLED) * (residuals / rows).clip(-1, 1)

    def distrust(self) -> None:
        """The latest rows may be wrong, so the experts start again."""
        self._own[:] = self._regrets[:] = 0

    def end_run(self) -> None:
        """The stream has stopped, so its last rows say nothing of the next."""
        self._own[KEEP < 1] = self._pooled[:] = 0
        self._running = False
