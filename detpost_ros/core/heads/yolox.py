"""YOLOX: activated scores, and boxes that are raw unless it was exported with decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..box_format import BoxFormat
from ..camera import PyramidSettings
from ..errors import Fault, SettingsError
from ..exported import ExportSettings
from ..formulas.boxes import Box2D, centre_box
from ..formulas.scalar import exp, f32, formula
from ..plan import Plan, Segment
from ..schema import setting
from ..settings import Window
from ..views import Shape, View, cell_positions, constants


@formula
def yolox_box(tx: f32, ty: f32, tw: f32, th: f32, column: f32, row: f32, stride: f32) -> Box2D:
    x, y = (tx + column) * stride, (ty + row) * stride
    return centre_box(x, y, exp(tw) * stride, exp(th) * stride)


@dataclass(frozen=True)
class Yolox(ExportSettings, PyramidSettings, head='yolox'):
    """Rows of x, y, w, h, objectness and classes, level after level; or a map for each level."""

    raw_boxes: bool = setting(True, 'False for an export with decoding.')

    inclusive: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        counts = (1, len(self.strides)) if self.raw_boxes else (1,)
        self.require_count('tensor_names', counts, 'one, or with raw_boxes one for each stride')
        if self.raw_boxes and self.box_units != 'pixels':
            raise SettingsError(f'box_units: {self.box_units} needs raw_boxes: false')

    def remedies(self) -> dict[Fault, str]:
        if self.raw_boxes:
            decoded = 'For an export with decoding, set raw_boxes: false'
            return super().remedies() | dict.fromkeys((Fault.HUGE, Fault.OUTSIDE), decoded)
        remedies = super().remedies()
        remedies[Fault.UNDECODED] = raw = 'For an export without decoding, set raw_boxes: true'
        return remedies | {Fault.UNIT_BOXES: f'Set box_units: normalised. {raw}'}

    def shapes(self) -> list[Shape]:
        channels = 5 + len(self.class_names) + self.extra_channels
        if len(self.tensor_names) > 1:
            return [(channels, *grid) for grid in self.grids()]
        return [(self.cells(), channels)]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        if len(tensors) > 1:
            levels = [view.channels_first(1, *shape) for view, shape in zip(tensors, self.shapes())]
        else:
            rows = tensors[0].fit(*self.shapes()[0])
            if not self.raw_boxes:
                return self.plan_of(self._segment(rows), centre_box)
            levels = rows.split([(*grid, 1) for grid in self.grids()])
        segments = tuple(
            self._segment(level, *cell_positions(*grid), constants([stride]))
            for level, grid, stride in zip(levels, self.grids(), self.strides)
        )
        return Plan(segments, len(self.class_names), yolox_box, BoxFormat.UPRIGHT_2D, self.logits)

    def _segment(self, rows: View, *priors: View) -> Segment:
        scores = rows.channels(5, 5 + len(self.class_names))
        return Segment(scores, (rows.channels(0, 4), *priors), objectness=rows.channels(4, 5))
