"""What stands between a peer's exact rows and its models: the frame, and the noise."""

import numpy as np
from numpy.random import Generator

from peer.learning.blur import FEWEST_ROWS, MOST_ROWS, Blur, Swap
from peer.learning.model import Floats, Labels, Model
from peer.learning.rescaling import TOO_FAR, TOO_FINE, Frame, varies_finely
from peer.privacy.local import LocalPrivacy
from peer.protocol.challenger.notebook import Notebook
from peer.protocol.challenger.pace import Pace
from peer.protocol.challenger.survey import MEMORY, Survey
from peer.schema.columns import Schema

DOUBT = 0.3  # the survey's error in a variance, as a share of the blur's


def with_bias(features: Floats) -> Floats:
    rows = np.ones((len(features), features.shape[1] + 1))
    rows[:, :-1] = features
    return rows


class BlurVeil:
    """The default: rows are scored exactly, and learned blurred."""

    def __init__(self, schema: Schema, notebook: Notebook, rng: Generator) -> None:
        numeric = schema.numeric
        # `init` had no sample of these, so their scale of 1 says nothing about their spread.
        self._unmeasured = np.repeat(
            [(column.center, column.scale) == (0, 1) for column in schema.columns],
            [column.width for column in schema.columns],
        )
        self.frame = Frame()
        self.survey = Survey(len(numeric))
        self.blur = Blur(schema, rng)
        self._swap = Swap(schema, rng)
        self._numeric = numeric
        self._notebook = notebook
        self._spread: Floats | None = None
        self.least_variance: Floats | None = None  # of the network's features, allowing for the noise
        self._refit_at = 0  # rows

    def scale(self, features: Floats) -> Floats:
        return with_bias(self.frame.apply(features))

    def hide(self, rows: Floats, labels: Labels, peers: float) -> Floats:
        """The one blurred copy of new rows."""
        earlier = self._notebook.written
        if earlier + len(rows) >= self._refit_at:
            latest, their_labels = self._latest()
            self._fit_blur(np.concatenate((latest, rows[:, :-1])), np.concatenate((their_labels, labels)))
            self._refit_at = earlier + len(rows) + min(earlier // 4, MOST_ROWS)
        blurred = rows.copy()
        blurred[:, :-1] += self.blur.noise(len(rows))
        self._swap.apply(blurred)
        self.survey.add(blurred, self.blur.variance, peers)
        return blurred

    def for_serving(self, weights: Floats) -> Floats:
        return weights.copy()

    def from_serving(self, model: Model) -> Floats:
        """Take a given model's frame, and return its weights."""
        if model.center is not None and model.scale is not None:
            self.move_to(Frame.of(model.center, model.scale, self.frame.key[0] + 1), Pace(), 1.0)
        return model.weights

    def look_around(self, class_counts: Floats, pace: Pace, peers: float) -> Frame | None:
        """Run the survey's cycle. Returns a better frame, if the columns call for one."""
        if (moments := self.survey.tick(peers, pace.rate)) is None:
            return None
        mean, variance = moments
        self.least_variance = variance - DOUBT * self.blur.variance
        spread = np.sqrt(np.maximum(variance, 0.0))
        far = self._numeric & (np.maximum(np.abs(mean), spread) > TOO_FAR)
        if not class_counts.all() and pace.total < MEMORY * len(class_counts):
            spread = np.maximum(spread, 1.0)  # the classes still to come may differ from those so far
        if self._spread is None:
            self._refit_at = 0
        self._spread = spread
        if not self._numeric.all():
            self._swap.fit(mean)
        fine = self._numeric & ~far & (spread**2 < TOO_FINE**2 + DOUBT * self.blur.variance)
        if fine.any():
            # Through the blur, a fine column looks like a constant or mostly zero one, best left alone.
            # And any column may be narrow within one class.
            rows, labels = self._latest()
            fine &= varies_finely(rows) & (len(set(labels.tolist())) > 1)
        return self.frame.refit(mean, spread, far, fine) if (far | fine).any() else None

    def move_to(self, frame: Frame, pace: Pace, peers: float) -> None:
        """Change frame. Columns that move are blurred afresh, since the old blur had the wrong size."""
        width, notebook = len(self._numeric), self._notebook
        moved = np.not_equal(self.frame.arrays(width), frame.arrays(width)).any(axis=0) & self._numeric
        self.frame, self.survey, self._spread, self._refit_at = frame, Survey(width), None, 0
        self.least_variance = None
        self._fit_blur(*self._latest())
        places = notebook.latest(notebook.capacity)
        blurred = frame.apply(notebook.features[places]) + self.blur.noise(len(places))
        notebook.blurred[np.ix_(places, np.flatnonzero(moved))] = blurred[:, moved]
        recent = notebook.select(experience=pace.total - MEMORY)
        self.survey.add(notebook.blurred[recent], self.blur.variance, peers)

    def _fit_blur(self, rows: Floats, labels: Labels) -> None:
        spread = self._spread
        if spread is None and len(rows) >= FEWEST_ROWS:
            spread = np.where(self._unmeasured, np.minimum(rows.std(axis=0), TOO_FAR), 1.0)
        self.blur.fit(spread, rows, labels)

    def _latest(self) -> tuple[Floats, Labels]:
        places = self._notebook.latest(MOST_ROWS)
        return self.frame.apply(self._notebook.features[places]), self._notebook.labels[places]


class PrivateVeil:
    """With epsilon: rows arrive randomised already, in the schema's scaling, and need no more noise."""

    least_variance = None  # a survey of such rows is too coarse to tell

    def __init__(self, privacy: LocalPrivacy, width: int) -> None:
        self.frame = Frame()
        self._shrink = (1 + privacy.variance) ** -0.5  # back to about unit variance
        self._noise = np.full(width, privacy.variance * self._shrink**2)
        self.survey = Survey(width, MEMORY * (1 + privacy.variance) ** 2)
        self._mean, self._signal = np.zeros(width), self._shrink**2

    def scale(self, features: Floats) -> Floats:
        return with_bias(self._shrink * features)

    def hide(self, rows: Floats, labels: Labels, peers: float) -> Floats:
        self.survey.add(rows, self._noise, peers)
        return rows

    def for_serving(self, weights: Floats) -> Floats:
        """Noise flattens slopes by the share of the variance that is signal. Clean rows need them back."""
        served = weights.copy()
        served[:, :-1] *= 1 + self._noise[0] / self._signal
        served[:, -1] -= (served - weights)[:, :-1] @ self._mean
        served[:, :-1] *= self._shrink
        return served

    def from_serving(self, model: Model) -> Floats:
        weights = model.folded()
        weights[:, :-1] *= self._shrink
        return weights

    def look_around(self, class_counts: Floats, pace: Pace, peers: float) -> None:
        if (moments := self.survey.tick(peers, pace.rate)) is not None:
            self._mean, variance = moments
            self._signal = min(max(float(variance.mean()), 0.2 * self._shrink**2), self._shrink**2)

    def move_to(self, frame: Frame, pace: Pace, peers: float) -> None:
        """The frame stays the schema's: a survey of randomised rows is too coarse to move it."""


Veil = BlurVeil | PrivateVeil
