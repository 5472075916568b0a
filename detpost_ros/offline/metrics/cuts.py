"""What each score threshold would keep of some detections."""

from typing import NamedTuple

import numpy as np

from . import kernels


class Cuts(NamedTuple):
    """Every way to threshold some detections. Cut n keeps the n highest distinct scores."""

    scores: np.ndarray  # descending
    hits: np.ndarray
    false_alarms: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, outcomes: np.ndarray) -> 'Cuts':
        counted = outcomes != kernels.IGNORED
        distinct, groups = np.unique(-scores[counted], return_inverse=True)
        is_hit = outcomes[counted] == kernels.HIT
        hits, false_alarms = (
            np.bincount(groups[chosen] + 1, minlength=len(distinct) + 1).cumsum()
            for chosen in (is_hit, ~is_hit)
        )
        return cls(-distinct, hits, false_alarms)

    def threshold(self, cut: int, lowest: float) -> float:
        """Return a round number midway between the last score kept and the first one dropped."""
        kept = float(self.scores[cut - 1]) if cut else 1.0
        dropped = float(self.scores[cut]) if cut < len(self.scores) else lowest
        middle = (kept + dropped) / 2
        for digits in range(2, 9):
            if np.float32(dropped) < np.float32(round(middle, digits)) < np.float32(kept):
                return round(middle, digits)
        return min(max(dropped, lowest), 1.0)
