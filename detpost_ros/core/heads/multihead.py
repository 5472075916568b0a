"""OpenPCDet's multi-head PointPillars, which scores a few classes in each head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..box_format import BoxFormat
from ..errors import SettingsError
from ..formulas.boxes import decoded_box
from ..formulas.residuals import sincos_residual_box
from ..lidar import AnchorSettings
from ..plan import Group, Plan, Segment
from ..schema import setting
from ..settings import Window
from ..views import Shape, View, constants


@dataclass(frozen=True)
class Multihead(AnchorSettings, head='openpcdet_multihead'):
    """Each head's logits, then all boxes. Anchors run class, size, rotation, row, column."""

    classes_per_head: tuple[int, ...] = setting(
        (), 'How many of class_names, in order, each head scores.', limits=(1, 4096)
    )
    raw_boxes: bool = setting(
        False, 'The boxes are ten residuals each, not nine values decoded in the network.'
    )
    velocity: bool = setting(True, 'Each box ends in vx and vy; without, it has two values fewer.')

    inclusive: ClassVar[bool] = True
    cap_group: ClassVar[Group] = Group.CLASS
    keep_group: ClassVar[Group] = Group.CLASS

    @property
    def has_velocity(self) -> bool:
        return self.velocity

    @property
    def box_columns(self) -> int:
        return 7 + self.raw_boxes + 2 * self.velocity

    @property
    def anchors_per_class(self) -> int:
        return self.anchors_per_cell // len(self.class_names)

    def check(self) -> None:
        super().check()
        self.require_class_split('classes_per_head')
        count = len(self.classes_per_head) + 1
        self.require_count('tensor_names', (count,), f'{count}: one for each head, then the boxes')
        if len(self.anchor_bottoms) % len(self.class_names):
            raise SettingsError(
                f'each of the {len(self.class_names)} classes needs as many anchor sizes as the '
                f'others; got {len(self.anchor_bottoms)} in all'
            )

    def shapes(self) -> list[Shape]:
        rows, columns = self.grid()
        each = self.anchors_per_class * rows * columns
        boxes = (len(self.class_names) * each, self.box_columns)
        return [*((classes * each, classes) for classes in self.classes_per_head), boxes]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        grid, each = self.grid(), self.anchors_per_class
        boxes = tensors[-1].fit(self.anchors_per_cell, *grid, self.box_columns)
        positions = [view.transpose(2, 0, 1, 3) for view in self.anchor_positions(*grid)]
        anchors = constants(self.cell_anchors()[:, None, None])
        still = () if self.velocity else (constants([0, 0]),)
        segments = []
        label = 0
        for logits, classes in zip(tensors, self.classes_per_head):
            own = (label * each, (label + classes) * each)
            priors = (*positions, anchors.rows(*own)) if self.raw_boxes else ()
            scores = logits.fit(classes * each, *grid, classes)
            values = (boxes.rows(*own), *still, *priors)
            segments.append(Segment(scores, values, first_label=label))
            label += classes
        decoder = sincos_residual_box if self.raw_boxes else decoded_box
        return Plan(tuple(segments), label, decoder, BoxFormat.CUBOID, logits=True)
