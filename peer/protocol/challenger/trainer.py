"""A site's step of consensus ADMM, which turns its rows and the shared model into its summary."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from peer.learning import intervals
from peer.learning.loss import loss_for
from peer.learning.model import Floats, Model
from peer.learning.sampling import class_totals
from peer.learning.solver import Problem, minimise
from peer.learning.sparse import dense_part, dense_places, square_lengths
from peer.privacy.gate import COUNT_NOISE, Arrival, Block, Gate
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.sampler import MAP_ROWS, Sampler, rough_size
from peer.protocol.challenger.site_rows import Selection
from peer.protocol.challenger.step_size import caution, choose_penalties, rebalance
from peer.protocol.challenger.summary import SharedModel, Solution, penalties
from peer.schema.columns import Schema
from peer.schema.feature_map import resized

DAMPING = 0.5  # of a step on a sample, as a share of its curvature times its terms for each row
WEIGHTS_PER_TOLERANCE = 50  # of a map's, whose many weights are each known only roughly
ANCHOR = 30.0  # the most curvature that holds a column's mean contribution; well above the prior


@dataclass(frozen=True, slots=True)
class Fit:
    """What a site keeps of its latest summary."""

    weights: Floats  # its own fit, w
    dual: Floats  # its loss's gradient there, g
    shared: Floats  # the shared weights that it started from, z
    penalty: float = 0.0
    rows: float = 0.0
    until: int = 0  # it covers the rows before this number,
    withdrawn: int = 0  # as they were when this many had been withdrawn
    refits: int = 0  # of the same rows,
    cluster_rows: float = 0.0  # since the cluster had this many
    blocks: list[Block] = field(default_factory=list)
    change: int = 0  # how many rows came or went at the latest change
    short: bool = False  # whether they were fewer than a crowd
    tags: tuple[int, ...] = ()  # of the feature map
    functions: int = 0  # how many of the map's the site had the rows to fit
    map_penalty: float = 0.0
    stiffness: float = 1.0  # the factor on the next such penalty
    sample: int = 0  # the most rows that the functions were fitted to; 0 if there are none
    exposure: float = 0.0  # of its hard rows

    def on(self, model: Model) -> "Fit":
        """For that model's feature map."""
        feature_map = model.feature_map
        if self.tags == feature_map.tags:
            return self
        sizes = model.width, feature_map.common(self.tags), feature_map.size
        weights, dual, shared = (resized(part, *sizes) for part in (self.weights, self.dual, self.shared))
        return replace(self, weights=weights, dual=dual, shared=shared, tags=feature_map.tags)


@dataclass(frozen=True, slots=True)
class Others:
    """What the other sites' summaries add up to."""

    shared: Model
    sites: int
    noise: float
    penalty: float
    map_penalty: float
    map_noise: float
    own_penalty: float  # what this site's summary counts for now
    penalty_per_row: float | None
    rows: float = 0.0
    importance: float = 0.0  # the sum of the weight column

    @classmethod
    def of(cls, shared: SharedModel, site: int, blank: Floats) -> "Others":
        if (solution := shared.solve()) is None:
            return cls(
                Model(blank, 0, None, *shared.scaler.arrays()).on(shared.feature_map),
                0,
                0.0,
                0.0,
                0.0,
                0.0,
                0.0,
                None,
            )
        rows, noise, penalty, map_penalty, map_noise, importance = shared.part_of(site)
        rest = (
            max(solution.noise - noise, 0.0),
            max(solution.penalty - penalty, 0.0),
            max(solution.map_penalty - map_penalty, 0.0),
            max(solution.map_noise - map_noise, 0.0),
        )
        per_row = solution.penalty / (solution.rows + 1)
        sums = max(solution.rows - rows, 0.0), max(solution.importance - importance, 0.0)
        return cls(solution.model, len(shared.sites) - (penalty > 0), *rest, penalty, per_row, *sums)


