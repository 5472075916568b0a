"""Which class each label was taken for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..geometry.overlap import close_pairs
from . import kernels
from .scorer import Matched, Scorer


def confusion(scorer: Scorer, matched: Sequence[Matched]) -> dict[str, Any]:
    """Return the classes that occur, and `counts` with a row for each label's class.

    Columns are the detections' classes, and then misses; the last row is false alarms. Hits lie on
    the diagonal, and a false alarm on a missed label of another class lies beside it.
    """
    totals = np.array([one.counts()[:, 0] for one in matched])
    present = np.flatnonzero(totals.any(axis=1)).tolist()
    names = [scorer.classes.names[index] for index in present]
    hits, false_alarms, labels = totals[present].T
    counts = np.diag([*hits, 0])
    if len(present):
        own = [matched[index] for index in present]
        missed = _joined([(one.labels, one.is_required & ~one.found_labels()) for one in own])
        wrong = _joined(
            [(one.detections, one.outcomes[:, 0] == kernels.FALSE_ALARM) for one in own]
        )
        rules = [scorer.protocol.hit_rule(name) for name in names]
        measure, loosest = rules[0][0], min(threshold[0] for _, threshold in rules)
        no_crowds = np.zeros(len(wrong[0]), bool)
        rows, columns, closeness = close_pairs(*missed[:2], *wrong[:2], no_crowds, measure, loosest)
        order = np.argsort(-closeness, kind='stable')
        order = order[missed[2][rows[order]] != wrong[2][columns[order]]]
        taken = order[kernels.first_come(rows[order], columns[order])]
        np.add.at(counts, (missed[2][rows[taken]], wrong[2][columns[taken]]), 1)
    counts[:-1, -1] = labels - counts[:-1].sum(axis=1)
    counts[-1, :-1] = hits + false_alarms - counts[:, :-1].sum(axis=0)
    return {'classes': names, 'counts': counts.tolist()}


def _joined(tables: list[tuple[Any, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the frames, boxes and classes of each class's chosen rows, sorted by frame."""
    frames = np.concatenate([table.frames[chosen] for table, chosen in tables])
    boxes = np.concatenate([table.boxes[chosen] for table, chosen in tables])
    classes = np.repeat(np.arange(len(tables)), [chosen.sum() for _, chosen in tables])
    order = np.argsort(frames, kind='stable')
    return frames[order], boxes[order], classes[order]
