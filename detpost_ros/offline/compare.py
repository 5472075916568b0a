"""A comparison as one document of plain values, which the JSON, table and report all show."""

from collections import Counter

import numpy as np

from .datasets.comparison import Comparison
from .datasets.detector import Detector
from .evaluate import heading
from .metrics.differences import (
    ADDED,
    FATES,
    OTHER_CLASS_IOU,
    RELABELLED,
    SAME_CLASS_IOU,
    UNCHANGED,
    Differences,
    differences,
)
from .metrics.figures import Figures

_LISTED_FRAMES = 20


def compare(comparison: Comparison, unchanged_iou: float) -> tuple[Figures, Differences]:
    """Count what changed; also return what a report needs of the matching."""
    protocol, names = comparison.protocol, comparison.class_names
    found = differences(*comparison.runs, protocol.format, unchanged_iou)
    cameras = np.array([pair.recording.camera for pair in comparison.pairs])
    by_camera = {
        name: _counts(comparison, found, cameras == name)
        for name in dict.fromkeys(cameras.tolist())
    }
    counts, band_names = np.sum([*by_camera.values()], axis=0), list(protocol.bands())[1:]

    def entry(by_band: np.ndarray) -> Figures:
        overall, *bands = (dict(zip(('old', 'new', *FATES), row)) for row in by_band.tolist())
        return overall | {protocol.format.bands_key: dict(zip(band_names, bands))}

    frames = _frames(comparison, found)
    notes = list(comparison.notes)
    if frames['only_old'] or frames['only_new']:
        notes.append(
            'WARNING: frames that only one side answered are left out: '
            f'{frames["only_old"]} old, {frames["only_new"]} new.'
        )
    document = {
        **heading('comparison', protocol),
        **entry(counts.sum(axis=0)),
        'classes': {name: entry(own) for name, own in zip(names, counts) if own.any()},
        'relabellings': _relabellings(found, names),
        'frames': frames,
        'sources': {'old': _source(comparison.old), 'new': _source(comparison.new)},
        'protocol': {'iou': unchanged_iou, 'text': _rules(unchanged_iou)},
        'notes': notes,
    }
    if comparison.new.cameras:
        document['cameras'] = {name: entry(own.sum(axis=0)) for name, own in by_camera.items()}
    return document, found


def differences_by_frame(found: Differences, frames: int) -> np.ndarray:
    changed = (
        found.old.frames[found.old_fates != UNCHANGED],
        found.new.frames[found.new_fates == ADDED],
    )
    return np.bincount(np.concatenate(changed), minlength=frames)


def most_different(by_frame: np.ndarray, most: int) -> list[int]:
    return np.argsort(-by_frame, kind='stable')[: min(most, np.count_nonzero(by_frame))].tolist()


def _counts(comparison: Comparison, found: Differences, chosen: np.ndarray) -> np.ndarray:
    """Return [classes, bands, 2 + fates]: the old and the new detections, then each fate's.

    A detection that both sides have counts under its old class and band. Only the `chosen`
    frames count.
    """
    protocol = comparison.protocol
    low = [start for start, _ in protocol.bands().values()]
    counts = np.zeros((len(comparison.class_names), len(low), 2 + len(FATES)), int)
    for side, (run, fates) in enumerate(
        [(found.old, found.old_fates), (found.new, found.new_fates)]
    ):
        values = protocol.format.band_values(run.boxes)
        # COCO's sizes share their edges, and here each box counts once.
        bands = np.searchsorted(low[1:], values, 'right')
        counted = ((fates == ADDED) | (side == 0)) & chosen[run.frames]
        np.add.at(counts[..., side], (run.classes, bands), chosen[run.frames])
        np.add.at(counts, (run.classes[counted], bands[counted], 2 + fates[counted]), 1)
    counts[:, 0] = counts.sum(axis=1)
    return counts


def _relabellings(found: Differences, names: list[str]) -> list[Figures]:
    rows, columns = (side[found.old_fates[found.pairs[0]] == RELABELLED] for side in found.pairs)
    changes = Counter(zip(found.old.classes[rows].tolist(), found.new.classes[columns].tolist()))
    return [
        {'old': names[old], 'new': names[new], 'count': count}
        for (old, new), count in changes.most_common()
    ]


def _frames(comparison: Comparison, found: Differences) -> Figures:
    compared = len(comparison.pairs)
    by_frame = differences_by_frame(found, compared)
    return {
        'compared': compared,
        'different': int(np.count_nonzero(by_frame)),
        'only_old': sum(one.count for one in comparison.old.recordings) - compared,
        'only_new': sum(one.count for one in comparison.new.recordings) - compared,
        'most_different': [
            {'frame': comparison.pairs[index].title, 'differences': int(by_frame[index])}
            for index in most_different(by_frame, _LISTED_FRAMES)
        ],
    }


def _source(detector: Detector) -> Figures:
    return {'bags': detector.sources, 'config': detector.parameters()}


def _rules(unchanged_iou: float) -> str:
    return (
        f'Two boxes are one object from an IoU of {SAME_CLASS_IOU:g}, or {OTHER_CLASS_IOU:g} if '
        f'their classes differ. It has moved if the IoU is under {unchanged_iou:g}, or if it has '
        'turned by over 45 degrees.'
    )
