"""Region proposals over a feature pyramid, labelled with the level that should pool them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..box_format import BoxFormat
from ..camera import PyramidSettings, activation_remedies, logits_setting
from ..errors import Fault, SettingsError
from ..formulas.boxes import proposal_box
from ..plan import Group, Labelling, Plan, Rules, Segment
from ..schema import setting
from ..settings import Window
from ..views import Shape, View, cell_positions, constants


def level_segment(
    scores: View, deltas: View, anchors: View, stride: float, *facts: View
) -> Segment:
    """Describe (row, column, anchor, channel) maps for `proposal_box`."""
    rows, columns = scores.shape[:2]
    return Segment(
        scores, (deltas, anchors, *cell_positions(rows, columns, stride, stride), *facts)
    )


def pyramid_levels(
    boxes: np.ndarray, pixel_offset: bool, canonical_scale: float, canonical_level: int
) -> np.ndarray:
    """Return the level that the FPN paper assigns each box, unclamped; NaN for a negative area."""
    x1, y1, x2, y2 = boxes.T
    areas = (x2 - x1 + np.float32(pixel_offset)) * (y2 - y1 + np.float32(pixel_offset))
    with np.errstate(invalid='ignore'):
        scales = np.sqrt(areas) / np.float32(canonical_scale)
    return np.floor(np.float32(canonical_level) + np.log2(scales + np.float32(1e-6)))


@dataclass(frozen=True)
class Proposals(PyramidSettings, head='fpn_proposals'):
    """For each level, channels first: objectness [A, H, W] and deltas [4 A, H, W]."""

    anchor_sizes: tuple[float, ...] = setting((), "Each level's anchor side.", limits=(1, 1e6))
    anchor_ratios: tuple[float, ...] = setting(
        (0.5, 1.0, 2.0), "The anchors' height over width.", limits=(1e-3, 1e3)
    )
    logits: bool = logits_setting(False)
    legacy_plus_one: bool = setting(
        True, "Detectron's whole-pixel boxes and anchors; false gives Detectron2's."
    )
    min_size: float = setting(
        0.0, 'The least side of a proposal, in input pixels.', limits=(0, 1e6)
    )
    roi_min_level: int = setting(2, 'The pyramid level of the first class.', limits=(0, 16))
    roi_canonical_level: int = setting(
        4, 'The level of a box of the canonical size.', limits=(0, 16)
    )
    roi_canonical_scale: float = setting(224.0, 'That size, in input pixels.', limits=(1, 1e6))

    inclusive: ClassVar[bool] = True
    cap_group: ClassVar[Group] = Group.SEGMENT
    multi_labelling: ClassVar[Labelling | None] = None
    clips_before_nms: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        self.require_per_level('tensor_names', 2)
        self.require_per_level('anchor_sizes')
        self.require_count('anchor_ratios', range(1, 33), '1 to 32')
        if self.class_score_threshold or self.class_nms_threshold or self.class_nms_group:
            raise SettingsError(
                'fpn_proposals takes no settings by class: it assigns the classes after NMS'
            )

    def remedies(self) -> dict[Fault, str]:
        return super().remedies() | activation_remedies()

    def rules(self) -> Rules:
        group = Group.FRAME if self.class_agnostic else Group.SEGMENT
        # Its caps always cut high scores: that is how proposals are chosen.
        return replace(super().rules(), nms_group=group, confident_score=np.inf)

    def shapes(self) -> list[Shape]:
        return [(n * len(self.anchor_ratios), *grid) for grid in self.grids() for n in (1, 4)]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        _, _, right, bottom = picture or (0, 0, *self.input_size[::-1])
        facts = constants([bottom, right, 1, self.min_size, self.legacy_plus_one])
        each = len(self.anchor_ratios)
        segments = tuple(
            level_segment(
                tensors[2 * level].channels_first(each, 1, *grid),
                tensors[2 * level + 1].channels_first(each, 4, *grid),
                constants(self.cell_anchors(level)),
                self.strides[level],
                facts,
            )
            for level, grid in enumerate(self.grids())
        )
        classes, offset = len(self.class_names), float(self.legacy_plus_one)
        return Plan(segments, classes, proposal_box, BoxFormat.UPRIGHT_2D, self.logits, offset)

    def cell_anchors(self, level: int) -> np.ndarray:
        """Return the corners of the first cell's anchors."""
        size, stride = self.anchor_sizes[level], self.strides[level]
        ratios = np.array(self.anchor_ratios)
        if self.legacy_plus_one:
            # Detectron rounds each ratio's box at the size of a cell, and scales it after.
            widths = np.round(stride / np.sqrt(ratios))
            halves = (np.stack([widths, np.round(widths * ratios)], -1) * size / stride - 1) / 2
            return (stride - 1) / 2 + np.hstack([-halves, halves])
        halves = np.stack([size / np.sqrt(ratios), size * np.sqrt(ratios)], -1) / 2
        return np.hstack([-halves, halves])

    def relabel(self, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        levels = pyramid_levels(
            boxes, self.legacy_plus_one, self.roi_canonical_scale, self.roi_canonical_level
        )
        return np.clip(levels - self.roi_min_level, 0, len(self.class_names) - 1).astype(np.int32)
