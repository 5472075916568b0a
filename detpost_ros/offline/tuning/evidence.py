"""How far counts can be trusted.

Neighbouring frames show the same objects, so the unit of evidence is a stretch of the recording.
"""

import math

import numpy as np

from ..metrics import kernels
from ..metrics.scorer import Matched

STRETCHES = 20
_MARGIN = 2.0  # standard errors; a change must thus gain in five stretches at least


def stretches_of(frames: int) -> np.ndarray:
    """Return the stretch that each frame belongs to."""
    return np.arange(frames) * min(frames, STRETCHES) // frames


def tally(stretches: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return [2, STRETCHES]: the hits and false alarms among some detections."""
    kinds = kernels.HIT, kernels.FALSE_ALARM
    return np.array([np.bincount(stretches[outcomes == one], minlength=STRETCHES) for one in kinds])


def is_convincing(gains: np.ndarray) -> bool:
    """Tell whether what a change gains in each stretch is more than noise would give."""
    return bool(gains.sum() > _MARGIN * math.sqrt(np.sum(gains**2)))


def intervals(matched: list[Matched], frames: int) -> dict[str, list[float] | None]:
    """Return 95% intervals of the precision, recall and F1 of some classes together."""
    stretches = stretches_of(frames)
    counts = np.zeros((3, STRETCHES))
    for one in matched:
        counts[:2] += tally(stretches[one.detections.frames], one.outcomes[:, 0])
        counts[2] += np.bincount(stretches[one.labels.frames[one.is_required]], minlength=STRETCHES)
    hits, false_alarms, labels = counts[:, :frames]
    # F1 is no share of anything, but it grows with the hits' share of all that was counted.
    share = share_interval(hits, labels + false_alarms)
    return {
        'precision': share_interval(hits, hits + false_alarms),
        'recall': share_interval(hits, labels),
        'f1': share and [2 * end / (1 + end) for end in share],
    }


def share_interval(hits: np.ndarray, totals: np.ndarray) -> list[float] | None:
    """Wilson's interval, for as many independent trials as the spread of the stretches is worth."""
    freedom, total = len(totals) - 1, float(totals.sum())
    if not (freedom and total):
        return None
    share = float(hits.sum()) / total
    variance = np.sum((hits - share * totals) ** 2) / total**2 * len(totals) / freedom
    trials = min(total, share * (1 - share) / variance) if variance else total
    t = 1.96 + 2.4 / freedom + 2.3 / freedom**2 + 6 / freedom**4  # Student's, within 3%
    reach = t * math.sqrt(share * (1 - share) * trials + t**2 / 4)
    ends = ((share * trials + t**2 / 2 + side * reach) / (trials + t**2) for side in (-1, 1))
    return [min(max(float(end), 0.0), 1.0) for end in ends]
