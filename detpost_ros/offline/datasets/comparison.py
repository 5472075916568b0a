"""Two detectors' answers for the same frames. The old one's stand in for labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from detpost_ros.core import BoxFormat

from ..bags.bag_set import BagSet
from ..bags.parallel import Workers
from ..bags.recording import Frame, Job
from ..bags.trees import Trees
from ..errors import InputError
from ..geometry.formats import FORMATS
from ..ground_truth import Labels, Truth
from ..metrics.classes import checked_renames, fold
from ..metrics.differences import Run
from ..metrics.protocol import Protocol
from ..metrics.scorer import flattened, motions
from .alignment import aligned
from .autoware_classes import AutowareClasses
from .detector import Detector, detector_of, names_of_numbers
from .loading import TruthOptions, nanoseconds
from .pairing import Pair, in_step, pair_with_file, pair_with_topic


@dataclass
class Comparison:
    old: Detector
    new: Detector
    pairs: list[Pair]  # of the new frames, with the old detections as their labels
    class_names: list[str]  # of both sides together
    runs: tuple[Run, Run]
    protocol: Protocol
    notes: list[str]


def load_comparison(
    bags: Sequence[Path],
    jobs: tuple[Sequence[Job], Sequence[Job]],
    options: TruthOptions,
    protocol_for: Callable[[BoxFormat], Protocol],
    workers: Workers,
) -> Comparison:
    """Run or read both sides. Where they are the same, the first bag is old and the second new."""
    sets = [BagSet(bags, own, workers) for own in jobs[: 1 if jobs[0] == jobs[1] else 2]]
    sides = [list(one.recordings()) for one in sets]
    if len(sides) == 1:
        if len(sets[0].paths) != 2:
            raise InputError(
                '--old and --new are the same, so they need two bags with frames, the old one first'
            )
        sides = [[one for one in sides[0] if one.path == path] for path in sets[0].paths]
    old, new = (
        detector_of([*recordings, *one.companions], own, options.class_map)
        for recordings, one, own in zip(sides * 2, sets * 2, jobs)
    )
    new = new.earlier_by(nanoseconds(options.offset))
    notes = [note for one in old.recordings + new.recordings for note in one.notes]
    notes += [note for note in old.notes + new.notes if note.startswith('WARNING')]
    class_map, merges = options.class_map, None
    if old.is_autowares or new.is_autowares:
        named = sorted((old, new), key=lambda one: (not one.is_autowares, bool(one.settings)))
        common = AutowareClasses(named[0].autoware_labels | named[1].autoware_labels, class_map)
        old, new = common.detector(old), common.detector(new)
        class_map, merges, notes = common.class_map, common.merges, notes + common.notes
    class_names, old_classes, new_classes = _classes(old, new, class_map, merges)

    old_names = [class_names[index] for index in old_classes]
    cameras = {one.camera: None for one in old.recordings if new.of(one.camera).recordings}
    try:
        truth = Truth(old.recordings[0].topic, old.box_format, [], old_names)
        protocol = protocol_for(truth.compared_as(new.box_format))
        pairs = in_step(_paired(old.of(one), new.of(one), truth, options) for one in cameras)
        if not pairs:
            raise InputError('no camera has frames on both sides')
        trees = Trees(old.recordings + new.recordings, new.companions)
        pairs, moves = aligned(pairs, trees, protocol.box_format, options.frame_id, options.resize)
    except InputError as error:
        raise InputError(f'taking --old as the labels: {error}') from None

    index = {name: position for position, name in enumerate(class_names)}
    old_frames = [pair.labels for pair in pairs]
    old_run = Run(
        np.repeat(np.arange(len(pairs)), [len(one.classes) for one in old_frames]),
        np.concatenate([one.boxes for one in old_frames]),
        np.concatenate([one.scores for one in old_frames]),
        np.array([index[name] for one in old_frames for name in one.classes], int),
        motions(old_frames, np.arange(sum(len(one.classes) for one in old_frames)))[1],
    )
    found = [pair.frame.found for pair in pairs]
    frames, boxes, scores, labels = flattened(found, protocol.box_format)
    periods = motions(found, np.arange(len(frames)))[1]
    new_run = Run(frames, boxes, scores, np.array(new_classes, int)[labels], periods)
    notes = list(dict.fromkeys(moves + notes))
    return Comparison(old, new, pairs, class_names, (old_run, new_run), protocol, notes)


def _classes(
    old: Detector, new: Detector, renames: Mapping[str, str], merges: Mapping[str, str] | None
) -> tuple[list[str], list[int], list[int]]:
    """Return the classes of both sides, and which of them each side's labels stand for."""
    rename = checked_renames(renames, old.class_names + new.class_names, merges)
    names: list[str] = []
    index: dict[str, int] = {}
    sides: tuple[list[int], list[int]] = [], []
    for own, side, other in zip(sides, (old, new), (new, old)):
        # A topic that gives numbers and no label_info counts as the other side does.
        numbers = (
            {} if side.listed_classes else names_of_numbers(other.listed_classes or [], renames)
        )
        for name in side.class_names:
            name = rename.get(fold(numbers.get(name, name)), numbers.get(name, name))
            own.append(index.setdefault(fold(name), len(names)))
            names += [name] * (own[-1] == len(names))
    return names, *sides


def _paired(old: Detector, new: Detector, kind: Truth, options: TruthOptions) -> list[Pair]:
    """Pair one sensor's frames. `kind` describes the old detections, and holds none."""
    by_bag = {
        one.path: [_as_labels(frame, kind.classes) for frame in one.frames]
        for one in old.recordings
    }
    recordings = [replace(one, truth=by_bag.pop(one.path, [])) for one in new.recordings]
    frames = [
        labels for own in (*(one.truth for one in recordings), *by_bag.values()) for labels in own
    ]
    truth = replace(kind, frames=frames)
    # `pack` makes stamps up, so two bags that it wrote share only their frames' names.
    by_name = by_bag and all(one.names for one in old.recordings + new.recordings)
    pair_up = pair_with_file if by_name else pair_with_topic
    return pair_up(recordings, truth, nanoseconds(options.tolerance))[0]


def _as_labels(frame: Frame, names: list[str]) -> Labels:
    found, size = frame.found, frame.image_size
    return Labels(
        [names[label] for label in found.labels.tolist()],
        FORMATS[found.box_format].from_core(found.boxes),
        found.box_format,
        frame.name,
        frame.header.stamp,
        frame.header.frame_id,
        image_size=(size[0], size[1]) if size else None,
        scores=found.scores,
        heading_periods=getattr(found, 'heading_periods', None),
    )
