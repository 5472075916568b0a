"""Small frames with known objects in them, built without the core's help."""

import numpy as np

from detpost_ros.core import Postprocessor, load_settings

SMALL_KITTI = {'point_cloud_range': [0, -5.12, -3, 12.8, 5.12, 1]}  # 32 x 40 cells


def logit(score):
    return np.log(score / (1 - score))


def small(preset, **changes):
    """A preset's settings, for an input that is quick to fill."""
    settings = load_settings(preset)
    if hasattr(settings, 'input_size'):
        changes = {'input_size': [160, 160], **changes}
    elif hasattr(settings, 'voxel_size'):
        x, y, _ = settings.voxel_size
        low, high = settings.point_cloud_range[2::3]
        changes = {'point_cloud_range': [-32 * x, -32 * y, low, 32 * x, 32 * y, high], **changes}
    return settings.changed(changes)


def yolo(place, **settings):
    """A YOLOv8 of three classes."""
    settings = {'class_names': ['person', 'car', 'stop sign'], **settings}
    return Postprocessor.from_config('yolov8', backend=place.backend, **settings)


def yolo_frame(*objects, dtype=np.float32):
    """Take objects as (x1, y1, x2, y2, label, score), at every tenth anchor."""
    output = np.zeros((1, 7, 8400), dtype)
    output[0, :4] = 32  # all zeros would be a dead engine
    for number, (x1, y1, x2, y2, label, score) in enumerate(objects):
        output[0, :4, 10 * number] = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
        output[0, 4 + label, 10 * number] = score
    return output


def kitti(place, **settings):
    settings = {**SMALL_KITTI, **settings}
    return Postprocessor.from_config('pointpillars_kitti', backend=place.backend, **settings)


def kitti_frame(*objects, grid=(32, 40)):
    """Take objects as (row, column, anchor, label, score); return (H, W, 6, n) tensors."""
    tensors = [np.zeros((*grid, 6, channels), np.float32) for channels in (3, 7, 2)]
    tensors[0][:] = -10
    for *place, score in objects:
        tensors[0][tuple(place)] = logit(score)
    return tensors


def tao_frame(*objects):
    """Take objects as (x, y, label, score), each a box of 1 m."""
    rows = [(x, y, 0, 1, 1, 1, 0, label, score) for x, y, label, score in objects]
    return [np.float32(rows), np.int32([len(rows)])]
