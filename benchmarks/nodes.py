"""What users wait for: from the network's output arrays to a subscriber in another process.

Frames come 40 ms apart, so caches are cold. Each way in stands beside the best that tuned NumPy and
rclpy's message objects do the same way, on the same transport. The floor only sends messages that
were made beforehand; where a selection comes first, it also reads the scores once. Times run on the
system clock, from the stamp that each frame is given as it starts.
"""

import multiprocessing
import struct
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import rclpy
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from benchmarks import frames
from benchmarks.contest import read_once
from benchmarks.nodes_rivals import CASES, Case, PlainPublisher, array_type, plain_candidates
from benchmarks.options import Options
from benchmarks.simulated_frames import Frame
from benchmarks.table import Goal, Row, faster
from benchmarks.timing import Timing, race
from detpost_ros.demo.loopback import enter_loopback
from detpost_ros.messages import cdr
from detpost_ros.messages.cloud import tensor_cloud
from detpost_ros.messages.outputs import outputs_of
from detpost_ros.nodes.publisher import DetectionPublisher
from detpost_ros.nodes.spin import Spinner
from detpost_ros.nodes.transport import prepare_for_large_frames
from test.nodes.harness import Process, node_command

PERIOD = 0.04
WARM_UP = 5
PLAIN = 'NumPy and rclpy'
# How many times faster than whole tensors to our node.
GOALS = {
    'in process': {'pointpillars_kitti': 15, 'yolov8': 5},
    'candidates': {'pointpillars_kitti': 10, 'yolov8': 3},
}

Way = Callable[[Frame, Header], object]


def rows(options: Options) -> Iterator[Row]:
    for case in CASES:
        if options.wants(what := f'`publish`, `{case.preset}`, {case.detections} detections'):
            timings = in_new_process(_own_work, case, options)
            ours, plain = timings['ours'], timings[PLAIN].median
            yield Row(what, ours.median, ours.p99, {PLAIN: plain}, goals=[faster(2, plain, PLAIN)])
    for preset in 'pointpillars_kitti', 'yolov8':
        kind = 'real' if frames.available_kind(preset, 'real', options) == 'real' else 'simulated'
        if options.wants(title := f'to the subscriber, `{preset}`, {kind}'):
            yield from _trip_rows(title, preset, in_new_process(_trips, preset, options))


def _trip_rows(title: str, preset: str, timings: dict[str, Timing]) -> Iterator[Row]:
    whole = timings['whole tensors'].median
    for way in *GOALS, 'whole tensors':
        ours, plain = timings[way], timings[f'{way} plain'].median
        goals: list[Goal] = [faster(2, plain, PLAIN)]
        if way in GOALS:
            goals.append(faster(GOALS[way][preset], whole, 'whole tensors'))
        floor = timings[f'{way} floor'].median
        yield Row(f'{title}: {way}', ours.median, ours.p99, {PLAIN: plain}, floor, goals)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Fast DDS reads its profile once, and malloc's settings would reach the other benchmarks."""
    with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
        return pool.submit(function, *arguments).result()


def _own_work(case: Case, options: Options) -> dict[str, Timing]:
    enter_loopback()
    rclpy.init(args=['--ros-args', '--log-level', 'error'])
    node, inputs = rclpy.create_node('host'), case.frames(options.seed)
    ours, plain = (
        DetectionPublisher(node, case.settings),
        PlainPublisher(node, case.settings, inputs),
    )
    header = Header(frame_id='sensor')
    rivals: dict[str, Callable[[Frame], object]] = {
        'ours': partial(ours.publish, header=header),
        PLAIN: partial(plain.publish, header=header),
    }
    return race(rivals, inputs, 4 * options.seconds)


