"""The rivals that grow trees, each on one thread: LightGBM, Flower's XGBoost and MOA's random forest."""

import csv
import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import rivals
from comparison import Options
from tables import SITES, deal, label_of

ROUNDS = 15
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def lightgbm_outputs(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """With its defaults: each class's probability, or the column `target`."""
    import lightgbm

    label, both = label_of(train), pd.concat([train, test], ignore_index=True)
    features = both.drop(columns=label)
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    features.columns = [f"x{at}" for at in range(features.shape[1])]  # it refuses brackets in names
    learner = lightgbm.LGBMClassifier if label == "class" else lightgbm.LGBMRegressor
    model = learner(n_jobs=1, verbose=-1).fit(features[: len(train)], train[label])
    if label == "class":
        return pd.DataFrame(model.predict_proba(features[len(train) :]), columns=model.classes_)
    return pd.DataFrame({label: model.predict(features[len(train) :])})


def write_for_flower(folder: Path, parts: list[pd.DataFrame], test: pd.DataFrame) -> int:
    """A file of numbers for each site, and last for the test rows. Returns the number of classes."""
    whole = pd.concat([*parts, test], ignore_index=True)
    labels, classes = pd.factorize(whole.pop("class"), sort=True)
    numbers = pd.get_dummies(whole, dtype=int).assign(**{"class": labels})
    names, start = [*range(len(parts)), "test"], 0
    for name, part in zip(names, [*parts, test], strict=True):
        rows = numbers[start : start + len(part)]
        rows.to_csv(folder / f"flower-{name}.csv", index=False, header=False, na_rep="nan")
        start += len(part)
    return len(classes)


def install_flower(environment: Path) -> None:
    rivals.install(environment)
    if not any(environment.glob("lib/*/site-packages/xgboost")):
        pip = [environment / "bin" / "python", "-m", "pip"]
        subprocess.run([*pip, "install", "-q", "xgboost-cpu"], check=True)


@contextmanager
def flower_running(
    environment: Path, folder: Path, classes: int, strategy: str, rounds: int, processes: int
) -> Iterator[Iterator[object]]:
    """A server, and the clients spread over `processes`. Gives the server's reports as they come."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def start(side: str, *arguments: object, **options: object) -> subprocess.Popen:
        command = [environment / "bin" / "python", Path(__file__).with_name("flower_xgboost.py"), side]
        command += map(str, (port, folder, classes, strategy, *arguments))
        return subprocess.Popen(command, env=os.environ | rivals.QUIET | ONE_THREAD, **options)

    server = start("server", SITES, rounds, stdout=subprocess.PIPE)
    clients = [start("clients", *range(first, SITES, processes)) for first in range(processes)]
    try:
        yield map(json.loads, server.stdout)
    finally:
        for process in (*clients, server):
            process.kill()
            process.wait()


def flower_errors(
    options: Options, name: str, how: str, seed: int, train: pd.DataFrame, test: pd.DataFrame
) -> dict[str, list[float]]:
    """Each strategy's error after each round. A cyclic round trains one client, so it gets ten times more."""

    def measure() -> dict[str, list[float]]:
        install_flower(options.rivals)
        errors = {}
        with tempfile.TemporaryDirectory() as scratch:
            classes = write_for_flower(Path(scratch), deal(train, how, SITES), test)
            for strategy, rounds in (("bagging", ROUNDS), ("cyclic", ROUNDS * SITES)):
                with flower_running(options.rivals, Path(scratch), classes, strategy, rounds, 1) as reports:
                    _started, _trained, errors[strategy] = reports
        return errors

    return options.cached(("flower", name, how, seed), measure)


def best_round(errors: dict[str, list[float]]) -> tuple[float, int, str]:
    """The least error in the first `ROUNDS` rounds, its round and its strategy."""
    return min(
        (error, number, strategy)
        for strategy, by_round in errors.items()
        for number, error in enumerate(by_round[:ROUNDS], 1)
    )


def write_arff(file: Path, table: pd.DataFrame) -> None:
    """With the class last. Categories go by their numbers, which need no quoting."""
    table, header = table[[*table.columns.drop("class"), "class"]].copy(), ["@relation rows"]
    for at, name in enumerate(table):
        kind = "numeric"
        if not pd.api.types.is_numeric_dtype(table[name]):
            codes, values = pd.factorize(table[name], sort=True)
            table[name] = np.where(codes < 0, "?", codes.astype(str))
            kind = f"{{{','.join(map(str, range(len(values))))}}}"
        header.append(f"@attribute x{at} {kind}")
    file.write_text("\n".join([*header, "@data", table.to_csv(index=False, header=False, na_rep="?")]))


def forest_error(options: Options, stream: pd.DataFrame) -> float:
    """MOA's Adaptive Random Forest with its defaults but for --trees, tested then trained."""
    from bench_scan_speed import moa_command

    java, *class_path, _ = moa_command(options.cache / "moa")
    with tempfile.TemporaryDirectory() as scratch:
        rows, results = Path(scratch, "rows.arff"), Path(scratch, "results.csv")
        write_arff(rows, stream)
        task = f"EvaluateInterleavedTestThenTrain -l (meta.AdaptiveRandomForest -s {options.trees})"
        task += f" -s (ArffFileStream -f {rows}) -f {len(stream)} -d {results}"
        command = [java, "-XX:+UseSerialGC", *class_path, "moa.DoTask", task]
        subprocess.run(command, capture_output=True, check=True)
        *_, result = csv.DictReader(results.read_text().splitlines())
    assert float(result["classified instances"]) == len(stream)
    return 1 - float(result["classifications correct (percent)"]) / 100
