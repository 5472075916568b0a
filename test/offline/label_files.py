"""Small label files of our own, and dumps to go with them."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from .support import CLASSES, MODELS, SIDE

# A camera at the lidar's place, looking along its +x, 90 degrees wide and 1000 x 400 pixels.
CALIBRATION = (
    'P2: 500 0 500 0 0 500 200 0 0 0 1 0\n'
    'R0_rect: 1 0 0 0 1 0 0 0 1\n'
    'Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0\n'
)


def kitti_line(name, box, corners=(0, 0, 10, 10)):
    x, y, z, length, width, height, yaw = box
    numbers = [*corners, height, width, length, -y, height / 2 - z, x, -yaw - np.pi / 2]
    return f'{name} 0.00 0 0.00 {" ".join(f"{value:.4f}" for value in numbers)}\n'


def dont_care(*corners):
    return f'DontCare -1 -1 -10 {" ".join(map(str, corners))} -1 -1 -1 -1000 -1000 -1000 -10\n'


def save_kitti(frames, calibration=CALIBRATION):
    """Write {name: text or bytes} as the folder kitti."""
    for name, labels in frames.items():
        for folder, content in (('label_2', labels), ('calib', calibration)):
            path = Path('kitti', folder, f'{name}.txt')
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path('kitti')


def coco(**changes):
    document = {
        'images': [{'id': 7, 'file_name': 'a.jpg', 'height': SIDE, 'width': SIDE}],
        'categories': [{'id': 1, 'name': 'car'}, {'id': 5, 'name': 'pedestrian'}],
        'annotations': [{'id': 1, 'image_id': 7, 'category_id': 1, 'bbox': [10, 20, 30, 40]}],
    }
    for section, values in changes.items():
        document[section][0].update(values)
    return document


def save_coco(document):
    Path('labels.json').write_text(json.dumps(document))
    return Path('labels.json')


def save_dumps(frames, sensor='lidar', folder='dumps', **extras):
    """Write {name: (class, box, score) rows} as .npz files."""
    Path(folder).mkdir(exist_ok=True)
    for name, objects in frames.items():
        arrays = MODELS[sensor](objects)
        np.savez(Path(folder, f'{name}.npz'), **arrays, **extras)
    return Path(folder)


def save_files(files):
    """Write {path: text or bytes}; a (height, width) is a blank image."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            Image.new('RGB', content[::-1]).save(name)
        else:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def coco_of(frames, size=(SIDE, SIDE), names=CLASSES):
    """A COCO document for {name: (class, corners) rows}."""
    annotations = [
        {'image_id': image, 'category_id': CLASSES.index(name), 'bbox': [x1, y1, x2 - x1, y2 - y1]}
        for image, rows in enumerate(frames.values())
        for name, (x1, y1, x2, y2) in rows
    ]
    return {
        'images': [
            {'id': image, 'file_name': f'{name}.jpg', 'height': size[0], 'width': size[1]}
            for image, name in enumerate(frames)
        ],
        'categories': [{'id': index, 'name': name} for index, name in enumerate(names)],
        'annotations': annotations,
    }
