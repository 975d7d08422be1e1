"""A site's report, from which peers learn of drift."""

import struct
from typing import NamedTuple

_BODY = struct.Struct("<fe?e3f")


class SiteReport(NamedTuple):
    """How the shared model did on a site's latest rows, before it learned them."""

    onset_age: float  # seconds before the report by which the rule had changed, if it has
    evidence: float  # in nats, that it has
    excused: bool  # whether new inputs or classes may explain that
    error: float
    rows: float
    lag: float  # the sum of the rows' pulls along the model's motion,
    lag_square: float  # and of their squares; 0 if the rows say nothing of a lag
    residuals: tuple[float, ...] = ()  # their sums, for each output; none where they would show labels

    @classmethod
    def unpack(cls, body: bytes, outputs: int) -> "SiteReport":
        numbers = _BODY.unpack_from(body)
        residuals = struct.unpack(f"<{outputs}f", body[_BODY.size :]) if len(body) > _BODY.size else ()
        report = cls._make((*numbers, residuals))
        if not (
            sum(map(abs, numbers + residuals)) < 1e15
            and report.rows >= 1
            and min(report.onset_age, report.lag_square) >= 0
        ):
            raise ValueError("not a report")
        return report

    def pack(self) -> bytes:
        return _BODY.pack(*self[:-1]) + struct.pack(f"<{len(self.residuals)}f", *self.residuals)
