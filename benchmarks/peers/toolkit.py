"""The steps that every tuned NumPy peer shares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.peers.nms import Library

ALL = 2**31 - 1
# Farther apart than any two boxes of one group: pixels of a large image, or metres.
GROUP_PITCH = {4: 4096, 5: 512}


@dataclass(frozen=True)
class Toolkit:
    """One way to run NMS. The benchmark tries each, and races the fastest.

    Libraries order equal scores as they please. `stable` forces our order, for the comparison of
    answers only: it is never timed.
    """

    library: Library
    each_group: bool = False  # a call for each group, or one call on groups moved apart
    stable: bool = False

    def top(self, scores: np.ndarray, count: int) -> np.ndarray | slice:
        """Select the best `count` scores, in any order."""
        if len(scores) <= count:
            return slice(None)
        if self.stable:
            return np.sort(np.argsort(-scores, kind='stable')[:count])
        return np.argpartition(scores, -count)[-count:]

    def nms(
        self,
        boxes: np.ndarray,
        scores: np.ndarray,
        threshold: float,
        limit: int = ALL,
        groups: np.ndarray | None = None,
    ) -> np.ndarray:
        """The indices of the best `limit` survivors, best first."""
        if len(scores) < 2:
            return np.arange(len(scores))
        if self.stable:
            ranks = np.argsort(np.argsort(-scores, kind='stable'))
            scores = (len(scores) - ranks).astype(np.float32)
        if groups is None:
            return self.library(boxes, scores, threshold, limit)
        if not self.each_group:
            return self.library(_moved_apart(boxes, groups), scores, threshold, limit)
        by_group = np.argsort(groups.astype(np.int16), kind='stable')
        members = np.split(by_group, np.flatnonzero(np.diff(groups[by_group])) + 1)
        kept = np.concatenate(
            [m[self.library(boxes[m], scores[m], threshold, limit)] for m in members]
        )
        return kept[np.argsort(-scores[kept])[:limit]]


def _moved_apart(boxes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    width = boxes.shape[1]
    shift = groups.astype(np.float32) * GROUP_PITCH[width]
    if width == 4:
        return boxes + shift[:, None]
    boxes = boxes.copy()
    boxes[:, 0] += shift
    return boxes


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def over(stored: np.ndarray, threshold: float) -> np.ndarray:
    """A mask of the values over a threshold, in the array's own type.

    NumPy compares float16 one value at a time, and its bits in vectors.
    """
    if stored.dtype == np.float32:
        return stored > np.float32(threshold)
    if stored.dtype != np.float16:
        return stored > stored.dtype.type(math.floor(threshold))
    edge = np.float16(threshold)
    if float(edge) > threshold:
        edge = np.nextafter(edge, np.float16(-np.inf))
    if threshold >= 0:
        return stored.view(np.int16) > edge.view(np.int16)
    return stored.view(np.uint16) < edge.view(np.uint16)


def distinct(ascending: np.ndarray) -> np.ndarray:
    first = np.ones(len(ascending), bool)
    np.not_equal(ascending[1:], ascending[:-1], out=first[1:])
    return ascending[first]


def corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    half = sizes * 0.5
    return np.concatenate([centres - half, centres + half], axis=1)


def shifted(anchors: np.ndarray, deltas: np.ndarray, pixel: int = 0) -> np.ndarray:
    """Apply R-CNN's deltas to corner anchors, with sizes clamped as usual."""
    sizes = anchors[:, 2:] - anchors[:, :2] + pixel
    centres = anchors[:, :2] + (deltas[:, :2] + 0.5) * sizes
    boxes = corners(centres, np.exp(np.minimum(deltas[:, 2:], math.log(1000 / 16))) * sizes)
    if pixel:
        boxes[:, 2:] -= pixel
    return boxes


def clipped(boxes: np.ndarray, height: float, width: float) -> np.ndarray:
    return np.minimum(np.maximum(boxes, 0), np.array([width, height, width, height], np.float32))


@dataclass(frozen=True)
class Scale:
    """What a tensor's stored numbers mean."""

    step: float = 1.0
    zero: int = 0

    def over(self, stored: np.ndarray, threshold: float) -> np.ndarray:
        return over(stored, threshold / self.step + self.zero)

    def real(self, stored: np.ndarray) -> np.ndarray:
        values = stored.astype(np.float32, copy=False)
        return values if stored.dtype.kind == 'f' else (values - self.zero) * np.float32(self.step)


@dataclass(frozen=True)
class Job:
    """All that a frame's peer knows beside the tensors."""

    kit: Toolkit
    settings: Any
    scales: Sequence[Scale]


# Boxes, scores and labels, best first.
Found = tuple[np.ndarray, np.ndarray, np.ndarray]
