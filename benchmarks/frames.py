"""The frames that a row rotates through, with the settings that fit them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks import simulated_frames
from benchmarks.options import Options
from benchmarks.peers.toolkit import Scale
from benchmarks.real_frames import ROTATION, SETS
from benchmarks.simulated import EVERY_ANCHOR
from benchmarks.simulated_frames import Frame
from detpost_ros.core import load_settings

OBJECTS = {'empty': 0, 'usual': 20, 'crowded': 200, 'every anchor': EVERY_ANCHOR, '10x size': 200}
ROTATION_BYTES = 200e6
# Three times each side and a little more, in whole cells.
TEN_TIMES: dict[str, dict[str, Any]] = {
    'yolov8': {'input_size': [2048, 2048]},
    'yolov5_raw': {'input_size': [2048, 2048]},
    'pointpillars_kitti': {'point_cloud_range': [0, -125.44, -3, 220.16, 125.44, 1]},
    'centerpoint_nuscenes': {
        'point_cloud_range': [-163.2, -163.2, -5, 163.2, 163.2, 3],
        'center_range': [-170, -170, -10, 170, 170, 10],
    },
}


@dataclass(frozen=True)
class Frames:
    tensors: list[Frame]
    scales: list[Scale]
    overrides: dict[str, Any]


def available_kind(preset: str, kind: str, options: Options) -> str:
    """`kind`, or 'usual' in place of real frames that this machine lacks."""
    real = SETS.get((preset, kind))
    is_there = kind in OBJECTS or (real and options.real_files(real.folder, real.pattern))
    return kind if is_there else 'usual'


def load(preset: str, kind: str, dtype: str, options: Options) -> Frames:
    frames = _in_float32(preset, available_kind(preset, kind, options), options)
    if dtype == 'int8':
        return _quantised(frames)
    if dtype == 'float16':
        halves = [[tensor.astype(dtype) for tensor in frame] for frame in frames.tensors]
        return Frames(halves, frames.scales, frames.overrides)
    return frames


@functools.lru_cache(maxsize=1)
def _in_float32(preset: str, kind: str, options: Options) -> Frames:
    if real := SETS.get((preset, kind)):
        tensors, overrides = real.load(options), real.overrides
    else:
        overrides = TEN_TIMES[preset] if kind == '10x size' else {}
        settings, simulate = load_settings(preset, **overrides), getattr(simulated_frames, preset)
        tensors = []
        while len(tensors) < 3 or (len(tensors) < ROTATION and _size(tensors) < ROTATION_BYTES):
            rng = np.random.default_rng(options.seed + len(tensors))
            tensors.append(simulate(rng, settings, OBJECTS[kind]))
    return Frames(tensors, [Scale()] * len(tensors[0]), overrides)


def _size(frames: list[Frame]) -> int:
    return sum(tensor.nbytes for frame in frames for tensor in frame)


def _quantised(frames: Frames) -> Frames:
    steps = [max(float(np.abs(t).max()) for t in same) / 127 for same in zip(*frames.tensors)]
    tensors = [
        [np.round(tensor / step).astype(np.int8) for tensor, step in zip(frame, steps)]
        for frame in frames.tensors
    ]
    return Frames(tensors, list(map(Scale, steps)), {**frames.overrides, 'tensor_scales': steps})


def score_tensors(preset: str, frame: Frame) -> Frame:
    """The parts of a frame that hold scores; whole tensors, where box values lie among them."""
    if preset == 'yolov8':
        return [frame[0][:, 4:]]
    if preset == 'pointpillars_tao':
        return [frame[0][:, : max(frame[1].item(), 1)]]
    if preset.startswith('yolo'):
        return frame
    if preset == 'pointpillars_nuscenes_multihead':
        return frame[:-1]
    tensors_a_level = {'pointpillars': 3, 'centerpoint': 6, 'retinanet': 2, 'fpn': 2}
    return frame[:: tensors_a_level[preset.split('_')[0]]]
