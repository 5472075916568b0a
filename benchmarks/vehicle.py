"""Six cameras at 30 Hz in one node, as candidates: frames lost, processor time and memory.

Each camera has its own phase, and sends its `camera_info` with every frame. A last row times one
camera's detections while someone watches its `debug_image`, beside the same with nobody watching.
"""

import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection2DArray

from benchmarks import frames
from benchmarks.nodes import in_new_process
from benchmarks.options import Options
from benchmarks.soak import resident_mb
from benchmarks.table import Row, under
from benchmarks.timing import Timing
from detpost_ros.core import Postprocessor
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import tensor_cloud
from test.messages.builders import camera_info, header, with_data
from test.nodes.harness import Peer

CAMERAS = ['front', 'front_left', 'front_right', 'rear', 'rear_left', 'rear_right']
RATE = 30
HEIGHT, WIDTH = 1080, 1920


def rows(options: Options) -> Iterator[Row]:
    if options.wants(what := 'six cameras at 30 Hz'):
        lost, cores, megabytes = in_new_process(_six_cameras, options)
        yield Row(f'{what}, lost', lost, goals=[under(0, 'frames')], unit='frames')
        yield Row(f'{what}, processor', cores, goals=[under(0.25, 'cores')], unit='cores')
        yield Row(f'{what}, resident', megabytes, goals=[under(300, 'MB')], unit='MB')
    if options.wants(what := 'a camera whose `debug_image` is watched, 1080p'):
        unwatched, watched = in_new_process(_debug_image, options)
        peers = {'unwatched': unwatched.median, 'its p99': unwatched.p99}
        yield Row(what, watched.median, watched.p99, peers)


def _candidates(options: Options) -> list[bytes]:
    post, real = (
        Postprocessor.from_config('yolov8'),
        frames.load('yolov8', 'real', 'float32', options),
    )
    return [tensor_cloud(post.candidates(frame), Header(0, 0, 'lens')) for frame in real.tensors]


def _stamped(message: bytes, stamp: int) -> bytes:
    return b''.join([message[:4], struct.pack('<iI', *divmod(stamp, 10**9)), message[12:]])


def _six_cameras(options: Options) -> tuple[int, float, float]:
    clouds, turns = _candidates(options), round(80 * options.seconds * RATE)
    info = serialize_message(camera_info(HEIGHT, WIDTH, header(0, 'lens')))
    with Peer('camera').start(config='yolov8', cameras=CAMERAS) as peer:
        heard = []
        for name in CAMERAS:
            peer.arrays = peer.listen(f'{name}/detections', Detection2DArray, 2 * turns, raw=True)
            peer.advertise(f'{name}/tensors')
            peer.advertise(f'{name}/camera_info', CameraInfo)
            peer.connect({f'{name}/camera_info': info, f'{name}/tensors': clouds[0]})
            heard.append(peer.arrays)
        time.sleep(2)  # until the node has stopped looking for publishers

        process, start = peer.process.popen.pid, time.monotonic()
        busy = _processor_seconds(process)
        for number in range(turns * len(CAMERAS)):
            time.sleep(max(start + number / (RATE * len(CAMERAS)) - time.monotonic(), 0))
            name, stamp = CAMERAS[number % len(CAMERAS)], time.time_ns()
            peer.publishers[f'{name}/camera_info'].publish(_stamped(info, stamp))
            peer.publishers[f'{name}/tensors'].publish(
                _stamped(clouds[number % len(clouds)], stamp)
            )
        cores = (_processor_seconds(process) - busy) / (time.monotonic() - start)

        for _ in range(2 * turns * len(CAMERAS)):
            peer.executor.spin_once(0.001)
        answered = sum(any(array[4:12]) for arrays in heard for array in arrays)
        return turns * len(CAMERAS) - answered, cores, resident_mb(process)


def _processor_seconds(process: int) -> float:
    user, system = Path(f'/proc/{process}/stat').read_text().rpartition(')')[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf('SC_CLK_TCK')


def _debug_image(options: Options) -> list[Timing]:
    """The tensors follow their image by up to a period, as inference makes them."""
    clouds, random = _candidates(options), np.random.default_rng(options.seed)
    picture = Image(height=HEIGHT, width=WIDTH, step=3 * WIDTH, encoding='rgb8')
    image = serialize_message(with_data(picture, random.bytes(3 * HEIGHT * WIDTH)))
    with Peer('camera').start(config='yolov8', image_size=[HEIGHT, WIDTH]) as peer:
        peer.arrays = peer.listen('detections', Detection2DArray, raw=True)
        tensors, camera = peer.advertise(), peer.advertise('image', Image, 2)
        peer.connect({'tensors': clouds[0]})

        def trip(number: int) -> float:
            stamp, inference = time.time_ns(), random.uniform(0.005, 1 / RATE)
            camera.publish(_stamped(image, stamp))
            time.sleep(inference)
            peer.arrays.clear()
            start = time.perf_counter()
            tensors.publish(_stamped(clouds[number % len(clouds)], stamp))
            peer.wait(lambda: peer.arrays)
            seconds = time.perf_counter() - start
            time.sleep(1 / RATE - inference)
            return seconds

        count = round(1200 * options.seconds)
        timings = [Timing.of([*map(trip, range(count))])]
        pictures = peer.listen('debug_image', Image, 1, raw=True)
        peer.wait(lambda: trip(0) and pictures)
        return [*timings, Timing.of([*map(trip, range(count))])]
