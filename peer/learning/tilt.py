"""A quick correction to a two-class model's bias, for streams whose labels come in runs."""

KEEP_PER_OUTCOME = 0.75
KEEP_PER_CYCLE = 0.98  # so that the last run does not colour predictions for ever
MEMORY = 1000  # outcomes behind the gain
MAX_TILT = 6.0


class Tilt:
    """Regresses each residual on the latest ones. Where they foretell nothing, the tilt is exactly zero."""

    def __init__(self) -> None:
        self.value = 0.0
        self._recent = self._gradient = self._curvature = self._variance = 0.0

    def update(self, residuals: list[float]) -> None:
        """Take a cycle's residuals: labels less the untilted probabilities."""
        total = size = square = 0.0
        for residual in residuals:
            total += residual
            size += abs(residual)
            square += residual * residual
        recent, keep = self._recent, (1 - 1 / MEMORY) ** len(residuals)
        self._gradient = self._gradient * keep + total * recent
        self._curvature = self._curvature * keep + (size - square) * recent * recent
        self._variance = self._variance * keep + square * recent * recent
        self._recent = recent * KEEP_PER_OUTCOME ** len(residuals) * KEEP_PER_CYCLE + total
        self.value = 0.0
        if self._gradient > 0 and self._gradient**2 > 9 * self._variance:  # three standard errors
            gain = (self._gradient - 9 * self._variance / self._gradient) / (self._curvature + 1)
            self.value = max(-MAX_TILT, min(MAX_TILT, 0.85 * gain * self._recent))
