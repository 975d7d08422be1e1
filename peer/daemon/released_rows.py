"""Which of a released state folder's rows still count. Format 1 kept those of earlier concepts too."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from peer.drift.conflict import MIN_REFERENCE, Reference, conflicts, evidence, moved_classes
from peer.learning.fit import fit
from peer.learning.model import Floats, Labels, Model

MAX_CELLS = 2_000_000  # of the newest rows, which are searched
ALARM = 20.0  # nats of evidence that rows follow another rule
COMPARED_ROWS = 1024  # on either side of a change


def first_current(parts: Iterable[tuple[Floats, Labels, Labels]], model: Model, classes: int) -> int:
    """The number that follows the latest rows which conflict with the released model, or 0.

    `parts` are the rows' features, labels and numbers, oldest first.
    """
    newest = deque[tuple[Floats, Labels, Labels]]()
    cells = 0
    for part in parts:
        newest.append(part)
        cells += part[0].size
        while cells - newest[0][0].size > MAX_CELLS:
            cells -= newest.popleft()[0].size
    if not cells:
        return 0
    features, labels, numbers = (np.concatenate(column)[::-1] for column in zip(*newest, strict=True))
    features = model.scaled(features)
    counts = np.bincount(labels, minlength=classes).astype(float) * (model.age / len(labels))
    reference = Reference(Model(model.weights), counts, np.ones(classes))
    ratios = evidence(reference.score(features, labels), reference.shares)

    total, change = 0.0, 0  # a CUSUM, back in time
    for at, ratio in enumerate(ratios.tolist(), 1):
        total += ratio
        if total > ALARM and change >= 2 * MIN_REFERENCE:
            older, newer = (
                slice(change, change + COMPARED_ROWS),
                slice(max(change - COMPARED_ROWS, 0), change),
            )
            sides = (features[older], labels[older]), (features[newer], labels[newer])
            if _contradicts(*sides, classes) or _contradicts(*sides[::-1], classes):
                return int(numbers[change - 1])
        if not 0 < total <= ALARM:
            total, change = 0.0, at
    return 0


def _contradicts(rows: tuple[Floats, Labels], others: tuple[Floats, Labels], classes: int) -> bool:
    """By a model of half of `rows`, since the released one may just be poor on all but its last few."""
    features, labels = rows
    counts = np.bincount(labels[::2], minlength=classes).astype(float)
    reference = Reference(fit(features[::2], labels[::2], classes), counts, (counts > 2).astype(float))
    unseen = reference.score(features[1::2], labels[1::2])
    scored = reference.score(*others)
    if np.ptp(scored.labels) == 0 and moved_classes(scored, unseen).any():  # a file that is sorted by class
        return False
    return conflicts(scored, unseen, reference.shares)
