"""The frames with most errors, and what each of their boxes turned out to be."""

from collections.abc import Sequence

import numpy as np

from ..metrics import kernels
from ..metrics.scorer import Matched, Scorer
from .drawings import Mark

# In the order that they are drawn. `found` is the label under a hit.
KINDS = ('ignored', 'found', 'hit', 'false-alarm', 'miss')
_OF_OUTCOME = {kernels.HIT: 'hit', kernels.FALSE_ALARM: 'false-alarm', kernels.IGNORED: 'ignored'}


def worst_frames(
    scorer: Scorer, matched: Sequence[Matched], frames: int, most: int
) -> dict[int, list[Mark]]:
    """Return the marks of the `most` frames with most misses and false alarms, by frame index."""
    label_kinds = [_label_kinds(one) for one in matched]
    errors = np.zeros(frames, np.int64)
    for one, kinds in zip(matched, label_kinds):
        np.add.at(errors, one.labels.frames[kinds == 'miss'], 1)
        np.add.at(errors, one.detections.frames[one.outcomes[:, 0] == kernels.FALSE_ALARM], 1)

    worst, outlines = {}, scorer.protocol.format.outlines
    for frame in np.argsort(-errors, kind='stable')[: min(most, np.count_nonzero(errors))].tolist():
        marks = []
        for name, one, kinds in zip(scorer.classes.names, matched, label_kinds):
            found = one.detections
            for row in np.flatnonzero(one.labels.frames == frame):
                marks.append(_mark(str(kinds[row]), outlines(one.labels.boxes[[row]])[0], name))
            for row in np.flatnonzero(found.frames == frame):
                kind = _OF_OUTCOME[one.outcomes[row, 0]]
                marks.append(
                    _mark(kind, outlines(found.boxes[[row]])[0], f'{name} {found.scores[row]:.2f}')
                )
        worst[frame] = sorted(marks, key=lambda mark: KINDS.index(mark.kind))
    return worst


def _mark(kind: str, outline: np.ndarray, text: str) -> Mark:
    return Mark(kind, outline, text, is_named=kind in ('miss', 'false-alarm'))


def _label_kinds(matched: Matched) -> np.ndarray:
    return np.where(
        matched.is_required, np.where(matched.found_labels(), 'found', 'miss'), 'ignored'
    )
