"""What happened in a run, and how it is saved."""

import csv
import io
from collections import deque
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

MAX_SAMPLES = 200_000  # more than a day
MAX_EVENTS = 10_000


class Measurement(msgspec.Struct, kw_only=True):
    seconds: float
    cycle: int
    error: float | None  # the mean, best and worst of the peers visited
    best: float | None
    worst: float | None
    alone: float | None
    online: int
    sent: float  # messages a second
    dropped: float
    cycles_achieved: float | None


class Event(NamedTuple):
    seconds: float
    kind: str  # drift, detected, or the name of a control
    text: str


class Recording:
    def __init__(self) -> None:
        self.samples: deque[Measurement] = deque(maxlen=MAX_SAMPLES)
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)

    def latest(self, count: int) -> list[Measurement]:
        return list(islice(reversed(self.samples), count))[::-1]

    def as_csv(self) -> str:
        """A row for each sample, with the events since the row before."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow([*Measurement.__struct_fields__, "events"])
        events = self.events.copy()
        for sample in self.samples:
            happened = []
            while events and events[0].seconds <= sample.seconds:
                happened.append(events.popleft().kind)
            cells = (cell and round(cell, 4) for cell in msgspec.structs.astuple(sample))
            writer.writerow([*cells, " ".join(happened)])
        return text.getvalue()

    def save(self, folder: Path, title: str) -> None:
        """Write run.csv and run.png."""
        (folder / "run.csv").write_text(self.as_csv(), encoding="utf-8", newline="")

        import numpy as np
        from matplotlib.figure import Figure  # slow to load, and not in the container image

        def column(name: str) -> np.typing.NDArray[np.float64]:
            return np.array([getattr(sample, name) for sample in self.samples], float)

        figure = Figure(figsize=(10, 6), layout="constrained")
        errors, traffic = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        seconds = column("seconds")
        errors.fill_between(seconds, column("best"), column("worst"), color="C0", alpha=0.15, linewidth=0)
        errors.plot(seconds, column("error"), "C0", label="gossiping (band: best to worst peer)")
        errors.plot(seconds, column("alone"), "C7", label="each peer alone")
        for count, event in enumerate(self.events):
            colour = {"drift": "C1", "detected": "C2"}.get(event.kind, "C7")
            errors.axvline(event.seconds, color=colour, linestyle="-" if event.kind == "drift" else ":")
            place = (event.seconds, 0.96 - 0.05 * (count % 3))
            errors.text(*place, f" {event.kind}", color=colour, transform=errors.get_xaxis_transform())
        errors.set(ylabel="error", ylim=(0, None))
        errors.set_title(title, parse_math=False)
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        traffic.plot(seconds, column("sent"), "C0", label="sent")
        traffic.plot(seconds, column("dropped"), "C1", label="dropped")
        traffic.set(xlabel="seconds", ylabel="messages a second", ylim=(0, None))
        traffic.legend()
        figure.savefig(folder / "run.png", dpi=120)
