"""The CUDA back end on a real GPU. Needs CuPy, Numba, PyYAML and, for the peer, torchvision.

A frame's time runs from the call to its detections on the host, so it includes the wait.
"""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks import frames, simulated
from benchmarks.contest import Rival, contest, with_goals
from benchmarks.core import MAIN_PRESETS, Case, detection_rows
from benchmarks.gpu_device import Device
from benchmarks.options import Options, remark
from benchmarks.peers import optional, pytorch
from benchmarks.peers.upstream import visible_rows
from benchmarks.table import Goal, Row, faster, under
from benchmarks.timing import Timing
from detpost_ros.core import Postprocessor, load_settings, ops
from detpost_ros.core.backends.selection import move_to_host

H100_BUDGET_MS = {'pointpillars_kitti': 0.1, 'yolov8': 0.1}
BATCH_SIZE = 6
FRAME_PERIOD = 0.04  # seconds
NMS_BOX_COUNTS = (100, 1000, 10_000, 100_000)


def rows(options: Options) -> Iterator[Row]:
    device = Device()
    if not device.has_torch:
        remark('Peer absent: PyTorch with CUDA and torchvision')
    for preset, kind in itertools.product(MAIN_PRESETS, ('real', 'crowded', 'every anchor')):
        yield from _FrameBenchmark(Case(preset, kind), device, options).measure_rows()
    yield from _FrameBenchmark(Case('centerpoint_nuscenes'), device, options).measure_rows()
    for box_count, cluster_size in itertools.product(NMS_BOX_COUNTS, (10, 1)):
        arrangement = 'boxes in clusters' if cluster_size > 1 else 'scattered boxes'
        if options.wants(name := f'`nms`, {box_count:,} {arrangement}'):
            yield _measure_nms(name, box_count, cluster_size, device, options)


