"""A run as the terminal shows it: live, with keys for the controls, or as plain lines in a log."""

import asyncio
import os
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from peer.testbed.controls import CauseDrift, Control, Delay, Drop, Heal, Kill, Partition, Revive
from peer.testbed.experiment import SAMPLE_SECONDS, Experiment
from peer.testbed.record import Event, Measurement

if TYPE_CHECKING:
    from rich.text import Text

CHART_ROWS = 8
CHART_TOP = 0.5  # the least error at the chart's top edge
KEYS = (
    "[d] cause a drift   [k] kill a quarter   [r] revive all   [s] split or heal",
    "[l] lose half the messages, or none      [w] delay them, or not   [q] quit",
)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def describe(sample: Measurement) -> str:
    return (
        f"{sample.seconds:4.0f} s  error {percent(sample.error):>5}  alone {percent(sample.alone):>5}  "
        f"{sample.online:,} online  {sample.sent:,.0f} messages/s, {sample.dropped:,.0f} dropped"
    )


def describe_summary(summary: dict[str, Any]) -> str:
    return (
        f"{summary['peers']:,} peers started in {summary['startup_seconds']:.1f} s, and ran "
        f"{percent(summary['cycles_achieved'])} of their cycles over {summary['seconds']:.0f} s.\n"
        f"Error in the second half: {percent(summary['error'])} gossiping, "
        f"{percent(summary['error_alone'])} alone, {percent(summary['error_central'])} if pooled centrally.\n"
        f"Faults: {percent(summary['drop_observed'])} of messages dropped, a mean delay of "
        f"{summary['delay_observed']:.1f} cycles, {percent(summary['online_share'])} of peers online."
    )


async def show_lines(experiment: Experiment, url: str, every: float) -> None:
    def say(line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    say(f"Watch the network, and break it, at {url}")
    said: Event | None = None
    while True:
        await asyncio.sleep(every)
        events = list(experiment.record.events)
        for event in events[events.index(said) + 1 if said in events else 0 :]:
            say(f"{event.seconds:4.0f} s  {event.text}")
            said = event
        for sample in experiment.record.latest(1):
            say(describe(sample))
        if warning := experiment.warning:
            say(f"Warning: {warning}")


async def show_live(experiment: Experiment, url: str, stop: asyncio.Event) -> None:
    from rich.console import Console  # not in the container image
    from rich.live import Live

    def press(key: str) -> None:
        if key == "q":
            stop.set()
        elif control := _control_for(key, experiment):
            experiment.control(control)

    console = Console(stderr=True)
    with (
        _keyboard(press) as has_keys,
        Live(console=console, auto_refresh=False, redirect_stdout=False) as live,
    ):
        while True:
            live.update(_screen(experiment, url, has_keys, console.width), refresh=True)
            await asyncio.sleep(SAMPLE_SECONDS / 2)


def _control_for(key: str, experiment: Experiment) -> Control | None:
    shared = experiment.shared
    return {
        "d": CauseDrift(),
        "k": Kill(),
        "r": Revive(),
        "s": Heal() if shared.header.split else Partition(),
        "l": Drop(0.0 if shared.faults.drop else 0.5),
        "w": Delay(0.0 if shared.faults.delay[1] else 10.0),
    }.get(key)


@contextmanager
def _keyboard(press: Callable[[str], None]) -> Iterator[bool]:
    """Call `press` with each key, if this is a terminal's foreground job. Yields whether it is."""
    if not os.isatty(0) or not _in_foreground():
        yield False
        return

    def read() -> None:
        for key in os.read(0, 64).decode("ascii", "ignore").lower().partition("\x1b")[0]:  # no arrow keys
            press(key)

    loop, settings = asyncio.get_running_loop(), termios.tcgetattr(0)
    tty.setcbreak(0)
    loop.add_reader(0, read)
    try:
        yield True
    finally:
        loop.remove_reader(0)
        with suppress(termios.error):  # the terminal has closed
            termios.tcsetattr(0, termios.TCSAFLUSH, settings)


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _screen(experiment: Experiment, url: str, has_keys: bool, width: int) -> "Text":
    from rich.text import Text

    samples = experiment.record.latest(max(10, min(width, 120) - 7))
    top = max([CHART_TOP, *(sample.error or 0.0 for sample in samples)])
    text = Text.assemble(("driftpeer testbed", "bold"), f": {experiment.title}\n\n")
    for row in reversed(range(CHART_ROWS)):
        text.append(f"{top * (row + 1) / CHART_ROWS:4.0%} │" if row % 2 else "     │", "dim")
        for sample in samples:
            eighths = round(8 * (CHART_ROWS * (sample.error or 0.0) / top - row))
            if eighths <= 0 and sample.alone is not None and int(CHART_ROWS * sample.alone / top) == row:
                text.append("·")
            else:
                text.append(" ▁▂▃▄▅▆▇█"[max(0, min(8, eighths))], "blue")
        text.append("\n")
    text.append_tokens([("       █", "blue"), (" error, gossiping   · each peer alone\n\n", "dim")])
    text.append(f"{describe(samples[-1])}\n" if samples else "\n", "bold")
    events = experiment.record.events
    text.append(f"{events[-1].seconds:4.0f} s  {events[-1].text}\n" if events else "\n", "yellow")
    if warning := experiment.warning:
        text.append(f"{warning}\n", "red")
    text.append_tokens([("\nBreak it, and watch it recover, at ", ""), (url, "bold underline")])
    text.append("".join([", or here:", *(f"\n  {line}" for line in KEYS)]) if has_keys else "")
    return text
