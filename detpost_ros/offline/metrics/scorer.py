"""Labels and detections of many frames as flat tables, and their matching."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detpost_ros.core import BoxFormat, Detections

from ..geometry.formats import FORMATS, converted
from ..geometry.overlap import close_pairs
from ..ground_truth import Labels
from . import kernels
from .classes import Classes
from .protocol import Protocol
from .unlabelled import Unlabelled


class ClassLabels(NamedTuple):
    """One class's labels, sorted by frame."""

    frames: np.ndarray
    boxes: np.ndarray
    sizes: np.ndarray  # area in 2D, ground distance in 3D
    kinds: np.ndarray
    velocities: np.ndarray  # NaN where unknown
    heading_periods: np.ndarray


class ClassDetections(NamedTuple):
    """One class's detections, sorted by frame and then best first. Boxes are as in `Labels`."""

    frames: np.ndarray
    boxes: np.ndarray
    sizes: np.ndarray
    excused: np.ndarray  # lies where nobody labelled, so it is no false alarm
    scores: np.ndarray
    velocities: np.ndarray
    heading_periods: np.ndarray


@dataclass
class Matched:
    """One class under the protocol's rule for a hit."""

    labels: ClassLabels
    detections: ClassDetections
    outcomes: np.ndarray  # [detections, bands]
    partners: np.ndarray  # each detection's row in `labels`, or -1
    label_counts: np.ndarray  # [bands]
    is_required: np.ndarray  # whether each label is a hit or a miss

    def counts(self) -> np.ndarray:
        """Return hits, false alarms and labels, as [3, bands]."""
        hits = np.count_nonzero(self.outcomes == kernels.HIT, axis=0)
        false_alarms = np.count_nonzero(self.outcomes == kernels.FALSE_ALARM, axis=0)
        return np.stack([hits, false_alarms, self.label_counts])

    def found_labels(self) -> np.ndarray:
        """Return whether each label has a detection."""
        found = np.zeros(len(self.labels.frames), bool)
        found[self.partners[self.partners >= 0]] = True
        return found


