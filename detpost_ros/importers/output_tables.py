"""Outputs that are tables of decoded boxes, in one tensor or several."""

from __future__ import annotations

import re
from typing import Any

from detpost_ros.core.heads.box_table import MOST_FINAL_ROWS

from .draft import Draft
from .network import Network, Size, Tensor, strides_for, take_tensors

_BEFORE_NMS = {'row_kind': 'before_nms', 'nms_threshold': 0.7}
_DETR = {'box_order': 'xyxy', 'box_units': 'pixels'}
# By reading: the preset, the model in words, and its settings.
ROWS: dict[str, tuple[str, str, dict[str, Any]]] = {
    'end2end': (
        'yolo_end2end',
        'corners, a score and a class, after NMS or from YOLO26 or v10',
        {},
    ),
    'rtdetr': ('rtdetr', "Ultralytics' RT-DETR: centres and sizes from 0 to 1", {}),
    'deepstream': ('yolo_end2end', 'corners, a score and a class, before NMS', _BEFORE_NMS),
    'yolov7-end2end': (
        'yolo_end2end',
        "YOLOv7's rows after NMS",
        {'tensor_columns': ['unused+box+class+score']},
    ),
}
# TFLite's detection operator, from TensorFlow 1 and 2, gives a box, a class, a score and a count.
_TFLITE_NAMES = (
    [f'TFLite_Detection_PostProcess{end}' for end in ('', ':1', ':2', ':3')],
    [f'StatefulPartitionedCall:{number}' for number in (3, 2, 1, 0)],
)
_TENSORFLOW = {'box_order': 'yxyx', 'box_units': 'normalised', 'resize': 'stretch'}


def row_readings(rows: int, has_a_row_a_cell: bool) -> dict[str, str]:
    """Return what a lone table of six columns can be."""
    readings = ['end2end', 'rtdetr'] * (rows <= MOST_FINAL_ROWS)
    readings += ['deepstream'] * (has_a_row_a_cell or not 0 < rows <= MOST_FINAL_ROWS)
    return {reading: ROWS[reading][1] for reading in readings}


def describe_rows(draft: Draft, reading: str) -> None:
    preset, model, values = ROWS[reading]
    draft.start(preset, model, **{'tensor_columns': ['box+score+class'], **values})
    draft.name_classes(None)


def describe(draft: Draft, network: Network, size: Size) -> None:
    tensors = network.frame()
    by_name = {tensor.name: tensor for tensor in tensors}
    for names in _TFLITE_NAMES:
        if by_name.keys() == {*names} and by_name[names[0]].shape[-1:] in ((), (4,)):
            columns = ['box', 'class', 'score', 'count']
            draft.start(
                'efficient_nms', "TFLite's detections", tensor_columns=columns, **_TENSORFLOW
            )
            take_tensors(draft, [by_name[name] for name in names])
            draft.name_classes(None)
            return

    parts = _parts(draft, network)
    boxes, scores = parts.get('box') or parts['box+score'], parts.get('scores')
    rows = boxes.shape[0]
    take_tensors(draft, list(parts.values()))
    draft.values['tensor_columns'] = list(parts)
    draft.name_classes(_classes_in(scores, rows) if scores else None)
    if any(tensor.name == 'orig_target_sizes' for tensor in network.inputs):
        _describe_sized_detr(draft)
    elif scores and re.search('logit|label', scores.name):
        if scores.name != 'labels':  # RF-DETR's name for them
            readings = {'sigmoid-detr': 'a DETR with a sigmoid; for a softmax, see docs/presets.md'}
            draft.choose(f'{scores} does not say how it becomes scores', readings)
        draft.start('rtdetr', "a DETR's logits", logits=True, multi_label=True, score_threshold=0.5)
    elif 'count' in parts or not (scores or rows > MOST_FINAL_ROWS or strides_for(rows, size)):
        draft.start('efficient_nms', 'boxes after NMS')
        if 'box+score' in parts:
            draft.assume('resize', "as in MMDetection's pipelines", 'letterbox_corner_rounded')
        _take_form(draft, network)
    else:
        draft.start('efficient_nms', 'boxes before NMS', **_BEFORE_NMS)
        _take_form(draft, network)


def _classes_in(scores: Tensor, rows: int) -> int | None:
    first, second = (*scores.shape, 1)[:2]
    return (first if second == rows != first else second) or None


def _parts(draft: Draft, network: Network) -> dict[str, Tensor]:
    """Return the outputs by what they hold, in the network's order."""
    tensors = network.frame()
    columns = [_columns_of(tensor) for tensor in tensors]
    unnamed = [tensor for tensor, held in zip(tensors, columns) if held == 'either']
    guesses = [held for held in ('score', 'class') if held not in columns]
    if len(unnamed) == 2:
        readings = {f'{held}-first': f'{unnamed[0].name} is the {held}' for held in guesses}
        if draft.choose('it does not name its scores and classes', readings) == 'class-first':
            guesses.reverse()
    elif 'box+score' in columns:
        guesses = ['class']
    columns = [guesses.pop(0) if held == 'either' and guesses else held for held in columns]
    if not {'class', 'scores'} & {*columns}:  # the scores of a model with one class
        columns = ['scores' if held == 'score' else held for held in columns]
    known = sorted('+'.join(held for held in columns if held not in ('', 'count')).split('+'))
    if known not in (['box', 'scores'], ['box', 'class', 'score']):
        raise ValueError(f'its outputs, {network}, are no known form; see docs/presets.md')
    return {held: tensor for held, tensor in zip(columns, tensors) if held}


def _columns_of(tensor: Tensor) -> str:
    name, shape = tensor.name.lower(), tensor.shape
    if shape in ((), (1,)) and (re.search('num|count', name) or tensor.dtype.kind == 'i'):
        return 'count'
    is_score, is_class = re.search('score|conf|prob', name), re.search('class|cls|label', name)
    if len(shape) > 2:  # masks or keypoints
        return ''
    if len(shape) == 2 and not (is_score or is_class or 'logit' in name or shape[1] == 1):
        return {4: 'box', 5: 'box+score'}.get(shape[1], 'scores')
    if len(shape) == 2 and shape[1] != 1:
        return 'scores'
    if is_score:
        return 'score'
    return 'class' if is_class or (tensor.dtype.kind in 'iu' and not tensor.scale) else 'either'


def _describe_sized_detr(draft: Draft) -> None:
    readings = {
        'image-size': "you give it the source image's size, as RT-DETR and Isaac ROS do",
        'input-size': "you give it the input's size, as D-FINE does",
    }
    draft.start('rtdetr', 'a DETR that scales its own boxes', score_threshold=0.5, **_DETR)
    doubt = 'its boxes are in the units of its input orig_target_sizes'
    if 'box_units' not in draft.stated and draft.choose(doubt, readings) == 'image-size':
        draft.values['box_units'] = 'image_pixels'
    else:
        draft.assume('resize', "as in D-FINE's demo", 'letterbox')


def _take_form(draft: Draft, network: Network) -> None:
    readings = {
        'corners': "x1, y1, x2, y2 in the input's pixels, as YOLO models give",
        'tensorflow': 'y1, x1, y2, x2 from 0 to 1',
    }
    doubt = 'its input has channels last, and its boxes do not say their form'
    if not network.is_channels_last or draft.choose(doubt, readings) == 'corners':
        draft.assume('box_order', 'corners with x first, in pixels, as is usual')
    else:
        draft.values |= _TENSORFLOW
