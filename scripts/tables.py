"""What the accuracy benchmarks share: tables, ways to deal them to sites, and a command line."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from peer.lab.datasets import SEGMENTATION_FILES

Lines = Iterator[tuple[Any, ...]]
RULES = ("linear", "non-linear")
SITES = 10


def load_table(data_dir: Path, name: str) -> pd.DataFrame:
    """With the label, as text, in `class`."""
    files = SEGMENTATION_FILES if name == "segmentation" else [f"{name}.csv"]
    table = pd.concat([pd.read_csv(data_dir / file, dtype={"class": str}, na_values="?") for file in files])
    return table.drop_duplicates() if name == "segmentation" else table


def generate(rule: str, rows: int, seed: int, changed: bool = False) -> pd.DataFrame:
    """20 numbers and a noisy class, by one of `RULES`. A `changed` rule reads the columns in reverse."""
    rng = np.random.default_rng([seed, changed])
    points = rng.normal(size=(rows, 20)).round(3)
    x = points.T[::-1] if changed else points.T
    if rule == "linear":
        scores = np.linspace(2, -1, 10) @ x[:10]
    else:
        scores = x[0] * x[1] + np.sin(2 * x[2]) + np.abs(x[3]) - 0.8 + (x[4] > 0.5) * x[5] + 0.5 * x[6]
    labels = rng.logistic(size=rows) < 6 * scores / scores.std()
    return pd.DataFrame(points).add_prefix("x").assign(**{"class": np.where(labels, "b", "a")})


def generate_correlated(rows: int, seed: int) -> pd.DataFrame:
    """130 columns that 8 factors drive, and a noisy class by a linear rule."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rows, 8)) @ rng.normal(size=(8, 130)) + 0.5 * rng.normal(size=(rows, 130))
    scores = points @ rng.normal(size=130)
    labels = rng.logistic(size=rows) < 4 * scores / scores.std()
    return pd.DataFrame(points.round(3)).add_prefix("x").assign(**{"class": np.where(labels, "b", "a")})


def label_of(table: pd.DataFrame) -> str:
    return "class" if "class" in table else "target"


def split(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Shuffled: four fifths to learn from, and a fifth to test on."""
    table, cut = table.sample(frac=1, random_state=seed), len(table) * 4 // 5
    return table[:cut], table[cut:]


def deal(table: pd.DataFrame, how: str, sites: int) -> list[pd.DataFrame]:
    """Each site gets a stretch of the table: as it is, sorted by class, or sorted by its first number."""
    key = {"even": None, "by class": "class", "sorted": table.select_dtypes("number").columns[0]}[how]
    ordered = table if key is None else table.sort_values(key, kind="stable")
    return [ordered.iloc[part] for part in np.array_split(np.arange(len(table)), sites)]


def pooled_learner(table: pd.DataFrame) -> Pipeline:
    """scikit-learn's logistic regression with its defaults, on standardised and one-hot columns."""
    features = table.drop(columns="class")
    numbers, others = list(features.select_dtypes("number")), list(features.select_dtypes(exclude="number"))
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), others),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=3000))


def print_table(lines: Lines) -> None:
    for number, line in enumerate(lines):
        cells = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in line]
        print(
            f"| {' | '.join(cells)} |" + ("" if number else "\n|---|" + "--:|" * (len(line) - 1)), flush=True
        )
    print()


def run_checks(about: str, *checks: Callable[[Path, int], Lines]) -> None:
    """A script's command line, which names the checks to run."""
    by_name = {check.__name__: check for check in checks}

    @click.command(help=about)
    @click.argument("names", nargs=-1, required=True, type=click.Choice(list(by_name)))
    @click.option("--data-dir", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
    @click.option("--seed", default=101, show_default=True)
    def main(names: tuple[str, ...], data_dir: Path, seed: int) -> None:
        for name in names:
            print_table(by_name[name](data_dir, seed))

    main()
