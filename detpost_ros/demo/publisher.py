"""A node that publishes the simulated drive, in place of the sensors and the inference nodes."""

import contextlib
import itertools
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

from detpost_ros.demo.drive import RATE, Drive, Message, messages
from detpost_ros.nodes.outputs import message_class
from detpost_ros.nodes.transport import prepare_for_large_frames


class DemoPublisher(Node):
    """Publishes under /lidar and /camera."""

    def __init__(self) -> None:
        super().__init__('demo_publisher')
        self._by_topic: dict[str, Any] = {}

    def send(self, message: Message) -> None:
        if message.topic not in self._by_topic:
            publisher = self.create_publisher(message_class(message.type), message.topic, 2)
            self._by_topic[message.topic] = publisher
        self._by_topic[message.topic].publish(message.data)

    def play(self, drive: Drive) -> None:
        """Publish frame after frame for as long as the node spins."""
        indices = itertools.count()

        def publish_frame() -> None:
            for sensor, sighting in drive.frame(next(indices)).items():
                for message in messages(sensor, sighting, self.get_clock().now().nanoseconds):
                    self.send(message)

        self.create_timer(1 / RATE, publish_frame)
        self.get_logger().info(f'Publishing a simulated street at {RATE} Hz')


def main() -> None:
    prepare_for_large_frames()
    rclpy.init()
    node = DemoPublisher()
    node.play(Drive())
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == '__main__':
    main()
