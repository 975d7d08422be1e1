"""The rows that a scenario draws from, and their labels as the concept moves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.data.streams import Hyperplane, sea_labels, sea_points
from peer.learning.encode import Encoder
from peer.learning.model import Floats, Labels
from peer.scenario.settings import Scenario
from peer.schema.columns import Column, Schema, Target

POOL = 2_000  # training rows of a stream, unless it is too wide to be learned from so few
ROWS_PER_FEATURE = 20
MAX_POOL_CELLS = 20_000_000
TEST_SHARE = 0.2
MAX_TEST_ROWS = 2_000
INFERENCE_ROWS = 200  # an operator writes the schema early, having seen little
TARGET_NOISE = 0.3  # standard deviations of a stream's target that no model can predict


@dataclass(slots=True)
class Pool:
    schema: Schema
    raw: dict[str, NDArray[Any]]  # the schema's columns, as a user would send them
    features: Floats
    labels: Callable[[Labels, float], Labels]  # of these rows, at this phase of the drift
    train: Labels  # row numbers
    test: Labels
    notes: tuple[str, ...] = ()  # for the user, on how a table was read


def stream_pool(scenario: Scenario) -> Pool:
    rng = scenario.rng("pool")
    label: Callable[[Floats, float], Labels]
    if scenario.stream == "sea":
        points = sea_points(int(POOL / (1 - TEST_SHARE)), rng)
        column = partial(Column, kind="number", center=5.0, scale=2.9)

        def label(points: Floats, phase: float) -> Labels:
            return sea_labels(points, int(phase))
    else:
        width = scenario.features
        plane = Hyperplane(width, rng, sudden=scenario.stream.endswith("sudden"))
        size = max(POOL, min(ROWS_PER_FEATURE * width, MAX_POOL_CELLS // width))
        points, label = plane.points(int(size / (1 - TEST_SHARE)), rng), plane.labels
        column = partial(Column, kind="number")
    raw = {f"x{number}": values for number, values in enumerate(points.T)}
    schema = Schema("class", ("0", "1"), tuple(map(column, raw)))
    features = Encoder(schema).matrix(points)
    split = _split(np.arange(len(points)))
    if scenario.stream.startswith("target"):
        noise = TARGET_NOISE * rng.standard_normal(len(points))

        def values(rows: Labels, phase: float) -> Floats:
            """The distance from the plane, scaled to a variance of about 1 with the noise."""
            normal = plane.normal(phase)
            return (
                points[rows] @ normal * np.sqrt(3 * (1 - TARGET_NOISE**2) / (normal @ normal)) + noise[rows]
            )

        return Pool(Schema("y", (), schema.columns, target=Target()), raw, features, values, *split)
    return Pool(schema, raw, features, lambda rows, phase: label(points[rows], phase), *split)


def table_pool(scenario: Scenario) -> Pool:
    """A user's table. Each change of concept gives every row the next class (Section VI-C).

    A target's values are mirrored about its centre instead.
    """
    from peer.data.table import open_table  # loads pyarrow, which streams do without
    from peer.schema.infer import infer_classes, infer_schema
    from peer.schema.names import find_column

    name = scenario.label if scenario.target is None else scenario.target
    assert scenario.data is not None and name is not None
    reading = scenario.encoding, scenario.decimal, scenario.columns, scenario.sheet
    with open_table(scenario.data, [name], *reading) as table:
        label = find_column(table.names, name)
        everything = table.read(label if scenario.target is None else None)
        notes = list(table.notes)
    if scenario.target is not None and everything.columns[label].dtype == object:
        raise ValueError(
            f"column {label!r} of {scenario.data} holds text; for classes, give label, not target"
        )
    batch = everything[everything.known(label)]
    if len(batch) < len(everything):
        notes.append(f"left out {len(everything) - len(batch):,} rows that have no label")
    if len(batch) < 1 / TEST_SHARE:
        raise ValueError(f"{scenario.data} has {len(batch)} labelled rows, which is too few for a scenario")

    train, test = np.arange(len(batch)), np.arange(0)
    if not scenario.in_order:
        train, test = _split(scenario.rng("pool").permutation(len(batch)))
    # A target's scale must suit the whole table, as the classes do.
    seen = train[:INFERENCE_ROWS] if scenario.target is None else train[:: -(-len(train) // INFERENCE_ROWS)]
    sample = {name: values[seen] for name, values in batch.columns.items()}
    classes = infer_classes(batch.columns[label].tolist()) if scenario.target is None else None
    schema = infer_schema(sample, label, classes=classes, target=classes is None)
    if schema.ignore:
        notes.append(f"not learning from {', '.join(schema.ignore)}")
    encoder = Encoder(schema)
    with batch.located():
        features, labels = encoder.columns(batch.columns), encoder.labels(batch.columns[label])

    if scenario.in_order and np.count_nonzero(np.diff(labels)) < len(schema.classes):
        notes.append("the rows are sorted by class, and are dealt so: --drift-every 0 shuffles them")

    def rotated(rows: Labels, phase: float) -> Labels:
        if schema.target:
            return labels[rows] * (-1) ** int(phase)
        return (labels[rows] + int(phase)) % len(schema.classes)

    raw = {name: batch.columns[name] for name in schema.names}
    return Pool(schema, raw, features, rotated, train, test, tuple(notes))


def _split(rows: Labels) -> tuple[Labels, Labels]:
    held_out = min(round(TEST_SHARE * len(rows)), MAX_TEST_ROWS)
    return rows[held_out:], rows[:held_out]
