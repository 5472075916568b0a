"""The bags of one command: those with frames, and companions such as the raw recording."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from detpost_ros.core import Postprocessor
from detpost_ros.core.camera import CameraSettings
from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.detections import DETECTIONS_2D

from ..errors import InputError, listing
from ..thresholds import with_scales
from .bag import Bag
from .cameras import info_topic, merged_cameras
from .info import bag_info
from .opening import open_bag
from .parallel import Workers
from .reading import read_bag
from .recording import Job, Recording
from .sources import find_sources
from .tensor_topics import tensor_holders


class BagSet:
    """Reads the companions at once, since frames need their labels and image sizes."""

    def __init__(self, paths: Sequence[Path], jobs: Sequence[Job], workers: Workers) -> None:
        self._workers = workers
        self.paths, needs_camera = _survey(paths, jobs) if len(paths) > 1 else (list(paths), False)
        others = [path for path in paths if path not in self.paths]
        # One job's log of camera_info serves them all.
        aside = [
            replace(job, takes_frames=False, keeps_camera_infos=needs_camera and job is jobs[0])
            for job in jobs
        ]
        self.companions = list(self._read(others, aside))  # bag by bag, one for each job
        infos = merged_cameras(one.camera_infos for one in self.companions)
        self.jobs = [replace(job, camera_infos=infos) for job in jobs]

    def recordings(self, **changes: Any) -> Iterator[Recording]:
        """Read the bags that have frames, in the order given; `changes` are to the jobs."""
        return self._read(self.paths, [replace(job, **changes) for job in self.jobs])

    def _read(self, paths: Sequence[Path], jobs: Sequence[Job]) -> Iterator[Recording]:
        results = self._workers.map(partial(read_bag, jobs), paths) if paths else ()
        for recordings, path in zip(results, paths):
            for recording in recordings:
                recording.path = path  # as it was given, whatever a worker made of it
                yield recording


def absences(jobs: Sequence[Job], recordings: Iterable[Recording]) -> list[str]:
    """Return notes on cameras without frames and bags that only lend; refuse if none has any."""
    every = list(recordings)
    with_frames, paths = [one for one in every if one.topic], dict.fromkeys(o.path for o in every)
    silent = [job.name for job in jobs if all(job.camera != one.camera for one in with_frames)]
    where = f' within {jobs[0].stretch}' * bool(jobs[0].stretch)
    if not with_frames:
        whose = f' of {listing(silent)}' * bool(jobs[0].cameras)
        topics = listing(sorted({topic for one in every for topic in one.types}))
        causes = ''.join([f'. {note}' for one in every for note in one.notes][:1])
        raise InputError(
            f'there is no frame{whose}{where} in {listing(paths)}; topics: {topics}{causes}'
        )
    used = {one.path for one in every if one.topic or one.truth}
    notes = [f'WARNING: there is no frame of {listing(silent)}{where}.'] * bool(silent)
    if idle := [path for path in paths if path not in used]:
        notes.append(f'No frames in {listing(idle)}{where}; only their other topics are used.')
    return notes


def _survey(paths: Sequence[Path], jobs: Sequence[Job]) -> tuple[list[Path], bool]:
    """Return the bags that have frames, and whether one of them lacks its camera_info."""
    offered, fitting, blind = {}, set[str](), set()
    for path in paths:
        with open_bag(path, salvage=jobs[0].salvage) as bag:
            if jobs[0].detections:
                offered[path] = bag.types.keys() & {job.detections for job in jobs}
            else:
                offered[path] = {one for job in jobs for one in tensor_holders(bag, job.topic)}
                if offered[path] and fitting.isdisjoint(offered[path]):
                    fitting.update(*(_fitting(bag, job) for job in jobs))
            if any(_lacks_camera(bag, job) for job in jobs):
                blind.add(path)
    # A depth image looks like a tensor, so only topics that fit in some bag count, if any do.
    chosen = [path for path in paths if (offered[path] & fitting if fitting else offered[path])]
    return chosen or list(paths), not blind.isdisjoint(chosen)


def _fitting(bag: Bag, job: Job) -> set[str]:
    assert job.settings is not None
    settings = with_scales(job.settings, bag_info(bag, job.names).get('quantisation', {}))
    post = Postprocessor(settings.changed({'backend': 'cpu'}))
    with suppress(ValueError):
        sources = find_sources(bag, job, post).read
        return {name for source in sources if not source.misfit(post) for name in source.names}
    return set()


def _lacks_camera(bag: Bag, job: Job) -> bool:
    is_2d = (
        bag.types.get(job.detections) == DETECTIONS_2D
        if job.detections
        else isinstance(job.settings, CameraSettings)
    )
    topics = bag.topics_of(CAMERA_INFO)
    is_named = job.camera_info or job.cameras
    return is_2d and (info_topic(job, '', topics) not in topics if is_named else not topics)
