"""A plan as flat records, the form in which kernels read it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import SettingsError, TensorError
from ..limits import MAX_PAIRS
from ..plan import Plan, arity
from ..views import KINDS, WHOLE_NUMBERS, Shape, View

ABSENT = -1

VIEW = np.dtype(
    [
        ('offset', 'i8'),  # bytes from the tensor's first element
        ('stride0', 'i8'),  # bytes along each axis of the grid; zero and negative ones occur
        ('stride1', 'i8'),
        ('stride2', 'i8'),
        ('channel_stride', 'i8'),
        ('channels', 'i4'),
        ('tensor', 'i4'),  # 0 is `Tables.constants`; the frame's tensors follow
        ('kind', 'i4'),
        ('scale', 'f4'),  # positive
        ('zero_point', 'f4'),
    ],
    align=True,
)

SEGMENT = np.dtype(
    [
        ('size0', 'i4'),
        ('size1', 'i4'),
        ('size2', 'i4'),
        ('first_anchor', 'i4'),
        ('first_label', 'i4'),
        ('scores', 'i4'),  # this and the rest are rows of `Tables.views`, or ABSENT
        ('objectness', 'i4'),
        ('labels', 'i4'),
        ('count', 'i4'),
        ('values_start', 'i4'),
        ('values_stop', 'i4'),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Tables:
    segments: np.ndarray
    views: np.ndarray
    constants: np.ndarray  # float32, never empty
    num_anchors: int
    num_values: int  # the decoder's arguments, with each value of a run
    box_width: int  # its results, without the last


def tabulate(plan: Plan) -> Tables:
    """Flatten a plan, and check all that kernels take on trust."""
    num_anchors = sum(segment.anchors for segment in plan.segments)
    if num_anchors * plan.num_labels > MAX_PAIRS:
        raise TensorError(
            f'{num_anchors} anchors x {plan.num_labels} classes is over the limit of {MAX_PAIRS}'
        )
    runs, scalars, box_width = decoder = arity(plan.decoder)
    num_values = sum(view.shape[-1] for view in plan.segments[0].values)
    if box_width != plan.box_format.decoded_width:
        raise SettingsError(
            f'{plan.decoder.__name__} returns {box_width + 1} values, but a box of the format '
            f'{plan.box_format.name} has {plan.box_format.decoded_width}, and then YES or NO'
        )
    views = _ViewTable()
    segments = []
    first_anchor = 0
    for segment in plan.segments:
        given = sum(view.shape[-1] for view in segment.values)
        if given != num_values or not decoder.takes(given):
            also = f' after {runs} runs, of one length in all segments' if runs else ''
            raise SettingsError(
                f'{plan.decoder.__name__} takes {scalars} values{also}, got {given}'
            )
        if segment.first_label + segment.scores.shape[-1] > plan.num_labels:
            raise SettingsError(f'a segment has labels beyond the {plan.num_labels} of its plan')
        for view in filter(None, (segment.scores, segment.objectness)):
            if view.dtype in WHOLE_NUMBERS:
                raise TensorError(f'{view.name!r} is {view.dtype}, but holds scores')
        grid = segment.grid
        roles = (segment.scores, segment.objectness, segment.labels, segment.count)
        rows = [ABSENT if view is None else views.add(view, grid) for view in roles]
        values = [views.add(view, grid) for view in segment.values]
        segments.append(
            (*grid, first_anchor, segment.first_label, *rows, values[0], values[-1] + 1)
        )
        first_anchor += segment.anchors
    return Tables(
        np.array(segments, SEGMENT),
        np.array(views.rows, VIEW),
        np.concatenate(views.constants),
        num_anchors,
        num_values,
        box_width,
    )


def slots_of(tables: Tables) -> np.ndarray:
    """Return [segments, the decoder's arguments]: a view of one channel for each."""
    spans = zip(tables.segments['values_start'], tables.segments['values_stop'])
    views = tables.views[[row for start, stop in spans for row in range(start, stop)]]
    slots = views.repeat(views['channels'])
    channels = [channel for count in views['channels'].tolist() for channel in range(count)]
    slots['offset'] += slots['channel_stride'] * channels
    return slots.reshape(len(tables.segments), tables.num_values)


class _ViewTable:
    def __init__(self) -> None:
        self.rows: list[tuple] = []
        self.constants = [np.zeros(1, np.float32)]
        self._constant_bytes = self.constants[0].nbytes

    def add(self, view: View, grid: Shape) -> int:
        if isinstance(view.source, int):
            tensor, offset = view.source + 1, view.offset
        else:
            tensor, offset = 0, view.offset + self._constant_bytes
            self.constants.append(view.source.ravel())
            self._constant_bytes += view.source.nbytes
        encoding = (KINDS[view.dtype], view.scale, view.zero_point)
        strides = (*view.strides_over(grid)[:3], view.strides[-1])
        self.rows.append((offset, *strides, view.shape[-1], tensor, *encoding))
        return len(self.rows) - 1
