"""NVIDIA TAO's PointPillars engine, which decodes by itself and leaves NMS to us."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..box_format import BoxFormat
from ..formulas.boxes import decoded_box
from ..lidar import LidarSettings
from ..plan import Labelling, Plan, Segment
from ..settings import Window
from ..views import Shape, View, constants


@dataclass(frozen=True)
class Tao(LidarSettings, head='tao'):
    """Any number of rows of x, y, z, length, width, height, yaw, class, score; and their count."""

    inclusive: ClassVar[bool] = True
    multi_labelling: ClassVar[Labelling | None] = None

    def check(self) -> None:
        super().check()
        self.require_count('tensor_names', (2,), 'the boxes, then their count')

    def shapes(self) -> list[Shape]:
        return [(393216, 9), ()]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        segment = Segment.empty(9)
        if rows := tensors[0].table(9):
            values = (rows.channels(0, 7), constants([0, 0]))
            segment = Segment(
                rows.channels(8), values, labels=rows.channels(7, 8), count=tensors[1].fit(1)
            )
        return Plan((segment,), len(self.class_names), decoded_box, BoxFormat.CUBOID)