class Trainer:
    def __init__(self, schema: Schema, gate: Gate, config: Config) -> None:
        self._loss = loss_for(len(schema.classes))
        self._schema, self._gate, self._config = schema, gate, config
        self._sampler = Sampler(schema, gate, config)
        self._length = sqrt(schema.sizes.sum())
        ends = accumulate(column.width for column in schema.columns)
        self._spans = [
            slice(end - c.width, end) for c, end in zip(schema.columns, ends, strict=True) if c.width > 1
        ]
        self.blank = np.zeros((self._loss.outputs, schema.width + 1))

    def disagrees(self, fit: Fit, solution: Solution) -> bool:
        """At the fixed point a site's fit is the shared model, and that no longer moves."""
        shared, config = solution.model.weights, self._config
        if fit.tags != solution.model.feature_map.tags or 0 < fit.sample < min(fit.rows, MAP_ROWS):
            return True
        gaps = (np.square(shared - fit.weights) + np.square(shared - fit.shared)) @ self._penalties(
            solution.model, fit.penalty, fit.map_penalty
        )
        refits = min(fit.refits, 500) if self.same_cluster(fit, solution.rows) else 0
        nats = gaps.sum() / 2 / min(solution.model.unit**2, 1.0)
        nats /= 1 + len(shared) * solution.model.feature_map.size / WEIGHTS_PER_TOLERANCE
        return bool(nats > config.tolerance * config.tolerance_growth**refits)

    def same_cluster(self, fit: Fit, rows: float) -> bool:
        """False once so many rows have come or gone that the fixed point is another one."""
        return abs(rows - fit.cluster_rows) <= 2 * self._config.growth * fit.cluster_rows

    def counts(self, rows: Selection) -> Floats:
        return class_totals(rows.all_strata, rows.all_weights, rows.places, self._loss.strata)

    def step(
        self,
        rows: Selection,
        last: Fit | None,
        blocks: list[Block],
        change: int,
        arrival: Arrival,
        others: Others,
        prior_for: SharedModel,
    ) -> tuple[Fit, list[float], Floats, Floats]:
        """The new fit; and the summary's rows, noise and penalty, its sums, and its shift."""
        gate, model, z = self._gate, others.shared, others.shared.weights
        feature_map = model.feature_map
        functions = int(min(feature_map.size, gate.functions(len(rows))))
        counts = self.counts(rows)
        total = float(counts.sum())
        rows, importance = self._weighed(rows, total, others)
        size = _sample_size(functions, total, last, others)
        sample, solved, check = self._sampler.for_step(rows, size, z.shape[1])
        changed = change * len(sample) // len(rows)
        if (jitter := gate.jitter(blocks[-1], changed, functions, len(sample))) is not None:
            sample = replace(sample, new_weights=sample.weights * jitter)
        rows, part, whole = sample, solved or sample, solved is None
        # A column that the site lacks has nothing to hide.
        present = np.max(
            [_present(block.features, self._spans) for block in rows.blocks(model.width)], axis=0
        )
        length = sqrt(self._schema.sizes @ present)
        noise, variance = gate.noise(blocks, length, self.blank.size + len(counts))

        problem = self.problem(part, model, functions)
        loss, gradient, predictions = problem.evaluate(z)
        on_gradient = noise[: self.blank.size].reshape(self.blank.shape) * present
        linear = -resized(on_gradient, model.width, 0, feature_map.size)
        exposure, spread = (
            gate.exposure(self._loss.gradient(predictions, problem.targets), problem.weights),
            0.0,
        )
        if last and last.blocks[-1:] == blocks[-1:]:  # or a refit could show the same rows under less noise
            exposure = max(exposure, last.exposure)
        if functions:
            spread = gate.map_spread(functions, exposure, arrival)
            own_noise = gate.map_noise(blocks[-1], (len(z), functions), spread)
            linear[:, model.width : model.width + functions] = own_noise
        noises = others.noise + variance, others.map_noise + spread**2
        prior = prior_for.prior(*noises, others.penalty + others.own_penalty, feature_map)
        damping: Floats | float = 0.0
        if not whole:  # the rest count through their gradient, which makes the fixed point exact
            rest = (self.problem(block, model, functions).evaluate(z)[1] for block in rows.blocks(z.shape[1]))
            linear += gradient - sum(rest)
            # A sample misses some of the curvature, and the more so the fewer rows it has for each term.
            damping = DAMPING * z.shape[1] / len(part) * problem.diagonals(predictions)

        last = last.on(model) if last else Fit(z, np.zeros_like(z), z)
        usual = None if others.penalty_per_row is None else others.penalty_per_row * total
        penalty, map_penalty = choose_penalties(
            problem, predictions, gate, self._config, others.sites, usual, prior[-1], last.stiffness
        )
        own = self._penalties(model, penalty, map_penalty)
        problem.anchors = self._anchors(problem, min(penalty / 2, ANCHOR))
        pull, dual = self._pull_and_dual(own, last, others, prior)
        start = last.weights if whole else z
        weights = minimise(problem, z + (dual + linear) / (pull + damping), pull + damping, start, 40)
        if check is not None:
            checks = (self.problem(block, model, functions) for block in check.blocks(z.shape[1]))
            weights = z + _shortened(weights - z, z, problem, checks, pull, damping)
        step, stiffness = weights - z, last.stiffness
        dual -= pull * step
        if functions and others.sites:
            stiffness = rebalance(stiffness, problem.bend(z, step), float(np.vdot(step, own * step)), loss)
        fit = Fit(
            weights,
            dual,
            z,
            penalty,
            total,
            tags=feature_map.tags,
            functions=functions,
            map_penalty=map_penalty,
            stiffness=stiffness,
            sample=size,
            exposure=exposure,
        )
        sums: list[ArrayLike] = [counts + COUNT_NOISE * noise[self.blank.size :]]
        if self._schema.target:
            # Until there is a shared model, the site's own fit is the best guess at it.
            margin = self._margin(problem, z if others.shared.age else weights, total + others.rows, prior)
            sums.append([total * margin**2, float(rows.labels @ rows.weights) if self._gate.local else 0.0])
        if self._schema.weight:
            sums.append([importance])
        return (
            fit,
            [total, variance, penalty, map_penalty, spread**2],
            np.concatenate(sums),
            own * weights - dual,
        )

    def _anchors(self, problem: Problem, strength: float) -> Floats | None:
        """They hold each category, date or text column's mean contribution near 0, which a missing cell has.

        Otherwise, while no row lacks the column, its weights could all take a share of the bias.
        """
        if not self._spans:
            return None
        means = (problem.weights[None] @ problem.design)[0] / max(float(problem.weights.sum()), 1e-9)
        anchors = np.zeros((len(self._spans), len(means)))
        for anchor, span in zip(anchors, self._spans, strict=True):
            anchor[span] = sqrt(strength) * means[span]
        return anchors

    def _pull_and_dual(self, own: Floats, last: Fit, others: Others, prior: Floats) -> tuple[Floats, Floats]:
        """The pull to z need not exceed what the others and the prior exert: a lone site fits at once."""
        model = others.shared
        rest = self._penalties(model, others.penalty, others.map_penalty) + prior
        before = self._penalties(model, last.penalty, last.map_penalty)
        counts_for = others.own_penalty / last.penalty if last.penalty else 1.0
        relaxation = 1 - caution(others.sites, self._config) * (1 - self._config.relaxation)
        share = np.maximum(counts_for * before / (counts_for * before + rest), relaxation)
        share[rest < own] = 1.0
        return np.minimum(own, rest), counts_for * (
            last.dual + share * before * (model.weights - last.weights)
        )

    def _penalties(self, model: Model, penalty: float, map_penalty: float) -> Floats:
        return penalties(self._schema, model.feature_map, penalty, map_penalty)

    def _weighed(self, rows: Selection, total: float, others: Others) -> tuple[Selection, float]:
        """The rows, with importances that are multiples of the cluster's mean; and the sum to publish."""
        if rows.all_importances is None:
            return rows, total
        trimmed = self._gate.trim(rows.all_importances[rows.places]).astype(float)
        own = total * self._gate.coarsen(float(trimmed @ rows.weights) / total, 4)
        mean = (own + others.importance) / (total + others.rows)
        importances = np.zeros_like(rows.all_importances)
        importances[rows.places] = self._gate.limit(trimmed / (mean or 1.0))
        return replace(rows, all_importances=importances), own

    def _margin(self, problem: Problem, weights: Floats, cluster_rows: float, prior: Floats) -> float:
        growth = cluster_rows / max(float(problem.weights.sum()), 1.0)
        freedom = intervals.freedom(growth * problem.diagonals(problem.scores(weights)) / prior)
        coverage = self._gate.coverage(len(problem.design))
        return self._gate.coarsen(intervals.margin(problem, weights, freedom / cluster_rows, coverage), 16)

    def problem(self, rows: Selection, shared: Model, functions: int | None = None) -> Problem:
        """If `functions` is given, the weights of the map's later ones are fixed at the shared model's."""
        design, width, offsets = shared.design(rows.features), shared.width, None
        weights = rows.weights * self._gate.clip(
            np.sqrt(square_lengths(design, width))[:, None], self._length
        )
        if functions is not None and functions < shared.feature_map.size:
            fixed, dense = np.s_[:, functions - shared.feature_map.size - 1 : -1], dense_part(design)
            offsets, dense[fixed] = shared.weights[fixed].astype(np.float32) @ dense[fixed].T, 0
        if (importances := rows.importances) is not None:
            weights *= importances
        return Problem(self._loss, design, self._loss.targets(rows.labels), weights, offsets)


