"""Ultralytics' metadata, from a `metadata.yaml` or from within an exported model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detpost_ros.core import schema
from detpost_ros.core.camera import CameraSettings
from detpost_ros.core.texts import in_label_order, is_true, read_yaml

from .draft import Draft
from .network import Network, Size, Tensor, strides_for, take_tensors

Metadata = Mapping[str, Any]

_PRESETS = {'detect': 'yolov8', 'segment': 'yolov8_seg', 'pose': 'yolov8_pose', 'obb': 'yolov8_obb'}
_COEFFICIENTS = 32
_IN_PIXELS = ('ncnn', 'openvino', 'paddle', 'executorch')  # as in the name of the export's folder


def read(draft: Draft, path: Path) -> None:
    metadata = read_yaml(path)
    if 'hailo_arch' in metadata:
        _describe_hailo(draft, metadata)
        return
    draft.box_units = _units_in(path.resolve().parent, metadata)
    describe(draft, metadata, None)


def _units_in(folder: Path, metadata: Metadata) -> str | None:
    """Tell the export's format by the files beside its metadata, or by the arguments it took."""
    arguments = set(_arguments(metadata))
    if folder.name.endswith('_rknn_model') or any(folder.glob('*.rknn')):
        return rknn_units(metadata, is_rknn=True)
    if any(folder.glob('*.tflite')):
        return 'normalised'
    if folder.name.endswith(tuple(f'_{name}_model' for name in _IN_PIXELS)):
        return 'pixels'
    if folder.name.endswith(('_saved_model', '_web_model')):
        return None
    # TensorFlow's formats take no `dynamic`, and take more than these three.
    is_plain = 'dynamic' in arguments or set() < arguments <= {'batch', 'half', 'quantize'}
    return rknn_units(metadata) or ('pixels' if is_plain else None)


def rknn_units(metadata: Metadata, *, is_rknn: bool = False) -> str | None:
    arguments = _arguments(metadata)
    if not (is_rknn or str(arguments.get('name')).startswith(('rk', 'rv'))):
        return None
    is_normalised = str(arguments.get('quantize')) == '8' and not has_rows(metadata)
    return 'normalised' if is_normalised else 'pixels'


def _arguments(metadata: Metadata) -> Metadata:
    return metadata.get('args') or {}


def _is_rtdetr(metadata: Metadata) -> bool:
    if 'head' in metadata:
        return metadata['head'] == 'RTDETRDecoder'
    return 'rtdetr' in str(metadata.get('description')).lower().split(' model')[0]


def has_rows(metadata: Metadata) -> bool:
    return is_true(metadata.get('end2end')) or is_true(_arguments(metadata).get('nms'))


def names_in(metadata: Metadata) -> list[str] | None:
    names = metadata.get('names')
    return in_label_order(names) if isinstance(names, (list, dict)) else None


def size_of(draft: Draft, metadata: Metadata) -> Size | None:
    """Return the input's size as the user states it, else as the metadata does."""
    size = draft.stated.get('input_size') or metadata.get('imgsz')
    if not size:
        return None
    sides = [size, size] if isinstance(size, (int, str)) else size
    return schema.checked(schema.declared(CameraSettings)['input_size'], 'input_size', sides)


def describe(draft: Draft, metadata: Metadata, network: Network | None) -> None:
    """Describe an export. The network's shapes, where known, decide."""
    task, classes = _task_and_classes(draft, metadata)
    size = (network and network.input_size) or size_of(draft, metadata)
    if not size:
        raise ValueError('it has no imgsz')
    draft.values['input_size'] = size
    if network and not network.input_size:
        draft.assume('input_size', 'the model takes any size, and was exported at this one')
    output = None
    if network:
        output = min(network.frame(), key=lambda tensor: len(tensor.shape))
        take_tensors(draft, [output])
    shape = output.shape if output and len(output.shape) == 2 else (0, 0)
    if _is_rtdetr(metadata):
        _describe_rtdetr(draft, metadata, shape[1], classes)
        return

    draft.take_units('it does not say which format it was exported to')
    extras = _extra_channels(task, metadata, network)
    draft.values['extra_channels'] = extras
    if _gives_rows(draft, metadata, shape, size, 6 + extras + (task == 'obb')):
        draft.start('yolo_end2end', f"Ultralytics' {task} export, with final rows")
        if task == 'obb':
            draft.values |= {'tensor_columns': ['box+score+class+angle'], 'box_order': 'cxcywh'}
    else:
        draft.start(_PRESETS[task], f"Ultralytics' {task} export")
        cells = shape[0] if shape[1] == 4 + classes + extras + (task == 'obb') else shape[1]
        _take_strides(draft, metadata, strides_for(cells, size))


