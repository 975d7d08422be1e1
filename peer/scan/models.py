"""Each concept's model, of the kind that peers serve, fitted to a bounded sample of its rows."""

import numpy as np
from msgspec.structs import replace

from peer.learning.fit import fit
from peer.learning.model import LINEAR_RANGE, Model, unsquash
from peer.learning.modelfile import adapt
from peer.scan.history import TARGET
from peer.scan.sample import Drawn, Sample
from peer.schema.columns import Schema

ROWS_PER_WEIGHT = 200  # of the rarest class, beyond which a model hardly improves
# A fit gets so many rows times classes, and this share of its concept's rows, which cost what scanning did.
FIT_SCORES, FIT_SHARE = 2**19, 1 / 64


class ConceptModels:
    def __init__(self, schema: Schema) -> None:
        """The schema's classes are not used, as they are known only once all rows are read."""
        self._schema = schema
        self._models: dict[str, Model] = {}

    def fit(self, concept: str, sample: Sample) -> None:
        self._models[concept] = _fit(_enough(sample), self._schema)

    def for_schema(self, schema: Schema, classes: list[str]) -> dict[str, Model]:
        """By concept, in order. `classes` are those that the labels have indexed."""
        models = sorted(self._models.items(), key=lambda item: (len(item[0]), item[0]))
        if schema.target:
            return dict(models)
        return {
            name: adapt(model, replace(schema, classes=tuple(classes[: max(2, len(model.weights))])), schema)
            for name, model in models
        }


def _enough(sample: Sample) -> Drawn:
    """The sample, or as much of it as a model can gain from and afford."""
    cells, labels = sample.part()
    counts = np.bincount(labels, minlength=2)
    wanted = ROWS_PER_WEIGHT * (cells.shape[1] + 1) / counts[counts > 0].min(initial=len(labels) + 1)
    affordable = FIT_SCORES / max(1, len(labels) * len(counts)) + FIT_SHARE / sample.share
    return sample.drawn(0.0, min(1.0, wanted, affordable))


def _fit(rows: Drawn, schema: Schema) -> Model:
    """For a target, or for the classes up to the highest among the rows'."""
    if schema.target:
        labels, classes = (rows.extras[:, TARGET] - schema.target.center) / schema.target.scale, 0
    else:
        labels, classes = rows.labels.astype(np.intp), int(rows.labels.max(initial=1)) + 1
    features = unsquash(rows.cells.astype(float))
    center, scale = np.zeros(schema.width), np.ones(schema.width)
    # The schema's scaling is that of the first rows, which a column may have left far behind.
    moved = (np.abs(rows.cells) > LINEAR_RANGE).sum(axis=0) > len(labels) / 4
    for feature in np.flatnonzero(moved):
        low, center[feature], high = np.nanpercentile(features[:, feature], (16, 50, 84))
        scale[feature] = (high - low) / 2 or 1.0
    model = fit((features - center) / scale, labels, classes)
    if moved.any():
        model.center, model.scale = center, scale
    return model
