"""Labels in COCO JSON."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from detpost_ros.core import BoxFormat

from ..errors import InputError
from ..geometry.geometry import upright_round
from .labels import Labels, Truth

Id = int | str


class _Row(NamedTuple):
    name: str
    box: list[float]
    angle: float
    crowd: bool
    area: float


def read_coco(path: Path) -> Truth:
    """Read an instances file. A frame's name is its image's, without folder and suffix."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f'{path} is not valid JSON: {error}') from None
    for section in ('images', 'categories', 'annotations'):
        if not (isinstance(document, dict) and isinstance(document.get(section), list)):
            raise InputError(f'{path} is not a COCO label file: it has no list {section!r}')

    categories: dict[Id, str] = {}
    for index, category in enumerate(document['categories']):
        with _place(path, 'categories', index):
            categories[_new_id(category, categories)] = str(category['name'])
    frames: dict[Id, Labels] = {}
    for index, image in enumerate(document['images']):
        with _place(path, 'images', index):
            frames[_new_id(image, frames)] = _empty_frame(image)
    rows: dict[Id, list[_Row]] = {key: [] for key in frames}
    for index, annotation in enumerate(document['annotations']):
        with _place(path, 'annotations', index):
            name = categories[_known_id(annotation, 'category_id', categories)]
            own = rows[_known_id(annotation, 'image_id', rows)]
            if annotation.get('bbox') or annotation.get('segmentation'):
                own.append(_row(name, annotation))

    is_rotated = any(row.angle for own in rows.values() for row in own)
    box_format = BoxFormat.ROTATED_2D if is_rotated else BoxFormat.UPRIGHT_2D
    for key, frame in frames.items():
        frame.classes = [row.name for row in rows[key]]
        frame.boxes = boxes = np.array([row.box for row in rows[key]]).reshape(-1, 4)
        frame.crowds = np.array([row.crowd for row in rows[key]], bool)
        frame.areas = np.array([row.area for row in rows[key]])
        if is_rotated:
            centres, angles = boxes[:, :2] + boxes[:, 2:] / 2, [row.angle for row in rows[key]]
            frame.boxes = np.column_stack([centres, boxes[:, 2:], angles])
            frame.box_format = box_format
    bare = len(document['annotations']) - sum(map(len, rows.values()))
    if bare and not any(rows.values()):
        raise InputError(f'{path}: none of its annotations has a bbox')
    return Truth(
        str(path),
        box_format,
        list(frames.values()),
        list(dict.fromkeys(categories.values())),
        category_ids={str(entry['name']): entry['id'] for entry in document['categories']},
        notes=[f'Annotations with neither a box nor a mask are left out: {bare}.'] * bool(bare),
    )


def coco_box(box: list[float], box_format: BoxFormat) -> dict[str, Any]:
    """Return an annotation's keys for a box; a rotated one is written as CVAT does."""
    if box_format is BoxFormat.UPRIGHT_2D:
        return {'bbox': box}
    x, y, width, height, angle = box
    bbox = [x - width / 2, y - height / 2, width, height]
    return {'bbox': bbox, 'attributes': {'rotation': math.degrees(angle) % 360}}


@contextmanager
def _place(path: Path, section: str, index: int) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f'{path}: {section}[{index}] has no {error}') from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f'{path}: {section}[{index}]: {error}') from None


def _id(value: Any) -> Id:
    """Let 7, 7.0 and "7" be one id, since exporters mix them."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() else value
    if isinstance(value, int | float) and value == int(value):
        return int(value)
    raise ValueError(f'{value!r} is not an id')


def _new_id(entry: Any, taken: dict[Id, Any]) -> Id:
    key = _id(entry['id'])
    if key in taken:
        raise ValueError(f'id {key!r} is used twice')
    return key


def _known_id(annotation: Any, field: str, known: dict[Id, Any]) -> Id:
    key = _id(annotation[field])
    if key not in known:
        raise ValueError(f'{field} {key!r} is not defined in the file')
    return key


def _empty_frame(image: Any) -> Labels:
    size = int(float(image.get('height') or 0)), int(float(image.get('width') or 0))
    return Labels(
        [],
        np.empty((0, 4)),
        BoxFormat.UPRIGHT_2D,
        name=_frame_name(str(image['file_name'])),
        image_id=image['id'],
        image_size=size if min(size) > 0 else None,
    )


def _frame_name(file_name: str) -> str:
    path = PureWindowsPath(file_name)  # splits at both kinds of slash
    return path.name if path.suffix[1:].isdecimal() else path.stem  # a stamp has no suffix


def _box_round(polygons: Any) -> list[float]:
    if not isinstance(polygons, list):
        raise ValueError('its bbox is empty, and its segmentation is no polygon to take one from')
    return list(upright_round(np.hstack(polygons).astype(float).reshape(1, -1, 2))[0])


def _row(name: str, annotation: Any) -> _Row:
    written = annotation.get('bbox') or _box_round(annotation['segmentation'])
    try:
        box = [float(value) for value in written] if isinstance(written, list) else []
    except (TypeError, ValueError):
        box = []
    if len(box) != 4 or not math.isfinite(sum(box)) or min(box[2:]) < 0:
        raise ValueError(f'bbox is {written!r}; it must be [x, y, width, height], sizes from 0')
    # Tools that draw no masks leave the area out, or at 0.
    area = float(annotation.get('area') or 0) or box[2] * box[3]
    if not 0 <= area < math.inf:
        raise ValueError(f'area is {area}; it must be finite and not negative')
    return _Row(name, box, _angle(annotation), bool(int(annotation.get('iscrowd') or 0)), area)


def _angle(annotation: Any) -> float:
    """Read CVAT's rotation: degrees, clockwise on the screen, about the box's centre."""
    attributes = annotation.get('attributes')
    holder = attributes if isinstance(attributes, dict) and 'rotation' in attributes else annotation
    degrees = float(holder.get('rotation') or 0)
    if not math.isfinite(degrees):
        raise ValueError(f'rotation is {degrees}; it must be finite')
    return math.radians(degrees % 360)
