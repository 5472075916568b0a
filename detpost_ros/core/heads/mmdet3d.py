"""MMDetection3D's anchor head: OpenPCDet's encoding, channels first, on one or more levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..plan import Group, Labelling, Plan
from ..schema import setting
from ..settings import Window
from ..views import Shape, View
from .openpcdet import OpenPcdet


@dataclass(frozen=True)
class Mmdet3d(OpenPcdet, head='mmdet3d'):
    """For each level, finest first: class logits, residuals and direction logits."""

    anchor_scales: tuple[float, ...] = setting(
        (1.0,), 'The factor of the anchor sizes on each level.', limits=(1e-3, 1e3)
    )

    inclusive: ClassVar[bool] = False
    cap_group: ClassVar[Group] = Group.SEGMENT
    multi_labelling: ClassVar[Labelling | None] = Labelling.EVERY_OF_BEST_ANCHORS

    def check_tensor_count(self) -> None:
        count = 3 * len(self.anchor_scales)
        self.require_count('tensor_names', (count,), f'{count}, three for each of anchor_scales')

    def shapes(self) -> list[Shape]:
        return [
            (self.anchors_per_cell * channels, *self.grid(level))
            for level in range(len(self.anchor_scales))
            for channels in self.channels
        ]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        levels = []
        for level, scale in enumerate(self.anchor_scales):
            outputs = tensors[3 * level : 3 * level + 3]
            shape = outputs[1].squeezed_shape
            grid = self.grid(level, shown=shape[-2:] if len(shape) > 2 else ())
            maps = [
                tensor.channels_first(self.anchors_per_cell, channels, *grid)
                for tensor, channels in zip(outputs, self.channels)
            ]
            levels.append((maps, scale))
        return self.plan_levels(levels)
