"""What became of each detection between an old and a new run over the same frames."""

from typing import NamedTuple

import numpy as np

from ..geometry.deviations import known_turns
from ..geometry.formats import Format
from ..geometry.overlap import close_pairs
from . import kernels

FATES = ('unchanged', 'moved', 'relabelled', 'lost', 'added')
UNCHANGED, MOVED, RELABELLED, LOST, ADDED = range(len(FATES))
# The IoU from which two boxes show the same object: under one class, and under two.
SAME_CLASS_IOU, OTHER_CLASS_IOU = 0.1, 0.3
_TURNED = np.pi / 4


class Run(NamedTuple):
    """One side's detections, sorted by frame."""

    frames: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    heading_periods: np.ndarray


class Differences(NamedTuple):
    old: Run
    new: Run
    old_fates: np.ndarray
    new_fates: np.ndarray
    pairs: tuple[np.ndarray, np.ndarray]  # the old and the new rows that show the same object


def differences(old: Run, new: Run, kind: Format, unchanged_iou: float) -> Differences:
    """Pair the boxes of each frame one to one, closest first and rather within a class."""
    no_crowds, loosest = np.zeros(len(new.frames), bool), min(SAME_CLASS_IOU, unchanged_iou)
    rows, columns, ious = close_pairs(*old[:2], *new[:2], no_crowds, kind.full_overlap, loosest)
    same_class = old.classes[rows] == new.classes[columns]
    order = np.argsort(-(ious + 0.5 * same_class), kind='stable')
    order = order[same_class[order] | (ious[order] >= OTHER_CLASS_IOU)]
    taken = order[kernels.first_come(rows[order], columns[order])]
    rows, columns = rows[taken], columns[taken]

    # A box that is turned round overlaps itself wholly.
    turns = kind.deviations(old.boxes[rows], new.boxes[columns]).get('heading_error', np.zeros(1))
    turns = known_turns(turns, old.heading_periods[rows], new.heading_periods[columns])
    has_stayed = (ious[taken] >= unchanged_iou) & ~(turns > _TURNED)
    old_fates, new_fates = np.full(len(old.frames), LOST), np.full(len(new.frames), ADDED)
    fates = np.where(same_class[taken], np.where(has_stayed, UNCHANGED, MOVED), RELABELLED)
    old_fates[rows] = new_fates[columns] = fates
    return Differences(old, new, old_fates, new_fates, (rows, columns))
