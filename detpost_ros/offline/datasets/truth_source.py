"""What `--truth` means for each sensor: label files, a topic, or a camera's share of one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..bags.arrays import ARRAY_FORMATS
from ..bags.namespaces import PLACEHOLDER, own_topic, owner
from ..bags.opening import topic_types
from ..bags.recording import Job, Recording
from ..errors import InputError, listing
from ..ground_truth import Labels, Truth, read_truth
from ..ground_truth.names import name_keys, stamps_in_names
from .class_names import topic_truth
from .detector import Detector, topic_format


class TruthSource:
    """`jobs` are the given ones, each with its topic if the truth is in the bags.

    `frame_id` is what the user says that the labels are in.
    """

    def __init__(
        self, source: str, frame_id: str | None, bags: Sequence[Path], jobs: Sequence[Job]
    ) -> None:
        self._is_reframed = frame_id is not None
        self._source, self._paths = source, _label_paths(source, jobs)
        self._files: dict[str, Truth] = {}
        self.is_topic, self.jobs = not self._paths, list(jobs)
        if self.is_topic:
            types = topic_types(bags, salvage=jobs[0].salvage) if jobs[0].name else {}
            # A lidar's labels may lie beside the cameras'.
            topics = [
                topic
                for topic, kind in types.items()
                if kind in ARRAY_FORMATS and not (jobs[0].cameras and ARRAY_FORMATS[kind].is_3d)
            ]
            self.jobs = [replace(job, truth=own_topic(source, job.name, topics)) for job in jobs]

    def files(self, *, in_3d: bool) -> dict[str, Truth]:
        """Return the labels of each camera that has files."""
        self._files = self._files or {
            camera: read_truth(path, in_3d=in_3d) for camera, path in self._paths.items()
        }
        return self._files

    def stamps_and_names(self, companions: Sequence[Recording]) -> tuple[list[int], set[str]]:
        """Return what the labels outside the frames' bags are for, as far as they are read."""
        if self.is_topic:
            own = [one for one in companions if one.truth]
            stamps = [labels.stamp or 0 for one in own for labels in one.truth]
            return (stamps if self.jobs[0].is_alone else sorted(stamps)), set()
        truths = self._files.values()
        names = [name_keys(labels.name or '') for one in truths for labels in one.frames]
        return sorted(stamp for one in truths for stamp in stamps_in_names(one)), set().union(
            *names
        )

    def sides(self, detector: Detector) -> dict[str, tuple[Detector, Truth]]:
        """Return the frames and the labels of each sensor that has labels."""
        if not self.is_topic:
            files = self.files(in_3d=detector.box_format.is_3d)
            return {camera: (detector.of(camera), truth) for camera, truth in files.items()}
        everything = detector.recordings + detector.companions
        topics = list(dict.fromkeys(job.truth or '' for job in self.jobs))
        topic_format(everything, topics, '--truth is no file or folder, and there is no topic')
        sides = {}
        for job in self.jobs:
            own = self._share(job, detector) if job.cameras else detector
            holders = own.recordings + own.companions
            if job.truth and any(one.truth for one in holders):
                sides[job.camera] = own, topic_truth(holders, job.truth)
        if not sides:
            found = sorted({labels.frame_id for one in everything for labels in one.truth})
            raise InputError(
                f'no label on {listing(topics)} is for these frames: labels have the frame_id '
                f'{listing(map(repr, found))}, and frames {listing(map(repr, _owners(detector)))}. '
                'If they are the same, give --camera and --truth-frame'
                if found
                else f'the bags with frames in this stretch have no labels on {listing(topics)}'
            )
        return sides

    def _share(self, job: Job, detector: Detector) -> Detector:
        """Keep a camera's labels: all on its own topic, or those of its `frame_id` on another."""
        own, owners = detector.of(job.camera), _owners(detector) | {n: n for n in job.cameras}
        whose = job.name if PLACEHOLDER in self._source else owner(job.truth or '', job.cameras)
        ids = {labels.frame_id for one in own.recordings + own.companions for labels in one.truth}
        if not whose and job.is_alone and (ids == {''} or (len(ids) == 1 and self._is_reframed)):
            whose = job.name

        def kept(labels: Labels) -> Labels | None:
            camera = owners.get(labels.frame_id.lstrip('/'))
            if (whose or camera) != job.name:
                return None
            # Labels of another camera on this one's topic keep their frame, and so are refused.
            return labels if camera not in (None, job.name) else replace(labels, frame_id='')

        def shares(recordings: list[Recording]) -> list[Recording]:
            return [replace(one, truth=[*filter(None, map(kept, one.truth))]) for one in recordings]

        return replace(own, recordings=shares(own.recordings), companions=shares(own.companions))


def _owners(detector: Detector) -> dict[str, str]:
    """Return the camera of each `frame_id` that only one has."""
    pairs = {
        (frame.header.frame_id.lstrip('/'), one.camera)
        for one in detector.recordings
        for frame in one.frames
    }
    ids = [frame_id for frame_id, _ in pairs]
    return {frame_id: camera for frame_id, camera in sorted(pairs) if ids.count(frame_id) == 1}


def _label_paths(source: str, jobs: Sequence[Job]) -> dict[str, Path]:
    """Return the label files of each camera that has some; none if `source` is a topic."""
    path, first = Path(source), jobs[0]
    if PLACEHOLDER in source:
        paths = {job.camera: Path(source.replace(PLACEHOLDER, job.name)) for job in jobs}
        if found := {camera: own for camera, own in paths.items() if own.exists()}:
            return found
    if not path.exists():
        if path.suffix:
            raise InputError(f'{path} does not exist')
        return {}
    places = {
        name: [path / name, path / f'{name}.json', path / 'labels' / name] for name in first.cameras
    }
    inside = {name: own for name in places for own in reversed(places[name]) if own.exists()}
    if found := {job.camera: inside[job.camera] for job in jobs if job.camera in inside}:
        return found
    if inside:
        raise InputError(f'{path} has labels for {listing(inside)}, and none for {first.name}')
    if not first.is_alone:
        raise InputError(
            f'which of the cameras are the labels in {path} for? Choose one with --camera, give a '
            f'folder that has a NAME or NAME.json for each, or write {PLACEHOLDER} in the path'
        )
    return {first.camera: path}
