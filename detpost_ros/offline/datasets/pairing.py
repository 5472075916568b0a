"""Which labels belong to which frame."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from detpost_ros.core import Detections
from detpost_ros.messages.cdr import Header

from ..bags.recording import Frame, Recording
from ..errors import InputError, listing, seconds
from ..ground_truth import Labels, Truth
from ..ground_truth.names import labels_by_name, stamps_in_names

_FROZEN_SHARE = 0.6  # of stamps that repeat the one before
_NEAR = 10**9


class Pair(NamedTuple):
    recording: Recording
    frame: Frame
    labels: Labels

    @property
    def name(self) -> str:
        return self.frame.name or self.labels.name or f'{seconds(self.frame.header.stamp)} s'

    @property
    def title(self) -> str:
        return f'{self.name} ({self.recording.camera})' if self.recording.camera else self.name


class UnpairedError(InputError):
    """No stamp fits. `gap` is how much later the nearest frames are, if they are near."""

    def __init__(self, message: str, gap: int | None) -> None:
        super().__init__(message)
        self.gap = gap


def pair_with_topic(
    recordings: Sequence[Recording], truth: Truth, tolerance: int
) -> tuple[list[Pair], str]:
    """Pair by stamp: within each bag that has both sides, and the rest across bags.

    The truth's frames are those of the recordings, in order, and then those of other bags.
    """
    pairs, start = [], 0
    for recording in recordings:
        if recording.truth:
            start, own = (
                start + len(recording.truth),
                truth.frames[start : start + len(recording.truth)],
            )
            pairs += _by_stamp([recording], own, tolerance)
    others = [recording for recording in recordings if not recording.truth]
    pairs += _by_stamp(others, truth.frames[start:], tolerance)
    if not pairs:
        raise _no_stamp_fits(recordings, truth.frames, tolerance)
    position = {id(recording): index for index, recording in enumerate(recordings)}
    return sorted(pairs, key=lambda pair: position[id(pair.recording)]), 'stamp'


def pair_with_file(
    recordings: Sequence[Recording], truth: Truth, tolerance: int
) -> tuple[list[Pair], str]:
    """Pair by name where the frames have the labels' names, or else by the stamps in those."""
    frame_names = [name for recording in recordings for name in recording.names]
    if by_name := labels_by_name(truth, frame_names):
        return _by_name(recordings, by_name, truth.source), 'name'

    names = [labels.name or '' for labels in truth.frames]
    # A short name like 1.2 could meet one of the stamps that `pack` makes up by chance.
    if (stamps := stamps_in_names(truth)) and not (frame_names and len(names[0]) < 19):
        for labels, stamp in zip(truth.frames, stamps):
            labels.stamp = stamp
        if pairs := _by_stamp(recordings, truth.frames, tolerance):
            return pairs, 'stamp'
        raise _no_stamp_fits(recordings, truth.frames, tolerance)
    if frame_names:
        raise InputError(
            f'no frame ({listing(frame_names, 3)}) is named like any in {truth.source} '
            f'({listing(names, 3)})'
        )
    raise InputError(
        f'the frames have no names, which only `detpost pack` gives, and the names in '
        f'{truth.source} ({listing(names, 3)}) are no stamps like 1700000000.25'
    )


def within_stretch(
    truth: Truth, pairs: Sequence[Pair], recordings: Sequence[Recording], joined_by: str
) -> Truth:
    """Leave out the labels of frames before --start and after --end."""
    kept = [pair.labels for pair in pairs]
    if joined_by == 'name':
        kept += labels_by_name(truth, [name for one in recordings for name in one.names]).values()
    else:
        spans = [one.span for one in recordings if one.span]
        kept += [one for one in truth.frames if any((one.stamp or 0) in span for span in spans)]
    ids = set(map(id, kept))
    return replace(truth, frames=[labels for labels in truth.frames if id(labels) in ids])


def in_step(by_camera: Iterable[Sequence[Pair]]) -> list[Pair]:
    """Interleave the cameras' pairs, so that any part of the result is that part of each."""
    placed = [((n + 0.5) / len(own), pair) for own in by_camera for n, pair in enumerate(own)]
    return [pair for _, pair in sorted(placed, key=itemgetter(0))]


