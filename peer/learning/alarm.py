"""Notice that a model has begun to err more, from a stream of its test-then-train outcomes."""

from math import log

UNEASE, THRESHOLD = 4.0, 11.0  # log-likelihood ratios
MEMORY = 500  # outcomes behind the usual error rate
WARM_UP = 15


class Alarm:
    """Two Bernoulli CUSUMs against the usual error rate: one for a leap, one for a small step."""

    def __init__(self, outcomes: float = 0.0, errors: float = 0.0) -> None:
        self._outcomes, self._errors = outcomes, errors
        self._sums = [0.0, 0.0]
        self._onsets = [0, 0]

    @property
    def uneasy(self) -> bool:
        return max(self._sums) > UNEASE

    def update(self, outcomes: int, errors: int, cycle: int) -> int | None:
        """Take a cycle's outcomes. On an alarm, return the cycle at which the errors began."""
        usual = (self._errors + 1) / (self._outcomes + 2)
        onset = None
        if self._outcomes >= WARM_UP:
            for chart, rise in enumerate((0.45, 0.1 + 0.15 * usual)):  # the share of right answers lost
                if not self._sums[chart]:
                    self._onsets[chart] = cycle
                raised = usual + rise * (1 - usual)
                step = errors * log(raised / usual) + (outcomes - errors) * log(1 - rise)
                self._sums[chart] = max(0.0, self._sums[chart] + step)
                if self._sums[chart] > THRESHOLD and onset is None:
                    onset = self._onsets[chart]
        keep = (1 - 1 / MEMORY) ** outcomes
        self._outcomes = self._outcomes * keep + outcomes
        self._errors = self._errors * keep + errors
        return onset

    def clear(self) -> None:
        self._sums = [0.0, 0.0]
