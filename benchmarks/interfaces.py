"""Every preset through each interface, on quiet and on crowded simulated frames.

A row's floor is the part that it cannot avoid: the same frame through `Postprocessor`, a node that
only answers, or reading the bag. Frames follow one another at once, so caches are warm.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from benchmarks.bag_timing import in_process, milliseconds, read_bag
from benchmarks.nodes import in_new_process
from benchmarks.nodes_rivals import array_type
from benchmarks.options import Options
from benchmarks.peers import optional
from benchmarks.peers.nms import onnx_session
from benchmarks.table import Row
from benchmarks.timing import race
from detpost_ros import onnx_export
from detpost_ros.core import Postprocessor, Settings, load_settings
from detpost_ros.core.config import dump_config, presets
from detpost_ros.core.synthetic import blank_frame, planted_frame
from detpost_ros.demo.loopback import enter_loopback
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.nodes.publisher import DetectionPublisher
from detpost_ros.nodes.spin import Spinner
from detpost_ros.nodes.transport import prepare_for_large_frames
from detpost_ros.offline.bags.bag import write_bag
from test.nodes.harness import Process, node_command
from test.onnx_export.networks import network

OBJECTS = (10, 300)
ROTATION = 4
BAG_BYTES, BAG_FRAMES = 3 * 10**8, 1000  # whichever comes first
HEADER = Header(1, 0, 'sensor')

Tensors = Mapping[str, np.ndarray]
Calls = Mapping[str, Callable[[Any], object]]


def rows(options: Options) -> Iterator[Row]:
    for preset in presets():
        if options.wants(f'`{preset}`'):
            yield from in_new_process(_preset_rows, preset, options)


def _preset_rows(preset: str, options: Options) -> list[Row]:
    enter_loopback()
    prepare_for_large_frames()
    rclpy.init(args=['--ros-args', '--log-level', 'error'])
    settings = load_settings(preset)
    if settings.sensor == 'camera':
        settings = settings.changed({'image_size': [720, 1280]})
    host, found = DetectionPublisher(rclpy.create_node('host'), settings), []
    with ExitStack() as stack:
        config = Path(stack.enter_context(tempfile.TemporaryDirectory()), 'config.yaml')
        config.write_text(dump_config(settings))
        floor_program = ['-m', 'benchmarks.nodes_rivals', 'floor', preset, False]
        nodes = {
            name: _RoundTrip(stack, name, settings, config, program)
            for name, program in (('ours', None), ('floor', floor_program))
        }
        for objects in OBJECTS:
            what = f'`{preset}`, {objects} simulated objects'
            whole = [planted_frame(settings, objects, options.seed + n) for n in range(ROTATION)]
            listed = [*map(host.post.candidates, whole)]
            call: Calls = {'floor': host.post, 'ours': host.post.candidates}
            found.append(_row(f'{what}, `candidates`', call, whole, options))
            found += _selection(f'{what}, selection in ONNX Runtime', host.post, whole, options)
            for form, frames in ('whole', whole), ('candidates', listed):
                call = {'floor': host.post, 'ours': partial(host.publish, header=HEADER)}
                clouds = [tensor_cloud(frame, HEADER, stacked=True) for frame in frames]
                found += [
                    _row(f'{what}, {form}, `publish`', call, frames, options),
                    _row(f'{what}, {form}, to a node and back', nodes, clouds, options),
                    _replay(f'{what}, {form}, `replay`', config, frames),
                ]
    return found


def _row(what: str, calls: Calls, inputs: Sequence, options: Options) -> Row:
    timings = race(calls, inputs, options.seconds)
    return Row(what, timings['ours'].median, timings['ours'].p99, floor=timings['floor'].median)


class _RoundTrip:
    """Starts a node. A call sends it a cloud, and waits for the array."""

    def __init__(
        self, stack: ExitStack, name: str, settings: Settings, config: Path, program: list | None
    ) -> None:
        command = node_command(
            settings.sensor, '-r', f'__ns:=/{name}', program=program, config=config
        )
        process = Process(command)
        stack.callback(process.stop)
        self._answers: list[bytes] = []
        node = Node('network', namespace=name)
        self._publisher = node.create_publisher(PointCloud2, 'tensors', 4)
        node.create_subscription(
            array_type(settings), 'detections', self._answers.append, 10, raw=True
        )
        cloud = tensor_cloud(planted_frame(settings), HEADER, stacked=True)
        while not self._answers:
            if process.popen.poll() is not None or 'ERROR' in process.log:
                raise RuntimeError(f'the node gives no detections:\n{process.log}')
            self._publisher.publish(cloud)
            rclpy.spin_once(node, timeout_sec=0.5)
        while self._answers:  # the answers to the repeats
            self._answers.clear()
            rclpy.spin_once(node, timeout_sec=0.5)
        self._spinner = Spinner(node)

    def __call__(self, cloud: bytes) -> None:
        self._publisher.publish(cloud)
        while not self._answers:
            self._spinner.spin_once()
        self._answers.clear()


def _replay(what: str, config: Path, frames: Sequence[Tensors]) -> Row:
    """Time the whole command, and divide by its frames."""
    size = sum(tensor.nbytes for tensor in frames[0].values())
    count, path = min(BAG_BYTES // size, BAG_FRAMES), config.with_name('bag.mcap')
    with write_bag(path) as bag:
        for index in range(count):
            stamp = (10 + index) * 10**8
            cloud = tensor_cloud(frames[index % ROTATION], Header.at(stamp, 'sensor'), stacked=True)
            bag.write('/tensors', POINT_CLOUD, stamp, cloud)
    words = ['replay', path, '--config', config, '--force', '-o', config.with_name('out')]
    taken = milliseconds({'ours': in_process([*map(str, words)]), 'floor': partial(read_bag, path)})
    path.unlink()
    return Row(what, taken['ours'] / count, floor=taken['floor'] / count)


def _selection(
    what: str, post: Postprocessor, frames: Sequence[Tensors], options: Options
) -> Iterator[Row]:
    """On one core, after a network that only passes its tensors on."""
    if not optional('onnxruntime') or blank_frame(post.settings)[1].is_after_nms:
        return
    session = onnx_session(onnx_export.append_candidates(network(frames[0]), post.settings, 1024))
    names = [each.name for each in session.get_inputs()]
    calls: Calls = {
        'ours': lambda frame: session.run(None, dict(zip(names, frame.values()))),
        'floor': post.candidates,
    }
    yield _row(what, calls, frames, options)
