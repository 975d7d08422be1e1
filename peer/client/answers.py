"""What the client returns and raises, and how it reads those from a peer's answers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

Id = str | int
Answer = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Prediction:
    """For a target, `values` and `intervals` are set, and there are no labels or classes."""

    labels: list[str]
    classes: list[str]
    probabilities: NDArray[np.float64]  # (rows, classes)
    age: int  # of the model, in rows learned
    ttl: int | None
    pending: int = 0  # rows that the peer now holds until their labels come
    versions: list[str] = field(default_factory=list, repr=False)  # of the model that answered each row
    values: NDArray[np.float64] | None = None  # (rows,)
    intervals: NDArray[np.float64] | None = None  # (rows, 2): the low and high end of a 90% interval

    @classmethod
    def of_outputs(
        cls,
        outputs: Mapping[str, NDArray[np.float64]],
        classes: list[str],
        model: Answer,
        versions: list[str],
        pending: int = 0,
    ) -> Self:
        about = model["age"], model.get("ttl"), pending, versions
        if "values" in outputs:
            intervals = outputs["intervals"]
            return cls([], [], intervals[:, :0], *about, outputs["values"].ravel(), intervals)
        probabilities = outputs["probabilities"]
        return cls(
            np.array(classes, object)[probabilities.argmax(axis=1)].tolist(), classes, probabilities, *about
        )

    @classmethod
    def of_answers(cls, answers: list[Answer]) -> Self:
        """From the answers to the parts of one call."""
        classes, versions = answers[-1].get("classes", []), []
        parts = {
            name: [_doubles(answer[name]).reshape(-1, width) for answer in answers]
            for name, width in output_widths(classes).items()
        }
        for answer, rows in zip(answers, next(iter(parts.values())), strict=True):
            versions += [answer["model"].get("version", "")] * len(rows)
        outputs = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        pending = sum(answer.get("pending", 0) for answer in answers)
        return cls.of_outputs(outputs, classes, answers[-1]["model"], versions, pending)

    @property
    def version(self) -> str | None:
        """The model's. None if it changed during a call that took several requests."""
        return self.versions[0] if len(set(self.versions)) == 1 else None


@dataclass(frozen=True, slots=True)
class Explanation:
    """A row's base and contributions add up to the log-odds of its class in `toward`, or to its value."""

    prediction: Prediction
    toward: list[str]  # the second of two classes, or else the predicted one
    base: NDArray[np.float64]  # (rows,)
    columns: list[str]
    contributions: NDArray[np.float64]  # (rows, columns)

    @classmethod
    def of_answers(cls, answers: list[Answer]) -> Self:
        tables = [_table(answer["contributions"]) for answer in answers]
        bases = [
            np.broadcast_to(one["base"], len(terms)) for one, (_, terms) in zip(answers, tables, strict=True)
        ]
        return cls(
            Prediction.of_answers(answers),
            list(chain.from_iterable(answer.get("toward", ()) for answer in answers)),
            np.concatenate(bases),
            tables[0][0],
            np.concatenate([terms for _, terms in tables]),
        )


class Forgotten(msgspec.Struct, frozen=True):
    forgotten: int
    unknown: list[Id]  # ids that the peer has no row for
    warning: str | None = None  # if the cluster's method cannot unlearn


class Labelled(msgspec.Struct, frozen=True):
    accepted: int
    unknown: list[Id]  # ids that the peer holds no row for
    live_accuracy: float | None


class Member(msgspec.Struct, frozen=True):
    id: str
    address: str
    age: float  # cycles since it was last heard of


class PeerError(OSError):
    """A call failed. `status` is the peer's HTTP status, if it gave one."""

    status: int | None = None
    accepted: int = 0  # rows of a large `learn` or `label` that were stored before the failure


class Unreachable(PeerError):
    """No answer came."""


class NoModel(PeerError):
    """The peer has no trained model yet."""


class BadRows(PeerError, ValueError):
    """The rows do not fit the cluster's schema. `row` counts from 0 in what the call was given."""

    def __init__(self, reason: str, row: int | None = None, column: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.row, self.column = reason, row, column

    def __str__(self) -> str:
        if self.row is None:
            return self.reason
        return f"row {self.row}{'' if self.column is None else f', column {self.column!r}'}: {self.reason}"


def read_answer(url: str, status: int, decode: Callable[..., Any], kind: Any, at: int) -> Any:
    """The answer, or its error raised. `at` is the request's first row among those of the call."""
    try:
        answer = decode(type=kind if status == 200 else dict[str, Any])
        if status == 200:
            return answer
        error = _error(status, answer, at)
    except (msgspec.DecodeError, KeyError):
        error = (
            BadRows("the row is larger than a proxy before the peer allows (status 413)", at)
            if status == 413
            else PeerError(f"{url} answered with status {status}, but not as a peer's API does")
        )
    error.status = status
    raise error


def _error(status: int, answer: Answer, at: int) -> PeerError:
    text, column = str(answer["error"]), answer.get("column")
    if answer.get("row") is not None:
        place = re.match(r"""row \d+(, column ('.*?'|".*?"|.*?))?: """, text)
        return BadRows(text[place.end() if place else 0 :], at + answer["row"], column)
    if status in (400, 413, 422):
        return BadRows(text)
    if status == 401:
        return PeerError(
            "the peer needs its API token, which it keeps in STATE/api.token; none or another was given"
        )
    return NoModel(text) if status == 503 else PeerError(text)


def output_widths(classes: list[str]) -> dict[str, int]:
    """The numbers that an answer has for each row, by name. Only a target has no classes."""
    return {"probabilities": len(classes)} if classes else {"values": 1, "intervals": 2}


def _doubles(array: bytes | list[Any]) -> NDArray[np.float64]:
    return np.frombuffer(array, "<f8") if isinstance(array, bytes) else np.array(array, float)


def _table(table: dict[str, bytes] | list[dict[str, float]]) -> tuple[list[str], NDArray[np.float64]]:
    """The names of its columns, and its cells. It comes by column in msgpack, and by row in JSON."""
    if isinstance(table, dict):
        return list(table), _doubles(b"".join(table.values())).reshape(len(table), -1).T
    names = list(table[0]) if table else []
    cells = np.fromiter(chain.from_iterable(map(dict.values, table)), float)
    return names, cells.reshape(len(table), len(names))
