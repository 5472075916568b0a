"""OpenPCDet's single anchor head, as in PointPillars, SECOND and CUDA-PointPillars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..box_format import BoxFormat
from ..formulas.residuals import directed_residual_box
from ..lidar import AnchorSettings
from ..plan import Plan, Segment
from ..schema import setting
from ..settings import Window
from ..views import Shape, View, constants


@dataclass(frozen=True)
class OpenPcdet(AnchorSettings, head='openpcdet'):
    """Channels-last class logits, residuals and, if the model has them, direction logits."""

    velocity: bool = setting(False, 'Each box has nine residuals, ending in vx and vy.')
    dir_offset: float = setting(0.78539, 'The yaw where the direction bins meet.', limits=(-7, 7))
    dir_limit_offset: float = setting(
        0.0, 'Shifts the half turn that yaw is folded into, in half turns.', limits=(-2, 2)
    )

    inclusive: ClassVar[bool] = True

    @property
    def has_velocity(self) -> bool:
        return self.velocity

    @property
    def channels(self) -> tuple[int, int, int]:
        """Values for each anchor in the class, box and direction tensors."""
        return len(self.class_names), 9 if self.velocity else 7, 2

    def check(self) -> None:
        super().check()
        self.check_tensor_count()

    def check_tensor_count(self) -> None:
        self.require_count('tensor_names', (2, 3), 'class, box and, optionally, direction')

    def shapes(self) -> list[Shape]:
        return [(*self.grid(), self.anchors_per_cell * channels) for channels in self.channels]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        shape = tensors[1].squeezed_shape
        grid = self.grid(shown=shape[:2] if len(shape) > 2 else ())
        maps = [
            tensor.fit(*grid, self.anchors_per_cell, channels)
            for tensor, channels in zip(tensors, self.channels)
        ]
        return self.plan_levels([(maps, 1.0)])

    def plan_levels(self, levels: Sequence[tuple[Sequence[View], float]]) -> Plan:
        """Plan each level's (row, column, anchor, channel) maps, with its anchors' scale."""
        segments = []
        for (scores, residuals, *direction), scale in levels:
            values = (
                residuals,
                *([] if self.velocity else [constants([0, 0])]),
                *(direction or [constants([0, 0])]),
                *self.anchor_positions(*scores.shape[:2]),
                constants(self.cell_anchors(scale)),
                constants([len(direction), self.dir_offset, self.dir_limit_offset]),
            )
            segments.append(Segment(scores, values))
        return Plan(
            tuple(segments),
            len(self.class_names),
            directed_residual_box,
            BoxFormat.CUBOID,
            logits=True,
        )
