"""Recorded tensors to a bag of their candidates, which scores and tunes just as they do."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from detpost_ros.core.candidates import repack
from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.messages.detections import LABEL_INFO

from ..errors import InputError, listing
from ..ground_truth.transforms import TF_MESSAGE
from ..thresholds import thresholds_of
from .arrays import ARRAY_FORMATS
from .bag import BagWriter, namespace
from .bag_set import BagSet, absences
from .collector import Collector
from .copying import copy_topics, require_copied
from .info import BAG_INFO, FRAME_INFO, STRING, Info, write_info
from .reading import collect, collecting
from .recording import Frame, Job, Recording
from .replay import Replayed, output_topic, refuse_to_copy

_SMALL_TYPES = (*ARRAY_FORMATS, LABEL_INFO, CAMERA_INFO, TF_MESSAGE)
_INFO_KEYS = ('quantisation', 'box_formats', 'truth')


def shrink(bags: BagSet, output: BagWriter, topic: str | None, copied: Sequence[str]) -> Replayed:
    """Write each frame as it is read, with all that labels can need, and the `copied` topics."""
    shrinker = _Shrinker(output, topic, copied, bags.companions)
    jobs = [_selecting(job) for job in bags.jobs]
    recordings = [one for path in bags.paths for one in shrinker.read(path, jobs)]
    everything, result = recordings + bags.companions, shrinker.result
    result.notes += [note for one in recordings for note in one.notes]
    result.notes += absences(jobs, everything)
    spans = [one.span for one in recordings if one.span]
    for companion in bags.companions[:: len(jobs)]:
        copy_topics(companion, output, _kept(companion.types, copied), spans or None)
    topics = {topic for one in everything for topic in one.types}
    require_copied(copied, topics)
    others = topics - shrinker.unwanted - {*output.counts, BAG_INFO}
    result.notes += [f'Left out (--copy keeps): {listing(sorted(others))}.'] * bool(others)
    return result


def _selecting(job: Job) -> Job:
    assert job.settings is not None
    scores = [own.score for own in thresholds_of(job.settings).values()]
    return replace(job, search_floor=min(job.settings.candidate_min_score, *scores))


def _kept(types: dict[str, str], copied: Collection[str]) -> set[str]:
    small = {topic for topic, kind in types.items() if kind in _SMALL_TYPES}
    arrays = {topic for topic in small if types[topic] in ARRAY_FORMATS}
    velocities = {f'{namespace(topic)}/boxes' for topic in arrays}
    return {*small, *velocities, FRAME_INFO, *copied}.intersection(types)


class _Shrinker:
    def __init__(
        self,
        output: BagWriter,
        topic: str | None,
        copied: Sequence[str],
        companions: Sequence[Recording],
    ) -> None:
        self._companions = companions
        self._output, self._topic, self._copied = output, topic, copied
        self.result, self.unwanted = Replayed(), set[str]()
        self._infos: dict[str, Info] = {}  # by camera
        self._last_times: dict[str, int] = {}

    def read(self, path: Path, jobs: Sequence[Job]) -> list[Recording]:
        with collecting(jobs, path) as collectors:
            bag, is_whole = collectors[0].bag, not jobs[0].stretch
            kept = _kept(bag.types, self._copied)
            for collector in filter(lambda one: one.frame_topics, collectors):
                self._begin(collector, kept)
            # Which labels a stretch has is known only after it, which takes a second pass.
            copies = dict.fromkeys(kept, self._output.copier(bag, kept)) if is_whole else {}
            recordings = collect(collectors, copies, show_progress=True)
        if not is_whole:
            spans = [one.span for one in recordings if one.span]
            copy_topics(recordings[0], self._output, kept, spans)
        self.result.sources |= dict.fromkeys(one.topic for one in recordings if one.topic)
        return recordings

    def _begin(self, collector: Collector, kept: Collection[str]) -> None:
        job, bag = collector.job, collector.bag
        is_named = job.name and collector.home.endswith(f'/{job.name}')
        folder = namespace(collector.home) if is_named else collector.home
        topic = output_topic(job, self._topic, f'{folder}/candidates')
        refuse_to_copy([topic], {*kept, *self._copied} - {FRAME_INFO})
        collector.keep = partial(self._write, job.camera, topic)
        self.unwanted.update(collector.frame_topics)

        holders = [one for one in self._companions if one.camera == job.camera]
        infos = [one.info for one in (*holders, collector.recording)]
        info = {key: own[key] for own in infos for key in _INFO_KEYS if key in own}
        info |= {} if job.is_alone else {'camera': job.camera}
        if job.camera not in self._infos:
            self._infos[job.camera] = info
            self._output.write(
                BAG_INFO, STRING, collector.times.start, write_info(info), latched=True
            )
        first = bag.first(collector.frame_topics[0]).time
        if info != self._infos[job.camera] or first <= self._last_times.get(job.camera, -1):
            raise InputError(
                f'{bag.path} does not go on from the bag before it, so their frames would mix; '
                'give them in the order of recording, or shrink one at a time'
            )

    def _write(self, camera: str, topic: str, frame: Frame) -> None:
        assert frame.candidates is not None
        cloud = tensor_cloud(repack(frame.candidates, None), frame.header, stacked=True)
        self._output.write(topic, POINT_CLOUD, frame.time, cloud)
        frame.candidates, self._last_times[camera] = None, frame.time
        self.result.frames += 1
        self.result.topics[topic] = None
