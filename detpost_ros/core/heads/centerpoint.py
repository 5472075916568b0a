"""CenterPoint: a heatmap and box maps for each task, without anchors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..box_format import BoxFormat
from ..formulas.boxes import Box3D
from ..formulas.scalar import NO, YES, atan2, clamp, exp, f32, formula, sqrt
from ..lidar import METRES, GridSettings
from ..plan import Group, Plan, Rules, Segment
from ..schema import setting
from ..settings import Window
from ..settings.tunables import OVERRIDE, THRESHOLD
from ..views import Shape, View, cell_positions, constants

# The order of the size and rotation channels, and the sign and offset that give ROS's yaw.
CONVENTIONS = {
    'det3d': ((1, 0, 2), (0, 1), -1, -math.pi / 2),
    'mmdet3d': ((0, 1, 2), (0, 1), 1, 0),
    'openpcdet': ((0, 1, 2), (1, 0), 1, 0),
}
_LEAST_TRUST = f32(1e-30)  # a rotation of (0, 0) is for the threshold to drop


@formula
def centerpoint_box(
    dx: f32, dy: f32, z: f32, log_length: f32, log_width: f32, log_height: f32,
    sin: f32, cos: f32, vx: f32, vy: f32,
    column: f32, row: f32, cell_x: f32, cell_y: f32, origin_x: f32, origin_y: f32,
    yaw_sign: f32, yaw_offset: f32,
    x_min: f32, y_min: f32, z_min: f32, x_max: f32, y_max: f32, z_max: f32,
) -> Box3D:  # fmt: skip
    x = (column + dx) * cell_x + origin_x
    y = (row + dy) * cell_y + origin_y
    yaw = yaw_sign * atan2(sin, cos) + yaw_offset
    trust = clamp(sqrt(sin * sin + cos * cos), _LEAST_TRUST, YES)
    if x < x_min or y < y_min or z < z_min or x > x_max or y > y_max or z > z_max:
        trust = NO
    return x, y, z, exp(log_length), exp(log_width), exp(log_height), yaw, vx, vy, trust


@dataclass(frozen=True)
class CenterPoint(GridSettings, head='centerpoint'):
    """For each task, channels first: heatmap, reg, height, dim, rot and, optionally, vel."""

    classes_per_task: tuple[int, ...] = setting(
        (), 'How many of class_names, in order, each task scores.', limits=(1, 4096)
    )
    convention: str = setting(
        'det3d',
        'The training framework, which fixes what dim and rot mean. Autoware uses det3d.',
        choices=tuple(CONVENTIONS),
    )
    center_range: tuple[float, ...] = setting(
        (),
        'Boxes centred outside this lowest and highest x, y, z are dropped; none uses the margin.',
        length=6,
        limits=METRES,
    )
    center_margin: tuple[float, ...] = setting(
        (),
        'How far beyond each side of point_cloud_range a box may be centred; none keeps all.',
        length=6,
        limits=(0, METRES[1]),
    )
    yaw_norm_threshold: float = setting(
        0.0, 'A box is dropped if the length of its (sin, cos) is under this.', **THRESHOLD
    )
    class_yaw_norm_threshold: dict[str, float] = setting(
        {}, "This class's yaw norm threshold; -1 follows yaw_norm_threshold.", **OVERRIDE
    )

    cap_group: ClassVar[Group] = Group.SEGMENT
    agnostic_group: ClassVar[Group] = Group.SEGMENT
    keep_group: ClassVar[Group] = Group.SEGMENT

    @property
    def has_velocity(self) -> bool:
        return len(self.tensor_names) == 6 * len(self.classes_per_task)

    def check(self) -> None:
        super().check()
        self.require_class_split('classes_per_task')
        self.check_tensor_count()

    def check_tensor_count(self) -> None:
        tasks = len(self.classes_per_task)
        self.require_count(
            'tensor_names', (5 * tasks, 6 * tasks), f'5 or 6 for each of {tasks} tasks'
        )

    def rules(self) -> Rules:
        least = self.by_class(self.class_yaw_norm_threshold, self.yaw_norm_threshold)
        return replace(super().rules(), trust_thresholds=least if least.any() else least[:0])

    def shapes(self) -> list[Shape]:
        return [(channels, *self.grid()) for channels in self._channels()]

    def _channels(self) -> list[int]:
        box = (2, 1, 3, 2, 2) if self.has_velocity else (2, 1, 3, 2)
        return [channels for classes in self.classes_per_task for channels in (classes, *box)]

    def _tasks(self, maps: Sequence[View]) -> list[Sequence[View]]:
        """Return each task's heatmap, reg, height, dim, rot and, if there is one, vel."""
        each = len(maps) // len(self.classes_per_task)
        return [maps[start : start + each] for start in range(0, len(maps), each)]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        shape = tensors[1].squeezed_shape
        rows, columns = self.grid(shown=shape[-2:] if len(shape) > 2 else ())
        maps = [
            tensor.channels_first(1, channels, rows, columns)
            for tensor, channels in zip(tensors, self._channels())
        ]
        size_order, rotation_order, *to_yaw = CONVENTIONS[self.convention]
        x_min, y_min, _, x_max, y_max, _ = self.point_cloud_range
        cell = ((x_max - x_min) / columns, (y_max - y_min) / rows)
        margins = np.multiply(self.center_margin or METRES[1], [-1, -1, -1, 1, 1, 1])
        bounds = self.center_range or self.point_cloud_range + margins
        priors = (
            *cell_positions(rows, columns),
            constants([*cell, x_min, y_min, *to_yaw, *bounds]),
        )

        segments = []
        label = 0
        for heatmap, offset, z, size, rotation, *velocity in self._tasks(maps):
            values = (
                offset,
                z,
                *size.reordered(size_order),
                *rotation.reordered(rotation_order),
                *(velocity or [constants([0, 0])]),
                *priors,
            )
            segments.append(Segment(heatmap, values, first_label=label))
            label += heatmap.shape[-1]
        return Plan(tuple(segments), label, centerpoint_box, BoxFormat.CUBOID, logits=True)


@dataclass(frozen=True)
class AutowareCenterPoint(CenterPoint, head='centerpoint_autoware'):
    """As centerpoint, but a score that equals its threshold passes."""

    inclusive: ClassVar[bool] = True


@dataclass(frozen=True)
class MmdeployCenterPoint(CenterPoint, head='centerpoint_mmdeploy'):
    """All tasks joined, channels first: heatmaps; each task's reg, height, dim and vel; its rot."""

    velocity: bool = setting(True, 'Each box ends in vx and vy; without, it has two values fewer.')

    @property
    def has_velocity(self) -> bool:
        return self.velocity

    def check_tensor_count(self) -> None:
        self.require_count('tensor_names', (3,), 'the scores, the boxes and the directions')

    def _channels(self) -> list[int]:
        tasks = len(self.classes_per_task)
        return [len(self.class_names), (6 + 2 * self.velocity) * tasks, 2 * tasks]

    def _tasks(self, maps: Sequence[View]) -> list[Sequence[View]]:
        tasks = len(self.classes_per_task)
        box = (2, 1, 3, 2) if self.velocity else (2, 1, 3)
        heatmaps, rotations = maps[0].cut(self.classes_per_task), maps[2].cut([2] * tasks)
        boxes = [own.cut(box) for own in maps[1].cut([sum(box)] * tasks)]
        return [
            (heatmap, *parts[:3], rotation, *parts[3:])
            for heatmap, parts, rotation in zip(heatmaps, boxes, rotations)
        ]
