"""A node's main loop, with a short way from a message to its callback."""

from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

_FOR_EVER = -1


class Spinner:
    """Takes messages as `rclpy.wait_for_message` does, and leaves all else to an executor.

    An executor makes a task of every message and then wakes itself twice, which takes as long as
    the core does for a frame. Events and guard conditions wait for the node's next timer.

    This leans on rclpy's internals. Where they are not as expected, the executor does it all.
    """

    def __init__(self, node: Node) -> None:
        self.takes_shortcut = True
        self._node = node
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)

    def spin_once(self) -> None:
        """Wait for work, and do it."""
        if not self.takes_shortcut:
            self._executor.spin_once()
            return
        try:
            calls, has_other_work = self._wait()
        except (AttributeError, ImportError, TypeError, ValueError) as error:
            self._node.get_logger().info(f"spinning with rclpy's executor, since {error!r}")
            self.takes_shortcut = False
            return
        for callback, arguments in calls:
            callback(*arguments)
        if has_other_work:
            self._executor.spin_once(timeout_sec=0)

    def _wait(self) -> tuple[list[tuple[Any, tuple]], bool]:
        """Return each message's callback and arguments, and whether a timer or service is ready."""
        from rclpy.impl.implementation_singleton import rclpy_implementation

        node = self._node
        subscriptions, timers, services = [*node.subscriptions], [*node.timers], [*node.services]
        waiting = rclpy_implementation.WaitSet(
            len(subscriptions), 0, len(timers), 0, len(services), 0, node.context.handle
        )
        for subscription in subscriptions:
            waiting.add_subscription(subscription.handle)
        for timer in timers:
            waiting.add_timer(timer.handle)
        for service in services:
            waiting.add_service(service.handle)
        waiting.wait(_FOR_EVER)

        others = waiting.get_ready_entities('timer') or waiting.get_ready_entities('service')
        calls = []
        for index, subscription in enumerate(subscriptions):
            if waiting.is_ready('subscription', index):
                wants_info = _wants_info(subscription)
                taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
                if taken is not None:
                    message, info = taken
                    calls.append((subscription.callback, (message, info)[: 1 + wants_info]))
        return calls, bool(others)


def _wants_info(subscription: Any) -> bool:
    kinds = getattr(subscription, 'CallbackType', None)  # not in Humble
    return kinds is not None and subscription._callback_type is not kinds.MessageOnly