def _sample_size(functions: int, total: float, last: Fit | None, others: Others) -> int:
    """Under one feature map it never shrinks, and doubles with every second fit of the same rows."""
    if not functions:
        return 0
    size = rough_size(functions, total / (total + others.rows))
    if last is not None and last.tags == others.shared.feature_map.tags:
        size = max(size, last.sample << (last.rows == total and last.refits % 2))
    return min(size, MAP_ROWS)


def _present(features: Floats, spans: list[slice]) -> Floats:
    """1 for the features of each column that some row has, and last for the bias."""
    present = np.ones(features.shape[1] + 1)
    present[dense_places(features)] = ~np.isnan(dense_part(features)).all(axis=0)
    if spans:
        sums = (np.ones((1, len(features)), np.float32) @ features)[0]
        for span in spans:
            present[span] = sums[span].any()
    return present


def _shortened(
    step: Floats,
    start: Floats,
    sample: Problem,
    others: Iterable[Problem],
    pull: Floats,
    damping: Floats | float,
) -> Floats:
    """A step favours what its sample leaves free, and would swing ever wider: other rows set its length."""
    expected = sample.bend(start, step) + float(np.vdot(step, (pull + damping) * step))
    found = sum(block.bend(start, step) for block in others) + float(np.vdot(step, pull * step))
    return step * (expected / found) if found > expected else step
