"""What ours are compared with: `python -m benchmarks.nodes_rivals WAY PRESET HELD_OUT`."""

import array
import contextlib
import functools
import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from vision_msgs import msg as vision

from benchmarks import frames, simulated_frames
from benchmarks.contest import tuned_numpy
from benchmarks.options import Options
from benchmarks.peers import camera, lidar
from benchmarks.peers.toolkit import Found, Job, Scale, distinct, logit
from benchmarks.simulated_frames import Frame
from detpost_ros.core import Settings, load_settings
from detpost_ros.nodes.transport import prepare_for_large_frames

ROTATION = 6


@dataclass(frozen=True)
class Case:
    preset: str
    detections: int | None = None

    @property
    def overrides(self) -> dict[str, Any]:
        # An image of the network's own size, since the peers undo no letterbox.
        size = {'image_size': [640, 640]} if self.preset == 'yolov8' else {}
        return size | ({'keep_top_k': self.detections} if self.detections else {})

    @property
    def settings(self) -> Settings:
        return load_settings(self.preset, **self.overrides)

    def frames(self, seed: int) -> list[simulated_frames.Frame]:
        """Simulate a few more objects than `keep_top_k` lets through."""
        simulate, objects = getattr(simulated_frames, self.preset), (self.detections or 16) * 5 // 4
        seeds = range(seed, seed + ROTATION)
        return [simulate(np.random.default_rng(each), self.settings, objects) for each in seeds]


CASES = [Case(preset, count) for preset in ('yolov8', 'pointpillars_kitti') for count in (20, 300)]


def array_type(settings: Settings) -> Any:
    return vision.Detection3DArray if settings.sensor == 'lidar' else vision.Detection2DArray


class FloorNode(Node):
    """Only receives a frame, and publishes an empty array."""

    def __init__(self, settings: Settings) -> None:
        super().__init__('floor')
        self.publisher = self.create_publisher(array_type(settings), 'detections', 10)
        self.create_subscription(PointCloud2, 'tensors', self.on_frame, 4, raw=True)

    def on_frame(self, raw: bytes) -> None:
        self.publisher.publish(raw[:12] + b'\1\0\0\0' + bytes(8))  # its stamp, and nothing else


class PlainPublisher:
    """What a careful user writes: tuned NumPy, the fastest NMS library, and message objects."""

    def __init__(
        self, node: Node, settings: Settings, inputs: list[Frame], topic: str = 'detections'
    ) -> None:
        self.names, self.is_lidar = settings.class_names, settings.sensor == 'lidar'
        peer = lidar.pointpillars_kitti if self.is_lidar else camera.yolov8
        scales = [Scale()] * len(settings.tensor_names)
        [rival] = tuned_numpy(
            lambda kit: functools.partial(peer, Job(kit, settings, scales)),
            inputs,
            lambda found: found[0],
            rotated=self.is_lidar,
        )
        self.detect: Any = rival.call
        self.array_type = array_type(settings)
        self.publisher = node.create_publisher(self.array_type, topic, 10)

    def publish(self, tensors: Frame, header: Any) -> None:
        self.send(self.detect(tensors), header)

    def send(self, found: Found, header: Any) -> None:
        message = self.array_type(header=header)
        for box, score, label in zip(*(part.tolist() for part in found)):
            detection = _solid(*box) if self.is_lidar else _flat(*box)
            result = vision.ObjectHypothesisWithPose()
            result.hypothesis.class_id, result.hypothesis.score = self.names[label], score
            detection.header = header
            detection.results.append(result)
            message.detections.append(detection)
        self.publisher.publish(message)


def plain_candidates(settings: Settings, tensors: Frame, header: Any) -> PointCloud2:
    """That user's own candidates: the values of each anchor with a score from the floor up."""
    floor = settings.candidate_min_score
    if settings.sensor == 'lidar':
        parts = [tensor.reshape(-1, width) for tensor, width in zip(tensors, (3, 7, 2))]
        anchors = distinct(np.flatnonzero(parts[0] > np.float32(logit(floor))) // 3)
        columns = [*(part.take(anchors, axis=0) for part in parts), anchors[:, None]]
        rows = np.concatenate(columns, axis=1, dtype=np.float32)
    else:
        highest = tensors[0][0, 4:].view(np.int32).max(0).view(np.float32)
        rows = tensors[0][0].take(np.flatnonzero(highest > np.float32(floor)), axis=1)
    return PointCloud2(header=header, data=array.array('B', rows.tobytes()))


class PlainNode(Node):
    """That user's node, for those candidates or for float32 tensors one after another."""

    def __init__(self, settings: Settings, inputs: list[Frame], takes_candidates: bool) -> None:
        super().__init__('plain')
        self.detections = PlainPublisher(self, settings, inputs)
        self.shapes = [tensor.shape for tensor in inputs[0]]
        self.ends = np.cumsum([tensor.size for tensor in inputs[0]])[:-1]
        callback = self.on_candidates if takes_candidates else self.on_frame
        self.create_subscription(PointCloud2, 'tensors', callback, 4)

    def on_candidates(self, cloud: PointCloud2) -> None:
        values, detect = np.frombuffer(cloud.data, np.float32), self.detections.detect
        if self.detections.is_lidar:
            rows = values.reshape(-1, 13)
            table = lidar.kitti_anchors(detect.args[0], self.shapes[0][1:3])
            priors = table.take(rows[:, 12].astype(np.intp), axis=0)
            found = detect([rows[:, :3], rows[:, 3:10], rows[:, 10:12]], priors)
        else:
            found = detect([values.reshape(1, self.shapes[0][1], -1)])
        self.detections.send(found, cloud.header)

    def on_frame(self, cloud: PointCloud2) -> None:
        parts = np.split(np.frombuffer(cloud.data, np.float32), self.ends)
        tensors = [part.reshape(shape) for part, shape in zip(parts, self.shapes)]
        self.detections.publish(tensors, cloud.header)


def _flat(x1: float, y1: float, x2: float, y2: float) -> vision.Detection2D:
    detection = vision.Detection2D()
    box = detection.bbox
    box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
    box.size_x, box.size_y = x2 - x1, y2 - y1
    return detection


def _solid(*box: float) -> vision.Detection3D:
    detection = vision.Detection3D()
    pose, size = detection.bbox.center, detection.bbox.size
    pose.position.x, pose.position.y, pose.position.z, size.x, size.y, size.z, yaw = box
    pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return detection


if __name__ == '__main__':
    way, preset, options = sys.argv[1], sys.argv[2], Options(held_out=sys.argv[3] == 'True')
    prepare_for_large_frames()
    rclpy.init()
    settings = Case(preset).settings
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        if way.endswith('floor'):
            rclpy.spin(FloorNode(settings))
        else:
            inputs = frames.load(preset, 'real', 'float32', options).tensors
            rclpy.spin(PlainNode(settings, inputs, way.startswith('candidates')))
