"""A small raw table for scenarios to read."""

import numpy as np


def write_table(path, rows=400):
    """Three sorted classes, told apart by an unscaled number; also a category and missing cells."""
    rng = np.random.default_rng(1)
    lines = ["height,colour,weight,kind"]
    for row in range(rows):
        kind = 3 * row // rows
        weight = "" if row % 10 == 0 else f"{rng.normal():.2f}"
        height, colour = 5000 + 100 * kind + rng.normal(0, 10), rng.choice(["red", "blue"])
        lines.append(f"{height:.1f},{colour},{weight},{'abc'[kind]}")
    path.write_text("\n".join(lines) + "\n")
    return {"data": str(path), "label": "kind"}


def write_disc(path, rows=3000):
    """Two even classes that no line tells apart."""
    cells = np.random.default_rng(0).normal(size=(rows, 2)).round(3)
    lines = [f"{x},{y},{'in' if x * x + y * y < 1.4 else 'out'}" for x, y in cells]
    path.write_text("\n".join(["x,y,kind", *lines]) + "\n")
    return {"data": str(path), "label": "kind"}
