"""Drives both real nodes, each in its own process, with the simulated street."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from detpost_ros.demo.drive import PRESETS, RATE, Drive, messages
from detpost_ros.demo.loopback import enter_loopback
from detpost_ros.demo.publisher import DemoPublisher, message_class
from detpost_ros.demo.sighting import Sighting
from detpost_ros.messages.detections import (
    DETECTIONS_2D,
    DETECTIONS_3D,
    DetectionList,
    read_detections,
)
from detpost_ros.nodes.transport import prepare_for_large_frames

# Stricter than the presets, whose thresholds let the simulated clutter through.
_PARAMETERS = {
    'lidar': ['score_threshold:=0.4'],
    'camera': ['score_threshold:=0.4', 'nms_threshold:=0.5'],
}
_OUTPUTS = {'lidar': DETECTIONS_3D, 'camera': DETECTIONS_2D}
# In seconds. A node's first start compiles its loops, which is slow on a small computer.
_START_PATIENCE, _FRAME_PATIENCE = 600, 10


class Answer(NamedTuple):
    """A node's detections for a sighting, and the seconds from publishing it to receiving them."""

    sighting: Sighting
    found: DetectionList
    latency: float


def drive_nodes(drive: Drive, frames: int) -> Generator[dict[str, Answer], None, None]:
    """Start the nodes on loopback, yield their answers frame by frame, and end them."""
    enter_loopback()
    prepare_for_large_frames()
    with contextlib.ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        processes = {name: stack.enter_context(_NodeProcess(name, logs / name)) for name in PRESETS}
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.try_shutdown)
        client = _Client(processes)
        stack.callback(client.destroy_node)
        for sensor, sighting in drive.frame(0).items():
            client.wait_until_ready(sensor, sighting)

        start = time.monotonic()
        for index in range(frames):
            frame = drive.frame(index)
            time.sleep(max(0.0, start + index / RATE - time.monotonic()))
            yield {sensor: client.ask(sensor, sighting) for sensor, sighting in frame.items()}


class _NodeProcess(subprocess.Popen):
    """A node that ends with its `with` block. Its log is shown only if something goes wrong."""

    def __init__(self, sensor: str, log: Path) -> None:
        self.log = log
        command = [sys.executable, '-m', f'detpost_ros.nodes.{sensor}', '--ros-args']
        command += ['-r', f'__ns:=/{sensor}']
        for parameter in f'config:={PRESETS[sensor]}', *_PARAMETERS[sensor]:
            command += ['-p', parameter]
        with log.open('wb') as file:
            super().__init__(command, stdout=file, stderr=file)

    def __exit__(self, *details: Any) -> None:
        self.terminate()
        try:
            self.wait(_FRAME_PATIENCE)
        except subprocess.TimeoutExpired:
            self.kill()


class _Client(DemoPublisher):
    """Publishes one frame at a time, and waits for its detections."""

    def __init__(self, processes: dict[str, _NodeProcess]) -> None:
        super().__init__()
        self._processes = processes
        self._arrivals: dict[str, list[tuple[float, bytes]]] = {sensor: [] for sensor in PRESETS}
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)
        for sensor in PRESETS:
            self._listen(sensor)

    def _listen(self, sensor: str) -> None:
        def keep(raw: bytes) -> None:
            self._arrivals[sensor].append((time.perf_counter(), raw))

        output = message_class(_OUTPUTS[sensor])
        self.create_subscription(output, f'/{sensor}/detections', keep, 10, raw=True)

    def wait_until_ready(self, sensor: str, sighting: Sighting) -> None:
        for _ in range(_START_PATIENCE):
            with contextlib.suppress(TimeoutError):
                self.ask(sensor, sighting, patience=1)
                return
        raise TimeoutError(self._complaint(sensor, f'did not start in {_START_PATIENCE} s'))

    def ask(self, sensor: str, sighting: Sighting, patience: float = _FRAME_PATIENCE) -> Answer:
        stamp = self.get_clock().now().nanoseconds
        for message in messages(sensor, sighting, stamp):
            sent = time.perf_counter()  # the tensors go last
            self.send(message)
        while time.perf_counter() < sent + patience:
            self._spinner.spin_once(timeout_sec=0.1)
            if (status := self._processes[sensor].poll()) is not None:
                raise ChildProcessError(self._complaint(sensor, f'ended with status {status}'))
            while self._arrivals[sensor]:
                received, raw = self._arrivals[sensor].pop()
                found = read_detections(raw, _OUTPUTS[sensor])
                if found.header.stamp == stamp:
                    return Answer(sighting, found, received - sent)
        raise TimeoutError(self._complaint(sensor, f'gave no detections in {patience} s'))

    def _complaint(self, sensor: str, what: str) -> str:
        return f'{sensor}_node {what}. Its log:\n{self._processes[sensor].log.read_text()}'
