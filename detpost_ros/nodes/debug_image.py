"""`debug_image`: the camera's image with its boxes, drawn in a thread of its own."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from rclpy.exceptions import InvalidHandle
from rclpy.node import Node
from sensor_msgs.msg import Image

from detpost_ros.core import Detections
from detpost_ros.messages.cdr import Header, MessageError
from detpost_ros.messages.pictures import Picture, read_picture, write_picture
from detpost_ros.messages.tensors import IMAGE
from detpost_ros.nodes.health import Health, Level
from detpost_ros.nodes.subscription import Arrival, MatchingSubscription

_REMEMBERED = 32  # pictures that wait for their boxes, and the reverse
_TOLERANCE = 50_000_000  # nanoseconds; a batch has one stamp for all its cameras


class _Boxes(NamedTuple):
    stamp: int
    found: Detections
    image_size: Sequence[int]


class DebugImage:
    """Reads `image` and draws only while `debug_image` has a subscriber."""

    def __init__(self, node: Node, health: Health, prefix: str, class_names: Sequence[str]) -> None:
        self._node, self._health, self._class_names = node, health, class_names
        self._topic = node.resolve_topic_name(f'{prefix}image')
        self._publisher = node.create_publisher(Image, f'{prefix}debug_image', 1)
        self._images: deque[bytes] = deque(maxlen=2)
        self._boxes: deque[_Boxes] = deque(maxlen=_REMEMBERED)
        self._has_work = threading.Event()
        self._subscription: MatchingSubscription | None = None
        self._undrawn = 0

    def show(self, header: Header, found: Detections, image_size: Sequence[int]) -> None:
        """Hand a frame's boxes over, if anyone is looking."""
        if self._subscription:
            boxes, scores, labels = found.boxes.copy(), found.scores.copy(), found.labels.copy()
            own = Detections(boxes, scores, labels, box_format=found.box_format)
            self._boxes.append(_Boxes(header.stamp, own, image_size))
            self._undrawn += 1
            self._has_work.set()

    def follow_subscribers(self) -> None:
        if not self._publisher.get_subscription_count():
            self._stop()
            return
        if not self._subscription:
            self._subscription = MatchingSubscription(
                self._node, self._topic, self._on_image, [IMAGE], depth=2
            )
            self._painter = threading.Thread(target=self._paint, name='debug_image', daemon=True)
            self._painter.start()
        self._subscription.follow()
        if self._undrawn > _REMEMBERED:
            missing = f"no image with the tensors' stamp came on {self._topic}"
            self._warn(self._subscription.problem or missing)
            self._undrawn = _REMEMBERED

    def destroy(self) -> None:
        self._stop()
        self._node.destroy_publisher(self._publisher)

    def _stop(self) -> None:
        if subscription := self._subscription:
            subscription.destroy()
            self._subscription = None
            self._has_work.set()
            self._painter.join()
            self._images.clear()
            self._boxes.clear()
            self._undrawn = 0

    def _on_image(self, arrival: Arrival) -> None:
        self._images.append(arrival.raw)
        self._has_work.set()

    def _paint(self) -> None:
        pictures: deque[Picture] = deque(maxlen=_REMEMBERED)
        waiting: deque[_Boxes] = deque(maxlen=_REMEMBERED)
        while self._subscription:
            self._has_work.wait()
            self._has_work.clear()
            while self._images:
                try:
                    pictures.append(read_picture(self._images.popleft()))
                except MessageError as error:
                    self._warn(str(error))
            waiting += [self._boxes.popleft() for _ in range(len(self._boxes))]
            # The newest that can be drawn, so that a slow machine skips frames and never lags.
            for position in reversed(range(len(waiting))):
                if picture := _picture_at(waiting[position].stamp, pictures):
                    _, found, image_size = waiting[position]
                    self._publish(write_picture(picture, found, image_size, self._class_names))
                    self._undrawn = 0
                    for _ in range(position + 1):
                        waiting.popleft()
                    break

    def _publish(self, image: bytes) -> None:
        try:
            self._publisher.publish(image)
        except (InvalidHandle, RuntimeError):
            # The host has ended its node or ROS without a word to us.
            self._subscription = None

    def _warn(self, cause: str) -> None:
        self._health.fault('debug_image', Level.WARN, f'nothing to draw on debug_image: {cause}')


def _picture_at(stamp: int, pictures: deque[Picture]) -> Picture | None:
    """Return the nearest picture, once no nearer one can come."""
    if not pictures or pictures[-1].header.stamp < stamp:
        return None
    nearest = min(reversed(pictures), key=lambda picture: abs(picture.header.stamp - stamp))
    return nearest if abs(nearest.header.stamp - stamp) <= _TOLERANCE else None
