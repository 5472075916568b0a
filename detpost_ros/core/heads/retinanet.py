"""RetinaNet, as torchvision, MMDetection and TensorFlow's detection API export it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar
from zipfile import BadZipFile

import numpy as np

from ..box_format import BoxFormat
from ..camera import PyramidSettings
from ..errors import SettingsError
from ..formulas.boxes import MAX_LOG_SCALE, Box2D, shifted_span
from ..formulas.scalar import YES, clamp, f32, formula
from ..plan import Group, Plan, Segment
from ..schema import setting
from ..settings import Window
from ..views import Shape, View, cell_positions, constants

POSITIVE = (1e-3, 1e6)


@formula
def retinanet_box(
    dx: f32, dy: f32, dw: f32, dh: f32,
    x1: f32, y1: f32, x2: f32, y2: f32, cell_x: f32, cell_y: f32,
    x_weight: f32, y_weight: f32, width_weight: f32, height_weight: f32, min_log_scale: f32,
    left: f32, top: f32, right: f32, bottom: f32,
) -> Box2D:  # fmt: skip
    dw = clamp(dw / width_weight, min_log_scale, MAX_LOG_SCALE)
    dh = clamp(dh / height_weight, min_log_scale, MAX_LOG_SCALE)
    x1, x2 = shifted_span(dx / x_weight, dw, x1 + cell_x, x2 + cell_x, f32(0))
    y1, y2 = shifted_span(dy / y_weight, dh, y1 + cell_y, y2 + cell_y, f32(0))
    x1, x2 = clamp(x1, left, right), clamp(x2, left, right)
    return x1, clamp(y1, top, bottom), x2, clamp(y2, top, bottom), YES


@dataclass(frozen=True)
class RetinaNet(PyramidSettings, head='retinanet'):
    """Logits [A, C] and deltas [A, 4] with the levels joined; or a pair of maps a level."""

    convention: str = setting(
        'torchvision',
        'The training framework, which fixes how anchors are rounded and sizes clamped.',
        choices=('torchvision', 'mmdet'),
    )
    anchor_sizes: tuple[float, ...] = setting(
        (32.0, 64.0, 128.0, 256.0, 512.0), "Each level's smallest anchor side.", limits=POSITIVE
    )
    anchor_scales: tuple[float, ...] = setting(
        (1.0, 2 ** (1 / 3), 2 ** (2 / 3)), 'Factors of that side.', limits=POSITIVE
    )
    anchor_ratios: tuple[float, ...] = setting(
        (0.5, 1.0, 2.0), 'Height over width; each has every scale.', limits=POSITIVE
    )
    anchors_file: str = setting(
        '',
        'An .npz to use in place of generated anchors, with anchors_xyxy [A, 4] in input pixels '
        'and anchors_per_level. Relative to the config file.',
    )
    delta_order: str = setting('xywh', 'The order of the four deltas.', choices=('xywh', 'yxhw'))
    delta_weights: tuple[float, ...] = setting(
        (1.0, 1.0, 1.0, 1.0), 'What the x, y, w and h deltas are divided by.',
        length=4, limits=POSITIVE,
    )  # fmt: skip
    background_column: bool = setting(False, 'The logits start with a column that is no class.')

    cap_group: ClassVar[Group] = Group.SEGMENT
    clips_before_nms: ClassVar[bool] = True

    @property
    def logit_columns(self) -> int:
        return len(self.class_names) + self.background_column

    @property
    def is_joined(self) -> bool:
        return len(self.tensor_names) == 2

    def check(self) -> None:
        super().check()
        self.require_count('delta_weights', (4,), '4')
        if self.anchors_file:
            self.require_count('tensor_names', (2,), 'logits and deltas, to go with anchors_file')
            return
        self.require_per_level('anchor_sizes')
        self.require_count('anchor_scales', range(1, 33), '1 to 32')
        self.require_count('anchor_ratios', range(1, 33), '1 to 32')
        counts = (2, 2 * len(self.strides))
        self.require_count('tensor_names', counts, 'logits and deltas, joined or for each level')

    def shapes(self) -> list[Shape]:
        widths = (self.logit_columns, 4)
        grids = self._anchor_grids()
        if self.is_joined:
            return [
                (sum(rows * columns * each for rows, columns, each in grids), n) for n in widths
            ]
        return [(each * n, rows, columns) for rows, columns, each in grids for n in widths]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        grids = self._anchor_grids()
        if self.is_joined:
            logits, deltas = (
                tensor.fit(*shape).split(grids) for tensor, shape in zip(tensors, self.shapes())
            )
        else:
            logits, deltas = (
                [
                    tensor.channels_first(each, width, rows, columns)
                    for tensor, (rows, columns, each) in zip(tensors[first::2], grids)
                ]
                for first, width in enumerate((self.logit_columns, 4))
            )
        min_log_scale = -float(MAX_LOG_SCALE) if self.convention == 'mmdet' else -1e38
        facts = constants([*self.delta_weights, min_log_scale, *(picture or ())])
        order = [self.delta_order.index(letter) for letter in 'xywh']
        segments = tuple(
            Segment(
                logits[level].channels(int(self.background_column)),
                (*deltas[level].reordered(order), *self._anchors(level), facts),
            )
            for level in range(len(grids))
        )
        return Plan(
            segments, len(self.class_names), retinanet_box, BoxFormat.UPRIGHT_2D, logits=True
        )

    def _anchor_grids(self) -> list[Shape]:
        if self.anchors_file:
            return [(1, 1, len(anchors)) for anchors in self._stored_anchors]
        each = len(self.anchor_ratios) * len(self.anchor_scales)
        return [(*grid, each) for grid in self.grids()]

    def _anchors(self, level: int) -> tuple[View, ...]:
        """Return a level's anchor corners, then the x and y that each cell adds to them."""
        if self.anchors_file:
            return constants(self._stored_anchors[level]), constants([0, 0])
        rows, columns = self.grids()[level]
        sides = self.anchor_sizes[level] * np.array(self.anchor_scales)
        steps = (self.strides[level],) * 2
        if self.convention == 'torchvision':
            sides = np.trunc(sides)
            steps = (self.input_size[0] // rows, self.input_size[1] // columns)
        stretch = np.sqrt(self.anchor_ratios)
        halves = np.stack([np.outer(1 / stretch, sides), np.outer(stretch, sides)], -1) / 2
        corners = np.concatenate([-halves, halves], -1).reshape(-1, 4)
        if self.convention == 'torchvision':
            corners = corners.round()
        return constants(corners), *cell_positions(rows, columns, *steps)

    @cached_property
    def _stored_anchors(self) -> list[np.ndarray]:
        problem = f'anchors_file {self.anchors_file!r} needs anchors_xyxy and anchors_per_level'
        try:
            with open(self.anchors_file, 'rb') as file, np.lib.npyio.NpzFile(file) as stored:
                anchors = stored['anchors_xyxy'].astype(f32)
                counts = stored['anchors_per_level'].astype(int).ravel()
        except (OSError, KeyError, ValueError, BadZipFile) as error:
            raise SettingsError(f'{problem}: {error}') from None
        if anchors.shape != (counts.sum(), 4) or not counts.size or counts.min() < 1:
            raise SettingsError(f'{problem} to agree; got {anchors.shape} and {counts.tolist()}')
        return np.split(anchors, np.cumsum(counts)[:-1])
