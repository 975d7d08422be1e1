"""When to send a request again."""

import time

GATEWAY_PATIENCE = 5.0  # seconds, at least: where a proxy answers, the peer behind it is likely restarting


class BadGateway(OSError):
    """A proxy answered in the peer's place."""

    def __init__(self, status: int) -> None:
        super().__init__(f"a proxy answered with status {status}")
        self.status = status


class Retries:
    """Those of one request. The first is at once: the peer may have closed an idle connection."""

    def __init__(self, patience: float) -> None:
        self._patience, self._pause = patience, 0.0
        self._first_failure = 0.0

    def pause(self, error: Exception) -> float | None:
        """Seconds to wait after `error`, or None to give up."""
        patience = max(self._patience, GATEWAY_PATIENCE) if isinstance(error, BadGateway) else self._patience
        pause, self._pause = self._pause, min(max(2 * self._pause, 0.05), 1.0)
        if not pause:
            self._first_failure = time.monotonic()
        elif time.monotonic() >= self._first_failure + patience:
            return None
        return pause
