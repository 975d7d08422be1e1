"""Each concept's model, of the kind that peers serve, fitted to a bounded sample of its rows.

The search for a feature map costs more than scanning 100,000 rows. So it is made only for recent
concepts, and only where a quick test finds that a linear model is not enough.
"""

import numpy as np
from msgspec.structs import replace

from peer.drift.expansion import affordable_terms, expand, screen, standardise
from peer.learning.fit import PENALTY, fit
from peer.learning.loss import loss_for
from peer.learning.model import LINEAR_RANGE, Floats, Labels, Model, unsquash
from peer.learning.modelfile import adapt
from peer.learning.rich import fit_rich
from peer.learning.trial import SURE, WORTH
from peer.scan.bayes import Cells, Classes
from peer.scan.history import TARGET
from peer.scan.sample import Drawn, Sample
from peer.schema.columns import Schema

ROWS_PER_WEIGHT = 200  # of the rarest class, beyond which a model hardly improves
# A fit gets so many rows times classes, and this share of its concept's rows, which cost what scanning did.
FIT_SCORES, FIT_SHARE = 2**19, 1 / 64
MAP_ROWS = 8192  # on which a feature map is fitted


class ConceptModels:
    def __init__(self, schema: Schema) -> None:
        """The schema's classes are not used, as they are known only once all rows are read."""
        self._schema = schema
        self._models: dict[str, Model] = {}

    def fit(self, concept: str, sample: Sample, functions: int) -> None:
        """With a feature map of up to so many `functions`, where that does better."""
        enough, affordable = _shares(sample)
        rows = sample.drawn(0.0, min(enough, affordable))
        center, scale = _scaling(rows.cells)
        features, labels, classes = self._examples(rows, center, scale)
        model = fit(features, labels, classes)
        if functions and _is_curved(model, features, labels, classes, rows.labels):
            rows = sample.drawn(0.0, min(affordable, MAP_ROWS / len(sample)))
            model = fit_rich(*self._examples(rows, center, scale), most_functions=functions)
        if center.any() or (scale != 1).any():
            model.center, model.scale = center, scale
        self._models[concept] = model

    def for_schema(self, schema: Schema, classes: list[str]) -> dict[str, Model]:
        """By concept, in order. `classes` are those that the labels have indexed."""
        models = sorted(self._models.items(), key=lambda item: (len(item[0]), item[0]))
        if schema.target:
            return dict(models)
        return {
            name: adapt(model, replace(schema, classes=tuple(classes[: max(2, len(model.weights))])), schema)
            for name, model in models
        }

    def _examples(self, rows: Drawn, center: Floats, scale: Floats) -> tuple[Floats, Labels, int]:
        """As `fit` takes them: for a target, or for the classes up to the highest among the rows'."""
        features = (unsquash(rows.cells.astype(float)) - center) / scale
        if target := self._schema.target:
            return features, (rows.extras[:, TARGET] - target.center) / target.scale, 0
        return features, rows.labels.astype(np.intp), int(rows.labels.max(initial=1)) + 1


def _shares(sample: Sample) -> tuple[float, float]:
    """As much of the sample as a linear model can gain from, and as much as a fit can afford."""
    cells, labels = sample.part()
    counts = np.bincount(labels, minlength=2)
    enough = ROWS_PER_WEIGHT * (cells.shape[1] + 1) / counts[counts > 0].min(initial=len(labels) + 1)
    return enough, min(1.0, FIT_SCORES / max(1, len(labels) * len(counts)) + FIT_SHARE / sample.share)


def _scaling(cells: Cells) -> tuple[Floats, Floats]:
    """A correction to the schema's, which is that of the first rows: a column may have left it far behind."""
    center, scale = np.zeros(cells.shape[1]), np.ones(cells.shape[1])
    for feature in np.flatnonzero((np.abs(cells) > LINEAR_RANGE).sum(axis=0) > len(cells) / 4):
        low, center[feature], high = np.nanpercentile(unsquash(cells[:, feature].astype(float)), (16, 50, 84))
        scale[feature] = (high - low) / 2 or 1.0
    return center, scale


def _is_curved(model: Model, features: Floats, labels: Labels, classes: int, strata: Classes) -> bool:
    """Whether hinges and products would take a fair part off a linear model's loss, by Rao's score test."""
    loss = loss_for(classes).in_nats(model.unit)
    if not (most := affordable_terms(len(labels), loss.outputs)):
        return False
    values = standardise(features[:, screen(features, strata)])
    targets = loss.targets(labels)
    losses, predictions = loss.evaluate(model.scores(features).T, targets)
    # The prediction is a plain term too. Being too sure or not sure enough leaves a boundary straight.
    terms = np.column_stack((np.ones(len(labels)), predictions[-1], expand(values, most).terms))
    # Rows count as far as they are near a boundary, so that wrong labels far from it do not.
    bends = loss.curvature(predictions).mean(axis=0)
    near = bends / (bends.max() + 1e-12)
    pulls, bends = loss.gradient(predictions, targets) * near, bends * near**2
    root = np.linalg.cholesky((terms.T * bends) @ terms + PENALTY * np.eye(terms.shape[1]))
    scores = np.linalg.solve(root, (pulls @ terms).T)[2 + values.shape[1] :]
    excess = np.square(scores).sum() - scores.size  # over what chance gives
    return bool(excess > 2 * WORTH * losses.sum() + SURE * np.sqrt(2 * scores.size))
