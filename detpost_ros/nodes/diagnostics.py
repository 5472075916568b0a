"""A status a second on `/diagnostics`."""

import math
import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.timer import Timer

from detpost_ros.core import Postprocessor
from detpost_ros.nodes.health import Health, Level
from detpost_ros.nodes.outputs import OUTPUT_QUEUE


def steady_timer(node: Node, period: float, callback: Callable[[], None]) -> Timer:
    """Make a timer that goes on when simulated time stops, or while the node's other work runs."""
    clock = Clock(clock_type=ClockType.STEADY_TIME)
    return node.create_timer(period, callback, MutuallyExclusiveCallbackGroup(), clock)


class Diagnostics:
    """Reports `health`. Other parts add `checks`, for the faults that are a state, not an event."""

    def __init__(self, node: Node, post: Postprocessor, prefix: str) -> None:
        self.health = Health(self._log)
        self.checks: list[Callable[[], None]] = []
        self.awaited = 'tensors from the node'
        self._node, self._post = node, post
        self._name = f'{node.get_fully_qualified_name()}: {prefix}detections'
        self._publisher = node.create_publisher(DiagnosticArray, '/diagnostics', OUTPUT_QUEUE)
        self._timer = steady_timer(node, 1.0, self._report)
        self._label = prefix.replace('/', ': ')
        self._has_told_of_cuda = False

    def destroy(self) -> None:
        self._node.destroy_timer(self._timer)
        self._node.destroy_publisher(self._publisher)

    def _report(self) -> None:
        for check in self.checks:
            check()
        post, now = self._post, self._node.get_clock().now()
        self._check_input()
        if post.cuda_failure and not self._has_told_of_cuda:
            text = f'CUDA failed, so the CPU took over: {post.cuda_failure}'
            self.health.fault('backend', Level.WARN, text, hold=math.inf)
            self._has_told_of_cuda = True

        level, message, values = self.health.status(now.nanoseconds, post.settings.max_stamp_age)
        values = {'backend': post.backend, **values}
        if post.fallback_reason:
            values['why not cuda'] = post.fallback_reason
        status = DiagnosticStatus(
            level=bytes([level]),
            name=self._name,
            message=message,
            hardware_id=post.backend,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = now.to_msg()
        self._publisher.publish(report)

    def _check_input(self) -> None:
        health, timeout = self.health, self._post.settings.stale_timeout
        health.clear('stale')
        if health.last_input is None:
            health.fault('stale', Level.WARN, f'no input yet: waiting for {self.awaited}')
        elif time.monotonic() - health.last_input > timeout > 0:
            text = f'stale input: no {self.awaited} for over {timeout:g} s'
            health.fault('stale', Level.ERROR, text)

    def _log(self, level: Level, text: str) -> None:
        # rclpy ties a severity to each line that logs.
        if level == Level.ERROR:
            self._node.get_logger().error(self._label + text)
        else:
            self._node.get_logger().warning(self._label + text)