def with_unanswered(pairs: Sequence[Pair], truth: Truth, like: Pair) -> list[Pair]:
    """Give all other labels a frame without detections, `like` one or the frame before."""
    by_labels = {id(pair.labels): pair for pair in pairs}
    result = []
    for labels in truth.frames:
        like = by_labels.get(id(labels), like)
        if like.labels is labels:
            result.append(like)
            continue
        header = Header.at(labels.stamp or 0, like.frame.header.frame_id)
        size = labels.image_size or like.frame.image_size
        frame = Frame(header, like.frame.time, Detections.empty(like.frame.found.box_format), size)
        result.append(Pair(like.recording, frame, labels))
    return result


def nearest_stamps(frames: Sequence[int], labels: Sequence[int], tolerance: int) -> dict[int, int]:
    """Return {frame index: label index}, one to one and closest first.

    Equal stamps, as in a bag that loops, pair in their order.
    """
    order = sorted(range(len(frames)), key=frames.__getitem__)
    ordered = [frames[index] for index in order]
    offers = sorted(
        (abs(ordered[position] - stamp), label, order[position])
        for label, stamp in enumerate(labels)
        for position in range(
            bisect_left(ordered, stamp - tolerance), bisect_right(ordered, stamp + tolerance)
        )
    )
    partners: dict[int, int] = {}
    used = set()
    for _, label, frame in offers:
        if frame not in partners and label not in used:
            partners[frame] = label
            used.add(label)
    return dict(sorted(partners.items()))


def refuse_frozen(stamps: Sequence[int], what: str) -> None:
    repeated = [stamp for stamp, before in pairwise(stamps) if stamp == before]
    if repeated and len(repeated) >= _FROZEN_SHARE * (len(stamps) - 1):
        raise InputError(
            f'{what} repeat their stamps ({seconds(repeated[0])} s), so they cannot be told apart. '
            'Stamp each with the time of its scan or image'
        )


def _by_name(
    recordings: Sequence[Recording], by_name: dict[str, Labels], source: str
) -> list[Pair]:
    owners: dict[str, Recording] = {}
    pairs = []
    for recording in recordings:
        for frame in recording.frames:
            if frame.name not in by_name:
                continue
            if frame.name in owners:
                raise InputError(
                    f'{owners[frame.name].path} and {recording.path} both have a frame '
                    f'{frame.name!r}, so its labels in {source} are ambiguous'
                )
            owners[frame.name] = recording
            pairs.append(Pair(recording, frame, by_name[frame.name]))
    if not pairs:
        raise InputError(f'every frame that has labels in {source} is a bad one')
    return pairs


def _by_stamp(
    recordings: Sequence[Recording], labels: Sequence[Labels], tolerance: int
) -> list[Pair]:
    stamps = [one.stamp or 0 for one in labels]
    for recording in recordings:
        refuse_frozen(recording.stamps, f'the frames on {recording.topic} in {recording.path}')
    refuse_frozen(stamps if recordings else [], 'the labels')
    frames = [(recording, frame) for recording in recordings for frame in recording.frames]
    partners = nearest_stamps([frame.header.stamp for _, frame in frames], stamps, tolerance)
    return [Pair(*frames[frame], labels[label]) for frame, label in partners.items()]


def _no_stamp_fits(
    recordings: Sequence[Recording], labels: Sequence[Labels], tolerance: int
) -> UnpairedError:
    frames = np.sort([stamp for recording in recordings for stamp in recording.stamps])
    stamps = np.array([one.stamp or 0 for one in labels])
    after = np.searchsorted(frames, stamps).clip(max=len(frames) - 1)
    # Frames are more often late than early, so the one after wins a draw.
    both = np.array([frames[after], frames[(after - 1).clip(0)]]) - stamps
    gaps = np.sort(np.take_along_axis(both, np.abs(both).argmin(axis=0)[None], 0)[0])
    gap = int(gaps[len(gaps) // 2])
    message = (
        f'no label is stamped within {tolerance / 1e9:g} s (--tolerance) of a frame: frames run '
        f'from {seconds(int(frames[0]))} to {seconds(int(frames[-1]))} s, and labels from '
        f'{seconds(int(stamps.min()))} to {seconds(int(stamps.max()))} s'
    )
    if tolerance < abs(gap) <= _NEAR:
        return UnpairedError(message, gap)
    return UnpairedError(f'{message}. If their clocks differ, give --offset', None)
