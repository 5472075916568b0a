"""Anchor-free YOLO maps from before the decoding, as NPUs give them: v6, v8 to 26, PP-YOLOE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..box_format import BoxFormat
from ..camera import PyramidSettings, activation_remedies, logits_setting
from ..errors import Fault, TensorError
from ..formulas.boxes import Box2D
from ..formulas.scalar import YES, Run, exp, f32, formula, larger
from ..formulas.score import LOWEST
from ..plan import Plan, Segment
from ..settings import Window
from ..views import Shape, View, cell_positions, constants

USUAL_BINS = 16


@formula
def side_distance_box(
    left: f32, top: f32, right: f32, bottom: f32, column: f32, row: f32, stride: f32
) -> Box2D:
    x, y = column + f32(0.5), row + f32(0.5)
    return (x - left) * stride, (y - top) * stride, (x + right) * stride, (y + bottom) * stride, YES


@formula
def expected_bin(logits: Run) -> f32:
    """Return the mean bin under the softmax of the bins' logits."""
    highest = LOWEST
    for logit in logits:
        highest = larger(highest, logit)
    total, moment, position = f32(0), f32(0), f32(0)
    for logit in logits:
        weight = exp(logit - highest)
        total += weight
        moment += weight * position
        position += f32(1)
    return moment / total


@formula
def dfl_box(
    left: Run, top: Run, right: Run, bottom: Run, column: f32, row: f32, stride: f32
) -> Box2D:
    return side_distance_box(
        expected_bin(left), expected_bin(top), expected_bin(right), expected_bin(bottom),
        column, row, stride,
    )  # fmt: skip


@dataclass(frozen=True)
class YoloV8Raw(PyramidSettings, head='yolov8_raw'):
    """For each level, channels first or last: 4 x bins of box, then classes, in two maps or one."""

    logits: bool = logits_setting(True)

    @property
    def is_joined(self) -> bool:
        return len(self.tensor_names) == len(self.strides)

    def check(self) -> None:
        super().check()
        levels = len(self.strides)
        self.require_count(
            'tensor_names', (2 * levels, levels), f'2 or 1 for each of {list(self.strides)}'
        )

    def remedies(self) -> dict[Fault, str]:
        return super().remedies() | activation_remedies()

    def without_spares(self, tensors: Sequence[Any]) -> Sequence[Any]:
        """Leave out a third map of each level, such as Rockchip's sum of the scores."""
        if len(tensors) != 3 * len(self.strides) or self.is_joined:
            return tensors
        return [tensor for position, tensor in enumerate(tensors) if position % 3 < 2]

    def shapes(self) -> list[Shape]:
        parts = (4 * USUAL_BINS, len(self.class_names))
        return [
            (n, *grid) for grid in self.grids() for n in ([sum(parts)] if self.is_joined else parts)
        ]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        classes, grids = len(self.class_names), self.grids()
        channels = tensors[0].size // (grids[0][0] * grids[0][1])
        sides = channels - classes * self.is_joined
        # In a joined map, a wrong number of classes would pass for another number of bins.
        if sides % 4 or (self.is_joined and sides not in (4, 4 * USUAL_BINS)):
            raise TensorError(f'{tensors[0].name!r} has shape {list(tensors[0].shape)}')
        if self.is_joined:
            joined = _cells(tensors, [(channels, *grid) for grid in grids])
            levels = [cells.cut((sides, classes)) for cells in joined]
        else:
            shapes = [(count, *grid) for count in (sides, classes) for grid in grids]
            maps = _cells([*tensors[::2], *tensors[1::2]], shapes)
            levels = [maps[level :: len(grids)] for level in range(len(grids))]
        segments = tuple(
            Segment(scores, (box, *cell_positions(*grid), constants([stride])))
            for (box, scores), grid, stride in zip(levels, grids, self.strides)
        )
        decoder = side_distance_box if sides == 4 else dfl_box
        return Plan(segments, classes, decoder, BoxFormat.UPRIGHT_2D, self.logits)


def _cells(maps: Sequence[View], shapes: Sequence[Shape]) -> list[View]:
    """Read maps as (row, column, 1, channel). One that fits both layouts follows the others."""
    readings = [
        [each for each in (_channels_first(view, *shape), _channels_last(view, *shape)) if each]
        for view, shape in zip(maps, shapes)
    ]
    for view, own in zip(maps, readings):
        if not own:
            raise TensorError(f'{view.name!r} has shape {list(view.shape)}')
    guide = next((position for position, own in enumerate(readings) if len(own) == 1), None)
    if guide is None:
        return [own[0] for own in readings]
    # The reader of an Image or a cloud transposes only the maps whose shape shows that it must,
    # so channels that lie together in memory say more than their place in the shape.
    if _has_channels_together(readings[guide][0]):
        return [max(own, key=_has_channels_together) for own in readings]
    return [own[0 if maps[guide].fits(*shapes[guide]) else -1] for own in readings]


def _channels_first(view: View, channels: int, rows: int, columns: int) -> View | None:
    fits = view.fits(channels, rows, columns)
    return view.channels_first(1, channels, rows, columns) if fits else None


def _channels_last(view: View, channels: int, rows: int, columns: int) -> View | None:
    return view.fit(rows, columns, 1, channels) if view.fits(rows, columns, channels) else None


def _has_channels_together(cells: View) -> bool:
    return abs(cells.strides[3]) < min(map(abs, cells.strides[:2]))
