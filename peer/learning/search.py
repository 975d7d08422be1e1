"""The search for a feature map's next generation, in a model's residuals on some rows."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from peer.learning import ramps
from peer.learning.model import Floats, Model, squash
from peer.learning.ramps import Ramps
from peer.learning.solver import Problem, minimise
from peer.learning.sparse import common_columns
from peer.schema.feature_map import MAX_FACTORS, NO_PARENT, Array, FeatureMap, take_inputs

MAX_ROWS = 4096  # that a search needs
MAX_INPUTS = 64  # that one generation draws on
FEWEST = 8  # rows between two knots, and in any function, even where no row need be hidden
RARE = 0.03  # an input that varies in fewer of the rows is left to the linear weights, and their noise
CLEAR = 9.0  # the score statistic at which an input gets a curve: three standard errors
CLEAR_PAIR = 2 * CLEAR  # and at which two are drawn for products, since there are many more pairs
# Products are chosen a few at a time, from some parents times some ramps. The more rows an output has, the
# more candidates it can tell apart.
FEWEST_PARENTS, MOST_PARENTS, ROWS_PER_PARENT = 24, 80, 16
RAMPS_PER_PARENT = 4
BATCH = 6
BLOCK = 128  # ramps that are evaluated at a time, which bounds the memory used
OLD_PARENTS = 0.7  # the share of parents that are in the map already
STRAIGHT = 0.4  # the share of ramps that are on one input. They suit sharp rules, and oblique ones smooth.
SPANS = 0.5, 3.0  # of an oblique ramp, in standard deviations
SHRINKAGE = 0.7  # of each step of boosting


def grow(
    model: Model, features: Floats, problem: Problem, count: int, crowd: int, rng: Generator
) -> FeatureMap:
    """The model's map and about `count` more functions, each of which rests on `crowd` rows or more.

    `problem` has these rows under the model's design. Those of weight 0 only place knots.
    """
    crowd = max(crowd, FEWEST)
    scaled = model.scaled(features)
    if len(features) < 3 * crowd or not problem.weights.any():
        return model.feature_map
    if not len(inputs := _usable_inputs(model, scaled, crowd, rng)):
        return model.feature_map
    search = _Search(model, inputs, take_inputs(inputs, squash(scaled), scaled)[:-1], problem, crowd, rng)
    end = model.feature_map.size + count
    first = not model.feature_map.size
    search.add_curves(count * 3 // 4 if first else count // 3, first)
    while search.add_products(end - len(search.values)):
        pass
    return model.feature_map.extended(np.concatenate(search.found)) if search.found else model.feature_map


def _usable_inputs(model: Model, scaled: Floats, crowd: int, rng: Generator) -> Array:
    """Those that vary in enough rows. Of too many, those that the model leans on are the likelier."""
    columns = common_columns(scaled, RARE * len(scaled))
    scaled = scaled[:, columns]
    values, width = squash(scaled), len(columns)
    middle, missing = np.partition(values, len(values) // 2, axis=0)[len(values) // 2], np.isnan(scaled)
    varied = np.append(
        (values != middle).sum(axis=0), np.minimum(missing.sum(axis=0), (~missing).sum(axis=0))
    )
    usable = np.flatnonzero(varied >= max(crowd, RARE * len(values)))
    effects = np.square(model.weights[:, columns]).sum(axis=0) * values.var(axis=0)
    chosen = _drawn((effects + 0.1 * effects.mean() + 1e-12)[usable % width], MAX_INPUTS, rng)
    return np.append(columns, model.width + columns)[np.sort(usable[chosen])]


def _effects(model: Model, inputs: Array, table: Array) -> tuple[Array, Array]:
    """How far each function moves the model's scores, and each of these inputs, as multiples of the mean."""
    old, sizes = model.feature_map, np.linalg.norm(model.weights, axis=0)
    functions, squares = sizes[model.width : -1] * old.spreads, np.zeros(2 * model.width)
    squares[inputs] = (inputs < model.width) * np.square(sizes[inputs % model.width]) * table.var(axis=1)
    for factor in old.lineage:
        real = factor < old.size
        used = old.functions["slopes"][factor[real]] != 0
        shares = np.square(functions[real]) / used.sum(axis=1).clip(1)
        np.add.at(squares, old.functions["inputs"][factor[real]], used * shares[:, None])

    def relative(effects: Array) -> Array:
        return len(effects) * effects / (effects.sum() + 1e-12) + 0.1  # so that none is ruled out

    return relative(functions), relative(np.sqrt(squares[inputs]))


