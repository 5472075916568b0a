"""Labels of OpenPCDet's custom data set: `x y z length width height yaw class`, in metres."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from detpost_ros.core import BoxFormat

from ..errors import InputError
from .labels import Labels, Truth
from .text_files import class_list, is_number, label_files, lines, number

_COLUMNS = ('x', 'y', 'z', 'length', 'width', 'height', 'yaw')


def read_openpcdet(source: Path, folders: Sequence[Path]) -> Truth:
    frames = [
        _read_frame(name, file) for folder in folders for name, file in label_files(folder).items()
    ]
    listed = class_list(folders[0], folders[0].resolve().parent)
    return Truth.of_frames(str(source), BoxFormat.CUBOID, frames, listed)


def openpcdet_text(classes: Iterable[str], boxes: np.ndarray) -> str:
    return ''.join(
        f'{" ".join(f"{value:.6f}" for value in box)} {"_".join(name.split())}\n'
        for name, box in zip(classes, boxes.tolist())
    )


def _read_frame(name: str, file: Path) -> Labels:
    classes, boxes, velocities = [], [], []
    for place, words in lines(file):
        box = [number(word, place, what) for word, what in zip(words, _COLUMNS)]
        if not (rest := words[len(_COLUMNS) :]):
            raise InputError(
                f'{place}: an OpenPCDet label is {" ".join(_COLUMNS)} class, separated by '
                f'spaces, and this line has {len(words)} fields'
            )
        if min(box[3:6]) < 0:
            raise InputError(f'{place}: length, width and height are {box[3:6]}: no 3D box')
        moves = len(rest) > 2 and is_number(rest[0]) and is_number(rest[1])
        velocities.append(list(map(float, rest[:2])) if moves else [np.nan] * 2)
        classes.append(_class_name(rest[2:] if moves else rest, place))
        boxes.append(box)
    labels = Labels(classes, np.reshape(boxes, (-1, len(_COLUMNS))), BoxFormat.CUBOID, name)
    labels.velocities = np.array(velocities) if np.isfinite(velocities).any() else None
    return labels


def _class_name(words: list[str], place: str) -> str:
    if len(words) > 1 and (is_number(words[0]) or is_number(words[-1])):
        raise InputError(
            f'{place}: {" ".join(words)!r} follows the box, where only a class, or vx, vy and a '
            'class, may. Join the words of a class that has a number with _'
        )
    return ' '.join(words).strip('"')
