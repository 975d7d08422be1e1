"""What a member can work out about a site's rows from its summaries."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np
from numpy.random import Generator

from peer.lab.simulator import Simulation
from peer.learning.loss import Array, LogLoss
from peer.learning.model import Floats, Labels, Model
from peer.privacy.gate import MAP_NOISE, Gate
from peer.protocol.challenger import Challenger
from peer.protocol.challenger.records import Topic
from peer.protocol.cluster import Cluster
from peer.protocol.method import Job
from peer.scenario import Scenario
from peer.schema.feature_map import FeatureMap, resized

CANDIDATES = 1000
BACKGROUND = 1500  # rows that the attacker has
NEIGHBOURS = 4  # sets of rows on each side of a step
RARE = 0.01  # the share of rows that have a rare category's value, at most

FINDINGS = np.dtype(
    [(name, "?") for name in ("picked", "wrong", "rare", "label_unknown", "label_known", "label_guessed")]
    + [("label", "i2")]
)


@dataclass(frozen=True, slots=True)
class Sighting:
    """One summary, as an attacker who follows the site's recursion exactly can read it."""

    rows: int
    at: Model  # the site's own fit
    gradient: Floats  # of its rows' loss there, with the noise
    noise: float  # the variance of that
    map_noise: float  # and of that on a function
    counts: Floats  # of each class, with the noise
    shared: Model
    fitted: FeatureMap  # the functions that `gradient` is for

    def on(self, feature_map: FeatureMap) -> "Sighting | None":
        """With the gradient of these functions only, if it has them all."""
        if self.fitted.common(feature_map.tags) < feature_map.size:
            return None
        gradient = resized(self.gradient, self.at.width, feature_map.size, feature_map.size)
        return replace(self, gradient=gradient, fitted=feature_map)


class Victim(Challenger):
    """Notes what each of its summaries gives away."""

    def __init__(self, cluster: Cluster, rng: Generator) -> None:
        super().__init__(cluster, rng)
        self.sightings: list[Sighting] = []
        self._noted: object = None

    def job(self) -> Job | None:
        fit, site = self._contributor.fit, self._publisher.site
        if fit is not self._noted and fit is not None and fit.rows and self._met:
            record = self._replica.records.get(site, Topic.SUMMARY)
            assert record is not None
            scaling, summary = self._replica.shared.scaler.arrays(), record.value
            feature_map = fitted = self._replica.shared.feature_map
            while fitted.size > fit.functions:
                fitted = fitted.previous
            at, shared = (
                Model(w, 0, None, scaling[0], scaling[1], None, feature_map)
                for w in (fit.weights, fit.shared)
            )
            counts = summary.counts(len(self._cluster.schema.classes))
            if self._rows.bookmark.first == 0 and not self._rows.held and fit.tags == feature_map.tags:
                self.sightings.append(
                    Sighting(
                        fit.until, at, fit.dual, summary.noise, summary.map_noise, counts, shared, fitted
                    )
                )
        self._noted = fit
        return super().job()


