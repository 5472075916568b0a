"""The input topics of a node with several cameras."""

from functools import partial

from rclpy.node import Node

from detpost_ros.core import TensorError
from detpost_ros.messages.cameras import split_batch
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.tensors import Frame
from detpost_ros.nodes.cameras import CameraGroup
from detpost_ros.nodes.inputs import TensorInput
from detpost_ros.nodes.sensor import publish_frames


class CameraInputs:
    """Takes a batch on `tensors`, and single frames on `NAME/tensors`. `topics` lists them all."""

    def __init__(self, node: Node, cameras: CameraGroup) -> None:
        self._node, self._cameras = node, cameras
        self._sensors = list(cameras.sensors.values())
        settings = cameras.post.settings
        self._batch = TensorInput(node, 'tensors', settings, self._sensors, self._on_batch)
        self.topics = [self._batch.topic]
        for name, sensor in cameras.sensors.items():
            deliver, settings = partial(self._on_frame, name), sensor.post.settings
            topic = TensorInput(node, f'{name}/tensors', settings, [sensor], deliver).topic
            sensor.diagnostics.awaited = f'tensors on {topic} or {self._batch.topic}'
            self.topics.append(topic)

    def _on_batch(self, batch: Frame, start_time: float) -> None:
        try:
            frames = split_batch(batch.tensors, len(self._sensors))
        except TensorError as error:
            self._batch.refuse(error)
            return
        stamp = batch.header.stamp if batch.header else self._node.get_clock().now().nanoseconds
        headers = [self._cameras.build_header(n, Header.at(stamp)) for n in self._cameras.sensors]
        publish_frames(self._sensors, frames, headers, [None] * len(frames), start_time)

    def _on_frame(self, name: str, frame: Frame, start_time: float) -> None:
        header = self._cameras.build_header(name, frame.header)
        self._cameras.sensors[name].publish_frame(frame.tensors, header, None, start_time)
