"""The fit of a site's own model, which it never sends."""

from dataclasses import dataclass, replace

import numpy as np

from peer.drift.conflict import FUNCTION_FREEDOM
from peer.learning import intervals, search, site_map, site_model
from peer.learning.dependence import repeats
from peer.learning.loss import loss_for
from peer.learning.model import Model
from peer.learning.solver import Problem
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.site_rows import Selection
from peer.schema.columns import Schema
from peer.schema.feature_map import FeatureMap
from peer.schema.scaler import Rescaling, Scaler

MARGIN_ROWS = 50  # of a site's own, at which their residuals count as much as the shared margin


@dataclass(frozen=True, slots=True)
class Adjustment:
    """A site's own weights, and the shared model that they were fitted beside."""

    own: Model
    base: Model | None
    follow: float  # how far they follow its later changes

    def apply(self, base: Model | None) -> Model:
        if base is None:
            return self.own
        if self.base is None or not base.same_inputs(self.base):
            return base
        change = replace(base, weights=base.weights - self.base.weights).on(self.own.feature_map)
        weights = self.own.weights + self.follow * change.weights
        margin = self.own.margin and self.own.margin * (base.unit / self.base.unit) ** self.follow
        return replace(change, weights=weights, age=base.age + self.own.age - self.base.age, margin=margin)


class Adjuster:
    def __init__(self, schema: Schema, config: Config) -> None:
        self._schema, self._config, self._loss = schema, config, loss_for(len(schema.classes))

    def fit(
        self, rows: Selection, base: Model | None, unshared: int, scaler: Scaler, sites: int
    ) -> Adjustment:
        loss, schema, config = self._loss, self._schema, self._config
        total = float(rows.weights.sum())
        rows = rows.sample(
            max(config.site_cells // rows.cells(schema.width + loss.outputs), 4 * config.test_rows)
        )
        features, labels, start = rows.features, rows.labels, base
        if start is None:
            scaler = Rescaling(schema).refitted(scaler, features, 0, 0) or scaler
            start, unshared = Model(np.zeros(0), 0, None, *scaler.arrays()), round(total)
        weights = rows.relative_weights * np.float32(len(rows) / total)
        design = start.linear.design(features)
        tamed = weights * site_model.tame(design, schema.sizes)
        problem = Problem(loss.in_nats(start.unit), design, loss.targets(labels), tamed)
        if base is None:
            alone, _, freedom = site_model.fit_alone(problem)
            fit = site_model.SiteFit(alone, 0.0, freedom, 0.0)
        else:
            share = min(1.0, max(len(rows) - unshared, 0) / max(base.age, 1))
            linear = base.linear.weights
            if base.feature_map.size:
                problem.offsets = (base.scores(features).T - problem.scores(linear)).astype(np.float32)
            fit = site_model.adjust(problem, labels, linear, schema.sizes, share, base.unit, sites)
            # By that fit's residuals, since the shared model's also follow from how the site differs.
            if (repeated := repeats(_with_weights(base, fit), loss, features, problem.targets)) > 1:
                problem.weights = tamed / repeated
                fit = site_model.adjust(problem, labels, linear, schema.sizes, share, base.unit, sites)
        own = replace(_with_weights(start, fit), age=start.age + unshared)
        if problem.offsets is not None:
            problem.offsets *= fit.kept
        if schema.target:
            problem = replace(problem, loss=loss, weights=weights)
            own.weights[:, -1] += site_model.tail_mean(problem, fit.weights)
            own.margin = _margin(problem, fit._replace(weights=own.linear.weights), base)
        return Adjustment(own, base, fit.follow)

    def with_functions(self, model: Model, rows: Selection, functions: FeatureMap | None) -> Model:
        """With the site's own `functions`; or, if none are given, with any that a search finds."""
        rows = rows.sample(search.MAX_ROWS)
        if not (weights := rows.relative_weights).any():
            return model
        part = self._loss, rows.features, rows.labels, weights / weights.mean()
        own = site_map.fitted(model, functions or site_map.find(model, *part), *part)
        if self._schema.target and own is not model:  # its level was fitted anew
            problem = Problem(self._loss, own.design(rows.features), self._loss.targets(rows.labels), weights)
            own.weights[:, -1] += site_model.tail_mean(problem, own.weights)
        return own


def _with_weights(shared: Model, fit: site_model.SiteFit) -> Model:
    """The site's linear weights, and as much of the shared functions as holds there."""
    own = Model(fit.weights, shared.age, None, shared.center, shared.scale).on(shared.feature_map)
    if shared.feature_map.size:
        own.weights[:, own.width : -1] = fit.kept * shared.weights[:, own.width : -1]
    return own


def _margin(problem: Problem, fit: site_model.SiteFit, base: Model | None) -> float:
    """From the site's own residuals, as far as it has enough."""
    rows = len(problem.design)
    optimism, prior = fit.freedom / rows, intervals.BLIND_MARGIN
    if base is not None and base.margin is not None:
        age = max(base.age, rows)
        curvatures = age / rows * problem.diagonals(problem.scores(fit.weights))
        freedom = intervals.freedom(curvatures) + FUNCTION_FREEDOM * base.feature_map.size
        optimism, prior = optimism + fit.follow * freedom / age, base.margin
    trust = rows / (rows + (MARGIN_ROWS if base else 2))
    return trust * intervals.margin(problem, fit.weights, optimism) + (1 - trust) * prior