def attack(scenario: Scenario, rows_each: int, whole: bool = False) -> Array:
    """Run a cluster until each site has so many rows, and return `FINDINGS` for each row that was shared.

    A row that a site drew twice is not sought.
    A row is sought in the step by which it came or, if `whole`, in the site's last summaries of all rows.
    """
    simulation = Simulation(scenario, Victim)
    workload, dealt = simulation.workload, [list[int]() for _ in range(scenario.peers)]
    for _ in range(int(rows_each / scenario.rate) + 30 if scenario.rate else 60):
        rows = simulation.step()
        for peer, index in zip(rows.peers.tolist(), rows.index.tolist(), strict=True):
            dealt[peer].append(index)
    rng, schema = scenario.rng("attack"), workload.schema
    labels = workload.labels_of(np.arange(len(workload.features)), 0)
    flags = workload.features[:, ~schema.numeric]
    rare = (flags * (flags.mean(axis=0) < RARE)).any(axis=1)
    gradients = partial(
        _gradients, Gate(schema, scenario.min_rows, None, rng), LogLoss(len(schema.classes)), schema.sizes
    )
    findings = []
    for node, own in zip(simulation.nodes, dealt, strict=True):
        assert isinstance(node.method, Victim)
        others, copies = rng.permutation(np.setdiff1d(np.arange(len(labels)), own)), Counter(own)
        decoys, background = others[: CANDIDATES - 1], others[-BACKGROUND:]
        # All the summaries of the same rows are averaged.
        every = [list(same) for _, same in groupby(node.method.sightings, lambda sighting: sighting.rows)]
        every = every[-1:] if whole else every
        for at in range(len(every)):
            # A step shows in the functions that the summaries on both of its sides have.
            fitted = min((same[-1].fitted for same in every[max(at - 1, 0) : at + 1]), key=lambda m: m.size)
            sets = [[kept for each in same if (kept := each.on(fitted))] for same in every]
            if not ((new := sets[at]) and sets[max(at - 1, 0)]):
                continue
            start, end = sets[at - 1][0].rows if at else 0, new[0].rows
            victims = np.array([row for row in own[start:end] if copies[row] == 1])
            if not len(victims):
                continue
            rows_, classes = np.concatenate((victims, decoys)), len(schema.classes)
            seen, expected, covariance = _step(
                sets, at, partial(gradients, workload.features[background], labels[background]), end - start
            )
            inverse = np.linalg.inv(covariance)
            # The log-likelihood ratio that a row with each label is among the new ones.
            scores = np.empty((classes, len(rows_)))
            for label in range(classes):
                signals = gradients(workload.features[rows_], np.full(len(rows_), label), new) - expected
                whitened = signals @ inverse
                scores[label] = whitened @ seen - np.vecdot(whitened, signals) / 2
            true = scores[labels[rows_], np.arange(len(rows_))]
            count, shared = len(victims), new[0].shared
            found = np.zeros(count, FINDINGS)
            found["label"], found["rare"] = labels[victims], rare[victims]
            found["picked"] = true[:count] > true[count:].max()
            final = every[-1][-1].shared
            prior = np.log(final.probabilities(workload.features[victims]).T + 1e-9)
            found["wrong"] = (shared if at else final).predict(workload.features[victims]) != labels[victims]
            found["label_known"] = (scores[:, :count] + prior).argmax(axis=0) == labels[victims]
            found["label_guessed"] = prior.argmax(axis=0) == labels[victims]
            shares = np.bincount(labels, minlength=classes) / len(labels)
            counts = new[0].counts - (sets[at - 1][0].counts if at else 0)
            found["label_unknown"] = ((counts - (end - start) * shares) / shares).argmax() == labels[victims]
            findings.append(found)
    return np.concatenate(findings)


def _gradients(
    gate: Gate, loss: LogLoss, sizes: Floats, features: Floats, labels: Labels, sightings: list[Sighting]
) -> Floats:
    """Each row's clipped gradient, averaged over the fits of some summaries."""
    design = sightings[0].at.on(sightings[0].fitted).design(features)
    targets, weights = (
        loss.targets(labels),
        gate.clip(design[:, : len(sizes) - 1], float(np.sqrt(sizes.sum()))),
    )
    residuals = (
        np.mean([loss.evaluate(s.at.scores(features).T, targets)[1] for s in sightings], axis=0) - targets
    )
    return np.einsum("kn,nd->nkd", residuals * weights, design).reshape(len(design), -1)


def _step(
    sets: list[list[Sighting]], at: int, background: Callable[[list[Sighting]], Floats], count: int
) -> tuple[Floats, Floats, Floats]:
    """The step in the site's gradient at set `at`, less what is expected; a row's mean part; its covariance.

    In each direction, this weighs the sets before and after as a Kalman smoother would.
    """
    gradients = background(sets[at])
    mean, covariance = gradients.mean(axis=0), np.cov(gradients.T)
    spreads, axes = np.linalg.eigh(covariance)
    # The share of a summary's noise that each axis has. Functions have their own.
    model, size = sets[at][0].at, sets[at][0].fitted.size
    noisy = resized(np.ones((len(model.weights), model.width + 1)), model.width, 0, size).ravel() @ axes**2
    sides = []
    for indices in (range(at, len(sets)), range(at - 1, -1, -1)):
        total, precision = np.zeros(len(mean)), np.zeros(len(mean))
        for other in indices[:NEIGHBOURS]:
            if not sets[other] or (first := sets[other][0]).at.scale is not sets[at][0].at.scale:
                break
            theirs = background(sets[other])
            seen = np.mean([sighting.gradient.ravel() for sighting in sets[other]], axis=0)
            # Earlier rows' gradients move with the weights, and later rows add their own.
            moved = np.square((theirs - gradients) @ axes).mean(axis=0)
            variance = (
                first.noise * noisy
                + (MAP_NOISE + first.map_noise**0.5) ** 2 * (1 - noisy)
                + abs(first.rows - sets[indices[0]][0].rows) * spreads
                + first.rows * moved
                + 1e-3
            )
            total += (seen - first.rows * theirs.mean(axis=0)) @ axes / variance
            precision += 1 / variance
        sides.append((total / precision, 1 / precision) if precision.any() else (total, precision))
    (after, unsure), (before, more_unsure) = sides
    return (
        axes @ (after - before),
        mean,
        (axes * (count * np.maximum(spreads, 0) + unsure + more_unsure)) @ axes.T,
    )
