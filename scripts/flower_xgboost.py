"""Flower's federated XGBoost, with the settings of Flower's guide. Runs in the rivals' environment.

    python scripts/flower_xgboost.py server PORT FOLDER CLASSES bagging|cyclic CLIENTS ROUNDS
    python scripts/flower_xgboost.py clients PORT FOLDER CLASSES bagging|cyclic SITE...

It uses `start_server` and `start_client`, which need no SuperLink or SuperNode and start no process for a
message. The server prints three lines of JSON: "started" once the clients are connected, "trained" after
the last round, and then the error on the test rows after each round.
"""

import json
import socket
import sys
import time
from functools import cached_property
from pathlib import Path
from threading import Thread

import flwr
import numpy as np
import xgboost
from flwr.common import Code, FitRes, GetPropertiesIns, GetPropertiesRes, Parameters, Status
from flwr.server.strategy import FedXgbBagging, FedXgbCyclic

OK = Status(Code.OK, "")


def settings(classes: int) -> dict[str, object]:
    # A client with one class would otherwise estimate a base score of 0 or 1, and impose it on all.
    common = {"eta": 0.1, "max_depth": 8, "tree_method": "hist", "nthread": 1, "base_score": 0.5}
    if classes == 2:
        return common | {"objective": "binary:logistic"}
    return common | {"objective": "multi:softprob", "num_class": classes}


def read(file: Path) -> xgboost.DMatrix:
    rows = np.loadtxt(file, np.float32, delimiter=",")
    return xgboost.DMatrix(rows[:, :-1], rows[:, -1], nthread=1)


class Site(flwr.client.Client):
    def __init__(self, number: int, folder: Path, classes: int, strategy: str) -> None:
        self.number, self.folder, self.classes, self.strategy = number, folder, classes, strategy

    @cached_property
    def rows(self) -> xgboost.DMatrix:
        return read(self.folder / f"flower-{self.number}.csv")

    def get_properties(self, ins):
        return GetPropertiesRes(OK, {"number": self.number})

    def fit(self, ins):
        """Boost once. Bagging sends the new trees, and cyclic training the whole model."""
        model = bytearray(ins.parameters.tensors[0]) if ins.parameters.tensors else None
        booster = xgboost.Booster(settings(self.classes), [self.rows], model)
        done = booster.num_boosted_rounds() if model else 0
        booster.update(self.rows, done)
        update = booster[done:].save_raw("json") if self.strategy == "bagging" else booster.save_raw("ubj")
        return FitRes(OK, Parameters([bytes(update)], ""), self.rows.num_row(), {})


class SitesInOrder(flwr.server.SimpleClientManager):
    """Cyclic training needs the clients in the same order in every round."""

    in_order = None

    def sample(self, num_clients, min_num_clients=None, criterion=None):
        def number(client):
            return client.get_properties(GetPropertiesIns({}), None, 0).properties["number"]

        if self.in_order is None:
            self.wait_for(min_num_clients)
            self.in_order = sorted(self.all().values(), key=number)
            report("started")
        return self.in_order


class MulticlassBagging(FedXgbBagging):
    """Flower's bagging keeps only a client's first tree, which is the first class's. This keeps them all."""

    merged = None

    def aggregate_fit(self, server_round, results, failures):
        if failures:
            return None, {}
        for _, result in results:
            update = json.loads(result.parameters.tensors[0])
            if self.merged is None:
                self.merged = update
                continue
            model, new = (each["learner"]["gradient_booster"]["model"] for each in (self.merged, update))
            model["trees"] += [tree | {"id": at} for at, tree in enumerate(new["trees"], len(model["trees"]))]
            model["tree_info"] += new["tree_info"]
            model["iteration_indptr"].append(len(model["trees"]))
            model["gbtree_model_param"]["num_trees"] = str(len(model["trees"]))
        self.global_model = json.dumps(self.merged).encode()
        return Parameters([self.global_model], ""), {}


def report(news: object) -> None:
    print(json.dumps(news), flush=True)


def errors_by_round(booster: xgboost.Booster, test: xgboost.DMatrix, step: int) -> list[float]:
    """A round adds `step` iterations to the model, so the last model holds all the earlier ones."""
    scores, errors = 0, []
    for first in range(0, booster.num_boosted_rounds(), step):
        scores = scores + booster[first : first + step].predict(test, output_margin=True)
        predicted = scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)
        errors.append(float(np.mean(predicted != test.get_label())))
    return errors


def server(port: int, folder: Path, classes: int, strategy: str, clients: int, rounds: int) -> None:
    kind = FedXgbCyclic if strategy == "cyclic" else FedXgbBagging if classes == 2 else MulticlassBagging

    class Reporting(kind):
        def evaluate(self, server_round, parameters):
            if server_round == rounds:
                report("trained")

    method = Reporting(
        fraction_evaluate=0,
        min_fit_clients=clients,
        min_available_clients=clients,
        accept_failures=False,
        initial_parameters=Parameters([], ""),
    )
    flwr.server.start_server(
        server_address=f"127.0.0.1:{port}",
        config=flwr.server.ServerConfig(num_rounds=rounds),
        strategy=method,
        client_manager=SitesInOrder(),
    )
    booster = xgboost.Booster(settings(classes), model_file=bytearray(method.global_model))
    errors = errors_by_round(
        booster, read(folder / "flower-test.csv"), 1 if strategy == "cyclic" else clients
    )
    assert len(errors) == rounds, "a round failed"
    report(errors)


def clients(port: int, folder: Path, classes: int, strategy: str, *numbers: int) -> None:
    while True:  # Flower's own retries would wait a second or more
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.02)
    for number in numbers:
        options = {"server_address": f"127.0.0.1:{port}", "client": Site(number, folder, classes, strategy)}
        Thread(target=flwr.client.start_client, kwargs=options).start()


if __name__ == "__main__":
    side, port, folder, classes, strategy, *counts = sys.argv[1:]
    {"server": server, "clients": clients}[side](
        int(port), Path(folder), int(classes), strategy, *map(int, counts)
    )
