"""How many functions a feature map should have, and how firmly their weights are held."""

from peer.learning.model import outputs_for
from peer.schema.feature_map import MAX_FUNCTIONS, MAX_GENERATIONS, FeatureMap

FIRST_GENERATION = 64
ROWS_PER_FUNCTION = 8
LINEAR_ROWS = 1000  # with fewer, functions that pass a trial still tend to do worse on unseen rows
CLASS_FUNCTIONS = 1024  # a class tells less than a number does, so more would mostly cost time
MAX_WEIGHTS = 32_768  # of all functions for all outputs, which bounds a summary's size and a fit's work
CATEGORY_PRIOR = 0.6  # the ridge on the weight of a category's value, which few rows may have
MAP_PRIOR = 1.2  # the ridge on the weight of a function, which lies between 0 and 1
SEARCHED_ROWS = 4  # for each function that one search finds
STEP = 0.5  # the most by which a generation adds to the map, so that the next sees fresh residuals


def capacity(rows: float, classes: int) -> float:
    """A target has no classes."""
    most = min(CLASS_FUNCTIONS, MAX_WEIGHTS / outputs_for(classes)) if classes else MAX_FUNCTIONS
    return min(rows / ROWS_PER_FUNCTION, most) if rows >= LINEAR_ROWS else 0.0


def next_generation(feature_map: FeatureMap, most: float, searched_rows: float) -> int:
    """How many functions to look for in so many rows. 0 if too few would fit to be worth a change."""
    size = feature_map.size
    if not size:
        return FIRST_GENERATION if most >= FIRST_GENERATION else 0
    if most < min(1.15 * size, size + FIRST_GENERATION) or len(feature_map.tags) == MAX_GENERATIONS:
        return 0
    return int(
        min(
            most - size,
            max(STEP * size, FIRST_GENERATION),
            max(searched_rows / SEARCHED_ROWS, FIRST_GENERATION),
        )
    )
