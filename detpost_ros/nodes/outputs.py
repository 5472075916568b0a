"""The topics that carry a node's detections."""

import importlib
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from detpost_ros.core import Detections, Postprocessor, Settings
from detpost_ros.core.candidates import Candidates
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.messages.detections import LABEL_INFO, write_label_info
from detpost_ros.messages.outputs import outputs_of

OUTPUT_QUEUE = 10


def message_class(message_type: str) -> Any:
    """Import a type such as `std_msgs/msg/String`."""
    module, _, name = message_type.replace('/', '.').rpartition('.')
    return getattr(importlib.import_module(module), name)


class Outputs:
    """`detections` is always published, and the others while they have a subscriber."""

    def __init__(self, node: Node, post: Postprocessor, prefix: str) -> None:
        self._node, self._prefix = node, prefix
        self._publishers: list[Any] = []
        writers = []
        for topic, output in outputs_of(post.settings, post.box_format).items():
            # Autoware's package is optional.
            if topic == 'detections' or find_spec(output.message_type.partition('/')[0]):
                writers.append((self._advertise(topic, output.message_type), output.write))
                output.write(Header(0, 0, ''), Detections.empty(post.box_format))  # compiles it
        (self._detections, self._write), *self._views = writers
        self._candidates = self._advertise('candidates', POINT_CLOUD)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._label_info = self._advertise('label_info', LABEL_INFO, latched)
        self.publish_labels(post.settings)

    def publish(self, header: Header, found: Detections) -> None:
        self._detections.publish(self._write(header, found))

    def publish_views(self, header: Header, found: Detections) -> None:
        for publisher, write in self._views:
            if publisher.get_subscription_count():
                publisher.publish(write(header, found))

    def wants_candidates(self) -> bool:
        return bool(self._candidates.get_subscription_count())

    def publish_candidates(self, header: Header, candidates: Candidates) -> None:
        self._candidates.publish(tensor_cloud(candidates, header, stacked=True))

    def publish_labels(self, settings: Settings) -> None:
        now = Header.at(self._node.get_clock().now().nanoseconds, settings.frame_id)
        message = write_label_info(now, settings.class_names, settings.score_threshold)
        self._label_info.publish(message)

    def destroy(self) -> None:
        for publisher in self._publishers:
            self._node.destroy_publisher(publisher)

    def _advertise(self, topic: str, message_type: str, qos: Any = OUTPUT_QUEUE) -> Any:
        kind = message_class(message_type)
        self._publishers.append(self._node.create_publisher(kind, self._prefix + topic, qos))
        return self._publishers[-1]
