"""YOLO's text labels: a class's number, then a box, four corners or a polygon, from 0 to 1."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import yaml

from detpost_ros.core import BoxFormat
from detpost_ros.core.texts import by_label, read_yaml

from ..errors import InputError, listing
from ..folders import IMAGE_SUFFIXES, files_by_name, image_size
from ..geometry.formats import FORMATS, round_outlines
from .labels import Labels, Truth
from .resizing import fitted
from .text_files import class_list, is_number, label_files, lines, number

DATA_FILE = 'data.yaml'
_SPLITS = ('train', 'val', 'valid', 'test')
_LARGEST_SHARE = 3  # a rotated box can reach well outside its image, but pixels go far beyond


def read_yolo(source: Path, folders: Sequence[Path]) -> Truth:
    """Read the label files of some folders. An image without one shows nothing to find."""
    roots = roots_of(folders[0])
    data_file = source if source.is_file() else next(iter(data_files(roots)), None)
    names, has_keypoints = (
        _read_data(data_file) if data_file else (dict(enumerate(class_list(*roots))), False)
    )

    read = []
    for folder in folders:
        files, images = label_files(folder), files_by_name(images_of(folder), IMAGE_SUFFIXES)
        for name in files | images:
            rows = _read_rows(files[name], names, has_keypoints) if name in files else []
            read.append((name, rows, images.get(name)))
    is_rotated = {len(points) for _, rows, _ in read for _, points in rows} == {4}
    box_format = BoxFormat.ROTATED_2D if is_rotated else BoxFormat.UPRIGHT_2D

    frames = [_frame(*one, box_format) for one in read]
    truth = Truth.of_frames(str(source), box_format, frames, names.values())
    truth.counts_from_zero = truth.has_every_class = not names
    if bare := len(frames) - sum(len(label_files(folder)) for folder in folders):
        truth.notes.append(f'Images without a label file count as empty: {bare}.')
    return truth


def roots_of(folder: Path) -> list[Path]:
    """Return a label folder, and those above it that belong to the data set."""
    folder = folder.absolute()
    in_split = folder.parent.name.lower() in ('labels', *_SPLITS)
    return [folder, *folder.parents][: 3 if in_split else 2]


def images_of(folder: Path) -> Path:
    """Return `images` for `labels`, and `images/val` for `labels/val`; else the folder itself."""
    folder = folder.absolute()
    beside = [folder.parent / 'images'] * (folder.name == 'labels')
    beside += [folder.parent.parent / 'images' / folder.name] * (folder.parent.name == 'labels')
    return next(filter(Path.is_dir, beside), folder)


def data_files(roots: Iterable[Path]) -> list[Path]:
    """Return data.yaml, and then any other YAML file that is named like a data set's."""
    return [
        file
        for root in roots
        for name in (DATA_FILE, 'data.yml', 'dataset.yaml', f'{root.name}.yaml')
        if (file := root / name).is_file()
    ]


def yolo_text(labels: np.ndarray, boxes: np.ndarray, box_format: BoxFormat, size: Sequence) -> str:
    """Write boxes, as `Labels` has them, on an image of (height, width)."""
    corners = FORMATS[box_format].outlines(boxes) / size[::-1]
    if box_format is BoxFormat.ROTATED_2D:
        rows = corners.reshape(-1, 8)
    else:
        rows = np.hstack([corners.mean(axis=1), np.ptp(corners, axis=1)])
    return ''.join(
        f'{label} {" ".join(f"{value:.8f}" for value in row)}\n'
        for label, row in zip(labels.tolist(), rows.tolist())
    )


def data_text(class_names: Iterable[str]) -> str:
    document = {'train': 'images', 'val': 'images', 'names': dict(enumerate(class_names))}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


def _read_data(file: Path) -> tuple[dict[int, str], bool]:
    """Return a data set's names, and whether its labels have keypoints."""
    try:
        data = read_yaml(file)
    except ValueError as error:
        raise InputError(str(error)) from None
    if 'names' not in data:
        raise InputError(f"{file} has no `names:`, so the classes' numbers mean nothing")
    try:
        return by_label(data['names']), 'kpt_shape' in data
    except ValueError as error:
        raise InputError(f'{file}: {error}') from None


def _read_rows(
    file: Path, names: dict[int, str], has_keypoints: bool
) -> list[tuple[str, np.ndarray]]:
    """Return each object's class and points: two for an upright box, and more for the others."""
    rows = []
    for place, (first, *words) in lines(file):
        values = [number(word, place, 'a coordinate') for word in words]
        # A score may follow a box or four corners.
        values = values[:4] if has_keypoints else values[: {5: 4, 9: 8}.get(len(values))]
        if len(values) < 4 or len(values) % 2:
            raise InputError(
                f'{place}: a YOLO label is a class and x y width height, or x y for each corner, '
                f'separated by spaces, and this line has {len(words) + 1} fields'
            )
        if max(map(abs, values)) > _LARGEST_SHARE:
            raise InputError(
                f'{place}: {listing(words, 8)} are not shares of the image, from 0 to 1'
            )
        points = np.reshape(values, (-1, 2))
        if len(points) == 2:
            if min(values[2:]) < 0:
                raise InputError(f'{place}: width and height are {values[2:]}: no box')
            points = points[0] + [[-0.5], [0.5]] * points[1]
        rows.append((_class_name(first, names, place), points))
    return rows


def _class_name(word: str, names: dict[int, str], place: str) -> str:
    index = float(word) if is_number(word) else math.nan
    if not (index.is_integer() and index >= 0):
        raise InputError(f'{place}: the class is {word!r}; it must be a whole number from 0')
    if names and index not in names:
        raise InputError(f'{place}: class {word} is not among the {len(names)} that are named')
    return names.get(int(index), str(int(index)))


def _frame(
    name: str, rows: list[tuple[str, np.ndarray]], image: Path | None, box_format: BoxFormat
) -> Labels:
    outlines = [points for _, points in rows]
    if box_format is BoxFormat.UPRIGHT_2D:
        outlines = [np.repeat([points.min(0), points.max(0)], 2, axis=0) for points in outlines]
    shares = np.reshape(outlines, (-1, 4, 2))
    classes = [class_name for class_name, _ in rows]
    labels = Labels(classes, round_outlines(shares, box_format), box_format, name, shares=shares)
    return fitted(labels, image_size(image)) if image else labels
