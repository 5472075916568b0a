"""Labels of the KITTI object benchmark, with their calibration."""

from functools import cache
from pathlib import Path

import numpy as np

from detpost_ros.core import BoxFormat

from ..errors import InputError
from ..folders import IMAGE_SUFFIXES, files_by_name, image_size
from ..geometry.geometry import corners_to_sizes
from .labels import Labels, Truth
from .text_files import class_list, label_files, lines, number

_COLUMNS = (
    *('truncated', 'occluded', 'alpha'),
    *('left', 'top', 'right', 'bottom'),
    *('height', 'width', 'length'),
    *('x', 'y', 'z', 'rotation_y'),
)
TRUNCATED, OCCLUDED, ALPHA = range(3)
BOX_2D, SIZE, POSITION, ROTATION = slice(3, 7), slice(7, 10), slice(10, 13), 13
_MATRICES = {'P2': (3, 4), 'R0_rect': (3, 3), 'Tr_velo_to_cam': (3, 4)}
_TRACKING_NAMES = {'R_rect': 'R0_rect', 'Tr_velo_cam': 'Tr_velo_to_cam'}

# The benchmark's own rules: it scores three classes, and forgives their look-alikes.
SCORED_CLASSES = ['Car', 'Pedestrian', 'Cyclist']
_NEIGHBOURS = {'Van': 'Car', 'Person_sitting': 'Pedestrian'}
_OPTIONAL = ['Van', 'Truck', 'Person_sitting', 'Tram', 'Misc']
# An object that an image shows can have its centre a little behind the camera, but not this far.
_BEHIND_CAMERA = -10.0


def read_kitti(source: Path, folder: Path, in_3d: bool) -> Truth:
    """Read a folder like `label_2`. 3D boxes come in the lidar's frame."""
    root, files = folder.resolve().parent, label_files(folder)
    images = files_by_name(root / 'image_2', IMAGE_SUFFIXES)
    calibrations = files_by_name(root / 'calib', ('.txt',))
    lone = [root / 'calib.txt', folder / 'calib.txt', *calibrations.values()]
    shared = next(filter(Path.is_file, lone), None) if len(calibrations) <= 1 else None
    read_calibration = cache(_read_calibration)

    box_format = BoxFormat.CUBOID if in_3d else BoxFormat.UPRIGHT_2D
    frames, all_round = [], False
    for name, file in files.items():
        classes, values, ignored = _read_objects(file, in_3d)
        frame = Labels(
            classes, np.empty(0), box_format, name=name, ignored=ignored, kitti_rows=values
        )
        frame.image_size = image_size(images[name]) if name in images else None
        if not in_3d:
            frame.boxes = corners_to_sizes(values[:, BOX_2D])
        elif calibration := calibrations.get(name, shared):
            _place_in_lidar_frame(frame, values, *read_calibration(calibration))
            all_round |= bool((values[:, POSITION][:, 2] < _BEHIND_CAMERA).any())
        else:
            raise InputError(f'{file}: 3D labels need a calibration, {root}/calib/{name}.txt')
        frames.append(frame)
    if all_round:
        for frame in frames:
            frame.view = None

    # A set in KITTI's own words was searched for all three of its classes, found or not.
    seen = {name for frame in frames for name in frame.classes}
    is_kittis = seen <= {*SCORED_CLASSES, *_OPTIONAL}
    listed = class_list(folder, root) or SCORED_CLASSES * is_kittis
    truth = Truth.of_frames(str(source), box_format, frames, listed)
    truth.neighbours, truth.optional = dict(_NEIGHBOURS), list(_OPTIONAL)
    if in_3d and shared and len(files) > 1:
        truth.notes.append(f'{shared} is taken to be the calibration of every frame.')
    return truth


def _read_objects(file: Path, in_3d: bool) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the objects' classes and numbers, and the DontCare regions."""
    classes, rows, ignored = [], [], []
    for place, words in lines(file):
        # Custom classes may have spaces in their names.
        while len(words) > 1 + len(_COLUMNS) and words[1][0].isalpha():
            words[:2] = [f'{words[0]} {words[1]}']
        if len(words) - 1 not in (len(_COLUMNS), len(_COLUMNS) + 1):
            raise InputError(
                f'{place}: a KITTI label has 15 fields separated by spaces (16 with a score), '
                f'and this line has {len(words)}'
            )
        row = [number(word, place, what) for word, what in zip(words[1:], _COLUMNS)]
        left, top, right, bottom = row[BOX_2D]
        is_region = words[0].casefold() == 'dontcare'
        if (is_region or not in_3d) and (right < left or bottom < top):
            raise InputError(f'{place}: {row[BOX_2D]} is not left, top, right, bottom')
        if is_region:
            ignored.append(row[BOX_2D])
            continue
        if in_3d and min(row[SIZE]) <= 0:
            raise InputError(f'{place}: height, width and length are {row[SIZE]}: no 3D box')
        classes.append(words[0].strip('"'))
        rows.append(row)
    return classes, np.array(rows).reshape(-1, len(_COLUMNS)), np.array(ignored).reshape(-1, 4)


def _read_calibration(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the 4 x 4 matrices from the lidar to the rectified camera, and from that to pixels."""
    matrices = {}
    for place, words in lines(file):
        key, *numbers = ' '.join(words).replace(':', ' ', 1).split() or ['']
        key = _TRACKING_NAMES.get(key, key)
        if key not in _MATRICES:
            continue
        rows, columns = _MATRICES[key]
        if len(numbers) != rows * columns:
            raise InputError(f'{place}: {key} has {len(numbers)} numbers, not {rows * columns}')
        matrices[key] = np.eye(4)
        values = [number(word, place, key) for word in numbers]
        matrices[key][:rows, :columns] = np.reshape(values, (rows, columns))
    if missing := [key for key in _MATRICES if key not in matrices]:
        raise InputError(f'{file} has no line for {" or ".join(missing)}')
    to_camera = matrices['R0_rect'] @ matrices['Tr_velo_to_cam']
    if abs(np.linalg.det(to_camera) - 1) > 0.05:
        raise InputError(f'{file}: R0_rect and Tr_velo_to_cam are not rotations')
    return to_camera, matrices['P2']


def _place_in_lidar_frame(
    frame: Labels, values: np.ndarray, to_camera: np.ndarray, to_pixels: np.ndarray
) -> None:
    to_lidar = np.linalg.inv(to_camera)
    rotation, shift = to_lidar[:3, :3], to_lidar[:3, 3]

    height, width, length = values[:, SIZE].T
    centres = values[:, POSITION] @ rotation.T + shift
    centres[:, 2] += height / 2  # KITTI's position is the bottom of the box
    angle = values[:, ROTATION]
    heading = rotation @ np.stack([np.cos(angle), np.zeros_like(angle), -np.sin(angle)])
    yaw = np.arctan2(heading[1], heading[0])
    frame.boxes = np.column_stack([centres, length, width, height, yaw])
    frame.projection = (to_pixels @ to_camera)[:3]
    frame.calibration = np.array([to_camera, to_pixels])
    # Without the image, its middle is taken to be the principal point.
    frame.view = frame.image_size or (2 * to_pixels[1, 2], 2 * to_pixels[0, 2])
