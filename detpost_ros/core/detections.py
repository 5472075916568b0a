"""A frame's result."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .box_format import BoxFormat


@dataclass(slots=True, eq=False)
class Detections:
    """Boxes, best first, in arrays that the caller owns. Raises `ValueError` if they disagree."""

    boxes: np.ndarray  # float32 [K, box_format.width]
    scores: np.ndarray  # float32 [K]
    labels: np.ndarray  # int32 [K], from 0
    velocities: np.ndarray | None = None  # float32 [K, 2]
    non_finite: int = 0  # at least so many scores and boxes were dropped as NaN, infinite or absurd
    cut: int = 0  # at least so many candidates were lost to nms_top_k or keep_top_k
    anchors: np.ndarray | None = None  # int32 [K]: where in the model's output each box came from
    box_format: BoxFormat = BoxFormat.UPRIGHT_2D
    tight_caps: tuple[str, ...] = ()  # the caps that cut a score of 0.5 or more

    def __post_init__(self) -> None:
        rows = self.scores.shape[:1]
        for name, array, shape in (
            ('boxes', self.boxes, (*rows, self.box_format.width)),
            ('scores', self.scores, rows),
            ('labels', self.labels, rows),
            ('velocities', self.velocities, (*rows, 2)),
            ('anchors', self.anchors, rows),
        ):
            if array is not None and array.shape != shape:
                raise ValueError(
                    f'{name} has shape {list(array.shape)}; with {len(self)} scores and the '
                    f'box_format {self.box_format.name}, {list(shape)} fits'
                )

    @classmethod
    def of_back_end(
        cls,
        boxes: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        velocities: np.ndarray | None,
        anchors: np.ndarray,
        box_format: BoxFormat,
    ) -> Detections:
        """Take arrays that agree, without the check, which costs a tenth of a small frame."""
        found = object.__new__(cls)
        found.boxes, found.scores, found.labels = boxes, scores, labels
        found.velocities, found.anchors, found.box_format = velocities, anchors, box_format
        found.non_finite, found.cut, found.tight_caps = 0, 0, ()
        return found

    @classmethod
    def empty(cls, box_format: BoxFormat) -> Detections:
        boxes, indices = np.empty((0, box_format.width), np.float32), np.empty(0, np.int32)
        return cls(boxes, np.empty(0, np.float32), indices, None, 0, 0, indices, box_format)

    def __len__(self) -> int:
        return len(self.scores)
