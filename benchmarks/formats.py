"""The further export formats on one core, mostly as real frames laid out again."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks import frames
from benchmarks.contest import Rival, contest, read_once, tuned_numpy, with_goals
from benchmarks.core import detection_rows, peer_rows
from benchmarks.options import Options
from benchmarks.peers import camera, formats
from benchmarks.peers.toolkit import Found, Job, Scale, corners, sigmoid
from benchmarks.real_frames import ROTATION, RealSet
from benchmarks.simulated import channels_first, class_logits, noise
from benchmarks.simulated_frames import Frame
from benchmarks.table import Goal, Row
from detpost_ros.core import BoxFormat, Postprocessor, load_settings

MAPS = RealSet('coco_yolov8n_maps', tuple(f'{p}{s}' for s in (8, 16, 32) for p in ('box', 'cls')))
PROBABILITY, BIN = Scale(1 / 255, -128), Scale(0.15)


@dataclass(frozen=True)
class Case:
    preset: str
    form: str
    source: str  # the preset whose frames `convert` takes
    peer: Callable[[Job, Frame], Found]
    scores: Callable[[Frame], Frame]  # the parts of a frame that hold them
    convert: Callable[[Frame], Frame] = list
    settings: dict[str, Any] = field(default_factory=dict)
    scales: tuple[Scale, ...] = ()


def _stored(values: np.ndarray, scale: Scale) -> np.ndarray:
    return np.round(values / scale.step + scale.zero).clip(-128, 127).astype(np.int8)


def _tflite(frame: Frame) -> Frame:
    return [_stored(np.hstack([frame[0][:, :4] / 640, frame[0][:, 4:]]), PROBABILITY)]


def _extended(classes: int, extras: int, frame: Frame) -> Frame:
    more = noise(np.random.default_rng(0), (1, extras, frame[0].shape[2]), 0.1)
    return [np.hstack([frame[0][:, : 4 + classes], more])]


def _decoded_yolox(frame: Frame) -> Frame:
    rows = frame[0].copy()
    side = {3549: 416, 8400: 640}[rows.shape[1]]
    cells = camera.cells_and_strides((side, side))
    rows[..., :2] = (rows[..., :2] + cells[:, :2]) * cells[:, 2:]
    rows[..., 2:4] = np.exp(rows[..., 2:4]) * cells[:, 2:]
    return [rows]


def _rockchip(frame: Frame) -> Frame:
    return [
        _stored(sigmoid(tensor), PROBABILITY) if position % 2 else _stored(tensor, BIN)
        for position, tensor in enumerate(frame)
    ]


def _channels_last(frame: Frame) -> Frame:
    return [tensor.transpose(0, 2, 3, 1).copy() for tensor in frame]


def _box_scores(frame: Frame) -> Frame:
    rows = frame[0][0].T
    return [corners(rows[:, :2], rows[:, 2:4])[None].copy(), rows[None, :, 4:].copy()]


def _box_score_class(frame: Frame) -> Frame:
    boxes, scores = _box_scores(frame)
    return [boxes, scores.max(2), scores.argmax(2).astype(np.uint8)]


def _efficient_nms(frame: Frame) -> Frame:
    rows = frame[0][:, :100]
    count = np.array([[(rows[..., 4] > 0.25).sum()]], np.int32)
    return [count, rows[..., :4].copy(), rows[..., 4].copy(), rows[..., 5].astype(np.int32)]


def _rtdetr(frame: Frame) -> Frame:
    low, high, rest = np.split(frame[0], [2, 4], axis=2)
    return [np.concatenate([(low + high) / 1600, (high - low) / 800, rest], axis=2)]


def _mmdeploy(frame: Frame) -> Frame:
    heatmaps, offsets, heights, sizes, rotations, speeds = (frame[part::6] for part in range(6))
    sizes = [size[:, [1, 0, 2]] for size in sizes]
    boxes = [part for task in zip(offsets, heights, sizes, speeds) for part in task]
    return [np.hstack(heatmaps), np.hstack(boxes), np.hstack([-r[:, ::-1] for r in rotations])]


def _simulated_maps(rng: np.random.Generator) -> Frame:
    return [
        tensor
        for side in (80, 40, 20)
        for tensor in (
            noise(rng, (1, 64, side, side), 1),
            channels_first(class_logits(rng, (side, side, 1, 80), 7)),
        )
    ]


def _simulated_autoware(rng: np.random.Generator) -> Frame:
    maps = ((2, 0.5), (1, -1), (3, 1), (2, 0.7), (2, 0))
    heatmap = channels_first(class_logits(rng, (480, 480, 1, 5), 60))
    return [heatmap, *(noise(rng, (1, count, 480, 480), 0.2, mean) for count, mean in maps)]


def _classes(count: int) -> Callable[[Frame], Frame]:
    return lambda frame: [frame[0][:, 4 : 4 + count]]


def _each(start: int, step: int = 99) -> Callable[[Frame], Frame]:
    return lambda frame: frame[start::step]


def _before_nms(*columns: str) -> dict[str, Any]:
    named = {'tensor_names': columns, 'tensor_columns': columns}
    return named | {'row_kind': 'before_nms', 'nms_threshold': 0.7}


_V8, _RAW, _ROWS = 'yolov8', 'yolov8_raw', 'yolo_end2end'
_NPU = {'settings': {'logits': False}, 'scales': (BIN, PROBABILITY) * 3}
# fmt: off
CASES = (
    Case(_V8, 'int8, from 0 to 1', _V8, formats.yolov8, _classes(80), _tflite,
         {'box_units': 'normalised'}, (PROBABILITY,)),
    Case(_V8, 'transposed', _V8, formats.yolov8, list, lambda f: [f[0].transpose(0, 2, 1).copy()]),
    Case('yolov8_seg', 'simulated coefficients', _V8, formats.yolov8, _classes(80),
         functools.partial(_extended, 80, 32)),
    Case('yolov8_pose', 'simulated keypoints', _V8, formats.yolov8, _classes(1),
         functools.partial(_extended, 1, 51)),
    Case('yolov8_obb', 'simulated angles', _V8, formats.yolov8, _classes(15),
         functools.partial(_extended, 15, 1),
         {'input_size': [640, 640]}),
    Case('yolov5_raw', 'after the sigmoid', 'yolov5_raw', formats.activated_yolov5_raw, list,
         lambda f: [*map(sigmoid, f)], {'logits': False}),
    Case('yolox', 'decoded', 'yolox', camera.yolov5, list, _decoded_yolox, {'raw_boxes': False}),
    Case(_RAW, '', _RAW, formats.yolov8_raw, _each(1, 2)),
    Case(_RAW, 'channels last', _RAW, formats.yolov8_raw, _each(1, 2), _channels_last),
    Case(_RAW, 'int8', _RAW, formats.yolov8_raw, _each(1, 2), _rockchip, **_NPU),  # type: ignore[arg-type]
    Case(_RAW, 'int8, channels last', _RAW, formats.yolov8_raw, _each(1, 2),
         lambda f: _channels_last(_rockchip(f)), **_NPU),  # type: ignore[arg-type]
    Case('efficient_nms', '', _ROWS, formats.efficient_nms, _each(2), _efficient_nms),
    Case('efficient_nms', "as Qualcomm's", _V8, formats.box_score_class, _each(1),
         _box_score_class, _before_nms('box', 'score', 'class')),
    Case('efficient_nms', "as YOLO-NAS's", _V8, formats.box_scores, _each(1), _box_scores,
         _before_nms('box', 'scores')),
    Case('rtdetr', '', _ROWS, formats.rtdetr, list, _rtdetr),
    Case('centerpoint_mmdeploy', '', 'centerpoint_nuscenes', formats.centerpoint_mmdeploy,
         _each(0), _mmdeploy),
    Case('centerpoint_autoware', '', 'centerpoint_autoware', formats.centerpoint_autoware,
         _each(0)),
)
# fmt: on
_SIMULATED = {_RAW: _simulated_maps, 'centerpoint_autoware': _simulated_autoware}


def rows(options: Options) -> Iterator[Row]:
    for case in CASES:
        kind = 'real' if _is_real(case.source, options) else 'simulated'
        what = ', '.join(filter(None, (f'`{case.preset}`', case.form, kind)))
        if options.wants(what):
            yield _measure(case, what, options)


def _is_real(source: str, options: Options) -> bool:
    if source == _RAW:
        return bool(options.real_files(MAPS.folder))
    return frames.available_kind(source, 'real', options) == 'real'


def _source_frames(source: str, options: Options) -> tuple[list[Frame], dict[str, Any]]:
    if source not in _SIMULATED:
        given = frames.load(source, 'real', 'float32', options)
        return given.tensors, given.overrides
    if _is_real(source, options):
        return MAPS.load(options), {}
    seeds = range(options.seed, options.seed + ROTATION)
    return [_SIMULATED[source](np.random.default_rng(seed)) for seed in seeds], {}


def _measure(case: Case, what: str, options: Options) -> Row:
    sources, overrides = _source_frames(case.source, options)
    tensors = [case.convert(frame) for frame in sources]
    settings = load_settings(
        case.preset,
        backend='cpu',
        tensor_scales=[scale.step for scale in case.scales],
        tensor_zero_points=[scale.zero for scale in case.scales],
        **overrides | case.settings,
    )
    post, scales = Postprocessor(settings), case.scales or [Scale()] * len(tensors[0])
    peers = tuned_numpy(
        lambda kit: functools.partial(case.peer, Job(kit, settings, scales)),
        tensors,
        peer_rows,
        rotated=post.box_format is not BoxFormat.UPRIGHT_2D,
    )
    ours = Rival('ours', post, answer=detection_rows)
    read = {id(frame): case.scores(frame) for frame in tensors}
    row = contest(what, ours, list(peers), tensors, options, lambda f: read_once(read[id(f)]))
    assert row.floor is not None
    limit = max(min(row.peers.values(), default=0) / 2, 1.5 * row.floor)
    return with_goals(row, Goal('2x best peer, or ≤ 1.5 floors', limit))
