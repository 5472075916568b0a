"""Raw YOLO anchor heads: v3, v4, v5, v7, their tiny forms, and Paddle's activated heads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..box_format import BoxFormat
from ..camera import PyramidSettings, activation_remedies, logits_setting
from ..errors import Fault, SettingsError
from ..formulas.boxes import Box2D, centre_box
from ..formulas.scalar import exp, f32, formula
from ..formulas.score import activate
from ..plan import Plan, Segment
from ..schema import setting
from ..settings import Window
from ..views import Shape, View, cell_positions, constants


@formula
def cell_centre(offset: f32, cell: f32, stride: f32, scale_x_y: f32) -> f32:
    return (scale_x_y * offset - f32(0.5) * (scale_x_y - f32(1)) + cell) * stride


@formula
def size_factor(value: f32, is_logit: f32, is_squared: f32) -> f32:
    if is_squared:
        root = f32(2) * activate(value, is_logit)
        return root * root
    return exp(value) if is_logit else value


@formula
def anchor_box(
    tx: f32, ty: f32, tw: f32, th: f32,
    column: f32, row: f32, anchor_width: f32, anchor_height: f32,
    stride: f32, scale_x_y: f32, is_logit: f32, is_squared: f32,
) -> Box2D:  # fmt: skip
    return centre_box(
        cell_centre(activate(tx, is_logit), column, stride, scale_x_y),
        cell_centre(activate(ty, is_logit), row, stride, scale_x_y),
        size_factor(tw, is_logit, is_squared) * anchor_width,
        size_factor(th, is_logit, is_squared) * anchor_height,
    )


def level_segment(head: View, anchors: np.ndarray, *facts: View) -> Segment:
    """Describe an (anchor, row, column, channel) head; its anchors are [A, 2]."""
    positions = [view.transpose(2, 0, 1, 3) for view in cell_positions(*head.shape[1:3])]
    values = (head.channels(0, 4), *positions, constants(anchors[:, None, None]), *facts)
    return Segment(head.channels(5), values, objectness=head.channels(4, 5))


@dataclass(frozen=True)
class YoloRaw(PyramidSettings, head='yolo_raw'):
    """A level is [A (5 + C), H, W] or [A, H, W, 5 + C]: x, y, w, h, objectness, classes."""

    anchors: tuple[float, ...] = setting(
        (), 'Width and height of each anchor in input pixels, level by level.', limits=(1e-3, 1e6)
    )
    anchors_per_level: tuple[int, ...] = setting(
        (), 'How many anchors each level has; none shares them equally.', limits=(1, 1024)
    )
    scale_x_y: tuple[float, ...] = setting(
        (1.0,),
        'How far a centre can reach, in cells: one value, or one for each level. v5 and v7 use 2.',
        limits=(0.1, 10),
    )
    encoding: str = setting(
        'darknet',
        "Sizes are exp(t) for darknet and (2 sigmoid(t))^2 for v5; activated is Paddle's "
        'yolo_box_head output, with sigmoid and exp applied.',
        choices=('darknet', 'v5', 'activated'),
    )
    logits: bool = logits_setting(True)

    def check(self) -> None:
        super().check()
        levels = len(self.strides)
        self.require_per_level('tensor_names')
        self.require_count('scale_x_y', (1, levels), f'1 or {levels}')
        self.require_count('anchors_per_level', (0, levels), f'{levels}, one for each stride')
        if not self.anchors or len(self.anchors) != 2 * sum(self._counts()):
            raise SettingsError(
                f'anchors has {len(self.anchors)} values; it needs a width and a height for each '
                f'anchor, on {levels} levels of {list(self.anchors_per_level) or "equally many"}'
            )
        if self.encoding == 'darknet' and not self.logits:
            raise SettingsError(
                'logits: false needs encoding: v5, whose sigmoid covers all channels; maps with '
                "Darknet's sigmoid and exp applied have encoding: activated"
            )
        sides = [np.sqrt(anchors.prod(1)).mean() for anchors in self._anchors_by_level()]
        finest, coarsest = np.argmin(self.strides), np.argmax(self.strides)
        if sides[coarsest] < sides[finest]:
            raise SettingsError(
                f'anchors gives the level of stride {self.strides[coarsest]} smaller anchors than '
                f'that of stride {self.strides[finest]}. A Darknet .cfg lists them smallest first '
                'and picks by mask; here they go in the order of strides'
            )

    def remedies(self) -> dict[Fault, str]:
        if self.encoding == 'v5':
            return super().remedies() | activation_remedies()
        return super().remedies() | {
            Fault.NOT_PROBABILITIES: 'Set encoding: darknet or v5',
            Fault.NOT_LOGITS: 'Set encoding: activated, or for new_coords v5 with logits: false',
        }

    def _anchors_by_level(self) -> list[np.ndarray]:
        return np.split(np.reshape(self.anchors, (-1, 2)), np.cumsum(self._counts())[:-1])

    def _counts(self) -> tuple[int, ...]:
        levels = len(self.strides)
        return self.anchors_per_level or (len(self.anchors) // (2 * levels),) * levels

    def shapes(self) -> list[Shape]:
        channels = 5 + len(self.class_names)
        return [(count * channels, *grid) for count, grid in zip(self._counts(), self.grids())]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        channels, logits = 5 + len(self.class_names), self.logits and self.encoding != 'activated'
        reaches = np.broadcast_to(self.scale_x_y, len(self.strides))
        segments = []
        for tensor, anchors, grid, stride, reach in zip(
            tensors, self._anchors_by_level(), self.grids(), self.strides, reaches
        ):
            permuted = (len(anchors), *grid, channels)
            if tensor.shape[-4:] == permuted:
                head = tensor.fit(*permuted)
            else:
                head = tensor.fit(len(anchors), channels, *grid).transpose(0, 2, 3, 1)
            facts = constants([stride, reach, logits, self.encoding == 'v5'])
            segments.append(level_segment(head, anchors, facts))
        return Plan(
            tuple(segments), len(self.class_names), anchor_box, BoxFormat.UPRIGHT_2D, logits
        )
