"""From bags and a source of truth to a `Dataset`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from detpost_ros.core import BoxFormat

from ..bags.bag_set import BagSet
from ..bags.parallel import Workers
from ..bags.recording import Job
from ..bags.trees import Trees
from ..bags.wanted import Wanted
from ..errors import InputError, listing, nearest
from ..geometry.formats import format_of
from ..ground_truth import Truth
from ..metrics.classes import fold, pair_classes
from ..metrics.protocol import Protocol
from . import offset as offsets
from .alignment import aligned
from .autoware_classes import AutowareClasses
from .class_names import named_classes
from .dataset import Dataset
from .detector import Detector, detector_of
from .pairing import (
    Pair,
    UnpairedError,
    in_step,
    pair_with_file,
    pair_with_topic,
    with_unanswered,
    within_stretch,
)
from .truth_source import TruthSource

# Above these, no offset is looked for: in the frames at hand, and in frames yet to be read.
_SURE_RECALL, _FAIR_RECALL = 0.9, 0.75
_HEADINGS = 'A heading without a sign counts either way, and an unknown one has no error.'


@dataclass(frozen=True)
class TruthOptions:
    source: str  # a path if there is one, or else a topic
    tolerance: float = 0.01  # seconds
    offset: float = 0.0  # seconds by which frames are stamped later than their labels
    frame_id: str | None = None
    class_map: Mapping[str, str] = field(default_factory=dict)
    classes: Sequence[str] | None = None  # in place of those that the labels list
    resize: str | None = None
    count_unanswered: bool = False


def load_dataset(
    bags: Sequence[Path],
    jobs: Sequence[Job],
    options: TruthOptions,
    protocol_for: Callable[[BoxFormat], Protocol],
    workers: Workers,
) -> Dataset:
    """Read the bags and the truth, and pair frames, coordinate frames and classes."""
    loader = _Loader(bags, jobs, options, protocol_for, workers)
    offset = nanoseconds(options.offset)
    try:
        dataset = loader.dataset(offset)
    except UnpairedError as error:
        if error.gap is None:
            raise
        # The nearest frames need not be the right ones, but from there the search can start.
        offset += error.gap
        better = loader.better_offset(loader.dataset(offset), offset)
        raise InputError(
            f'{error}. {offset_advice(offset if better is None else better)}'
        ) from None
    if (better := loader.better_offset(dataset, offset)) is not None:
        dataset.counts['likely_offset'] = round(better / 1e9, 4)
        dataset.notes.insert(
            0, f'WARNING: other frames fit the labels better. {offset_advice(better)}.'
        )
    return dataset


def offset_advice(offset: int) -> str:
    way = 'later' if offset >= 0 else 'earlier'
    return (
        f'The frames seem to be stamped {abs(offset) / 1e6:.0f} ms {way} than their labels; give '
        f'--offset {round(offset / 1e9, 4):g}'
    )


class _Loader:
    def __init__(
        self,
        paths: Sequence[Path],
        jobs: Sequence[Job],
        options: TruthOptions,
        protocol_for: Callable[[BoxFormat], Protocol],
        workers: Workers,
    ) -> None:
        self.options, self.protocol_for = options, protocol_for
        self.tolerance = nanoseconds(options.tolerance)
        self.source = TruthSource(options.source, options.frame_id, paths, jobs)
        job = self.source.jobs[0]
        if job.truth and job.truth == job.detections:
            raise InputError(
                f'--detections and --truth are both {job.truth}, so each frame would be scored '
                f'against itself. For two recordings of it, use `detpost compare OLD_BAG NEW_BAG '
                f'--old {job.truth} --new {job.truth}`'
            )
        if job.settings:  # a bad label file is better found before the bags are read
            box_format = format_of(job.settings)
            for truth in self.source.files(in_3d=box_format.is_3d).values():
                protocol_for(truth.compared_as(box_format))
        self.bags = BagSet(paths, self.source.jobs, workers)
        self.detector: Detector | None = None

    def dataset(self, offset: int) -> Dataset:
        options, detector = self.options, self.read(offset).earlier_by(offset)
        sides = self.source.sides(detector)
        formats = {truth.compared_as(detector.box_format) for _, truth in sides.values()}
        protocol = self.protocol_for(formats.pop() if len(formats) == 1 else BoxFormat.UPRIGHT_2D)
        pairs, truth, counts, notes = self.paired(sides)
        answered = len(pairs) - counts['labels_without_frames'] * options.count_unanswered
        counts['frames_without_labels'] = sum(one.count for one in detector.recordings) - answered
        if unlabelled := [camera for camera in detector.cameras if camera not in sides]:
            notes.append(f'WARNING: {listing(unlabelled)} is not scored, for lack of labels.')
        trees = Trees(detector.recordings, detector.companions)
        pairs, moves = aligned(pairs, trees, protocol.box_format, options.frame_id, options.resize)

        truth = replace(truth, frames=[pair.labels for pair in pairs])
        class_map, merges = options.class_map, None
        if detector.is_autowares or truth.is_autowares:
            common = AutowareClasses.between(detector, truth, class_map)
            detector, truth = common.detector(detector), common.truth(truth)
            pairs = [pair._replace(labels=own) for pair, own in zip(pairs, truth.frames)]
            class_map, merges = common.class_map, common.merges
            notes += [*common.notes, _HEADINGS]
        complete = detector.listed_classes is not None
        classes = pair_classes(detector.class_names, truth, class_map, merges, complete=complete)
        for name in protocol.ious.keys() - {'', *map(fold, classes.names)}:
            raise InputError(f'--iou: {name!r} is not a scored class{nearest(name, classes.names)}')
        if truth.box_format is not detector.box_format:
            rotated = 'labels' if truth.box_format is BoxFormat.ROTATED_2D else 'detections'
            notes.append(
                f'Only the {rotated} are rotated, so the upright box round each is scored.'
            )
        notes = [*detector.notes, *moves, *notes, *truth.notes, *classes.notes]
        return Dataset(
            detector, pairs, truth, classes, protocol, {'labelled': len(pairs), **counts}, notes
        )

    def paired(
        self, sides: Mapping[str, tuple[Detector, Truth]]
    ) -> tuple[list[Pair], Truth, dict[str, Any], list[str]]:
        """Pair each camera's frames with its own labels; also return counts and notes."""
        options, truths, failures = self.options, {}, {}
        by_camera: dict[str, list[Pair]] = {}
        pair_up, joined_by = pair_with_topic if self.source.is_topic else pair_with_file, 'stamp'
        for camera, (own, truth) in sides.items():
            truth = named_classes(truth, own.listed_classes, options.class_map, options.classes)
            by_camera[camera] = []
            try:
                if own.recordings:
                    by_camera[camera], joined_by = pair_up(own.recordings, truth, self.tolerance)
            except UnpairedError as error:
                failures[camera] = error
            if self.bags.jobs[0].stretch:
                truth = within_stretch(truth, by_camera[camera], own.recordings, joined_by)
            truths[camera] = truth
        if not (pairs := in_step(by_camera.values())):
            lack = InputError(f'only {listing(sides)} has labels, and it has no frames')
            raise next(iter(failures.values()), lack)

        truth = reduce(Truth.joined, truths.values())
        counts = {
            'labels_without_frames': len(truth.frames) - len(pairs),
            'unanswered_counted': options.count_unanswered,
            'joined_by': joined_by,
            'tolerance': options.tolerance,
            'offset': options.offset,
            'likely_offset': None,
        }
        if options.count_unanswered:
            for camera, own_pairs in by_camera.items():
                silent = pairs[0]._replace(recording=replace(pairs[0].recording, camera=camera))
                like = own_pairs[0] if own_pairs else silent
                by_camera[camera] = with_unanswered(own_pairs, truths[camera], like)
            pairs = in_step(by_camera.values())
        notes = [f'WARNING: camera {camera}: {error}.' for camera, error in failures.items()]
        if not self.source.is_topic and len({frozenset(t.classes) for t in truths.values()}) > 1:
            notes.append("The cameras' labels list different classes; each is scored on them all.")
        return pairs, truth, counts, notes

    def read(self, offset: int) -> Detector:
        """Read the frames that have labels at this offset, unless all frames are at hand."""
        if self.detector is None or any(one.unread for one in self.detector.recordings):
            stamps, names = self.source.stamps_and_names(self.bags.companions)
            wanted = Wanted(self.tolerance, offset, names=names).at(stamps)
            everything = [*self.bags.recordings(wanted=wanted), *self.bags.companions]
            self.detector = detector_of(everything, self.bags.jobs, self.options.class_map)
        return self.detector

    def better_offset(self, dataset: Dataset, offset: int) -> int | None:
        recordings, pairs = dataset.detector.recordings, offsets.probes(dataset)
        pairs = [pair for pair in pairs if pair.recording.key in {one.key for one in recordings}]
        if dataset.counts['joined_by'] != 'stamp':
            return None
        has_gaps = any(10 * one.unread > len(one.frames) for one in recordings)
        if offsets.recall_of(dataset, pairs) >= (_FAIR_RECALL if has_gaps else _SURE_RECALL):
            return None
        if has_gaps:
            near = Wanted(offsets.REACH, offset).at(sorted(one.frame.header.stamp for one in pairs))
            plain = {'truth': None, 'curve_floor': None, 'search_floor': None}
            reread = self.bags.recordings(wanted=near, skip_bad_frames=True, **plain)
            recordings = [recording.earlier_by(offset) for recording in reread]
        further = offsets.better_offset(dataset, pairs, recordings)
        return None if further is None else offset + further


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
