"""Frames from topics, into a `SensorPublisher`."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from detpost_ros.core import Settings
from detpost_ros.messages.cdr import MessageError
from detpost_ros.messages.frames import FrameReader
from detpost_ros.messages.join import tensor_topic
from detpost_ros.messages.tensors import IMAGE, TENSOR_TYPES, Frame
from detpost_ros.nodes.diagnostics import steady_timer
from detpost_ros.nodes.health import Level
from detpost_ros.nodes.sensor import SensorPublisher
from detpost_ros.nodes.subscription import Arrival, MatchingSubscription

_INPUT_TYPES = dict(zip(['isaac', 'isaac5', 'cloud', 'image', 'array'], TENSOR_TYPES))
_RELIABILITIES = {
    'reliable': ReliabilityPolicy.RELIABLE,
    'best_effort': ReliabilityPolicy.BEST_EFFORT,
}
# Seconds between looks for publishers while no frames come. With frames, it is once a report.
_SEARCH_PERIOD = 0.05


class TensorInput:
    """Whole frames from a topic, or from an `Image` topic for each tensor below it.

    `deliver` takes each, with the `perf_counter` at which it was sent. What goes wrong before that
    shows in the status of all `receivers`.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        settings: Settings,
        receivers: Iterable[SensorPublisher],
        deliver: Callable[[Frame, float], None],
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self._receivers, self._deliver = list(receivers), deliver
        self._healths = [receiver.diagnostics.health for receiver in self._receivers]
        self._reader = FrameReader(settings)

        pinned = _INPUT_TYPES.get(settings.input_type)
        subscribe = partial(
            MatchingSubscription,
            node,
            depth=settings.input_queue,
            reliability=_RELIABILITIES.get(settings.input_reliability),
        )
        types = [pinned] if pinned else TENSOR_TYPES
        self._subscriptions = [subscribe(self.topic, self.receive, types)]
        self._topics = {
            name: node.resolve_topic_name(tensor_topic(self.topic, name))
            for name in settings.tensor_names
        }
        # Names that differ only in punctuation would share a topic, and so get the same values.
        if pinned in (None, IMAGE) and len(set(self._topics.values())) == len(self._topics):
            for name, own in self._topics.items():
                self._subscriptions.append(
                    subscribe(own, partial(self._receive_part, name), [IMAGE])
                )

        diagnostics = self._receivers[0].diagnostics
        diagnostics.awaited = f'tensors on {self.topic}'
        diagnostics.checks.append(self._check)
        self._search_timer = steady_timer(node, _SEARCH_PERIOD, self._search)
        self._published = 0

    def receive(self, arrival: Arrival) -> None:
        """Take a message that holds a whole frame."""
        start = time.perf_counter() - arrival.delay
        if arrival.lost:
            for health in self._healths:
                health.lost(arrival.lost)
        try:
            frame = self._reader.read(arrival.raw, arrival.message_type)
        except MessageError as error:
            self.refuse(error)
            return
        self._deliver(frame, start)

    def _receive_part(self, name: str, arrival: Arrival) -> None:
        start, join = time.perf_counter() - arrival.delay, self._reader.join
        for health in self._healths:
            health.last_input = time.monotonic()
            if arrival.lost and name == next(iter(self._topics)):
                health.lost(arrival.lost)
        dropped = join.dropped
        try:
            frames = self._reader.read_part(name, arrival.raw)
        except MessageError as error:
            self.refuse(error)
            return
        for frame in frames:
            self._deliver(frame, start)
        if incomplete := join.dropped - dropped:
            topics = ', '.join(self._topics[name] for name in join.missing)
            detail = f'nothing with its stamp and frame_id came on {topics}'
            for health in self._healths:
                health.dropped('incomplete frame', Level.ERROR, detail, incomplete)

    def refuse(self, error: ValueError) -> None:
        """Count a bad frame for every receiver."""
        for receiver in self._receivers:
            receiver.reject_input(error)

    def _search(self) -> None:
        for receiver in self._receivers:
            receiver.look_for_camera()  # first, so that it is heard no later than a frame
        for subscription in self._subscriptions:
            subscription.follow()

    def _check(self) -> None:
        self._search()
        problems = [each.problem for each in self._subscriptions if each.problem]
        for health in self._healths:
            health.clear(self.topic)
            if problems:
                health.fault(self.topic, Level.ERROR, '; '.join(problems))
        # A node that publishes has its publishers, and looking for others would only delay frames.
        before, self._published = self._published, sum(h.frames_published for h in self._healths)
        if self._published > before and not problems:
            self._search_timer.cancel()
        elif self._search_timer.is_canceled():
            self._search_timer.reset()
