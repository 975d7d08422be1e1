"""Time as the network's rows measure it, and how many of them a model should remember."""

from dataclasses import dataclass
from math import exp, log

# A peer's own rows first go into a pool, and this share of it counts each cycle. By then gossip has
# spread them, so that every peer keeps nearly the same time.
RELEASE = 0.1
# The memory, in rows for each of the model's parameters.
FIRST_MEMORY, MIN_MEMORY, MAX_MEMORY = 150, 3, 10_000
SENSITIVITY = 0.45  # of the memory's logarithm, to momentum
MAX_FORGETTING = 0.08  # in a cycle: evidence must outlive the few cycles that it takes to spread
LENGTHENING = 0.05  # of the same, for each memory's worth of rows with no momentum


@dataclass(slots=True)
class Pace:
    """Every field is averaged by gossip. With no new rows nothing here moves, and nothing is forgotten."""

    experience: float = 0.0  # rows that the network has learned
    pooled_rows: float = 0.0
    pooled_momentum: float = 0.0
    log_memory: float = log(FIRST_MEMORY)

    @property
    def rate(self) -> float:
        """Rows per cycle."""
        return RELEASE * self.pooled_rows

    @property
    def total(self) -> float:
        return self.experience + self.pooled_rows

    def memory(self, parameters: int) -> float:
        return parameters * exp(self.log_memory)

    def lengthen(self, factor: float) -> None:
        self.log_memory = min(self.log_memory + log(factor), log(MAX_MEMORY))

    def average(self, other: "Pace", share: float) -> None:
        self.experience += share * (other.experience - self.experience)
        self.pooled_rows += share * (other.pooled_rows - self.pooled_rows)
        self.pooled_momentum += share * (other.pooled_momentum - self.pooled_momentum)
        self.log_memory += share * (other.log_memory - self.log_memory)

    def lead_over(self, other: "Pace", peers: float) -> int:
        """1 or -1 if one of the two has missed rows that the other has learned; 0 if they are level."""
        gap = self.experience - other.experience
        level = 20 * max(self.rate, other.rate) + peers / 2
        return (gap > level) - (gap < -level)

    def tick(self, parameters: int, held: float, adapt: bool) -> float:
        """Run one cycle, and return the share that models forget. The champion has `held` rows."""
        rows, momentum = self.rate, RELEASE * self.pooled_momentum
        self.pooled_rows -= rows
        self.pooled_momentum -= momentum
        self.experience += rows
        memory = self.memory(parameters)
        forget = min(rows / memory, MAX_FORGETTING)
        if adapt:
            step = max(-0.05, min(0.05, LENGTHENING * forget - SENSITIVITY * momentum / parameters))
            step = max(step, 0.0) if forget == MAX_FORGETTING else step
            self.log_memory = max(log(MIN_MEMORY), min(log(MAX_MEMORY), self.log_memory + step))
        # The pool goes on draining after the last row, and must not drain the model with it.
        return forget if held > memory / 2 else 0.0
