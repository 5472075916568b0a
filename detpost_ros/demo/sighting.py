"""What a simulated sensor and its simulated network give for one moment."""

from typing import NamedTuple

import numpy as np

from detpost_ros.core import BoxFormat


class Guess(NamedTuple):
    """Something that a network believes it sees, rightly or not."""

    box: np.ndarray
    class_name: str
    logit: float


class Boxes(NamedTuple):
    """Boxes with their classes."""

    boxes: np.ndarray
    class_names: list[str]
    box_format: BoxFormat

    @classmethod
    def certain(cls, labelled: list[tuple[np.ndarray, str]], box_format: BoxFormat) -> 'Boxes':
        boxes = np.array([box for box, _ in labelled]).reshape(-1, box_format.width)
        return cls(boxes, [name for _, name in labelled], box_format)


class Sighting(NamedTuple):
    """A scan's [N, 3] points or an [H, W, 3] image, the network's outputs, and the truth."""

    data: np.ndarray
    tensors: dict[str, np.ndarray]
    truth: Boxes
