"""What a model makes of each column: in one row, overall, and compared with an earlier model.

Only `contributions` and `_curves` know the model's form.
"""

from typing import Any

import numpy as np

from peer.learning.model import Floats, Model, squash
from peer.learning.outputs import in_units
from peer.schema.columns import Column, Schema

GRID = np.linspace(-3, 3, 13)  # standard deviations at which a number's curve is drawn
FEWEST_ROWS = 20  # from which importance is measured on rows
NAMED_CHANGES = 5
NOTABLE = 0.4  # of the largest change: a smaller one is not named


def contributions(model: Model, schema: Schema, features: Floats, outputs: Any) -> tuple[Floats, Floats]:
    """Each row's base and (rows, columns) contributions, which add up to the score of its entry in `outputs`.

    For two classes the one score is the second's log-odds. For more, it is a class's less the mean of all.
    For a target it is the value, in the user's units.
    """
    weights = _centred(model)[outputs]
    terms = squash(model.scaled(features)) * weights[..., :-1]
    bases = np.broadcast_to(in_units(weights[..., -1], schema), len(features))
    return bases, _unit(schema) * np.add.reduceat(terms, _starts(schema), axis=1)


def overview(model: Model, schema: Schema, features: Floats) -> list[dict[str, Any]]:
    """Each column's curve, and its importance: how far its contribution lies from its mean, on average.

    That is over the rows `features` or, if they are few, over the column's typical values.
    """
    outputs, described = range(len(model.weights)), []
    measured = np.zeros(len(schema.columns))
    for output in outputs if len(features) >= FEWEST_ROWS else ():
        terms = contributions(model, schema, features, output)[1]
        measured += np.abs(terms - terms.mean(axis=0)).mean(axis=0) / len(outputs)
    for column, start, on_rows in zip(schema.columns, _starts(schema), measured, strict=True):
        values, probes, shares = _probes(model, column, start)
        curves = _unit(schema) * _curves(model, column, start, probes)
        typical = (np.abs(curves - (curves @ shares)[:, None]) @ shares).mean()
        described.append(
            {
                "name": column.name,
                "kind": column.kind,
                "importance": float(on_rows if len(features) >= FEWEST_ROWS else typical),
                "values": values,
                "curves": dict(zip(_names(schema), curves.tolist(), strict=True)),
            }
        )
    return sorted(described, key=lambda column: -column["importance"])


def changes(before: Model, after: Model, schema: Schema) -> list[dict[str, Any]]:
    """The columns whose effect differs most: which way that of a value has moved, or that of high numbers."""
    columns, sizes = [], np.full(2, 1e-12)
    for column, start in zip(schema.columns, _starts(schema), strict=True):
        values, probes, shares = _probes(after, column, start)
        curves = np.array([_curves(model, column, start, probes) for model in (before, after)])
        curves -= (curves @ shares)[..., None]
        sizes += (np.square(curves) @ shares).sum(axis=1)
        columns.append((column, values, shares, curves))
    found = []
    for column, values, shares, curves in columns:
        # A young classifier is less sure of everything, which is no change of the rule.
        old, new = curves if schema.target else curves / np.sqrt(sizes)[:, None, None]
        step = new - old
        if column.kind not in ("number", "boolean"):
            output, at = np.unravel_index(((np.abs(step) + 1e-9 * step) * shares).argmax(), step.shape)
        else:
            output, at = np.abs(step[:, -1]).argmax(), np.intp(-1)
        change = {
            "column": column.name,
            "value": None if column.kind == "number" else values[at],
            "class": None if schema.target else _names(schema)[output],
            "direction": "up" if step[output, at] > 0 else "down",
            "reversed": bool(old[output, at] * new[output, at] < -0.1 * step[output, at] ** 2),
        }
        found.append((float(np.sqrt((np.square(step) @ shares).sum())), change))
    found.sort(key=lambda pair: -pair[0])
    # Where a target has only moved to another level, no column is at fault.
    largest = max(found[0][0], abs(after.weights[0, -1] - before.weights[0, -1]) if schema.target else 0.0)
    return [change for size, change in found[:NAMED_CHANGES] if size > NOTABLE * largest]


def _names(schema: Schema) -> tuple[str, ...]:
    """What each of the model's scores is for."""
    return schema.classes[-schema.outputs :] or (schema.label,)


def _unit(schema: Schema) -> float:
    return schema.target.scale if schema.target else 1.0


def _centred(model: Model) -> Floats:
    return model.weights if len(model.weights) == 1 else model.weights - model.weights.mean(axis=0)


def _starts(schema: Schema) -> list[int]:
    return np.cumsum([0, *(column.width for column in schema.columns[:-1])]).tolist()


def _probes(model: Model, column: Column, start: int) -> tuple[list[Any], Floats, Floats]:
    """Values that span a column, its features for each, and how common each is taken to be."""
    if column.kind == "number":
        probes = (
            GRID
            if model.center is None or model.scale is None
            else model.center[start] + model.scale[start] * GRID
        )
        density = np.exp(-np.square(GRID) / 2)
        return (column.center + column.scale * probes).tolist(), probes[:, None], density / density.sum()
    if column.kind == "boolean":
        return [False, True], np.array([[0.0], [1.0]]), np.full(2, 0.5)
    values = [name.removeprefix(f"{column.name}=") for name in column.feature_names]
    shares = np.where(np.arange(column.width) < len(column.values), 1.0, 0.1 / column.buckets)
    return values, np.eye(column.width), shares / shares.sum()


def _curves(model: Model, column: Column, start: int, probes: Floats) -> Floats:
    """The column's contribution to each score at each probe, as (outputs, probes)."""
    own = slice(start, start + column.width)
    if model.center is not None and model.scale is not None:
        probes = (probes - model.center[own]) / model.scale[own]
    weights = model.weights[:, own]
    return (weights if len(weights) == 1 else weights - weights.mean(axis=0)) @ squash(probes).T
