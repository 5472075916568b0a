"""Simulated network outputs: a noisy background, with a cluster of anchors on each object."""

import math
from collections.abc import Sequence

import numpy as np

Rng = np.random.Generator
EVERY_ANCHOR = -1  # in place of a number of objects


def noise(rng: Rng, shape: Sequence[int], spread: float, mean: float = 0.0) -> np.ndarray:
    values = rng.standard_normal(shape, np.float32)
    values *= spread
    values += mean
    return values


def class_logits(rng: Rng, shape: Sequence[int], objects: int) -> np.ndarray:
    """Logits [H, W, anchors, classes]. An object lights two anchors in each of 3 x 3 cells."""
    if objects == EVERY_ANCHOR:
        return noise(rng, shape, 0.4, mean=3)
    logits = noise(rng, shape, 0.7, mean=-10)
    classes = shape[3]
    for row, column, anchor, label in rng.integers(shape, size=(objects, 4)):
        # Real classes are far from equally common.
        label = label * label // classes
        cluster = logits[
            max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2, anchor : anchor + 2, label
        ]
        cluster[:] = noise(rng, cluster.shape, 1.0, mean=rng.uniform(-1, 1.5))
    return logits


def shares(objects: int, parts: int) -> list[int]:
    """Spread objects over pyramid levels or tasks."""
    if objects == EVERY_ANCHOR:
        return [objects] * parts
    return [(objects + part) // parts for part in reversed(range(parts))]


def channels_first(values: np.ndarray) -> np.ndarray:
    """[H, W, ...] as [1, channels, H, W]."""
    return np.ascontiguousarray(values.reshape(*values.shape[:2], -1).transpose(2, 0, 1))[None]


def grid_of(size: Sequence[int], stride: int) -> tuple[int, int]:
    return math.ceil(size[0] / stride), math.ceil(size[1] / stride)


def cell_anchors(sizes: Sequence[float], ratios: Sequence[float] = (0.5, 1, 2)) -> np.ndarray:
    """Corner anchors around the origin, ratios (height / width) outermost."""
    half = [(size / ratio**0.5 / 2, size * ratio**0.5 / 2) for ratio in ratios for size in sizes]
    return np.hstack([np.negative(half), half]).astype(np.float32)


def tiled(anchors: np.ndarray, grid: Sequence[int], strides: Sequence[float]) -> np.ndarray:
    """A cell's anchors at every cell, by row, column and anchor."""
    y, x = np.indices(grid, np.float32) * np.array(strides, np.float32)[:, None, None]
    return (np.stack([x, y, x, y], axis=-1)[:, :, None] + anchors).reshape(-1, 4)


def upright_boxes(rng: Rng, count: int, cluster: int = 10) -> np.ndarray:
    """Boxes in clusters of about `cluster`, as dense at any count."""
    objects = max(count // cluster, 1)
    owner = rng.integers(objects, size=count)
    centres = rng.uniform(0, 100 * objects**0.5, (objects, 2))[owner]
    sizes = rng.uniform(20, 120, (objects, 2))[owner]
    centres += rng.normal(0, 0.06, (count, 2)) * sizes
    half = sizes * np.exp(rng.normal(0, 0.1, (count, 2))) / 2
    return np.hstack([centres - half, centres + half]).astype(np.float32)


def rotated_boxes(rng: Rng, count: int, cluster: int = 10) -> np.ndarray:
    """Footprints of cars, in clusters of about `cluster`."""
    objects = max(count // cluster, 1)
    side = 7 * objects**0.5
    boxes = rng.uniform([0, 0, 3.5, 1.5, -np.pi], [side, side, 5, 2, np.pi], (objects, 5))
    jitter = rng.normal(0, [0.25, 0.25, 0.15, 0.08, 0.08], (count, 5))
    return (boxes[rng.integers(objects, size=count)] + jitter).astype(np.float32)


def distinct_scores(rng: Rng, shape: Sequence[int]) -> np.ndarray:
    """Scores between 0 and 1 with no ties, so that every library gives one answer."""
    count = math.prod(shape)
    return ((rng.permutation(count) + 1) / (count + 1)).astype(np.float32).reshape(shape)
