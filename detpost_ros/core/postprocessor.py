"""From one frame's tensors, or its candidates, to its detections."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from . import candidates as listed
from .backends.pipelines import Pipelines
from .backends.protocol import Backend, Pipeline, Task
from .backends.selection import BackendSelector
from .backends.tensors import Array
from .batches import BatchSplitter, expand_image_sizes
from .box_format import BoxFormat
from .candidates import Candidates, Opened, are_candidates
from .config import Source, load_settings
from .detections import Detections
from .errors import BackendError, FloorError, SettingsError, TensorError
from .plan import CAPS, Counter, Survivors, build_listing_rules, lowest_passing
from .planning import Tensors, in_order
from .readers import Reader, build_candidate_reader, build_tensor_reader
from .self_check import SelfCheck
from .settings import Settings, Window
from .snapshot import ImageSize, Snapshot
from .synthetic import blank_frame
from .validation.checks import dead_engine

Result = TypeVar('Result')

_CUBOID = BoxFormat.CUBOID  # an enum is slow to ask for a member
_NO_COUNTS = np.zeros(len(Counter), np.int64).tobytes()


class Postprocessor:
    """Thresholds, decodes and suppresses a detector's raw outputs.

    `backend` names the back end that read the last tensors, and `box_format` the kind of box.
    """

    def __init__(self, settings: Settings) -> None:
        blank, plan = blank_frame(settings)
        self.box_format = plan.box_format
        self._snapshot = Snapshot(settings)
        self._readers = Pipelines(partial(build_tensor_reader, settings, SelfCheck(settings)))
        self._resumers = Pipelines(partial(build_candidate_reader, settings))
        self._selector = BackendSelector(settings.backend)
        self._splitter = BatchSplitter(settings)
        self.warm_up(blank)

    @classmethod
    def from_config(cls, source: Source, **overrides: Any) -> Postprocessor:
        """Load a preset, by name, or a YAML file; `overrides` replace its settings."""
        return cls(load_settings(source, **overrides))

    def __reduce__(self) -> tuple:
        # Pipelines hold addresses, which mean nothing to a copy or another process.
        return type(self), (self.settings,)

    @property
    def settings(self) -> Settings:
        return self._snapshot.settings

    @property
    def lowest_threshold(self) -> float:
        """The lowest score that can pass, for any class and distance."""
        return self._snapshot.lowest_threshold

    @property
    def cuda_failure(self) -> str | None:
        """What made `backend: auto` give CUDA up, if anything has."""
        return self._selector.failure

    @property
    def fallback_reason(self) -> str | None:
        """Why `backend: auto` did not run the last frame on CUDA."""
        if self.settings.backend != 'auto' or self.backend == 'cuda':
            return None
        return f'CUDA failed: {self.cuda_failure}' if self.cuda_failure else 'host tensors'

    def __call__(self, tensors: Tensors, image_size: ImageSize = None) -> Detections:
        """Return a frame's detections; equal scores are ordered by anchor, then class.

        `tensors` come by name, or in the order of `tensor_names`, and are only read; or they are
        candidates. Camera boxes are in a source image of `image_size` (height, width), else of
        the setting, else in network pixels. Raises `TensorError` for a frame that cannot be right.
        """
        if are_candidates(tensors):
            return self.finish(tensors, image_size)
        snapshot = self._snapshot
        windows, picture = snapshot.placement(image_size)
        return self._on_backend(self._detect, snapshot, tensors, picture, windows)

    def process_batch(
        self, tensors: Tensors, image_sizes: Sequence[ImageSize] | ImageSize = None
    ) -> list[Detections | TensorError]:
        """Return for each image of a batch its detections, or the `TensorError` that rejects it.

        `tensors` are as for a call, each with a leading batch axis. `image_sizes` has a (height,
        width) for each image, or is one for all. On a GPU the images share one frame's launches.
        Raises `TensorError` if the shapes or dtypes are not the model's, or the counts differ.
        """
        frames = self._splitter.split_batch(tensors)
        image_sizes = expand_image_sizes(image_sizes, len(frames))
        return process_frames([self] * len(frames), frames, image_sizes)

    def candidates(self, tensors: Tensors, image_size: ImageSize = None) -> Candidates:
        """Return each anchor and class that scores from `candidate_min_score` up, for `finish`.

        A threshold under that setting lowers the floor to it.
        """
        snapshot = self._snapshot
        _, picture = snapshot.placement(image_size)
        size = None if image_size is None else tuple(map(int, image_size))
        if are_candidates(tensors):
            return listed.repack(listed.unpack(tensors), size)
        return self._on_backend(self._select, snapshot, tensors, picture, size or (0, 0))

    def finish(
        self, candidates: Any, image_size: ImageSize = None, *, from_floor: bool = False
    ) -> Detections:
        """Return just what the candidates' frame would give now.

        A threshold under their floor raises `FloorError`, unless `from_floor` lets the floor serve.
        """
        snapshot = self._snapshot
        opened = candidates if type(candidates) is Opened else listed.unpack(candidates)
        header, model, floor, best_lost, pairs, rows = opened
        if snapshot.lowest_threshold < floor and not from_floor:
            raise FloorError(snapshot.lowest_threshold, floor)
        windows, picture = snapshot.placement(
            opened.image_size if image_size is None else image_size
        )
        pipeline, checks = self._resumers.get((), model, picture)
        if rows.shape[1] != pipeline.num_columns:
            raise listed.damaged(f'a row has {rows.shape[1]} values, not {pipeline.num_columns}')
        if header.is_dead:
            raise dead_engine()

        rules = snapshot.rules[pipeline.plan.is_final]
        survivors = pipeline.resume(pairs, rows, header.sample, header.sample + header.pairs, rules)
        counters = survivors.counters
        if any(header[5:9]):
            counters[listed.COUNTED] += header[5:9]
        count = checks.conclude(survivors, pairs, windows, lambda _: True)
        found = self._detections(snapshot, survivors, count)
        if best_lost >= snapshot.lowest_threshold:
            found.cut += 1
            found.tight_caps += ("the export's --candidates",) * (
                best_lost >= rules.confident_score
            )
        return found

    def warm_up(self, tensors: Tensors, *, candidates: bool = False) -> None:
        """Compile and check the back end for where these tensors lie. Their values are ignored.

        With `candidates`, do so for making those too.
        """
        if are_candidates(tensors):
            with contextlib.suppress(TensorError):
                self.finish(tensors)
            return
        snapshot = self._snapshot
        self._on_backend(self._warm_up, snapshot, tensors, snapshot.placement(None)[1], candidates)

    def update(self, **changes: Any) -> None:
        """Change tunables from the next frame on: all of them, or none if one is refused."""
        self._snapshot = Snapshot(self.settings.tuned(changes))

    def _on_backend(
        self,
        work: Callable[[Snapshot, Reader, Sequence[Array], Any], Result],
        snapshot: Snapshot,
        tensors: Tensors,
        picture: Window | None,
        detail: Any,
    ) -> Result:
        """Do some work on a frame where its tensors lie, or on the CPU if CUDA fails."""
        try:
            _, reader, arrays = self._load_frame(snapshot, tensors, picture)
            return work(snapshot, reader, arrays, detail)
        except BackendError as error:
            if not self._selector.fall_back(error):
                raise
        return self._on_backend(work, snapshot, tensors, picture, detail)

    def _load_frame(
        self, snapshot: Snapshot, tensors: Tensors, picture: Window | None
    ) -> tuple[Backend, Reader, Sequence[Array]]:
        """Return a frame's back end, the reader of its layout, and its tensors on that back end."""
        backend, arrays = self._selector.move_to_backend(in_order(snapshot.settings, tensors))
        self.backend = backend.name
        return backend, self._readers.get(arrays, backend, picture), arrays

    def _detect(
        self, snapshot: Snapshot, reader: Reader, arrays: Sequence[Array], windows: np.ndarray
    ) -> Detections:
        pipeline = reader.pipeline
        survivors = pipeline(arrays, snapshot.rules[pipeline.plan.is_final])
        return self._conclude_frame(survivors, snapshot, reader, arrays, windows)

    def _conclude_frame(
        self,
        survivors: Survivors,
        snapshot: Snapshot,
        reader: Reader,
        arrays: Sequence[Array],
        windows: np.ndarray,
    ) -> Detections:
        pipeline, checks, _ = reader
        exceeds = partial(_exceeds, snapshot, pipeline, arrays)
        count = checks.conclude(survivors, checks.sample, windows, exceeds)
        return self._detections(snapshot, survivors, count)

    def _select(
        self, snapshot: Snapshot, reader: Reader, arrays: Sequence[Array], size: tuple[int, ...]
    ) -> Candidates:
        pipeline, checks, model = reader
        listing, sample = pipeline.select(arrays, snapshot.listing), len(checks.sample)
        exceeds = partial(_exceeds, snapshot, pipeline, arrays)
        is_dead = checks.is_dead(listing.pairs, listing.rows[:sample], exceeds)
        counts = (listing.counters.item(counter) for counter in listed.COUNTED)
        numbers = (listed.VERSION, sample, len(listing.pairs) - sample, *size, *counts, is_dead)
        return listed.pack(listed.Header._make(numbers), model, snapshot.floor, listing)

    def _warm_up(
        self, snapshot: Snapshot, reader: Reader, arrays: Sequence[Array], candidates: bool
    ) -> None:
        (pipeline, checks, _), windows = reader, snapshot.placement(None)[0]
        if candidates:
            pipeline.select(arrays, build_listing_rules(pipeline.plan.num_labels, np.inf))
        rules = snapshot.rules[pipeline.plan.is_final]
        closed = np.full_like(rules.score_thresholds, np.inf)
        survivors = pipeline(arrays, dataclasses.replace(rules, score_thresholds=closed))
        with contextlib.suppress(TensorError):
            checks.conclude(survivors, checks.sample, windows, lambda _: False)

    def _detections(self, snapshot: Snapshot, survivors: Survivors, count: int) -> Detections:
        boxes, scores, labels, anchors, counters, _ = survivors
        if count < len(scores):
            boxes, scores, labels, anchors = (a[:count] for a in (boxes, scores, labels, anchors))
        velocities = None
        if self.box_format is _CUBOID:
            velocities = boxes[:, 7:].copy() if snapshot.has_velocity else None
            boxes = boxes[:, :7].copy()
        found = Detections.of_back_end(boxes, scores, labels, velocities, anchors, self.box_format)
        if counters.tobytes() != _NO_COUNTS:
            counts = counters.tolist()
            found.non_finite, found.cut = sum(counts[: Counter.BAD_LABELS]), counts[Counter.CUT]
            found.tight_caps = tuple(name for name, counter in CAPS.items() if counts[counter])
        return found


