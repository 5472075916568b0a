"""Stand in for Isaac ROS's `YoloV8DecoderNode`, with its topics, arguments, class ids and boxes.

Take that node out of the Isaac ROS launch file, and start this beside it.
"""

from launch import LaunchDescription
from launch_ros.actions import Node

from detpost_ros.core.config import load_settings, presets, read_config
from detpost_ros.nodes.launching import node_action, with_arguments

ARGUMENTS = {
    'config': ('yolov8', 'A preset, or a file with your own classes and input size.'),
    'confidence_threshold': ('', "Lower scores are dropped. Else the file's, or 0.25."),
    'nms_threshold': ('', "The IoU above which a box is dropped. Else the file's, or 0.45."),
    'namespace': ('', "The namespace of Isaac ROS's inference node."),
    'camera_info': ('', "Give /camera_info_rect for boxes in the camera's pixels."),
}
# What Isaac's decoder does.
DEFAULTS = {
    'score_threshold': 0.25,
    'nms_threshold': 0.45,
    'class_agnostic': True,
    'class_id_format': 'index',
}


def decoder(given: dict[str, str]) -> list[Node]:
    config = given['config']
    stated = {} if config in presets() else read_config(config)
    settings = {name: value for name, value in DEFAULTS.items() if name not in stated}
    typed = {
        'score_threshold': given['confidence_threshold'],
        'nms_threshold': given['nms_threshold'],
    }
    settings |= {'config': config} | {name: value for name, value in typed.items() if value}
    if not given['camera_info']:
        # Its boxes are in the network's pixels, and its visualiser draws on the resized image.
        settings['image_size'] = load_settings(config).flat()['input_size']
    topics = {
        'tensors': 'tensor_sub',
        'detections': 'detections_output',
        'camera_info': given['camera_info'] or '~/camera_info',
    }
    return [node_action('camera', given, settings, topics)]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(with_arguments(ARGUMENTS, decoder))
