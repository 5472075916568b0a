"""Upstream operators as functions, over the stages that the nodes use.

They run on the device of their inputs. PyTorch tensors give PyTorch tensors, without a gradient;
other inputs give NumPy arrays on the host and CuPy arrays on a GPU. Scores that are NaN or +inf,
and boxes that are not finite, are left out. Wrong shapes raise `TensorError`, and wrong settings
`SettingsError`; both are `ValueError`s.
"""

from .boxes import iou_rotated, nms, nms_rotated
from .multiclass import multiclass_nms
from .pointpillars import pointpillars_multihead
from .proposals import collect_and_distribute, generate_proposals
from .retinanet import retinanet_detection_output
from .yolo import yolo_box_head, yolo_box_post

__all__ = [
    'collect_and_distribute',
    'generate_proposals',
    'iou_rotated',
    'multiclass_nms',
    'nms',
    'nms_rotated',
    'pointpillars_multihead',
    'retinanet_detection_output',
    'yolo_box_head',
    'yolo_box_post',
]
