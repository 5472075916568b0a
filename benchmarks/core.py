"""Whole frames through `Postprocessor`, for every preset, on one core."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks import frames, simulated_frames
from benchmarks.contest import Rival, contest, read_once, tuned_numpy, with_goals
from benchmarks.options import Options
from benchmarks.peers import camera, lidar, upstream
from benchmarks.peers.operators import as_rows
from benchmarks.peers.toolkit import Found, Job
from benchmarks.table import Goal, Row, faster, near_floor, under
from detpost_ros.core import Postprocessor, load_settings
from detpost_ros.core.config import presets

EVALUATION = {
    'camera': {'score_threshold': 0.001, 'multi_label': True},
    'lidar': {'score_threshold': 0.05, 'nms_threshold': 0.5},
}
# These meet every kind of frame. The others meet real or usual frames, and the worst.
MAIN_PRESETS = (
    'pointpillars_kitti',
    'pointpillars_nuscenes_multihead',
    'retinanet_torchvision',
    'yolov8',
)


@dataclass(frozen=True)
class Case:
    preset: str
    kind: str = 'real'
    dtype: str = 'float32'
    evaluation: bool = False

    def name(self, options: Options) -> str:
        kind = frames.available_kind(self.preset, self.kind, options)
        source = kind if kind.startswith('real') else f'simulated, {kind}'.removesuffix(', usual')
        parts = [f'`{self.preset}`', source]
        parts += [self.dtype] * (self.dtype != 'float32') + ['evaluation'] * self.evaluation
        return ', '.join(parts)


def cases(preset: str) -> Iterator[Case]:
    """Cases that share frames follow one another, so that the frames are made once."""
    yield Case(preset)
    if preset in ('pointpillars_kitti', 'yolov3', 'yolov5', 'yolov5_raw', 'yolov8', 'yolox'):
        yield Case(preset, evaluation=True)
    if preset in ('pointpillars_kitti', 'retinanet_torchvision', 'yolov5_raw'):
        yield from (Case(preset, dtype=dtype) for dtype in ('float16', 'int8'))
    if preset in ('centerpoint_nuscenes', 'yolov8'):
        yield Case(preset, dtype='float16')
    if preset == 'pointpillars_kitti':
        yield from (Case(preset, 'real 124 x 108', dtype) for dtype in ('float32', 'int8'))
    if preset in MAIN_PRESETS:
        yield from (Case(preset, kind) for kind in ('empty', 'crowded'))
    if preset in frames.TEN_TIMES:
        yield Case(preset, '10x size')
    yield Case(preset, 'every anchor')


def rows(options: Options) -> Iterator[Row]:
    own = [preset for preset in presets() if hasattr(simulated_frames, preset)]  # see also formats
    named = {case.name(options): case for preset in own for case in cases(preset)}
    for what, case in named.items():
        if options.wants(what):
            yield _measure(case, what, options)


def detection_rows(found: Any) -> np.ndarray:
    return as_rows(found.labels, found.scores, found.boxes)


def peer_rows(found: Found) -> np.ndarray:
    boxes, scores, labels = found
    return as_rows(labels, scores, boxes)


def _measure(case: Case, what: str, options: Options) -> Row:
    given = frames.load(case.preset, case.kind, case.dtype, options)
    settings = load_settings(case.preset, backend='cpu', **given.overrides)
    if case.evaluation:
        settings = settings.changed(EVALUATION[settings.sensor])
    is_worst = case.kind == 'every anchor'

    # On the worst frames peers take up to seconds, so only the main presets race them there.
    peers = (
        _peers(case.preset, settings, given) if case.preset in MAIN_PRESETS or not is_worst else []
    )
    read = {id(f): f if is_worst else frames.score_tensors(case.preset, f) for f in given.tensors}
    ours = Rival('ours', Postprocessor(settings), answer=detection_rows)
    row = contest(what, ours, peers, given.tensors, options, lambda f: read_once(read[id(f)]))
    return with_goals(row, *_goals(case, settings.sensor, row))


def _peers(preset: str, settings: Any, given: frames.Frames) -> list[Rival]:
    is_lidar = settings.sensor == 'lidar'
    peer = getattr(lidar if is_lidar else camera, preset)
    in_numpy = tuned_numpy(
        lambda kit: functools.partial(peer, Job(kit, settings, given.scales)),
        given.tensors,
        peer_rows,
        rotated=is_lidar,
    )
    return [*in_numpy, *upstream.rivals(preset, settings, given.tensors[0][0].dtype)]


def _goals(case: Case, sensor: str, row: Row) -> Iterator[Goal]:
    assert row.floor is not None
    if row.peers:
        yield faster(3 if sensor == 'lidar' else 2, min(row.peers.values()))
    for name, median in row.peers.items():
        if not name.startswith('NumPy'):
            yield faster(3, median, 'upstream')
    if case.kind == 'every anchor':
        has_budget = case.preset.startswith(('pointpillars_kitti', 'yolo'))
        yield under(5) if has_budget else near_floor(10, row.floor)
    elif not case.evaluation:
        yield near_floor(1.5, row.floor, plus_ms=0.02)
