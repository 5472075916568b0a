"""Outputs that are a YOLO's maps from before its decoding."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .draft import Draft
from .network import Network, Size, Tensor, grid_at, take_tensors

_BOX_CHANNELS = (64, 68, 32, 4)  # of 16, 17 and 8 bins, and of plain distances
_ANCHORS = {
    'yolov5': (10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326),
    'yolov7': (12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401),
}

Level = list[tuple[Tensor, int]]  # each map, with its channels


def describe(draft: Draft, network: Network, size: Size) -> None:
    levels = _levels(network, size)
    draft.values['strides'] = list(levels)
    if {*map(len, levels.values())} == {1}:
        _describe_joined(draft, [level[0] for level in levels.values()])
        return
    pairs = [_box_and_classes(draft, level) for level in levels.values()]
    draft.start('yolov8_raw', 'a box map and a class map for each stride')
    take_tensors(draft, [tensor for pair in pairs for tensor, _ in pair])
    scores, classes = pairs[0][1]
    draft.name_classes(classes)
    _take_logits(draft, scores)


def _levels(network: Network, size: Size) -> dict[int, Level]:
    """Group the maps by stride, finest first."""
    tensors = network.frame()
    found: dict[int, Level] = {}
    for is_last in network.is_channels_last, not network.is_channels_last:
        places = [_stride_and_channels(tensor.shape, size, is_last) for tensor in tensors]
        if all(places) and not found:
            for tensor, (stride, channels) in zip(tensors, filter(None, places)):
                found.setdefault(stride, []).append((tensor, channels))
    if len({*map(len, found.values())}) != 1 or len(found[min(found)]) > 3:
        raise ValueError(
            f'its outputs, {network}, are not one to three maps for each stride of an input '
            f'{size[0]} high and {size[1]} wide; see docs/presets.md'
        )
    return dict(sorted(found.items()))


def _stride_and_channels(shape: Sequence[int], size: Size, is_last: bool) -> tuple[int, int] | None:
    if len(shape) == 4:  # anchors, rows, columns, channels
        grid, channels = shape[1:3], shape[0] * shape[3]
    else:
        grid, channels = (shape[:-1], shape[-1]) if is_last else (shape[1:], shape[0])
    strides = (stride for stride in (2, 4, 8, 16, 32, 64, 128) if grid_at(stride, size) == grid)
    return next(((stride, channels) for stride in strides), None)


def _box_and_classes(draft: Draft, level: Level) -> Level:
    first, second = level[:2]  # a third is Rockchip's sum of the scores
    for is_box in (
        lambda tensor, channels: channels in _BOX_CHANNELS,
        lambda tensor, channels: channels % 4 == 0,
        lambda tensor, channels: tensor.highest > 1.05,
        lambda tensor, channels: bool(re.search('box|reg|cv2', tensor.name)),
    ):
        if is_box(*first) != is_box(*second):
            return [first, second] if is_box(*first) else [second, first]
    readings = {
        'boxes-first': f'{first[0].name} holds boxes, and {second[0].name} classes',
        'classes-first': 'the other way round',
    }
    is_first = draft.choose('either map of a stride can be the boxes', readings) == 'boxes-first'
    return [first, second] if is_first else [second, first]


def _describe_joined(draft: Draft, maps: Level) -> None:
    (first, channels), readings = maps[0], {}
    if channels % 3 == 0 and channels > 15:
        classes = channels // 3 - 5
        readings['yolov5'] = f'YOLOv5 with {classes} classes; for Darknet, give the .cfg instead'
        readings['yolov7'] = 'the same, with the anchors of YOLOv7'
    if len(first.shape) == 3 and channels > 64:
        readings['yolov8'] = f'YOLOv8 or 11 with {channels - 64} classes after the boxes'
    if len(first.shape) == 3 and channels > 5:
        readings['yolox'] = f'YOLOX with {channels - 5} classes'
    if not readings:
        raise ValueError(f'{first} is no known map; see docs/presets.md')
    reading = draft.choose(f'{first} does not show its family', readings)
    take_tensors(draft, [tensor for tensor, _ in maps])
    if reading == 'yolox':
        draft.start('yolox', "YOLOX's maps")
        draft.name_classes(channels - 5)
        return
    if reading == 'yolov8':
        draft.start('yolov8_raw', "YOLOv8's joined maps")
        draft.name_classes(channels - 64)
    else:
        draft.start('yolov5_raw', f'the raw heads of {reading}')
        draft.name_classes(channels // 3 - 5)
        draft.assume(
            'anchors', 'those of the stock model; training can change them', _ANCHORS[reading]
        )
    _take_logits(draft, first)


def _take_logits(draft: Draft, scores: Tensor) -> None:
    is_bounded = scores.highest <= 1.05 and (scores.follows_sigmoid or scores.zero_point <= 0)
    if is_bounded:
        draft.values['logits'] = False
    else:
        draft.assume('logits', f'the file shows no sigmoid before {scores.name}')
