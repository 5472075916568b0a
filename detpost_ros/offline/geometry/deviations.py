"""How far boxes lie from their partners, row by row, in position, size and heading."""

import numpy as np

from .geometry import ground_distances

Deviations = dict[str, np.ndarray]  # by the figure's name


def upright_deviations(boxes: np.ndarray, partners: np.ndarray) -> Deviations:
    change = boxes - partners
    return {
        'position_error': ground_distances(change[:, :2] + change[:, 2:] / 2),
        'size_error': _size_errors(boxes[:, 2:], partners[:, 2:]),
    }


def rotated_deviations(boxes: np.ndarray, partners: np.ndarray) -> Deviations:
    # A quarter turn with the sides swapped is the same rectangle.
    turn = boxes[:, 4] - partners[:, 4]
    quarters = np.rint(turn / (np.pi / 2))
    sides = np.where(quarters[:, None] % 2, boxes[:, [3, 2]], boxes[:, 2:4])
    return {
        'position_error': ground_distances(boxes - partners),
        'size_error': _size_errors(sides, partners[:, 2:4]),
        'heading_error': np.abs(turn - quarters * np.pi / 2),
    }


def cuboid_deviations(boxes: np.ndarray, partners: np.ndarray) -> Deviations:
    return {
        'position_error': ground_distances(boxes - partners),
        'size_error': _size_errors(boxes[:, 3:6], partners[:, 3:6]),
        'heading_error': np.abs((boxes[:, 6] - partners[:, 6] + np.pi) % (2 * np.pi) - np.pi),
    }


def known_turns(turns: np.ndarray, periods: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Fold heading errors where either side lacks the sign; NaN where it lacks the heading."""
    return np.minimum(turns, np.minimum(periods, others) - turns)


def _size_errors(sides: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return 1 - IoU once centres and headings agree, as nuScenes does."""
    shared = np.minimum(sides, others).prod(axis=1)
    return 1 - shared / np.maximum(sides.prod(axis=1) + others.prod(axis=1) - shared, 1e-30)
