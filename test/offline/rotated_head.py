"""A user's own head, whose one tensor is rows of a rotated box and a score for each class."""

from dataclasses import dataclass

from detpost_ros.core import BoxFormat
from detpost_ros.core.camera import CameraSettings
from detpost_ros.core.formulas.boxes import rotated_box
from detpost_ros.core.plan import Plan, Segment

ROWS = 64


@dataclass(frozen=True)
class RotatedRows(CameraSettings):
    def shapes(self):
        return [(ROWS, 5 + len(self.class_names))]

    def plan(self, tensors, picture):
        rows = tensors[0].fit(1, *self.shapes()[0])
        segment = Segment(rows.channels(5), (rows.channels(0, 5),))
        return Plan((segment,), len(self.class_names), rotated_box, BoxFormat.ROTATED_2D)
