"""AdaGoLF's model lifetime distribution (Section V-A)."""

from math import ceil, sqrt

import numpy as np

# Lognormal. Models in the network are then 3,155 rows old on average, with a deviation of 3,454.
LOG_MEAN = 8.0
LOG_VARIANCE = 0.5


def draw_lifetime(rng: np.random.Generator) -> int:
    return ceil(rng.lognormal(LOG_MEAN, sqrt(LOG_VARIANCE)))