class Scorer:
    """Holds the labels of some frames, and matches any detections for those frames with them."""

    def __init__(self, frames: Sequence[Labels], classes: Classes, protocol: Protocol) -> None:
        self.classes, self.protocol = classes, protocol
        self.bands = np.array(list(protocol.bands().values()), float)
        self._unlabelled = Unlabelled(frames, protocol)
        self.labels = self._label_tables(frames)
        self.label_counts = [
            self.in_bands(labels.sizes[labels.kinds == kernels.REQUIRED]).sum(axis=0)
            for labels in self.labels
        ]

    def in_bands(self, sizes: np.ndarray) -> np.ndarray:
        """Return [boxes, bands]: whether each box belongs to each band."""
        return (sizes[:, None] >= self.bands[:, 0]) & (sizes[:, None] <= self.bands[:, 1])

    def _tables(self, found: Sequence[Detections]) -> list[ClassDetections]:
        """Sort the detections, one entry a frame, into a table for each scored class."""
        frames, boxes, scores, labels = flattened(found, self.protocol.box_format)
        classes = self.classes.of_detector[labels]

        # Our own detections come best first, and then a radix sort by class is all it takes.
        if ((scores[1:] <= scores[:-1]) | (frames[1:] != frames[:-1])).all():
            order = np.argsort(classes.astype(np.int16), kind='stable')
        else:
            order = np.lexsort((-scores, frames, classes))
        frames, boxes, scores = frames[order], boxes.take(order, axis=0), scores[order]
        sizes, excused = (
            self.protocol.format.band_values(boxes),
            self._unlabelled.holds(frames, boxes),
        )
        columns = frames, boxes, sizes, excused, scores, *motions(found, order)
        return [
            ClassDetections(*(column[rows] for column in columns))
            for rows in self._class_rows(classes[order])
        ]

    def outcomes(
        self, index: int, found: ClassDetections, measure: int, thresholds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Match one class: see `kernels.match`."""
        labels = self.labels[index]
        crowds = labels.kinds == kernels.CROWD
        pairs = close_pairs(*found[:2], *labels[:2], crowds, measure, thresholds.min())
        return kernels.match(
            *pairs, found.sizes, found.excused, labels.sizes, labels.kinds, thresholds, self.bands
        )

    def match(self, frames: Sequence[Detections]) -> list[Matched]:
        """Match every class of each frame's detections under the protocol's rule for a hit."""
        matched = []
        for index, (name, found) in enumerate(zip(self.classes.names, self._tables(frames))):
            outcomes, partners = self.outcomes(index, found, *self.protocol.hit_rule(name))
            labels, counts = self.labels[index], self.label_counts[index]
            is_required = (labels.kinds == kernels.REQUIRED) & self.in_bands(labels.sizes)[:, 0]
            matched.append(Matched(labels, found, outcomes[..., 0], partners, counts, is_required))
        return matched

    def _label_tables(self, frames: Sequence[Labels]) -> list[ClassLabels]:
        names = [name for frame in frames for name in frame.classes]
        index = self.classes.optional | self.classes.required
        classes = np.array([index.get(name, -1) for name in names], np.int64)
        boxes = np.concatenate([frame.boxes for frame in frames], dtype=float)
        sizes = self.protocol.format.band_values(boxes)
        kinds = np.full(len(names), kernels.REQUIRED, np.uint8)
        kinds[[name in self.classes.optional for name in names]] = kernels.OPTIONAL
        kinds[self._unlabelled.beside_field_of_view(boxes)] = kernels.OPTIONAL

        counts = [len(frame.classes) for frame in frames]
        crowds = np.zeros(len(names), bool)
        for frame, (start, stop) in zip(frames, pairwise(np.cumsum([0, *counts]).tolist())):
            if frame.areas is not None:
                sizes[start:stop] = frame.areas
            if frame.crowds is not None:
                crowds[start:stop] = frame.crowds
        kinds[crowds] = kernels.CROWD

        order = np.argsort(classes, kind='stable')
        indices = np.repeat(np.arange(len(frames)), counts)
        columns = (
            indices[order],
            boxes[order],
            sizes[order],
            kinds[order],
            *motions(frames, order),
        )
        return [
            ClassLabels(*(column[rows] for column in columns))
            for rows in self._class_rows(classes[order])
        ]

    def _class_rows(self, sorted_classes: np.ndarray) -> list[slice]:
        starts = np.searchsorted(sorted_classes, np.arange(len(self.classes.names) + 1))
        return [slice(start, stop) for start, stop in pairwise(starts)]


def flattened(found: Sequence[Detections], box_format: BoxFormat) -> tuple[np.ndarray, ...]:
    """Return the frame, box, score and label of every detection, with boxes as in `Labels`."""
    source = found[0].box_format
    boxes = FORMATS[source].from_core(np.concatenate([frame.boxes for frame in found]))
    return (
        np.repeat(np.arange(len(found)), [len(frame) for frame in found]),
        converted(boxes, source, box_format),
        np.concatenate([frame.scores for frame in found], dtype=float),
        np.concatenate([frame.labels for frame in found]),
    )


def motions(
    frames: Sequence[Detections | Labels], order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the velocities and heading periods of all boxes, in some order."""

    def column(name: str, usual: float, *shape: int) -> np.ndarray:
        given = [getattr(frame, name, None) for frame in frames]
        if all(own is None for own in given):
            return np.broadcast_to(usual, (len(order), *shape))
        parts = [
            np.full((len(frame.boxes), *shape), usual) if own is None else own
            for frame, own in zip(frames, given)
        ]
        return np.concatenate(parts, dtype=float)[order]

    return column('velocities', np.nan, 2), column('heading_periods', 2 * np.pi)