def process_frames(
    posts: Sequence[Postprocessor], frames: Sequence[Tensors], image_sizes: Sequence[ImageSize]
) -> list[Detections | TensorError]:
    """Return each frame's detections from its own post-processor, or the error that rejects it.

    The frames that are on the same GPU share their kernel launches and one synchronisation.
    """
    try:
        return _run_together(posts, frames, image_sizes)
    except BackendError:
        pass  # each post-processor now applies its own setting `backend` to the failure
    results: list[Detections | TensorError] = []
    for post, tensors, image_size in zip(posts, frames, image_sizes):
        try:
            results.append(post(tensors, image_size))
        except (TensorError, SettingsError) as error:
            results.append(_to_tensor_error(error))
    return results


def _run_together(
    posts: Sequence[Postprocessor], frames: Sequence[Tensors], image_sizes: Sequence[ImageSize]
) -> list[Detections | TensorError]:
    results: list[Any] = [None] * len(frames)
    queues: dict[Backend, dict[int, Task]] = {}
    for index, (post, tensors, image_size) in enumerate(zip(posts, frames, image_sizes)):
        try:
            if are_candidates(tensors):
                results[index] = post.finish(tensors, image_size)
                continue
            snapshot = post._snapshot
            windows, picture = snapshot.placement(image_size)
            backend, reader, arrays = post._load_frame(snapshot, tensors, picture)
        except (TensorError, SettingsError) as error:
            results[index] = _to_tensor_error(error)
            continue
        rules = snapshot.rules[reader.pipeline.plan.is_final]
        queues.setdefault(backend, {})[index] = reader.pipeline, arrays, rules
        results[index] = snapshot, reader, arrays, windows

    for backend, tasks in queues.items():
        for index, survivors in zip(tasks, backend.run_batch([*tasks.values()])):
            try:
                results[index] = posts[index]._conclude_frame(survivors, *results[index])
            except TensorError as error:
                results[index] = _to_tensor_error(error)
    return results


def _to_tensor_error(error: ValueError) -> TensorError:
    """Return a frame's error as a `TensorError`; an invalid image size is a `SettingsError`."""
    # A traceback would keep the batch's tensors alive until the next garbage collection.
    return error.with_traceback(None) if isinstance(error, TensorError) else TensorError(str(error))


def _exceeds(snapshot: Snapshot, pipeline: Pipeline, arrays: Sequence[Array], score: float) -> bool:
    """Tell whether a frame has a higher score than this."""
    rules = snapshot.rules[pipeline.plan.is_final]
    above = np.full_like(rules.score_thresholds, lowest_passing(score, inclusive=False))
    none = rules.distance_edges[:0]
    found = pipeline(
        arrays,
        dataclasses.replace(
            rules, score_thresholds=above, distance_edges=none, trust_thresholds=none
        ),
    )
    return len(found.scores) > 0 or bool(found.counters.any())
