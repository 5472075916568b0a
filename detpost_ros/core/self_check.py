"""Comparing a GPU with the CPU on simulated frames, before it gets a real frame of that layout."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .backends.cuda import CudaBackend
from .backends.selection import CPU
from .backends.tensors import DeviceTensor, compute_byte_span
from .errors import BackendError
from .plan import Labelling, Listing, Plan, Rules, Survivors, build_listing_rules
from .planning import describe_tensors
from .settings import Settings, Window
from .synthetic import simulate_tensors
from .views import BFLOAT16, View, views_of

_OBJECT_COUNT = 60
_CAP = 1000  # more than the simulated objects' candidates
_SCORE_THRESHOLD = np.float32(0.4)  # within the range of their scores
_LISTING_MIN_SCORE = 0.1  # under the score of each
_WIDE_LOAD = 16  # bytes; the kernels' path depends on a tensor's address modulo this
_GAP_BYTE = 0x7B  # a high score in every dtype, so that a read between the elements is detected
_SMALL_FRAME = 256  # values; a table with fewer has too few rows to stand for larger ones


class SelfCheck:
    """Checks each combination of GPU, dtypes and strides once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._passed: set[tuple] = set()

    def verify_layout(
        self,
        backend: CudaBackend,
        plan: Plan,
        tensors: Sequence[DeviceTensor],
        picture: Window | None,
    ) -> None:
        """Raise `BackendError` unless `plan` gives the CPU's results on tensors like these.

        The values of `tensors` are not read. Two simulated frames run as one batch, under
        several rules, and the first is also listed as candidates.
        """
        sizes = [math.prod(tensor.shape) for tensor in tensors]
        key = (backend, sum(sizes) < _SMALL_FRAME, *map(_get_layout_key, tensors))
        if key in self._passed or 0 in sizes:
            return
        frames = [self._simulate_frame(backend, tensors, picture, seed) for seed in range(2)]
        host_frames, device_frames = zip(*frames)
        cpu, cuda = CPU.prepare(plan, host_frames[0]), backend.prepare(plan, device_frames[0])
        all_rules = self._build_rules()
        tasks = [(cuda, *task) for task in zip(itertools.cycle(device_frames), all_rules)]
        results = backend.run_batch(tasks)
        for frame, rules, actual in zip(itertools.cycle(host_frames), all_rules, results):
            _compare_survivors(cpu(frame, rules), actual)
        rules = build_listing_rules(plan.num_labels, _LISTING_MIN_SCORE)
        _compare_listings(cpu.select(host_frames[0], rules), cuda.select(device_frames[0], rules))
        self._passed.add(key)

    def _build_rules(self) -> list[Rules]:
        """Return the user's rules, relaxed so that boxes pass, and others that `update` could set.

        One stage's limit would hide another's fault, so each set of rules tests its own.
        """
        rules = self._settings.rules()
        relaxed = replace(
            rules, score_thresholds=np.minimum(rules.score_thresholds, _SCORE_THRESHOLD)
        )
        multi_labelling = self._settings.multi_labelling or Labelling.BEST
        other_labelling = multi_labelling if rules.labelling == Labelling.BEST else Labelling.BEST

        def vary_rules(nms_threshold: float, **changes: Any) -> Rules:
            return replace(
                rules,
                score_thresholds=np.full_like(rules.score_thresholds, _SCORE_THRESHOLD),
                nms_thresholds=np.full_like(rules.nms_thresholds, nms_threshold),
                **{'nms_top_k': _CAP, 'keep_top_k': _CAP, 'nms_distance': 0, **changes},
            )

        return [
            relaxed,
            vary_rules(0.3, labelling=other_labelling),
            vary_rules(1.0, nms_top_k=10),
            vary_rules(0.7, nms_eta=0.9, keep_top_k=20),
        ]

    def _simulate_frame(
        self,
        backend: CudaBackend,
        tensors: Sequence[DeviceTensor],
        picture: Window | None,
        seed: int,
    ) -> tuple[list[np.ndarray], list[DeviceTensor]]:
        """Return one frame on the host and on the GPU, both with the layout of `tensors`."""
        shapes = [tensor.shape for tensor in tensors]
        values = simulate_tensors(self._settings, shapes, picture, _OBJECT_COUNT, seed, True)
        views = describe_tensors(self._settings, views_of(tensors))
        host_frame, device_frame = [], []
        for tensor, view, tensor_values in zip(tensors, views, values):
            start, size = compute_byte_span(tensor)
            padding = (tensor.address + start) % _WIDE_LOAD
            memory, offset = np.full(padding + size, _GAP_BYTE, np.uint8), padding - start
            host_frame.append(np.ndarray(view.shape, view.dtype, memory, offset, view.strides))
            host_frame[-1][...] = _encode_values(tensor_values, view)
            (copy,) = backend.move_tensors([memory])
            device_frame.append(
                replace(
                    tensor, address=copy.address + offset, writer_stream=copy.stream, owner=copy
                )
            )
        return host_frame, device_frame


def _get_layout_key(tensor: DeviceTensor) -> tuple:
    """Return the dtype and strides, which a table keeps when its number of rows changes."""
    return tensor.dtype, *(stride for size, stride in zip(tensor.shape, tensor.strides) if size > 1)


def _encode_values(values: np.ndarray, view: View) -> np.ndarray:
    """Return float32 `values` in the dtype and quantisation of `view`."""
    if view.dtype == BFLOAT16:
        return (values.view(np.uint32) >> 16).astype(np.uint16).view(BFLOAT16)
    if view.dtype.itemsize == 1:
        limits = np.iinfo(view.dtype)
        values = np.rint(values / np.float64(view.scale) + view.zero_point)
        values = values.clip(limits.min, limits.max)
    return values.astype(view.dtype)


def _compare_survivors(expected: Survivors, actual: Survivors) -> None:
    if not (
        np.array_equal(expected.anchors, actual.anchors)
        and np.array_equal(expected.labels, actual.labels)
        and np.allclose(expected.scores, actual.scores, rtol=0, atol=1e-6)
        and np.allclose(expected.boxes, actual.boxes, rtol=1e-5, atol=1e-4)
        and np.array_equal(expected.sample, actual.sample, equal_nan=True)
    ):
        raise _make_mismatch_error('boxes', len(expected.scores), len(actual.scores))


def _compare_listings(expected: Listing, actual: Listing) -> None:
    if not (
        np.array_equal(expected.pairs, actual.pairs)
        and np.array_equal(expected.rows, actual.rows, equal_nan=True)
    ):
        raise _make_mismatch_error('candidates', len(expected.pairs), len(actual.pairs))


def _make_mismatch_error(noun: str, expected_count: int, actual_count: int) -> BackendError:
    return BackendError(
        f'CUDA disagrees with the CPU on a simulated frame: its {actual_count} {noun} differ from '
        f'the {expected_count} expected'
    )
