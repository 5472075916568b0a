"""The real frames beside the checkout, each with the settings that fit it."""

import numpy as np

from detpost_ros.core import load_settings

FASTEST = {
    'input_size': [320, 320],
    'strides': [32, 16],
    'tensor_names': ['stride32', 'stride16'],
    'anchors': [115, 73, 119, 199, 242, 238, 12, 18, 37, 49, 52, 132],
}
FPN_LITE = {
    'input_size': [320, 320],
    'resize': 'stretch',
    'class_names': ['car', 'bike', 'truck', 'bus', 'taxi', 'pickup', 'trailer'],
    'tensor_names': ['cls_logits', 'box_encodings'],
    'background_column': True,
    'delta_order': 'yxhw',
    'delta_weights': [10, 10, 5, 5],
}
REAL_SETS = {
    'kitti_pillars_int8': ('pointpillars_kitti', {}),
    'kitti_published_dumps': ('pointpillars_kitti', {}),
    'nuscenes_centerpoint': ('centerpoint_nuscenes', {}),
    'coco_yolov5n': ('yolov5_raw', {'tensor_names': ['p3', 'p4', 'p5']}),
    'coco_yolo_fastest': ('yolov3', FASTEST),
    'coco_yolov8n': ('yolov8', {}),
    'coco_yolov8n_maps': ('yolov8_raw', {}),
    'coco_yolov8n_tflite_int8': ('yolov8', {'box_units': 'normalised'}),
    'coco_yolox_nano': ('yolox', {'input_size': [416, 416], 'tensor_names': ['output']}),
    'kitti_retinanet_fpnlite': ('retinanet_torchvision', FPN_LITE),
}


def real_frames(shared, name):
    """Yield the settings and the tensors of each frame of a set."""
    (preset, overrides), folder = REAL_SETS[name], shared / 'real' / name
    if (folder / 'anchors.npz').exists():
        overrides = overrides | {'anchors_file': folder / 'anchors.npz'}
    settings = load_settings(preset, **overrides)
    names = settings.tensor_names
    for path in sorted(set(folder.glob('*.npz')) - {folder / 'anchors.npz'}):
        frame, scales = np.load(path), {}
        if f'{names[0]}_scale' in frame:
            scales['tensor_scales'] = [frame[f'{each}_scale'] for each in names]
            scales['tensor_zero_points'] = [frame.get(f'{each}_zero_point', 0) for each in names]
        size = {'image_size': frame['image_hw']} if 'image_hw' in frame else {}
        yield settings.changed(scales | size), [np.ascontiguousarray(frame[each]) for each in names]
