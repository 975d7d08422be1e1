import numpy as np
import pandas as pd

from peer.data.streams import sea

CHANGES = (3000, 6000)
ROWS = 9000


def sea_history(seed=0, rows=60_000, **settings):
    return sea(rows, np.random.default_rng(seed), **settings)


def loans(seed=0):
    """Concepts A, B, A: `income` decides, then `region`, then `income` again. Some cells are missing."""
    rng = np.random.default_rng(seed)
    income, region = rng.normal(50_000, 9000, ROWS).round(2), rng.choice(["north", "south", "east"], ROWS)
    by_income = np.select([income < 46_000, income < 54_000], ["refuse", "review"], "accept")
    by_region = np.select([region == "north", region == "south"], ["refuse", "review"], "accept")
    second = (np.arange(ROWS) >= CHANGES[0]) & (np.arange(ROWS) < CHANGES[1])
    frame = pd.DataFrame({"income": income, "region": region, "age": rng.integers(18, 80, ROWS) * 1.0})
    return frame.mask(rng.random(frame.shape) < 0.03).assign(verdict=np.where(second, by_region, by_income))


def positions(result):
    return [drift.position for drift in result.drifts]


def near(found, expected, within):
    return len(found) == len(expected) and np.abs(np.subtract(found, expected)).max(initial=0) <= within
