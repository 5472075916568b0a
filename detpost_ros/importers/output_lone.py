"""An output that is one tensor of boxes, with a row or a column for each."""

from __future__ import annotations

from . import output_tables
from .draft import Draft
from .network import Network, Size, Tensor, strides_for, take_tensors
from .ultralytics import prototypes_in


def describe(draft: Draft, network: Network, size: Size) -> None:
    """Beside it may be a segmentation's prototypes, or the raw maps that it was decoded from."""
    output, *others = sorted(network.frame(), key=lambda tensor: len(tensor.shape))
    maps = others if len(others) == 1 else []
    extras = prototypes_in(maps[0], network) if maps else 0
    first, second = output.shape
    is_columns = bool(first) and (not second or any(strides_for(second / n, size) for n in (1, 3)))
    rows, width = (second, first) if is_columns else (first, second)
    width -= extras
    strides, thirds = strides_for(rows, size), strides_for(rows / 3, size)

    readings = {}
    if width > 4 and (strides or not rows):
        readings['yolov8'] = f'YOLOv8 to 26, with {width - 4} classes'
    if width > 5 and (thirds or not (rows or is_columns)):
        readings['yolov5'] = f'YOLOv5 or v7, with {width - 5} classes'
    if width > 5 and (strides or not rows) and not (is_columns or maps):
        readings['yolox'] = f'YOLOX with {width - 5} classes, exported without decoding'
        readings['yolox-decoded'] = 'the same, exported with decoding'
    if width == 6 and not is_columns and not maps:
        readings |= output_tables.row_readings(rows, bool(strides or thirds))
    elif width == 6 and not (is_columns or readings):
        readings = {'end2end': ''}
    if width == 7 and len(network.outputs[0].shape) == 2:
        readings = {'yolov7-end2end': ''}
    if not readings:
        raise ValueError(
            f'{output} is no known output for an input {size[0]} high and {size[1]} wide; '
            'see docs/presets.md'
        )
    reading = min(readings)
    if len(readings) > 1:
        reading = draft.choose(f'{output} fits more than one model', readings)

    take_tensors(draft, [output])
    draft.values['extra_channels'] = extras
    if reading in output_tables.ROWS:
        output_tables.describe_rows(draft, reading)
    else:
        _describe_cells(draft, reading, width, thirds if reading == 'yolov5' else strides)
    if reading not in ('yolox', 'rtdetr'):
        _take_units(draft, output)


def _describe_cells(draft: Draft, reading: str, width: int, strides: list[int] | None) -> None:
    if strides:
        draft.values['strides'] = strides
    else:
        draft.assume('strides', 'the file leaves the number of cells open')
    if reading != 'yolov8':
        preset = reading.removesuffix('-decoded')
        draft.start(preset, f'an export of {preset}')
        if reading != preset:
            draft.values['raw_boxes'] = False
        draft.name_classes(width - 5)
        return

    task = next(filter(draft.is_chosen, ('obb', 'pose', 'detect')), None)
    # COCO's keypoints, or fewer names than values.
    if not task and (len(draft.names) < width - 4 if draft.names else width == 4 + 1 + 51):
        readings = {'detect': f'{width - 4} classes', 'obb': f'{width - 5} classes and an angle'}
        readings['pose'] = 'the classes of --names, or else one, then keypoints'
        task = draft.choose(f'the {width - 4} values after each box are not named', readings)
    classes = len(draft.names or ['person']) if task == 'pose' else width - 4 - (task == 'obb')
    draft.start('yolov8' if task in (None, 'detect') else f'yolov8_{task}', 'an export of yolov8')
    if task == 'pose':
        draft.values['extra_channels'] = width - 4 - classes
    if not (task or draft.names):
        draft.assume(
            'extra_channels', 'all values after a box are classes; else give --as obb or --as pose'
        )
    draft.name_classes(classes)


def _take_units(draft: Draft, output: Tensor) -> None:
    if output.scale:
        draft.box_units = 'normalised' if output.highest < 8 else 'pixels'
    elif draft.box_units:
        draft.assume('box_units', 'as is usual for ONNX')
    draft.take_units('it does not say in which units its boxes are')
