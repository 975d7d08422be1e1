"""The Drift Detection Method (Gama, Medas, Castillo and Rodrigues, 2004), on a correctness vector."""

import numpy as np
from numpy.typing import NDArray

from peer.drift.jit import kernel

Correctness = NDArray[np.int8]
RIGHT, WRONG, SKIPPED = 1, 0, -1

WARM_UP = 30  # rows before any level counts
WARNING_LEVEL, DRIFT_LEVEL = 2.0, 3.0  # standard deviations above the lowest error rate
NO_WARNING = -1

DETECTOR = np.dtype(
    [
        ("rows", "i8"),
        ("errors", "i8"),
        ("p_min", "f8"),
        ("s_min", "f8"),
        ("warning", "i8"),  # the row of the oldest warning that still stands
        ("rows_before", "i8"),  # `rows` and `errors` just before that warning
        ("errors_before", "i8"),
    ]
)
Detector = NDArray[np.void]  # one record, which compiled code can change in place


def new_detector() -> Detector:
    return np.array([(0, 0, np.inf, np.inf, NO_WARNING, 0, 0)], DETECTOR)


@kernel()
def watch(detector: Detector, correct: Correctness, first: int) -> int:
    """Follow rows numbered from `first` up to the drift level: the row that reached it, or -1."""
    state = detector[0]
    for index in range(len(correct)):
        if correct[index] == SKIPPED:
            continue
        wrong = correct[index] == WRONG
        state["rows"] += 1
        state["errors"] += wrong
        # With no error yet p and s are 0, and were that kept as the minimum, one error would be a drift.
        if state["rows"] <= WARM_UP or not state["errors"]:
            continue
        p = state["errors"] / state["rows"]
        s = np.sqrt(p * (1 - p) / state["rows"])
        if p + s <= state["p_min"] + state["s_min"]:
            state["p_min"], state["s_min"] = p, s
        if p + s <= state["p_min"] + WARNING_LEVEL * state["s_min"]:
            state["warning"] = NO_WARNING
            continue
        if state["warning"] == NO_WARNING:
            state["warning"] = first + index
            state["rows_before"], state["errors_before"] = state["rows"] - 1, state["errors"] - wrong
        if p + s > state["p_min"] + DRIFT_LEVEL * state["s_min"]:
            return first + index
    return -1
