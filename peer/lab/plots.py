"""How the AdaGoLF paper's figures are drawn."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from peer.lab.figure import Row

# A cached baseline has its plain twin's colour, and a triangle as in the paper.
_CACHED = {"marker": "^", "markevery": 4, "markersize": 5}
_STYLES: dict[str, dict[str, Any]] = {
    "local": {"color": "C7", "linestyle": "--"},
    "cache-based": {"color": "C7", **_CACHED},
    "vote": {"color": "C2", "linestyle": "--"},
    "cached-vote": {"color": "C2", **_CACHED},
    "vote-with-delay": {"color": "C4", "linestyle": "--"},
    "cached-vote-with-delay": {"color": "C4", **_CACHED},
    "global": {"color": "black", "linestyle": ":"},
    "golf": {"color": "C1", "linewidth": 2.2},
    "adagolf": {"color": "C3", "linewidth": 2.2},
    "minadagolf": {"color": "C0", "linewidth": 2.2},
}
_COSTS = {"messages": "messages", "bytes": "bytes", "cpu_us": "CPU (µs)", "models": "models in a prediction"}


def _grouped(rows: list[Row], column: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


def curves(figure: Figure, rows: list[Row]) -> None:
    """Error against time: a panel for each `panel`, and in it a line for each `line`."""
    panels = _grouped(rows, "panel")
    down, across = (2, 2) if len(panels) == 4 else (1, len(panels))
    figure.set_size_inches(11, 1 + 3.4 * down)
    for axes, (title, panel) in zip(
        figure.subplots(down, across, squeeze=False).flat, panels.items(), strict=True
    ):
        for name, line in _grouped(panel, "line").items():
            style = {"linewidth": 1.2} | _STYLES.get(name, {})
            axes.plot([row["cycle"] for row in line], [row["error"] for row in line], label=name, **style)
        axes.set(title=title, xlabel="cycle", ylabel="0-1 error", ylim=(0, None))
        axes.locator_params(axis="x", nbins=5)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)


def costs(figure: Figure, rows: list[Row]) -> None:
    methods, sizes = list(_grouped(rows, "method")), _grouped(rows, "peers")
    figure.set_size_inches(11, 5)
    for axes, (column, title) in zip(
        figure.subplots(1, len(_COSTS), sharey=True), _COSTS.items(), strict=True
    ):
        for place, (peers, measured) in enumerate(sizes.items()):
            heights = np.arange(len(methods)) + 0.4 * place - 0.2
            bars = axes.barh(heights, [row[column] for row in measured], 0.4, label=f"{peers} peers")
            axes.bar_label(bars, fmt="{:,g}", fontsize=8, padding=2)
        axes.set(title=title, xscale="symlog", xticks=[], xlim=(0, 10 * max(row[column] for row in rows)))
        axes.minorticks_off()
    axes.set_yticks(range(len(methods)), methods)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
