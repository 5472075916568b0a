"""A whole detector in one node: run a YOLO export on each image, and publish its detections.

    pip install onnxruntime pillow
    python3 inference_node.py --ros-args -r __ns:=/camera -p model:=yolov8n.onnx
    ros2 param set /camera/inference_node score_threshold 0.4

It reads /camera/image and publishes /camera/detections. Add `-p config:=FILE` for your own classes.
"""

import contextlib

import numpy as np
import onnxruntime
import rclpy
from PIL import Image as Picture
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from detpost_ros.nodes.publisher import DetectionPublisher

# By ROS encoding: Pillow's mode, and its name for the order of the bytes.
ENCODINGS = {
    'rgb8': ('RGB', 'RGB'),
    'bgr8': ('RGB', 'BGR'),
    'rgba8': ('RGB', 'RGBX'),
    'bgra8': ('RGB', 'BGRX'),
    'mono8': ('L', 'L'),
}


def letterbox(image: Image, height: int, width: int) -> np.ndarray:
    """Fit an image to the network's input, as the setting `resize: letterbox` assumes."""
    mode, order = ENCODINGS[image.encoding]
    size = image.width, image.height
    picture = Picture.frombytes(mode, size, bytes(image.data), 'raw', order, image.step)
    gain = min(height / image.height, width / image.width)
    picture = picture.resize([round(side * gain) for side in size], Picture.BILINEAR)
    canvas = Picture.new('RGB', (width, height), (114, 114, 114))
    canvas.paste(picture, ((width - picture.width) // 2, (height - picture.height) // 2))
    return np.asarray(canvas, np.float32).transpose(2, 0, 1)[None] / 255


class InferenceNode(Node):
    def __init__(self) -> None:
        super().__init__('inference_node')
        model = self.declare_parameter('model', 'yolov8n.onnx').value
        self.session = onnxruntime.InferenceSession(model)
        self.input = self.session.get_inputs()[0]
        size = self.input.shape[2:]  # a model with dynamic axes has names here
        fixed = {'input_size': size} if all(isinstance(side, int) for side in size) else {}
        self.detections = DetectionPublisher(self, 'yolov8', **fixed)
        self.create_subscription(Image, 'image', self.on_image, qos_profile_sensor_data)

    def on_image(self, image: Image) -> None:
        if image.encoding not in ENCODINGS:
            text = f'the image is {image.encoding}, not one of {", ".join(ENCODINGS)}'
            self.get_logger().error(text, throttle_duration_sec=5)
            return
        pixels = letterbox(image, *self.detections.post.settings.input_size)
        outputs = self.session.run(None, {self.input.name: pixels})
        self.detections.publish(outputs, image.header, image_size=(image.height, image.width))


if __name__ == '__main__':
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(InferenceNode())
