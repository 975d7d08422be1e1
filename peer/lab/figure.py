"""A figure of a paper, declared as the runs behind it and the way to draw their rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import matplotlib.figure

Row = dict[str, Any]  # one line of the figure's CSV file


@dataclass(frozen=True)
class FigureSettings:
    quick: bool
    data_dir: Path | None
    work_dir: Path


@dataclass(frozen=True)
class FigureJob:
    """One run on one core. Figures that ask for the same function and arguments share it."""

    function: Callable[..., list[Row]]
    arguments: tuple[Any, ...]
    tags: Row = field(default_factory=dict)  # columns added to each of its rows


@dataclass(frozen=True)
class Figure:
    title: str
    jobs: Callable[[FigureSettings], list[FigureJob]]
    draw: "Callable[[matplotlib.figure.Figure, list[Row]], None]"
    needs: tuple[str, ...] = ()  # files in the data folder
