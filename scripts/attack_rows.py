#!/usr/bin/env python3
"""Try to rebuild a peer's rows from what it sends, and print by how much each attack misses.

Numbers are missed by so many standard deviations (RMS); categories and labels are a share guessed right.
The attacker knows the code, and half of the table as background. docs/privacy.md describes the attacks.

Example: scripts/attack_rows.py --data-dir data
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import copy
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from math import pi
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from peer.learning.blur import SWAP, Blur
from peer.learning.lesson import STEPS
from peer.protocol.challenger.contender import Contender
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from peer.lab.datasets import segmentation
from peer.lab.eavesdrop import lone_row, row_sums
from peer.learning.model import squash, to_probabilities, unsquash
from peer.protocol.cluster import Cluster
from peer.protocol.methods import METHODS
from peer.scenario import Scenario, Workload
from peer.schema.columns import Schema

SAMPLES = 3000  # from the posterior, for each row
NETWORK_ROWS = 600


class Attacker:
    """Bayes' rule. For each class, the prior is a Gaussian mixture on numbers and the observed categories."""

    def __init__(
        self, schema: Schema, rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._schema, self._rows, self._labels, self._rng = schema, rows, labels, rng
        self._mixtures = {}
        for label in np.unique(labels):
            own = rows[labels == label][:, schema.numeric]
            parts = 1 if own.shape[1] > 100 else min(8, len(own) // 50 + 1)
            self._mixtures[label] = GaussianMixture(parts, reg_covar=1e-3, random_state=0).fit(own)

    def _numbers(self, blurred: np.ndarray, noise: np.ndarray, label: int) -> np.ndarray:
        prior = self._mixtures[label]
        parts = list(zip(prior.means_, prior.covariances_, strict=True))
        fit = [multivariate_normal.logpdf(blurred, mean, spread + noise) for mean, spread in parts]
        counts = self._rng.multinomial(SAMPLES, softmax(np.log(prior.weights_) + fit))
        draws = []
        for (mean, spread), count in zip(parts, counts, strict=True):
            gain = spread @ np.linalg.inv(spread + noise)
            root = np.linalg.cholesky(spread - gain @ spread + 1e-9 * np.eye(len(mean)))
            draws.append(mean + gain @ (blurred - mean) + self._rng.normal(size=(count, len(mean))) @ root.T)
        return np.concatenate(draws)

    def _category(self, seen: np.ndarray, part: slice, label: int) -> np.ndarray:
        same = (self._rows[:, part] == seen.round()).all(axis=1)
        chances = (self._labels == label) * ((1 - SWAP) * same + SWAP * same.mean() + 1e-9)
        return self._rng.choice(self._rows[:, part], SAMPLES, p=chances / chances.sum())

    def guess(self, blurred: np.ndarray, noise: np.ndarray, label: int, looks: list[Any]) -> np.ndarray:
        """The posterior mean, given the blurred row, the noise's covariance, and rounded probabilities."""
        numeric, rows = self._schema.numeric, np.empty((SAMPLES, len(blurred)))
        rows[:, numeric] = self._numbers(blurred[numeric], noise[np.ix_(numeric, numeric)], label)
        for _, part in categories(self._schema):
            rows[:, part] = self._category(blurred[part], part, label)
        evidence = np.zeros(SAMPLES)
        for weights, rounded in looks:
            chances = to_probabilities(rows @ weights[:, :-1].T + weights[:, -1])[:, -len(rounded) :]
            evidence += np.log(np.maximum(1 - STEPS * np.abs(chances - rounded), 0.02)).sum(axis=1)
        return softmax(evidence) @ unsquash(rows.clip(-10, 10))


def peer_of(cluster: Cluster, rng: np.random.Generator) -> Any:
    return METHODS[cluster.method](cluster, rng)


def from_messages(cluster: Cluster, row: np.ndarray, label: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """A peer with one row: what its first message gives, and the average of the next 60."""
    victim = peer_of(cluster, rng)
    victim.observe(row[None], np.array([label]))
    victim.tick(True)
    sums = [row_sums(cluster, victim.offer())]
    for _ in range(60):
        victim.tick(True)
        sums.append(row_sums(cluster, victim.offer()))
    return lone_row(sums[0]), np.mean([lone_row(each) for each in sums], axis=0)


def from_difference(victim: Any, cluster: Cluster, row: np.ndarray, label: int) -> np.ndarray:
    """A trained peer: its message after the row, less the one that it would have sent without."""
    without = copy.deepcopy(victim)
    victim.observe(row[None], np.array([label]))
    for method in (victim, without):
        method.tick(True)
    return lone_row(row_sums(cluster, victim.offer())[:1] - row_sums(cluster, without.offer())[:1])


def surrounded(
    cluster: Cluster, rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> Iterator[Any]:
    """Give the attacker outright all that any message could depend on: the blurred row, and every lesson.

    Yields these for each row, as the rows stream in, and again after the revision that follows them.
    """
    victim, looks, noises = peer_of(cluster, rng), defaultdict(list), []
    judge = Contender.judge

    def tapped(self: Contender, exact: Any, blurred: Any, truth: Any, source: Any) -> Any:
        scores, taught = judge(self, exact, blurred, truth, source)
        outputs = self.layout.outputs
        variances = self.layout.variances(self._solve()[1], blurred).mean(axis=1)
        onehot = truth[:, None] == np.arange(self.layout.classes)[-outputs:]
        for row, variance, rounded in zip(blurred, variances, onehot - taught.residual, strict=True):
            temper = (1 + pi / (8 if outputs == 1 else 4) * variance) ** -0.5
            looks[row.tobytes()].append((temper * self.weights, rounded))
        return scores, taught

    with patch.object(Contender, "judge", tapped), patch.object(victim, "_move_to"):
        for start in range(0, len(rows), 10):
            victim.observe(rows[start : start + 10], labels[start : start + 10])
            victim.tick(True)
            noises += [victim._veil.blur.covariance] * 10
        for cycles in (0, 100):
            for _ in range(cycles):
                victim.tick(True)
            blurred = victim._notebook.blurred[: len(rows)]
            yield [
                (row[:-1], noise, list(looks[row.tobytes()]))
                for row, noise in zip(blurred, noises, strict=True)
            ]


def attack(name: str, workload: Workload, victims: int, rng: np.random.Generator) -> None:
    schema = workload.schema
    order = rng.permutation(len(workload.features))[:5000]
    rows, labels = workload.features[order], workload.labels_of(order, 0)
    own = min(NETWORK_ROWS, len(rows) // 2) // 10 * 10
    attacker = Attacker(schema, squash(rows[own:]), labels[own:], rng)
    chosen = rng.choice(own, victims, replace=False)
    spread = rows.std(axis=0)
    numbers = schema.numeric & (spread > 1e-9)

    def report(method: str, how: str, guesses: Any) -> None:
        misses = (np.array(guesses) - rows[chosen])[:, numbers] / spread[numbers]
        cells = [name, method, how, f"{np.sqrt(np.mean(misses**2)):.3f}"]
        if not schema.numeric.all():
            cells[-1] += "; " + guess_categories(schema, np.array(guesses), rows[chosen], rows)
        click.echo(f"| {' | '.join(cells)} |")

    paper, ours = Cluster(schema, "adagolf"), Cluster(schema, "challenger")
    report(
        "adagolf",
        "first message",
        [unsquash(from_messages(paper, rows[i], labels[i], rng)[0]) for i in chosen],
    )

    fresh = Blur(schema, rng).covariance
    heard = [from_messages(ours, rows[i], labels[i], rng) for i in chosen]
    for how, seen in zip(("first message", "mean of 60 messages"), zip(*heard, strict=True), strict=True):
        guesses = [attacker.guess(row, fresh, labels[i], []) for row, i in zip(seen, chosen, strict=True)]
        report("challenger", how, guesses)

    victim, guesses = peer_of(ours, rng), []
    with patch.object(type(victim), "_move_to"):
        victim.observe(rows[-200:], labels[-200:])
        for _ in range(10):
            victim.tick(True)
        for i in chosen:
            seen = from_difference(victim, ours, rows[i], labels[i])
            guesses.append(attacker.guess(seen, victim._veil.blur.covariance, labels[i], []))
    report("challenger", "difference of two messages", guesses)

    known = surrounded(ours, rows[:own], labels[:own], rng)
    for how, views in zip(("surrounded", "surrounded, after a revision"), known, strict=True):
        report("challenger", how, [attacker.guess(*views[i][:2], labels[i], views[i][2]) for i in chosen])


def categories(schema: Schema) -> Iterator[tuple[str, slice]]:
    """The features of each category or boolean column."""
    end = 0
    for column in schema.columns:
        end += column.width
        if column.kind != "number":
            yield column.name, slice(end - column.width, end)


def guess_categories(schema: Schema, guesses: np.ndarray, truth: np.ndarray, background: np.ndarray) -> str:
    results = []
    for name, part in categories(schema):
        guessed, true, usual = (
            np.column_stack((1 - rows[:, part].sum(axis=1), rows[:, part])).argmax(axis=1)
            for rows in (guesses, truth, background)
        )
        commonest = np.bincount(usual).max() / len(usual)
        results.append(f"{name} {np.mean(guessed == true):.0%} right (commonest: {commonest:.0%})")
    return "; ".join(results)


def label_recovery(rng: np.random.Generator) -> str:
    """From a first message's class counts."""
    schema = Workload(Scenario()).schema
    results = []
    for epsilon in (None, 8, 2):
        cluster, right = Cluster(schema, epsilon=epsilon), 0
        for label in rng.integers(0, 2, 400):
            victim = peer_of(cluster, rng)
            victim.observe(rng.normal(size=(1, schema.width)), np.array([label]))
            right += np.frombuffer(victim.tick(False)[0][1], "<f4")[-2:].argmax() == label
        results.append(f"{right / 400:.0%} with ε {epsilon or 'not set'}")
    return f"Labels read from a first message: {', '.join(results)}."


def write_mixed_table(path: Path, rng: np.random.Generator) -> None:
    numbers, group, flag = rng.normal(size=(3000, 4)), rng.integers(0, 5, 3000), rng.random(3000) < 0.5
    labels = numbers.sum(axis=1) + group - 2 + flag + rng.logistic(size=3000) > 0.5
    lines = [
        f"{a},{b},{c},{d},{'abcde'[kind]},{str(on).lower()},{int(label)}"
        for (a, b, c, d), kind, on, label in zip(numbers, group, flag, labels, strict=True)
    ]
    path.write_text("\n".join(["a,b,c,d,category,boolean,class", *lines]))


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rows", default=150, show_default=True, help="Rows attacked in each table.")
@click.option("--seed", default=101, show_default=True)
def main(data_dir: Path | None, rows: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as scratch:
        write_mixed_table(mixed := Path(scratch, "mixed.csv"), rng)
        sources: dict[str, dict[str, Any]] = {"Hyperplane": {}, "SEA": {"stream": "sea"}}
        sources["Hyperplane, 150 features"] = {"features": 150}
        sources["Mixed"] = {"data": str(mixed), "label": "class"}
        if data_dir is not None:
            for name in ("elec2", "spambase"):
                sources[name.title()] = {"data": str(data_dir / f"{name}.csv"), "label": "class"}
            sources["Segmentation"] = segmentation(data_dir, Path(scratch))
        click.echo("| Table | Method | Attack | Miss |\n| --- | --- | --- | --- |")
        for name, source in sources.items():
            attack(name, Workload(Scenario(seed=seed, **source | {"drift_every": 0})), rows, rng)
    click.echo(f"\n{label_recovery(rng)}")


if __name__ == "__main__":
    main()
