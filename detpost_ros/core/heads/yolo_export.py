"""Ultralytics exports, which decode a box for every anchor in the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..camera import PyramidSettings
from ..exported import ExportSettings
from ..formulas.boxes import centre_box, rotated_box
from ..plan import Plan, Segment
from ..schema import setting
from ..settings import Window
from ..views import Shape, View


@dataclass(frozen=True)
class YoloV5(ExportSettings, PyramidSettings, head='yolov5'):
    """Rows of centre x, y, width, height, objectness and class probabilities (v5, v7)."""

    anchors_per_cell: int = setting(3, 'How many anchors each cell has.', limits=(1, 1024))

    single_tensor: ClassVar[bool] = True

    def shapes(self) -> list[Shape]:
        channels = 5 + len(self.class_names) + self.extra_channels
        return [(self.anchors_per_cell * self.cells(), channels)]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        rows = tensors[0].fit_rows(*self.shapes()[0])
        scores = rows.channels(5, 5 + len(self.class_names))
        segment = Segment(scores, (rows.channels(0, 4),), objectness=rows.channels(4, 5))
        return self.plan_of(segment, centre_box)


@dataclass(frozen=True)
class YoloV8(ExportSettings, PyramidSettings, head='yolov8'):
    """Columns of centre x, y, width, height and class probabilities (v8 to 26)."""

    oriented: bool = setting(False, "A last channel holds each box's angle, in radians.")

    single_tensor: ClassVar[bool] = True

    def shapes(self) -> list[Shape]:
        return [(4 + len(self.class_names) + self.extra_channels + self.oriented, self.cells())]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        channels, cells = self.shapes()[0]
        rows = tensors[0].fit_rows(cells, channels, is_transposed=True)
        scores, box = rows.channels(4, 4 + len(self.class_names)), rows.channels(0, 4)
        if self.oriented:
            return self.plan_of(Segment(scores, (box, rows.channels(channels - 1))), rotated_box)
        return self.plan_of(Segment(scores, (box,)), centre_box)
