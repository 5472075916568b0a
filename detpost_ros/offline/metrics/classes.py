"""Which of the detector's classes are scored, and against which labels."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError, listing, nearest
from ..ground_truth import Truth


def fold(name: str) -> str:
    """Return a key on which 'Traffic_light' and 'traffic light' agree."""
    return ' '.join(unicodedata.normalize('NFC', name).casefold().replace('_', ' ').split())


@dataclass
class Classes:
    names: list[str]
    of_detector: np.ndarray  # for each of the detector's classes, an index into `names`, or -1
    required: dict[str, int]  # by the name on a label
    optional: dict[str, int]
    notes: list[str]


def pair_classes(
    detector: Sequence[str],
    truth: Truth,
    renames: Mapping[str, str],
    merges: Mapping[str, str] | None = None,
    *,
    complete: bool = True,
) -> Classes:
    """Pair class names. `complete` is False where `detector` lists only what was ever detected."""
    rename = checked_renames(renames, [*detector, *truth.classes], merges)

    def key(name: str) -> str:
        return fold(rename.get(fold(name), name))

    labelled = {key(name) for name in truth.classes}
    scored: dict[str, str] = {}
    for name in detector:
        if key(name) in labelled:
            scored.setdefault(key(name), rename.get(fold(name), name))
    if not scored and (complete or detector):
        raise InputError(
            f'no class of the detections ({listing(detector)}) is among those of {truth.source} '
            f'({listing(truth.classes)}); pair them with --class-map FROM=TO'
        )

    notes = []
    counts = Counter(name for frame in truth.frames for name in frame.classes)
    if not complete:
        forgiven = {fold(name) for name in truth.optional}
        unseen = [name for name in counts if key(name) not in scored.keys() | forgiven]
        scored.update({key(name): name for name in unseen})
        if unseen:
            notes.append(f'Never detected, so scored as 0: {listing(unseen)}.')

    if not scored:
        raise InputError(f'nothing was detected, and {truth.source} has nothing to find')

    index = {name: position for position, name in enumerate(scored)}
    required = {name: index[key(name)] for name in truth.classes if key(name) in index}
    neighbours = {fold(name): key(other) for name, other in truth.neighbours.items()}
    optional = {
        name: index[neighbours[fold(name)]]
        for name in truth.classes
        if name not in required and neighbours.get(fold(name)) in index
    }
    if left := [f'{name} ({count})' for name, count in counts.items() if name not in required]:
        notes.append(f'Labels not scored, since the detector has no such class: {listing(left)}.')
    if left := [name for name in detector if key(name) not in index]:
        notes.append(f'Classes not scored, since the truth does not have them: {listing(left)}.')
    of_detector = np.array([index.get(key(name), -1) for name in detector], np.int64)
    return Classes(list(scored.values()), of_detector, required, optional, notes)


def checked_renames(
    renames: Mapping[str, str], known: list[str], merges: Mapping[str, str] | None
) -> dict[str, str]:
    """Return the user's `renames` over our own `merges`, by folded name."""
    keys = {fold(name) for name in known}
    targets = Counter(fold(name) for name in renames.values())
    for old, new in renames.items():
        # A target that no side has is a new name for a merged class, unless it stands alone.
        for name in (old, new) if targets[fold(new)] == 1 else (old,):
            if fold(name) not in keys:
                raise InputError(
                    f'--class-map {old}={new}: neither the detector nor the truth has a class '
                    f'{name!r}{nearest(name, known)}'
                )
    return {fold(old): new for old, new in {**(merges or {}), **renames}.items()}
