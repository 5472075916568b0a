"""Outputs of trained networks from `../shared/real`, in float32."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.options import Options
from benchmarks.simulated_frames import Frame, exported_yolov5

ROTATION = 6
KITTI = ('cls_preds', 'box_preds', 'dir_cls_preds')
YOLOV5 = ('p3', 'p4', 'p5')
CENTERPOINT = tuple(
    f'task{task}_{name}'
    for task in range(6)
    for name in ('hm', 'reg', 'height', 'dim', 'rot', 'vel')
)


@dataclass(frozen=True)
class RealSet:
    folder: str
    keys: tuple[str, ...]
    pattern: str = '0*.npz'
    overrides: dict[str, Any] = field(
        default_factory=dict
    )  # how its network differs from the preset
    convert: Callable[[Frame], Frame] = list

    def load(self, options: Options) -> list[Frame]:
        frames = []
        for path in options.real_files(self.folder, self.pattern):
            with np.load(path) as stored:
                tensors = [
                    np.ascontiguousarray(stored[key], np.float32) * stored.get(f'{key}_scale', 1)
                    for key in self.keys
                ]
            frames.append(self.convert(tensors))
        if len(frames) == 1:
            # A lone frame would stay in cache. Axis 2 is a side of the grid in either layout.
            shifts = range(int(options.held_out), 2 * ROTATION, 2)
            return [[np.roll(tensor, shift, axis=2) for tensor in frames[0]] for shift in shifts]
        return frames


# By preset and kind of frame.
SETS = {
    ('pointpillars_kitti', 'real'): RealSet('kitti_published_dumps', KITTI, '*248x216.npz'),
    ('pointpillars_kitti', 'real 124 x 108'): RealSet('kitti_pillars_int8', KITTI),
    ('centerpoint_nuscenes', 'real'): RealSet('nuscenes_centerpoint', CENTERPOINT, '*.npz'),
    ('yolov5_raw', 'real'): RealSet('coco_yolov5n', YOLOV5),
    ('yolov5', 'real'): RealSet('coco_yolov5n', YOLOV5, convert=exported_yolov5),
    ('yolov8', 'real'): RealSet('coco_yolov8n', ('output0',)),
    ('yolox', 'real'): RealSet(
        'coco_yolox_nano', ('output',), overrides={'input_size': [416, 416]}
    ),
}