class _FrameBenchmark:
    """The rows of one preset and kind of frame."""

    def __init__(self, case: Case, device: Device, options: Options) -> None:
        self._case, self._device, self._options = case, device, options
        # The PyTorch peers do not apply every cap, so they do not get the worst frame.
        self._has_peer = (
            device.has_torch and case.preset in MAIN_PRESETS and case.kind != 'every anchor'
        )

    def measure_rows(self) -> Iterator[Row]:
        case, measures = self._case, {'CuPy tensors': self._measure_cupy}
        if self._device.has_torch:
            measures['PyTorch tensors'] = self._measure_torch
        if case.kind == 'real':
            measures['added behind a running network'] = self._measure_behind_network
            measures['40 ms apart'] = self._measure_at_frame_rate
            measures['host tensors, uploaded'] = self._measure_upload
        if case.preset == 'yolov8' and case.kind != 'every anchor':
            measures[f'a batch of {BATCH_SIZE}'] = self._measure_batch
        for label, measure in measures.items():
            if self._options.wants(name := f'{case.name(self._options)}: {label}'):
                yield measure(name)
        if self._options.wants(name := f'{case.name(self._options)}: kernel'):
            frame = self._device.upload_to_cupy(self._frames.tensors[0])
            times = self._device.time_kernels(lambda: functools.partial(self._build_post(), frame))
            yield from (Row(f'{name} `{kernel}`', median) for kernel, median in times.items())

    @functools.cached_property
    def _frames(self) -> frames.Frames:
        return frames.load(self._case.preset, self._case.kind, self._case.dtype, self._options)

    @functools.cached_property
    def _ours(self) -> Rival:
        return Rival('ours', self._build_post(), self._device.upload_to_cupy, detection_rows)

    def _build_post(self, backend: str = 'cuda') -> Postprocessor:
        overrides = self._frames.overrides
        return Postprocessor.from_config(self._case.preset, backend=backend, **overrides)

    def _build_torch_peers(self) -> list[Rival]:
        if not self._has_peer:
            return []
        settings = load_settings(self._case.preset)
        is_camera = settings.sensor == 'camera'
        peer = Rival(
            'PyTorch' if is_camera else 'PyTorch with axis-aligned NMS',
            getattr(pytorch, self._case.preset)(settings, 'cuda'),
            self._device.upload_to_torch,
            (lambda result: visible_rows(settings, *result)) if is_camera else None,
        )
        return [peer]

    def _add_goals(self, row: Row, has_budget: bool = False) -> Row:
        goals: list[Goal] = [
            faster(5, median, 'PyTorch') for name, median in row.peers.items() if 'PyTorch' in name
        ]
        budget = H100_BUDGET_MS.get(self._case.preset)
        if has_budget and budget and self._case.kind == 'real':
            goals.append(under(budget))
        return with_goals(row, *goals)

    def _measure_cupy(self, name: str) -> Row:
        download = dataclasses.replace(
            self._ours, name='a download and our CPU back end', call=self._build_post('cpu')
        )
        peers = [*self._build_torch_peers(), download]
        row = contest(name, self._ours, peers, self._frames.tensors, self._options)
        return self._add_goals(row, has_budget=True)

    def _measure_torch(self, name: str) -> Row:
        ours = dataclasses.replace(self._ours, prepare=self._device.upload_to_torch)
        row = contest(name, ours, self._build_torch_peers(), self._frames.tensors, self._options)
        return self._add_goals(row, has_budget=True)

    def _measure_upload(self, name: str) -> Row:
        ours = Rival('ours', self._ours.call, answer=detection_rows)
        cpu = Rival('our CPU back end', self._build_post('cpu'), answer=detection_rows)
        return contest(name, ours, [cpu], self._frames.tensors, self._options)

    def _measure_batch(self, name: str) -> Row:
        images, post = self._frames.tensors, self._build_post()
        batches = [
            [np.concatenate([images[(first + i) % len(images)][0] for i in range(BATCH_SIZE)])]
            for first in range(len(images))
        ]

        def join_rows(results: Sequence[Any]) -> np.ndarray:
            return np.concatenate([*map(detection_rows, results)])

        upload = self._device.upload_to_cupy
        peers = [Rival('our loop', lambda batch: [*map(post, batch[0])], upload, join_rows)]
        if self._has_peer:
            peers.append(
                Rival(
                    'PyTorch in one batch',
                    pytorch.build_yolov8_batch(post.settings),
                    self._device.upload_to_torch,
                    lambda results: np.concatenate(
                        [visible_rows(post.settings, *result) for result in results]
                    ),
                )
            )
        ours = Rival('ours', post.process_batch, upload, join_rows)
        return self._add_goals(contest(name, ours, peers, batches, self._options))

    def _measure_behind_network(self, name: str) -> Row:
        device = self._device
        network = Rival('network', lambda _: device.synchronize_stream(), lambda _: None)
        rivals = [self._ours, *self._build_torch_peers(), network]
        samples = self._time_after(device.start_network, rivals, 200, includes_prelude=True)
        baseline = float(np.median(samples.pop(network.name)))
        return self._build_row(name, {key: times - baseline for key, times in samples.items()})

    def _measure_at_frame_rate(self, name: str) -> Row:
        rivals = [self._ours, *self._build_torch_peers()]
        samples = self._time_after(lambda: time.sleep(FRAME_PERIOD), rivals, 30)
        return self._build_row(name, samples)

    def _time_after(
        self,
        prelude: Callable[[], None],
        rivals: Sequence[Rival],
        sample_count: int,
        includes_prelude: bool = False,
    ) -> dict[str, np.ndarray]:
        """Return each rival's seconds for calls that follow `prelude`. The rivals take turns."""
        sample_count = max(round(sample_count * self._options.seconds / Options.seconds), 1)
        inputs = [[*map(rival.prepare, self._frames.tensors)] for rival in rivals]
        samples: dict[str, list[float]] = {rival.name: [] for rival in rivals}
        for index in range(1 + sample_count):
            for rival, prepared in zip(rivals, inputs):
                start = time.perf_counter()
                prelude()
                start = start if includes_prelude else time.perf_counter()
                rival.call(prepared[index % len(prepared)])
                samples[rival.name].append(time.perf_counter() - start)
        return {name: np.array(times[1:]) for name, times in samples.items()}

    def _build_row(self, name: str, samples: dict[str, np.ndarray]) -> Row:
        timings = {rival: Timing.of(times.tolist()) for rival, times in samples.items()}
        ours = timings.pop('ours')
        peers = {rival: timing.median for rival, timing in timings.items()}
        return self._add_goals(Row(name, ours.median, ours.p99, peers))


def _measure_nms(
    name: str, box_count: int, cluster_size: int, device: Device, options: Options
) -> Row:
    inputs = [
        (
            simulated.upright_boxes(rng, box_count, cluster_size),
            simulated.distinct_scores(rng, [box_count]),
        )
        for rng in map(np.random.default_rng, range(options.seed, options.seed + 3))
    ]
    upload = device.upload_to_torch if device.has_torch else device.upload_to_cupy
    ours = Rival('ours', lambda pair: ops.nms(pair[0], pair[1], 0.5), upload, move_to_host)
    peers = []
    if device.has_torch:
        nms = optional('torchvision').ops.nms
        peers.append(Rival('torchvision', lambda pair: nms(*pair, 0.5), upload, move_to_host))
    row = contest(name, ours, peers, inputs, options)
    return with_goals(row, *(faster(2, median, 'torchvision') for median in row.peers.values()))
