"""A subscription that takes its type and reliability from whoever publishes."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from detpost_ros.messages.cdr import typestore
from detpost_ros.nodes.outputs import message_class

# Humble gives a callback the message alone.
_HAS_MESSAGE_INFO = hasattr(Subscription, 'CallbackType')
_MAX_TRANSIT = 10**9  # nanoseconds; a longer one shows another machine's clock
_FINGERPRINT = 256  # bytes, which hold the header


class Arrival(NamedTuple):
    message_type: str
    raw: bytes
    delay: float = 0.0  # seconds since it was published
    lost: int = 0  # messages that its publisher sent since the last that came


class _Match(NamedTuple):
    message_type: str
    reliability: ReliabilityPolicy


class MatchingSubscription:
    """A raw subscription that is made, and made again, to match the topic's publishers."""

    def __init__(
        self,
        node: Node,
        topic: str,
        callback: Callable[[Arrival], None],
        types: Sequence[str],
        depth: int,
        reliability: ReliabilityPolicy | None = None,
    ) -> None:
        self.topic = topic
        self.problem: str | None = None
        """Why a publisher that is there cannot be heard."""
        self._node, self._callback, self._types = node, callback, types
        self._depth, self._reliability = depth, reliability
        self._match: _Match | None = None
        # The old one serves until the new one has its first message, so that none is missed.
        self._current: Subscription | None = None
        self._old: Subscription | None = None
        self._heard_by_old: deque[bytes] = deque(maxlen=depth + 16)
        self._publishers = 1
        self._sequences: list[int] = []
        for message_type in types:
            typestore().get_msgdef(message_type)  # generates its parser now, not on a frame

    def follow(self) -> None:
        """Look at the publishers, and subscribe as they need."""
        match = self._best_match()
        if match is None or match == self._match:
            return
        if self._match and match.message_type != self._match.message_type:
            # A topic has one type in a process, so the new one waits until these are gone.
            self.destroy()
            return
        try:
            kind = message_class(match.message_type)
        except ImportError as error:
            self.problem = (
                f'{self.topic} is {match.message_type}, but {error.name} is not installed'
            )
            return
        if self._old and self._current:  # the old one is wanted again, and has never stopped
            self._node.destroy_subscription(self._current)
            self._current, self._old = self._old, None
        else:
            qos = QoSProfile(depth=self._depth, reliability=match.reliability)
            take = partial(self._take, match)
            callback = take if _HAS_MESSAGE_INFO else partial(take, info={})
            self._old = self._current
            self._current = self._node.create_subscription(
                kind, self.topic, callback, qos, raw=True
            )
        self._match = match
        self._heard_by_old.clear()
        self._node.get_logger().info(
            f'reading {self.topic} as {match.message_type}, {match.reliability.short_key}'
        )

    def destroy(self) -> None:
        for subscription in filter(None, (self._old, self._current)):
            self._node.destroy_subscription(subscription)
        self._old = self._current = self._match = None

    def _take(self, match: _Match, raw: bytes, info: Mapping[str, Any]) -> None:
        sent, sequence = info.get('source_timestamp'), info.get('publication_sequence_number')
        if (self._old or self._heard_by_old) and self._is_repeat(match, raw, sent):
            return
        now = time.time_ns()
        if not (sent and 0 <= (info.get('received_timestamp') or now) - sent < _MAX_TRANSIT):
            sent = info.get('received_timestamp') or now
        lost = self._lost_before(sequence) if sequence else 0
        self._callback(Arrival(match.message_type, raw, max(now - sent, 0) / 1e9, lost))

    def _is_repeat(self, match: _Match, raw: bytes, sent: int | None) -> bool:
        fingerprint = raw[:_FINGERPRINT] + str(sent).encode()
        if match != self._match:
            if self._old:
                self._heard_by_old.append(fingerprint)
            return self._old is None
        if fingerprint in self._heard_by_old:
            self._heard_by_old.remove(fingerprint)
            is_repeat = True
        else:
            self._heard_by_old.clear()
            is_repeat = False
        if self._old:
            self._node.destroy_subscription(self._old)
            self._old = None
        return is_repeat

    def _lost_before(self, sequence: int) -> int:
        """Count by sequence numbers. rclpy does not say whose one is, so take the nearest."""
        sequences = self._sequences
        before = max((last for last in sequences if last < sequence), default=None)
        is_new = len(sequences) < self._publishers and before != sequence - 1
        if before is not None and not is_new:
            sequences.remove(before)
        sequences.append(sequence)
        del sequences[: -self._publishers]
        return 0 if before is None or is_new else sequence - before - 1

    def _best_match(self) -> _Match | None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offered = sorted({publisher.topic_type for publisher in publishers})
        usable = [name for name in self._types if name in offered]
        self.problem = None
        if not usable:
            if offered:
                self.problem = f'{self.topic} is {offered[0]}, not {" or ".join(self._types)}'
            if len(self._types) == 1 and self._reliability is not None:  # nothing to find out
                return _Match(self._types[0], self._reliability)
            return None
        chosen = usable[0]
        if len(offered) > 1:
            self.problem = f'{self.topic} has the types {", ".join(offered)}; only {chosen} is read'
        profiles = [each.qos_profile for each in publishers if each.topic_type == chosen]
        self._publishers = len(profiles)
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
        if self._reliability == ReliabilityPolicy.RELIABLE and not reliable:
            self.problem = f'{self.topic} is best effort, but input_reliability is reliable'
        theirs = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        return _Match(chosen, self._reliability or theirs)