def _drawn(chances: Array, count: int, rng: Generator) -> Array:
    """Places, without replacement."""
    return np.argsort(rng.gumbel(size=len(chances)) + np.log(chances))[::-1][:count]


class _Search:
    def __init__(
        self, model: Model, inputs: Array, table: Array, problem: Problem, crowd: int, rng: Generator
    ) -> None:
        old = model.feature_map
        self._inputs, self._table, self._crowd, self._rng = inputs, table, crowd, rng
        self._linear = inputs < model.width  # a flag for a missing cell has no linear weight
        self.found: list[Array] = []
        self.values = list(problem.design[:, model.width : -1].T)  # the old functions', less their means
        self._means = old.means.astype(np.float32)
        self._factors: list[int] = old.factors.tolist()
        self._problem = replace(problem, loss=problem.loss.in_nats(model.unit))
        self._ridge = 0.2 / model.unit**2
        self._take_scores(problem.scores(model.weights))
        self._knots = [ramps.knots(row, crowd) for row in table]
        # Interactions are mostly between terms that have an effect of their own, so those are drawn more.
        self._effects, input_effects = _effects(model, inputs, table)
        self._chances = np.square(input_effects)
        # But two inputs may matter only together.
        if (pairs := self._pair_gains()).max() > CLEAR_PAIR:
            lifted = self._chances.max() * (pairs - CLEAR_PAIR) / (pairs.max() - CLEAR_PAIR)
            self._chances = np.maximum(self._chances, lifted)
        self._straight = Ramps.join(
            [
                ramps.along(at, len(table), knots, stride)
                for at, knots in enumerate(self._knots)
                for stride in (1, 3, 9)
            ]
        )

    def add_curves(self, most: int, everywhere: bool) -> None:
        """A run of ramps for each input along which the residuals bend, the clearest first.

        One site's rows may not show a bend that all rows would, so `everywhere` gives other numbers one too.
        """
        places, best = np.abs(self._straight.slopes).argmax(axis=1), np.zeros(len(self._inputs))
        np.maximum.at(best, places, self._gains(self._straight))
        numbers = np.array([len(knots) > 2 for knots in self._knots]) & everywhere
        chosen = np.flatnonzero((best > CLEAR) | numbers)
        fewest = max(most // max(len(chosen), 1), 3)
        for at in chosen[np.argsort(-best[chosen])]:
            # The clearer the bend, the more knots it can bear.
            count = min(max(int(best[at] / 3), fewest), ramps.MOST_KNOTS, most)
            knots = ramps.knots(self._table[at], self._crowd, count)
            self._fit(self._add(ramps.along(at, len(self._table), knots)))
            if (most := most - len(knots) + 1) < 2:
                break

    def add_products(self, most: int) -> bool:
        """Split some functions by the ramps that best part their residuals, as a tree splits its leaves."""
        count = min(
            max(self._pulls.shape[1] // len(self._pulls) // ROWS_PER_PARENT, FEWEST_PARENTS), MOST_PARENTS
        )
        rng, children = self._rng, self._draw(RAMPS_PER_PARENT * count)
        open_ = np.flatnonzero(np.array(self._factors) < MAX_FACTORS)
        effects = np.append(self._effects, np.ones(len(self.values) - len(self._effects)))
        old = open_[_drawn(effects[open_], round(OLD_PARENTS * count), rng)]
        fresh = self._draw(count - len(old))
        fresh = fresh.flipped(rng.random(len(fresh.offsets)) < 0.5)
        ones, right = np.ones(self._table.shape[1], np.float32), children.evaluate(self._table)
        left = np.vstack([ones, *(self._function(at) for at in old), fresh.evaluate(self._table)])
        weighted = np.square(left) * self._bends
        first, total = weighted @ right.T, weighted.sum(axis=1, keepdims=True) + 1e-9
        means = first / total
        pulls = (self._pulls[:, None] * left) @ right.T - means * (self._pulls @ left.T)[:, :, None]
        gains = np.square(pulls).sum(axis=0) / (
            weighted @ np.square(right).T - means * first + 0.002 * self._bends.sum() + 1e-9
        )
        end, splits = len(self.values) + most, list[Array]()
        while len(splits) < BATCH and len(self.values) + 2 <= end and gains.max() > 0:
            row, column = map(int, np.unravel_index(gains.argmax(), gains.shape))
            gains[row], gains[:, column] = 0, 0
            flip = means[row, column] > 0.5
            if np.count_nonzero(left[row] * (1 - right[column] if flip else right[column])) < self._crowd:
                continue
            if row > len(old):
                self._add(fresh.at([row - len(old) - 1]))
            parent = len(self.values) - 1 if row > len(old) else old[row - 1] if row else NO_PARENT
            self._add(children.at([column]).flipped(np.array([flip])), parent)
            splits.append(left[row] * (right[column] - means[row, column]))
        if splits:
            self._fit(np.array(splits))
        return bool(splits)

    def _function(self, at: int) -> Array:
        return self.values[at] + self._means[at] if at < len(self._means) else self.values[at]

    def _draw(self, count: int) -> Ramps:
        """Ramps on one input, and oblique ones."""
        rng, straight, straights = self._rng, self._straight, round(STRAIGHT * count)
        places = np.abs(straight.slopes).argmax(axis=1)
        chances = self._chances[places] / np.sqrt(np.bincount(places)[places])
        directions, points, spreads = ramps.oblique(
            self._table, self._chances, count - straights, self._crowd, rng
        )
        reach = spreads * SPANS[0] * (SPANS[1] / SPANS[0]) ** rng.random(len(points)) / 2
        slanted = Ramps.between(directions, points - reach, points + reach)
        return Ramps.join([straight.at(_drawn(chances, straights, rng)), slanted])

    def _gains(self, candidates: Ramps) -> Array:
        """The score statistic of each candidate, beside a linear model, for an average output."""
        basis = np.vstack((self._table[self._linear], np.ones_like(self._table[0])))
        weighted = basis * self._bends
        gram = (weighted @ basis.T).astype(float) + 1e-3 * (self._bends.sum() + 1e-6) * np.eye(len(basis))
        gains = np.empty(len(candidates.offsets), np.float32)
        for block in np.split(np.arange(len(gains)), range(BLOCK, len(gains), BLOCK)):
            values = candidates.at(block).evaluate(self._table)
            values -= np.linalg.solve(gram, weighted @ values.T).T.astype(np.float32) @ basis
            gains[block] = np.square(values @ self._pulls.T).sum(axis=1) / (
                np.square(values) @ self._bends + 1e-4 * self._bends.sum() + 1e-9
            )
        return 1 + (gains - 1) * len(self._pulls) ** 0.5

    def _pair_gains(self) -> Array:
        """For each input, the highest score statistic of its product with another, for an average output."""
        centred = self._table - (self._table @ self._bends / (self._bends.sum() + 1e-9))[:, None]
        squares = np.square(centred)
        pulls = sum(np.square((centred * pulls) @ centred.T) for pulls in self._pulls)
        gains = pulls / ((squares * self._bends) @ squares.T + 1e-4 * self._bends.sum() + 1e-9)
        np.fill_diagonal(gains, 0)
        return 1 + (gains.max(axis=1) - 1) * len(self._pulls) ** 0.5

    def _add(self, chosen: Ramps, parent: int = NO_PARENT) -> Array:
        functions, values = chosen.as_functions(self._inputs), chosen.evaluate(self._table)
        if parent != NO_PARENT:
            values *= self._function(parent)
        weights = self._problem.weights
        functions["parent"], functions["mean"] = (
            parent,
            np.round(16 * (values @ weights) / weights.sum()) / 16,
        )
        self.found.append(functions)
        self.values += list(values)
        self._factors += [1 if parent == NO_PARENT else self._factors[parent] + 1] * len(values)
        return values - functions["mean"][:, None]

    def _fit(self, terms: Array) -> None:
        """A step of boosting, so that what comes next adds to these."""
        problem = replace(self._problem, design=terms.T, offsets=self._scores)
        zero = np.zeros((len(self._scores), len(terms)))
        weights = minimise(problem, zero, np.full(len(terms), self._ridge), zero, steps=3)
        self._take_scores(problem.scores(SHRINKAGE * weights))

    def _take_scores(self, scores: Array) -> None:
        loss, targets, weights = self._problem.loss, self._problem.targets, self._problem.weights
        predictions = loss.evaluate(scores, targets)[1]
        gradients = loss.gradient(predictions, targets)
        self._scores, self._pulls = scores, (gradients * weights).astype(np.float32)
        # A function that only a few rows pull on would seem to gain most, so every row counts a little.
        bends = (loss.curvature(predictions) * weights + np.square(self._pulls)).sum(axis=0) / 2
        self._bends = (bends + 0.3 * bends.mean()).astype(np.float32)
