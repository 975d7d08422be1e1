"""A peer's own judgement of the contenders, from the outcomes on the board."""

from enum import Enum, auto
from math import sqrt

from peer.learning.alarm import Alarm
from peer.learning.tilt import Tilt
from peer.protocol.challenger.board import Outcomes

SERVING_LEAD = 2  # errors fewer than the champion's, past which a peer predicts with the challenger
WINNING_LEAD = 6  # past which, and one standard error, it takes over everywhere
MAX_DEFICIT = 4  # a newborn's first errors are not held against it
MIN_TRIAL = 20  # cycles: until then, what one peer sees of a trial is mostly its own neighbourhood
ERROR_MEMORY = 200  # outcomes behind the reported error


class Verdict(Enum):
    PROMOTE = auto()
    DISMISS = auto()


class Average:
    """A share of errors, in which older outcomes fade."""

    def __init__(self, memory: int) -> None:
        self._keep = 1 - 1 / memory
        self.outcomes = self.errors = 0.0

    def add(self, outcomes: int, errors: int) -> None:
        keep = self._keep**outcomes
        self.outcomes = self.outcomes * keep + outcomes
        self.errors = self.errors * keep + errors


class Referee:
    def __init__(self, parameters: int) -> None:
        self.ttl = 100 + 2 * parameters  # outcomes that a challenger has to get ahead in
        self.tilt = Tilt()
        self.error = Average(ERROR_MEMORY)
        self.lead = 0
        self._alarm = Alarm()
        self._trial_outcomes = 0
        self._challenger = Average(20)

    @property
    def calm(self) -> bool:
        """Whether the latest outcomes foretell nothing: neither a change, nor the next labels."""
        return not (self._alarm.uneasy or self.tilt.value)

    def watch(self, news: Outcomes, cycle: int, serving_challenger: bool) -> int | None:
        """Take a cycle's outcomes. If the champion has begun to err more, return the cycle it began."""
        count = len(news.residuals)
        self.error.add(count, news.challenger_errors if serving_challenger else news.champion_errors)
        return self._alarm.update(count, news.champion_errors, cycle) if count else None

    def score_trial(self, news: Outcomes) -> None:
        self.lead = max(self.lead + news.champion_errors - news.challenger_errors, -MAX_DEFICIT)
        self._trial_outcomes += len(news.residuals)
        self._challenger.add(len(news.residuals), news.challenger_errors)

    def verdict(self, cycles: int, min_cycles: int, fit: bool) -> Verdict | None:
        if fit and cycles >= min_cycles and self.lead > WINNING_LEAD + sqrt(self._trial_outcomes):
            return Verdict.PROMOTE
        if cycles >= 2 * min_cycles and self._trial_outcomes > self.ttl * (4 if self.lead > 0 else 1):
            return Verdict.DISMISS
        return None

    def reset(self, new_champion: bool) -> None:
        """At the start or end of a trial."""
        if new_champion:
            self._alarm = Alarm(self._challenger.outcomes, self._challenger.errors)
            self.tilt = Tilt()
        self._alarm.clear()
        self.lead = self._trial_outcomes = 0
        self._challenger = Average(20)
