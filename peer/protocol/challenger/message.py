"""The challenger method's payload. docs/challenger.md lists its parts."""

import struct
from dataclasses import dataclass
from math import isfinite, log

import numpy as np

from peer.learning.evidence import Layout
from peer.learning.model import Floats
from peer.learning.rescaling import Frame
from peer.protocol.challenger.board import SLOTS
from peer.protocol.challenger.census import DRAWS
from peer.protocol.challenger.pace import MAX_MEMORY, Pace
from peer.protocol.challenger.survey import Survey
from peer.protocol.method import Payload, Rejected

# Epoch, champion's number, frame key, trial cycles, look-back; the pace; the births; the last revision.
HEAD = struct.Struct("<4I2Hd3f2dd")
MAX_COUNT = 2**31  # of epochs and frame versions, which leaves room to count on
MAX_SIZE = 1e30  # of any vector, so that sums of them stay finite in single precision


@dataclass(slots=True)
class Message:
    epoch: int
    champion_number: int
    frame_key: tuple[int, int]
    trial_cycles: int
    look_back: int
    pace: Pace
    champion_born: float
    challenger_born: float
    revised_at: float
    heights: np.ndarray
    board: bytes
    champion: Floats
    challenger: Floats | None
    # A wide message has room for only one of these two.
    frame: Frame | None
    survey: Floats | None

    def pack(self, layout: Layout) -> Payload:
        pace = self.pace
        head = HEAD.pack(
            *(
                self.epoch,
                self.champion_number,
                *self.frame_key,
                min(self.trial_cycles, 65535),
                self.look_back,
            ),
            *(pace.experience, pace.pooled_rows, pace.pooled_momentum, pace.log_memory),
            *(self.champion_born, self.challenger_born, self.revised_at),
        )
        return [
            head + self.heights.tobytes() + self.board,
            layout.pack(self.champion),
            None if self.challenger is None else layout.pack(self.challenger),
            None if self.frame is None else self.frame.packed,
            None if self.survey is None else Survey.pack(self.survey),
        ]

    @classmethod
    @np.errstate(all="ignore")  # what overflows is rejected below
    def unpack(cls, payload: Payload, layout: Layout, known: Frame) -> "Message":
        """Raises `Rejected`. `known` saves reading a frame that the receiver has already."""
        width = layout.terms - 1
        try:
            head, first, second, packed_frame, packed_survey = payload
            epoch, number, version, checksum, cycles, look_back, *numbers = HEAD.unpack_from(head)
            if len(head) != HEAD.size + 2 * DRAWS + 4 * SLOTS:
                raise ValueError("wrong length")
            heights = np.frombuffer(head, "<u2", DRAWS, HEAD.size)
            board = head[HEAD.size + 2 * DRAWS :]
            champion = layout.unpack(first)
            challenger = None if second is None else layout.unpack(second)
            survey = None if packed_survey is None else Survey.unpack(packed_survey, width)
            key = (version, checksum)
            frame = known if key == known.key else None
            if frame is None and packed_frame is not None:
                frame = Frame.unpack(packed_frame, version, width)
        except (TypeError, ValueError, struct.error):
            raise Rejected("malformed") from None

        size = sum(map(abs, numbers)) + float(champion.dot(champion)) ** 0.5
        for vector in (challenger, survey):
            if vector is not None:
                size += float(vector.dot(vector)) ** 0.5
        if not isfinite(size):
            raise Rejected("non_finite")
        pace = Pace(*numbers[:4])
        if not (
            size < MAX_SIZE
            and number + (challenger is not None) <= epoch < MAX_COUNT > version
            and min(pace.experience, pace.pooled_rows) >= 0
            and 0 <= pace.log_memory <= log(MAX_MEMORY) + 1
            and (frame is None or frame.key == key)
            and layout.plausible(champion)
            and (challenger is None or layout.plausible(challenger))
        ):
            raise Rejected("malformed")
        born, challenger_born, revised_at = numbers[4:]
        return cls(
            *(epoch, number, key, cycles, look_back, pace, born, challenger_born, revised_at),
            *(heights, board, champion, challenger, frame, survey),
        )
