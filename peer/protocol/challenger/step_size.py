"""How a site chooses ADMM's penalties, which set how far its fit may step from the shared model."""

from math import log2, sqrt

import numpy as np

from peer.learning.capacity import MAP_PRIOR
from peer.learning.model import Floats
from peer.learning.solver import Problem
from peer.privacy.gate import Gate
from peer.protocol.challenger.config import Config

# ADMM is fastest at the geometric mean of the curvatures, of which a map's least is its prior.
MAP_PENALTY = 2.5  # times that
ONE_WAY = 4.0  # times more for a site whose rows all pull one way, as when it has one class
IMBALANCE = 8.0  # times the penalty's curvature along a step, past which the rows' own has swamped it
FAR = 0.03  # of the site's loss: a shorter step needs no stiffer penalty
MOST_STIFFNESS = 256.0


def caution(sites: int, config: Config) -> float:
    """1 in a small cluster. Among many sites each fits seldom and has little sway, so it dares more."""
    return max(sqrt(config.quorum / max(sites, config.quorum)), 0.25)


def choose_penalties(
    problem: Problem,
    predictions: Floats,
    gate: Gate,
    config: Config,
    sites: int,
    usual: float | None,
    prior: float,
    stiffness: float,
) -> tuple[float, float]:
    """For the features and for the functions. They are rounded, so that they show no row.

    `sites` is the number of the others, and `usual` the cluster's penalty for as many rows as these.
    """
    pulls = problem.loss.gradient(predictions, problem.targets)
    # Where z is far off, the squared residuals show the curvature that the rows will have.
    bends = problem.loss.curvature(predictions) + np.square(pulls)
    bend = gate.statistics([float(bends.mean(axis=0) @ problem.weights) / 2])[0]
    penalty, one_way = config.penalty * max(bend, 0.0), _pull_one_way(pulls * problem.weights)
    if sites > config.quorum and not one_way:
        penalty *= caution(sites, config)
    elif usual is not None:
        penalty = (penalty + usual) / 2
    penalty = 2 ** (round(4 * log2(penalty + prior / (sites + 1))) / 4)
    return penalty, max(ONE_WAY * one_way, stiffness) * MAP_PENALTY * sqrt(penalty * MAP_PRIOR)


def rebalance(stiffness: float, bend: float, restraint: float, loss: float) -> float:
    """The next factor on the map's penalty, from the curvature of the rows and of the penalty along a step.

    This is residual balancing (Boyd and others, 2011). Many functions together can follow what sets a site
    apart at almost no penalty, and its dual would then take very many steps to make up for that.
    """
    if bend > max(IMBALANCE * restraint, FAR * loss):
        return min(4 * stiffness, MOST_STIFFNESS)
    return max(stiffness / 2, 1.0) if bend < restraint / 2 else stiffness


def _pull_one_way(pulls: Floats) -> bool:
    """Whether the rows' gradients, as (outputs, rows), mostly add up rather than cancel, beyond chance."""
    chance = np.sqrt(np.square(pulls).sum(axis=1)).sum()
    return bool(np.abs(pulls.sum(axis=1)).sum() > np.abs(pulls).sum() / 2 + chance)
