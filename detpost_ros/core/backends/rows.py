"""An anchor's stored values as one row of float32: the form of candidates, and of the sample.

A row is the stored score of one class, the objectness if the model has one, and then the values
that the decoder takes from the tensors, by tensor and channel. 8-bit scales are applied.
"""

from __future__ import annotations

import numpy as np

from ..jit.intrinsics import allocating, inlined, unsigned
from ..plan import Plan
from ..views import Kind
from .reading import Frame, cell_of, locate, segment_of, value_at
from .tables import ABSENT, VIEW, Tables, slots_of

_SAMPLE_SIZE = 16
_LEAST_A_SEGMENT = 4
_CORNER = 4  # the last anchors lie in the far corner of the input, where a wrong size shows best
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and keep step with no grid


class Columns:
    """Which of each segment's decoder arguments a row holds, and where."""

    def __init__(self, tables: Tables) -> None:
        self.has_objectness = bool((tables.segments['objectness'] != ABSENT).any())
        self.first_value = 1 + self.has_objectness
        self.arguments: list[np.ndarray] = []
        for slots in slots_of(tables):
            order = np.lexsort(
                (slots['offset'] * np.sign(slots['channel_stride']), slots['tensor'])
            )
            self.arguments.append(order[slots['tensor'][order] > 0])
        self.count = self.first_value + max(map(len, self.arguments))

    def views(self, tables: Tables) -> np.ndarray:
        """Return [segments, columns]: where each lies in a frame. Spare ones read a constant 0."""
        views = np.zeros((len(tables.segments), self.count), VIEW)
        for own, segment, slots, arguments in zip(
            views, tables.segments, slots_of(tables), self.arguments
        ):
            own[0] = tables.views[segment['scores']]
            if segment['objectness'] != ABSENT:
                own[1] = tables.views[segment['objectness']]
            own[self.first_value :][: len(arguments)] = slots[arguments]
        return views

    def slots(self, tables: Tables) -> np.ndarray:
        """Do as `slots_of`, for rows that are a frame's one tensor, along the grid's last axis."""
        slots = slots_of(tables)
        for own, arguments in zip(slots, self.arguments):
            in_rows = np.zeros(len(arguments), VIEW)
            in_rows['offset'] = 4 * (self.first_value + np.arange(len(arguments)))
            in_rows['stride2'], in_rows['tensor'], in_rows['kind'] = 4 * self.count, 1, Kind.FLOAT32
            own[arguments] = in_rows
        return slots


def sample_of(plan: Plan) -> np.ndarray:
    """Return int32 rows of anchor and class: the few pairs that every frame is judged by."""
    pairs, first = [], 0
    for segment in plan.segments:
        if plan.bounds and not segment.count:  # rows past a count hold anything
            wanted = max(_SAMPLE_SIZE // len(plan.segments), _LEAST_A_SEGMENT)
            spread = (np.arange(1, wanted + 1) * _GOLDEN % 1 * segment.anchors).astype(int)
            corner = range(segment.anchors)[-_CORNER:] if len(plan.segments) == 1 else ()
            classes = segment.scores.shape[-1]
            for position, anchor in enumerate(sorted({*spread.tolist(), *corner})):
                pairs.append((first + anchor, segment.first_label + position % classes))
        first += segment.anchors
    return np.array(pairs, np.int32).reshape(-1, 2)


@allocating
def read_rows(frame: Frame, views: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the row of each anchor and class; `views` are those of `Columns`."""
    rows = np.empty((len(pairs), views.shape[1]), np.float32)
    for row in range(len(pairs)):
        _read_row(frame, views, pairs[row, 0], pairs[row, 1], rows[row])
    return rows


@inlined
def _read_row(frame: Frame, views: np.ndarray, anchor: int, label: int, row: np.ndarray) -> None:
    number = unsigned(segment_of(frame, anchor))
    segment, own = frame.segments[number], views[number]
    cell = cell_of(segment, anchor - segment.first_anchor)
    channel = label - segment.first_label if segment.labels == ABSENT else 0
    row[0] = value_at(own[0], locate(frame, own[0], cell) + channel * own[0].channel_stride)
    for column in range(1, len(own)):
        row[column] = value_at(own[column], locate(frame, own[column], cell))
