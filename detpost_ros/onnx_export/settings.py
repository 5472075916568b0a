"""The seven settings of `multiclass_nms`, checked."""

import math
import numbers
from dataclasses import dataclass

TARGETS = ('onnx', 'tensorrt', 'custom')
INT32_MAX = 2**31 - 1
MAX_CLASSES = 2**20  # the graph holds a threshold for each


@dataclass(frozen=True, kw_only=True)
class NmsSettings:
    score_threshold: float
    nms_top_k: int
    keep_top_k: int
    nms_threshold: float = 0.3
    nms_eta: float = 1.0
    normalized: bool = True
    background_label: int = 0

    def check(self, num_classes: int) -> None:
        """Refuse what no target can mean."""
        for name, value, lowest, highest in (
            ('num_classes', num_classes, 1, MAX_CLASSES),
            ('nms_top_k', self.nms_top_k, -1, INT32_MAX),
            ('keep_top_k', self.keep_top_k, -1, INT32_MAX),
            ('background_label', self.background_label, -1, INT32_MAX),
        ):
            if not (isinstance(value, numbers.Integral) and lowest <= value <= highest):
                raise ValueError(f'{name} is {value!r}; it takes an integer, {lowest} to {highest}')
        self.require('score_threshold', not math.isnan(self.score_threshold), 'it takes a number')
        self.require('nms_threshold', 0 <= self.nms_threshold <= 1, 'it takes 0 to 1')
        self.require('nms_eta', 0 < self.nms_eta <= 1, 'it takes more than 0, up to 1')
        self.require('normalized', self.normalized in (True, False), 'it takes True or False')

    def require(self, name: str, holds: bool, reason: str) -> None:
        if not holds:
            raise ValueError(f'{name} is {getattr(self, name)!r}; {reason}')

    def require_fixed_threshold(self, target: str) -> None:
        self.require(
            'nms_eta',
            self.nms_eta == 1,
            f"the {target!r} target has one IoU threshold, so it takes 1 ('custom' takes any)",
        )
