"""Prometheus's text format, written directly to keep a client library out of every peer's memory."""

import time
from collections.abc import Mapping
from typing import Any

# Name, key in the status, and help. A name that ends in _total is a counter.
METRICS = (
    ("cycles_total", "cycles", "Gossip cycles run."),
    ("cycles_missed_total", "cycles_missed", "Gossip cycles skipped because the peer was late."),
    ("view_size", "view_size", "Peers in this peer's view."),
    ("messages_sent_total", "messages_sent", "Gossip messages sent."),
    ("messages_received_total", "messages_received", "Gossip messages accepted."),
    ("sent_bytes_total", "bytes_sent", "Gossip bytes sent."),
    ("received_bytes_total", "bytes_received", "Gossip bytes received."),
    ("rows_accepted_total", "rows_accepted", "Labelled rows stored, over all restarts."),
    ("rows_skipped_total", "rows_skipped", "Accepted rows that will never be learned: always 0."),
    ("rows_waiting", "rows_waiting", "Accepted rows that still wait to be shared."),
    ("rows_held", "rows_held", "Rows that are not shared, since they conflict with the cluster."),
    ("predictions_total", "predictions", "Rows predicted."),
    ("ready", "ready", "1 once a trained model is serving."),
    ("pinned", "pinned", "1 while a version is pinned."),
    ("model_age", "model_age", "Rows that the serving model has learned."),
    ("model_functions", "model_functions", "The serving model's non-linear functions; 0 if it is linear."),
    (
        "network_error",
        "network_error",
        "The network's recent rows that were wrong, or outside their intervals.",
    ),
    ("drifts_total", "drifts", "Changes of concept seen."),
    ("peers_estimate", "peers_estimate", "Estimated size of the network."),
    ("live_accuracy", "live_accuracy", "Share of recent predictions that late labels bore out."),
    ("labels_scored_total", "labels_scored", "Late labels compared with a prediction."),
    ("pending_rows", "pending_rows", "Predicted rows that await a label."),
    ("pending_dropped_total", "pending_dropped", "Predicted rows dropped before their labels came."),
    ("storage_failing", "storage_failing", "1 while writes to the state folder fail."),
    ("problems", "problems", "Problems that `driftpeer status` reports."),
)


def _family(name: str, text: str, samples: Mapping[str, float]) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP {name} {text}", f"# TYPE {name} {kind}"]
    return "\n".join(lines + [f"{name}{labels} {float(value)}" for labels, value in samples.items()]) + "\n"


def render(status: Mapping[str, Any], predictions: int, answers: Mapping[tuple[str, int], int]) -> str:
    """Every label's value is one of our own names, never a user's text."""
    values = {
        **status,
        "predictions": predictions,
        "ready": status["model"] is not None,
        "model_age": status["model"] and status["model"]["age"],
        "pinned": status["pinned"] is not None,
        "storage_failing": status["storage_error"] is not None,
        "problems": len(status["diagnosis"]),
    }
    identity = {f'{{id="{status["id"]}",method="{status["method"]}"}}': 1}
    rejected = {f'{{reason="{reason}"}}': count for reason, count in status["rejected"].items()}
    requests = {f'{{route="{route}",code="{code}"}}': count for (route, code), count in answers.items()}
    return "".join(
        [
            _family("driftpeer_info", "This peer's identity and method.", identity),
            *(
                _family(f"driftpeer_{name}", text, {"": values[key]})
                for name, key, text in METRICS
                if values[key] is not None
            ),
            _family("driftpeer_rejected_total", "Gossip messages dropped, by reason.", rejected),
            _family("driftpeer_http_requests_total", "API requests answered.", requests),
            _family("process_cpu_seconds_total", "CPU time used.", {"": time.process_time()}),
        ]
    )
