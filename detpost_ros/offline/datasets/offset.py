"""Finding out whether the frames are stamped earlier or later than their labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..bags.recording import Recording
from .dataset import Dataset
from .pairing import Pair

REACH = 10**9 + 5 * 10**7  # nanoseconds, either way
_PROBES = 24
_MOST_STEPS = 30
# A shift must find this many standard deviations more labels, and a tenth more.
_EVIDENCE, _LEAST_GAIN = 3.5, 1.1


def probes(dataset: Dataset) -> list[Pair]:
    """Return a few frames with labels, spread over the data set."""
    pairs = [pair for pair in dataset.pairs if pair.labels.classes]
    return pairs[:: -(-len(pairs) // _PROBES) or 1]


def recall_of(dataset: Dataset, pairs: Sequence[Pair]) -> float:
    hit, _ = _hit_labels(dataset, pairs)
    return float(hit.mean()) if len(hit) else 1.0


def better_offset(
    dataset: Dataset, pairs: Sequence[Pair], recordings: Sequence[Recording]
) -> int | None:
    """Return how much later the frames are stamped that fit these pairs' labels clearly better.

    `recordings` must have the frames within `REACH` of the pairs'.
    """
    frames = {
        one.key: sorted(one.frames, key=lambda frame: frame.header.stamp) for one in recordings
    }
    stamps = {
        key: np.array([frame.header.stamp for frame in own], np.int64)
        for key, own in frames.items()
    }
    gaps = np.concatenate([np.diff(own) for own in stamps.values()])
    if not gaps.any():
        return None
    period = int(np.median(gaps[gaps > 0]))
    most = min(REACH // period, _MOST_STEPS)

    # A row for each step from a pair's own frame, with a neighbour that is there or else itself.
    trials: list[list[Pair]] = []
    for step in sorted(range(-most, most + 1), key=abs):
        trials.append([])
        for pair in pairs:
            own, target = stamps[pair.recording.key], pair.frame.header.stamp + step * period
            index = int(np.searchsorted(own, target - period // 2))
            if step and index < len(own) and own[index] < target + period // 2:
                pair = pair._replace(frame=frames[pair.recording.key][index])
            trials[-1].append(pair)
    hit, indices = _hit_labels(dataset, [pair for trial in trials for pair in trial])
    hit = hit[np.argsort(indices // len(pairs), kind='stable')].reshape(len(trials), -1)

    best = int(hit.sum(axis=1).argmax())
    gain, changed = hit[best].sum() - hit[0].sum(), (hit[best] != hit[0]).sum()
    if gain <= _EVIDENCE * np.sqrt(changed) or hit[best].sum() < _LEAST_GAIN * hit[0].sum():
        return None
    shifted = [new for new, old in zip(trials[best], pairs) if new is not old]
    return int(np.median([pair.frame.header.stamp - (pair.labels.stamp or 0) for pair in shifted]))


def _hit_labels(dataset: Dataset, pairs: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each required label is hit, and the index of its pair."""
    if not pairs:
        return np.empty(0, bool), np.empty(0, int)
    part = replace(dataset, pairs=list(pairs))
    scorer = part.scorer()
    matched = scorer.match(part.found)
    required = np.concatenate([one.is_required for one in matched])
    hit = np.concatenate([one.found_labels() for one in matched])
    return hit[required], np.concatenate([one.labels.frames for one in matched])[required]