def _task_and_classes(draft: Draft, metadata: Metadata) -> tuple[str, int]:
    task, names = metadata.get('task', 'detect'), names_in(metadata)
    if task not in _PRESETS:
        raise ValueError(f'the model is for the task {task}, which gives no boxes')
    if not names:
        raise ValueError('it has no names')
    draft.name_classes(len(names), names)
    return task, len(names)


def _extra_channels(task: str, metadata: Metadata, network: Network | None) -> int:
    if task == 'pose':
        return math.prod(map(int, metadata['kpt_shape']))
    if task != 'segment':
        return 0
    maps = [tensor for tensor in network.frame() if len(tensor.shape) == 3] if network else []
    return (maps and network and prototypes_in(maps[0], network)) or _COEFFICIENTS


def prototypes_in(maps: Tensor, network: Network) -> int:
    return maps.shape[-1 if network.is_channels_last else 0]


def _gives_rows(
    draft: Draft, metadata: Metadata, shape: tuple[int, ...], size: Size, width: int
) -> bool:
    if has_rows(metadata) or 'end2end' in metadata:
        return has_rows(metadata)
    # Older versions do not say.
    if all(shape):
        return shape[1] == width and not strides_for(shape[0], size)
    if not any(name in str(metadata.get('description')) for name in ('YOLOv10', 'YOLO26')):
        return False
    readings = {'end2end': f'rows [1, 300, {width}]', 'yolov8': 'a column for each cell'}
    return draft.choose('it does not say whether the model is end to end', readings) == 'end2end'


def _take_strides(draft: Draft, metadata: Metadata, strides: list[int] | None) -> None:
    if strides:
        draft.values['strides'] = strides
        return
    finest = 4 if '-p2' in str(metadata.get('description')).lower() else 8
    coarsest = int(metadata.get('stride', 32))
    levels = [stride for stride in (4, 8, 16, 32, 64, 128) if finest <= stride <= coarsest]
    draft.assume('strides', 'the file gives only the largest; a P2 model starts at 4', levels)


def _describe_rtdetr(draft: Draft, metadata: Metadata, width: int, classes: int) -> None:
    draft.start('rtdetr', "Ultralytics' RT-DETR")
    if width not in (0, 6):
        is_older = True
    elif 'head' in metadata or (width == 6 and classes != 2):
        is_older = False
    else:
        readings = {
            'best-class': 'a box, a score and a class',
            'all-classes': 'a box and all scores',
        }
        is_older = draft.choose('it does not say what a row holds', readings) == 'all-classes'
    if is_older:
        draft.values['tensor_columns'] = ['box+scores']


def _describe_hailo(draft: Draft, metadata: Metadata) -> None:
    task, _ = _task_and_classes(draft, metadata)
    if is_true(metadata.get('nms')) or task == 'obb':
        raise ValueError(
            "Hailo's lists for each class, and its angle maps, cannot be read; compile the model "
            'with box and class maps as its outputs, for the preset yolov8_raw'
        )
    draft.start('yolov8_raw', "Ultralytics' export for Hailo", input_size=size_of(draft, metadata))
    draft.values['logits'] = task == 'detect'
    _take_strides(draft, metadata, None)
    names = [f'{part}{stride}' for stride in draft.values['strides'] for part in ('box', 'cls')]
    draft.assume(
        'tensor_names', "give the HEF's own: each stride's box map, then its classes", names
    )
