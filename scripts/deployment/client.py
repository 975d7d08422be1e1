"""Rows and a light load for the deployment checks. It uses only the standard library, and never retries."""

import argparse
import http.client
import itertools
import json
import random
import ssl
import time
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

PROBES = json.dumps({"rows": [{"x": -2, "y": 0}, {"x": 2, "y": 0}]})
PAUSE = 0.02  # seconds between predictions


def write_rows(options: argparse.Namespace) -> None:
    """The class is the sign of x."""
    print("x,y,class")
    for _ in range(600):
        x, y = random.gauss(0, 1), random.gauss(0, 1)
        print(f"{x:.3f},{y:.3f},{'yes' if x > 0 else 'no'}")


def predict(address: str, options: argparse.Namespace) -> str:
    """On a new connection, so that a balancer chooses again. Returns "ok", or what went wrong."""
    url = urlsplit(address)
    if url.scheme == "https":
        trust = ssl.create_default_context(cafile=options.ca_file)
        connection = http.client.HTTPSConnection(url.netloc, timeout=10, context=trust)
    else:
        connection = http.client.HTTPConnection(url.netloc, timeout=10)
    token = options.token_file.read_text().split()[0] if options.token_file else ""
    try:
        connection.request("POST", "/v1/predict", PROBES, {"Authorization": f"Bearer {token}"})
        answer = connection.getresponse()
        if answer.status != 200:
            return f"status {answer.status}"
        return "ok" if json.load(answer)["labels"] == ["no", "yes"] else "wrong labels"
    except (OSError, http.client.HTTPException) as error:
        return type(error).__name__
    finally:
        connection.close()


def ask(options: argparse.Namespace) -> None:
    for url in options.urls:
        if (outcome := predict(url, options)) != "ok":
            raise SystemExit(f"{url}: {outcome}")


def load(options: argparse.Namespace) -> None:
    """Until the file load.stop appears."""
    outcomes: Counter[str] = Counter()
    urls = itertools.cycle(options.urls)
    while not Path("load.stop").exists():
        outcomes[predict(next(urls), options)] += 1
        time.sleep(PAUSE)
    answered = outcomes.pop("ok", 0)
    print(f"{answered} answered, {outcomes.total()} failed", *outcomes.items())


if __name__ == "__main__":
    commands = {"rows": write_rows, "ask": ask, "load": load}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("urls", nargs="*")
    parser.add_argument("--token-file", type=Path)
    parser.add_argument("--ca-file")
    options = parser.parse_args()
    commands[options.command](options)