def _trips(preset: str, options: Options) -> dict[str, Timing]:
    enter_loopback()
    prepare_for_large_frames()
    rclpy.init(args=['--ros-args', '--log-level', 'error'])
    case, inputs = Case(preset), frames.load(preset, 'real', 'float32', options).tensors
    with ExitStack() as stack:
        ways = _ways(stack, case, inputs, options)
        context = multiprocessing.get_context('spawn')
        answers, theirs = context.Pipe()
        subscriber = context.Process(target=_subscribe, args=(case, list(ways), theirs))
        subscriber.start()
        stack.callback(subscriber.terminate)

        def trip(name: str, frame: Frame) -> float | None:
            header, start = Header(frame_id='sensor'), time.time_ns()
            header.stamp.sec, header.stamp.nanosec = divmod(start, 10**9)
            ways[name](frame, header)
            time.sleep(PERIOD)  # waking for the answer would take a core from those who work
            while answers.poll(0.2):
                stamp, end = answers.recv()
                if stamp == start:
                    return (end - start) / 1e9
            return None

        for name in ways:
            if not any(trip(name, inputs[0]) for _ in range(500)):
                sys.exit(f'no detections came {name}')
        seconds = defaultdict(list)
        for number in range(WARM_UP + max(round(400 * options.seconds), 10)):
            for name in ways:
                seconds[name].append(trip(name, inputs[number % len(inputs)]) or float('inf'))
    return {name: Timing.of(taken[WARM_UP:]) for name, taken in seconds.items()}


def _namespace(way: str) -> str:
    return way.replace(' ', '_')


def _ways(stack: ExitStack, case: Case, inputs: list[Frame], options: Options) -> dict[str, Way]:
    node, settings = rclpy.create_node('network'), case.settings

    def to_node(way: str, write: Callable[[Frame, Header], Any]) -> Way:
        kind, namespace = way.rpartition(' ')[2], _namespace(way)
        rival = ['-m', 'benchmarks.nodes_rivals', way, case.preset, options.held_out]
        command = node_command(
            settings.sensor,
            *('-r', f'__ns:=/{namespace}'),
            program=rival if kind in ('plain', 'floor') else None,
            config=case.preset,
            **case.overrides,
        )
        stack.callback(Process(command).stop)
        publisher = node.create_publisher(PointCloud2, f'{namespace}/tensors', 4)
        return lambda frame, header: publisher.publish(write(frame, header))

    def whole(frame: Frame, header: Header) -> bytes:
        return tensor_cloud(dict(zip(settings.tensor_names, frame)), header, stacked=True)

    ours = DetectionPublisher(node, settings, name='in_process')
    plain = PlainPublisher(node, settings, inputs, 'in_process_plain/detections')
    write = outputs_of(settings, ours.post.box_format)['detections'].write
    finished = write(cdr.Header(0, 0, 'sensor'), ours.post(inputs[0]))
    floor = node.create_publisher(array_type(settings), 'in_process_floor/detections', 10)

    listed = tensor_cloud(ours.post.candidates(inputs[0]), cdr.Header(0, 0, 'sensor'))

    def candidates(frame: Frame, header: Header) -> bytes:
        return tensor_cloud(ours.post.candidates(frame), header)

    def restamped(message: bytes, frame: Frame, header: Header) -> bytes:
        read_once(frames.score_tensors(case.preset, frame))
        stamp = struct.pack('<iI', header.stamp.sec, header.stamp.nanosec)
        return message[:4] + stamp + message[12:]

    ways: dict[str, Way] = {
        'in process': ours.publish,
        'in process plain': plain.publish,
        'in process floor': lambda *given: floor.publish(restamped(finished, *given)),
        'candidates': to_node('candidates', candidates),
        'candidates plain': to_node('candidates plain', partial(plain_candidates, settings)),
        'candidates floor': to_node('candidates floor', partial(restamped, listed)),
    }
    for kind in '', ' plain', ' floor':
        ways[f'whole tensors{kind}'] = to_node(f'whole tensors{kind}', whole)
    return ways


def _subscribe(case: Case, ways: list[str], answers: Connection) -> None:
    def on_array(raw: Any) -> None:
        end = time.time_ns()
        sec, nanosec = struct.unpack_from('<iI', raw, 4)
        answers.send((sec * 10**9 + nanosec, end))

    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node('subscriber')
    for way in ways:
        topic = f'{_namespace(way)}/detections'
        node.create_subscription(array_type(case.settings), topic, on_array, 10, raw=True)
    spinner = Spinner(node)
    while True:
        spinner.spin_once()
