"""A node's life as a process: arguments, signals and the exit status."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import rclpy
from rclpy.logging import get_logger, get_logging_directory
from rclpy.signals import SignalHandlerOptions

from detpost_ros.core import BackendError, SettingsError
from detpost_ros.nodes.node import TensorNode
from detpost_ros.nodes.sources import split_parameter_files
from detpost_ros.nodes.spin import Spinner
from detpost_ros.nodes.transport import prepare_to_receive


class _Stop:
    """A signal interrupts the start-up, which may be compiling, but lets a frame finish."""

    asked = False
    at_once = True

    def handle(self, _number: int, _frame: Any) -> None:
        self.asked = True
        if self.at_once:
            raise KeyboardInterrupt


def run(sensor: str) -> int:
    """Run a node. Return 0 after SIGINT or SIGTERM, and 1 if it cannot start or go on."""
    name = f'{sensor}_node'
    stop = _Stop()
    _on_signals(stop.handle)
    prepare_to_receive()
    arguments, files = split_parameter_files(sys.argv)
    if not _can_write_logs():  # ROS would refuse to start
        arguments += ['--ros-args', '--disable-external-lib-logs']
    with ExitStack() as stack:
        try:
            try:
                # rclpy's own handlers would shut the context down in the middle of a frame.
                rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
            except RuntimeError as error:
                print(f'{name}: ROS cannot start: {error}', file=sys.stderr)
                return 1
            stack.callback(rclpy.try_shutdown)
            node = TensorNode(sensor, files)
            stack.callback(node.destroy_node)
            _spin(node, stop)
        except (SettingsError, BackendError) as error:
            get_logger(name).fatal(str(error))
            return 1
        except BaseException:
            if not stop.asked:  # else it is our interrupt, or what Numba has made of it
                raise
        finally:
            # After Ctrl-C, `ros2 launch` sends a signal of its own.
            _on_signals(signal.SIG_IGN)
    return 0


def _can_write_logs() -> bool:
    try:
        folder = get_logging_directory()
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # the latter if there is no home at all
        return False
    return os.access(folder, os.W_OK)


def _spin(node: TensorNode, stop: _Stop) -> None:
    stop.at_once = False
    # A full collection would walk all of Numba's objects, and hold a frame up for tens of ms.
    gc.freeze()
    spinner = Spinner(node)
    node.get_logger().info(f'ready, waiting for tensors on {", ".join(node.input_topics)}')
    while not stop.asked:  # the node's timers wake this at least once a second
        spinner.spin_once()


def _on_signals(handler: Callable[[int, Any], object] | signal.Handlers) -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, handler)
