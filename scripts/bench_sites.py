#!/usr/bin/env python3
"""Unlike sites, rare classes and held rows, in virtual time: one Markdown table for each check named.

Example: scripts/bench_sites.py unlike rare held --data-dir data
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from tables import Lines, load_table, pooled_learner, run_checks

from peer.learning.encode import Encoder
from peer.schema.infer import infer_schema
from tests.protocol.challenger.sites import SLOPES, Sites, noisy


def encoder_for(table: pd.DataFrame) -> Encoder:
    return Encoder(infer_schema({name: table[name] for name in table}, "class"))


def encoded(encoder: Encoder, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return encoder.columns({name: table[name] for name in table}), encoder.labels(table["class"])


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(labels)), labels].clip(1e-6)).mean())


def losses_by_site(table: pd.DataFrame, site: pd.Series, seed: int) -> dict[str, list[float]]:
    """Each site's rows, its log loss joined, alone and with scikit-learn, and its held rows."""
    tested = np.random.default_rng(seed).random(len(table)) < 0.3
    encoder, names = encoder_for(table[~tested]), sorted(set(site))
    joined, found = Sites(len(names), schema=encoder.schema, seed=seed), {}
    for number, name in enumerate(names):
        joined.feed(
            number, *encoded(encoder, table[~tested & (site == name)].sample(frac=1, random_state=seed))
        )
    joined.run(70)
    for number, name in enumerate(names):
        train, test = table[~tested & (site == name)], table[tested & (site == name)]
        alone, (features, labels) = Sites(1, schema=encoder.schema, seed=seed), encoded(encoder, test)
        alone.feed(0, *encoded(encoder, train))
        alone.run(15)
        own = pooled_learner(train).fit(train, encoder.labels(train["class"])).predict_proba(test)
        chances = joined[number].model.probabilities(features), alone[0].model.probabilities(features), own
        found[name] = [
            len(train),
            *(log_loss(each, labels) for each in chances),
            joined[number].report().held,
        ]
    return found


def unlike(data_dir: Path, seed: int) -> Lines:
    yield "Site", "Rows", "Joined", "Alone", "Its own scikit-learn", "Joined less the better", "Rows held"
    heart, adult = load_table(data_dir, "heart"), load_table(data_dir, "adult")
    ages = pd.cut(
        adult["age"], [0, 24, 34, 49, 64, 200], labels=["to 24", "25-34", "35-49", "50-64", "65 on"]
    )
    for title, table, site, splits in (
        ("heart", heart.drop(columns="hospital"), heart["hospital"].astype(str), 30),
        ("adult", adult, adult["relationship"], 5),
        ("adult", adult, "aged " + ages.astype(str), 5),
    ):
        runs = [losses_by_site(table, site, seed + split) for split in range(splits)]
        for name in runs[0]:
            figures = np.array([run[name] for run in runs])
            rows, *losses, held = figures.mean(axis=0).tolist()
            gaps = figures[:, 1] - figures[:, 2 + (losses[2] < losses[1])]
            gap = f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / splits**0.5:.3f}"
            yield f"{title}: {name}", round(rows), *losses, gap, round(held)


def rare(data_dir: Path, seed: int) -> Lines:
    """Five sites stream four fifths of a table. Labels come 20 cycles late, and the rare ones in files."""
    yield "Table", "True rate", "Mean probability", "Drifts reported"
    for name in ("ai4i", "ai4i, shuffled", "mammography, shuffled"):
        table = load_table(data_dir, name.split(",")[0])
        table = table.sample(frac=1, random_state=seed) if "shuffled" in name else table
        tested = np.random.default_rng(seed).random(len(table)) < 0.2
        encoder = encoder_for(table[~tested])
        features, labels = encoded(encoder, table[~tested])
        sites, positive, cycles = (
            Sites(5, schema=encoder.schema, seed=seed),
            np.bincount(labels).argmin(),
            len(labels) // 40,
        )
        happened = np.arange(len(labels)) * cycles // len(labels)
        known = np.where(labels == positive, (happened // 60 + 1) * 60, happened) + 20
        for cycle in range(known.max() + 40):
            for site in range(5):
                if len(due := site + 5 * np.flatnonzero(known[site::5] == cycle)):
                    sites.feed(site, features[due], labels[due], ago=cycle - happened[due])
            sites.step()
        everything, truth = encoded(encoder, table)
        mean = np.mean([sites[site].model.probabilities(everything)[:, positive].mean() for site in range(5)])
        yield name, f"{np.mean(truth == positive):.4f}", f"{mean:.4f}", max(sites.reports("drifts"))


def held(data_dir: Path, seed: int) -> Lines:
    """Five sites with no accident. A row counts as held if it is at the end of any cycle."""
    yield "Sites", "Rows", "Ever held", "Drifts made", "Drifts reported"
    rng = np.random.default_rng(seed)
    own = SLOPES + 0.5 * rng.normal(size=(5, len(SLOPES)))

    def turned(cycle: int) -> np.ndarray:
        return np.cos(cycle / 300) * SLOPES + np.sin(cycle / 300) * np.roll(SLOPES, 3)

    for name, draw, made in (
        ("Still", lambda site, cycle: noisy(rng, 100), 0),
        ("Drifting suddenly", lambda site, cycle: noisy(rng, 100, np.roll(SLOPES, cycle // 500)), 3),
        ("Drifting gradually", lambda site, cycle: noisy(rng, 100, turned(cycle)), 0),
        ("Unlike", lambda site, cycle: noisy(rng, 100, own[site], bias=site - 3), 0),
    ):
        sites, ever = Sites(5, seed=seed), set()
        for cycle in range(2000):
            sites.stream(1, lambda site, cycle=cycle, draw=draw: draw(site, cycle))
            ever |= {
                (site, row)
                for site in range(5)
                for run in sites[site]._rows.bookmark.held
                for row in range(*run)
            }
        yield name, "1,000,000", f"{len(ever) / 10**6:.2%}", made, max(sites.reports("drifts"))


if __name__ == "__main__":
    run_checks(__doc__, unlike, rare, held)
