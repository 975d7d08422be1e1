"""What users would run instead of driftpeer, for the benchmarks. Runs in an environment of its own.

python scripts/rivals.py river FD
python scripts/rivals.py lightgbm FD MODEL
python scripts/rivals.py flower-server ADDRESS FEATURES ROUNDS
python scripts/rivals.py flower-client ADDRESS FEATURES ROUNDS
"""

import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

SERVER = ("fastapi", "uvicorn", "uvloop", "httptools")
PACKAGES = (*SERVER, "river", "flwr")
DEFAULT_ENVIRONMENT = Path.home() / ".cache" / "driftpeer" / "rivals"
QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_LOG_LEVEL": "ERROR",
    "OPENBLAS_NUM_THREADS": "1",
}
WARM_ROUNDS = 50


def install(environment: Path, packages: tuple[str, ...] = PACKAGES) -> None:
    if missing := [name for name in packages if not any(environment.glob(f"lib/*/site-packages/{name}"))]:
        venv.create(environment, with_pip=True)
        subprocess.run([environment / "bin" / "python", "-m", "pip", "install", "-q", *missing], check=True)


def start(environment: Path, *arguments: object, **options):
    command = [environment / "bin" / "python", __file__, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | QUIET, **options)


def river(descriptor: str) -> None:
    """Each route twice: as FastAPI's guide would write it, and tuned, with no validation."""
    from fastapi import FastAPI, Request, Response
    from pydantic import BaseModel
    from pydantic_core import from_json, to_json
    from river import linear_model, preprocessing

    app = FastAPI()
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()

    class Rows(BaseModel):
        rows: list[dict[str, float]]

    class LabelledRows(BaseModel):
        rows: list[dict[str, float | str]]

    class Prediction(BaseModel):
        labels: list[str]
        classes: list[str]
        probabilities: list[list[float]]

    def predict(rows):
        return _answer([model.predict_proba_one(row)[True] for row in rows])

    def learn(rows):
        for row in rows:
            label = row.pop("class") == "1"
            model.learn_one(row, label)
        return {"accepted": len(rows)}

    @app.post("/v1/predict")
    async def usual_predict(body: Rows) -> Prediction:
        return predict(body.rows)

    @app.post("/v1/learn")
    async def usual_learn(body: LabelledRows) -> dict[str, int]:
        return learn(body.rows)

    @app.post("/tuned/predict")
    async def tuned_predict(request: Request):
        return Response(
            to_json(predict(from_json(await request.body())["rows"])), media_type="application/json"
        )

    @app.post("/tuned/learn")
    async def tuned_learn(request: Request):
        return Response(
            to_json(learn(from_json(await request.body())["rows"])), media_type="application/json"
        )

    _serve(app, descriptor)


def boosted(descriptor: str, model_file: str) -> None:
    """LightGBM's bare booster on one thread, behind a route with no validation."""
    from operator import itemgetter

    import lightgbm
    import numpy as np
    from fastapi import FastAPI, Request, Response
    from pydantic_core import from_json, to_json

    app, booster = FastAPI(), lightgbm.Booster(model_file=model_file)
    cells = itemgetter(*booster.feature_name())

    @app.post("/tuned/predict")
    async def predict(request: Request):
        rows = np.array(list(map(cells, from_json(await request.body())["rows"])))
        return Response(
            to_json(_answer(booster.predict(rows, num_threads=1).tolist())), media_type="application/json"
        )

    _serve(app, descriptor)


def _answer(chances: list[float]) -> dict[str, list]:
    return {
        "labels": ["1" if chance > 0.5 else "0" for chance in chances],
        "classes": ["0", "1"],
        "probabilities": [[1 - chance, chance] for chance in chances],
    }


def _serve(app, descriptor: str) -> None:
    import socket

    import uvicorn

    config = uvicorn.Config(app, loop="uvloop", http="httptools", access_log=False, log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(descriptor))])


def flower(side: str, address: str, features: str, rounds: str) -> None:
    """Send a model there and back each round, with no training. Prints this end's CPU time per round."""
    import flwr
    import numpy as np

    times = []

    class Client(flwr.client.NumPyClient):
        def fit(self, parameters, config):
            times.append(time.process_time())
            return parameters, 1, {}

    def configure(number):
        times.append(time.process_time())
        return {}

    if side == "flower-client":
        flwr.client.start_client(server_address=address, client=Client().to_client(), max_retries=30)
    else:
        strategy = flwr.server.strategy.FedAvg(
            fraction_evaluate=0,
            min_fit_clients=1,
            min_available_clients=1,
            initial_parameters=flwr.common.ndarrays_to_parameters([np.ones(int(features) + 1, np.float32)]),
            on_fit_config_fn=configure,
            fit_metrics_aggregation_fn=lambda metrics: {},
        )
        config = flwr.server.ServerConfig(num_rounds=WARM_ROUNDS + int(rounds) + 1)
        flwr.server.start_server(server_address=address, config=config, strategy=strategy)
    print(json.dumps((times[-1] - times[WARM_ROUNDS]) / int(rounds)))


if __name__ == "__main__":
    if sys.argv[1] == "river":
        river(sys.argv[2])
    elif sys.argv[1] == "lightgbm":
        boosted(*sys.argv[2:])
    else:
        flower(*sys.argv[1:])
