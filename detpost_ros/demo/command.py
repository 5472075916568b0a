"""`detpost demo`: both nodes on a simulated street, or that street as a bag."""

import argparse
import contextlib
import statistics
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from tqdm import trange

from detpost_ros.core.files import add_force_option
from detpost_ros.demo.drive import PRESETS, RATE, Drive, messages
from detpost_ros.messages.detections import DetectionList
from detpost_ros.offline.bags.bag import write_bag

_LIVE_FRAMES, _BAG_FRAMES = 54, 200
_BAG_START = 1_700_000_000 * 10**9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        '--picture',
        type=Path,
        default=Path('detpost_demo.png'),
        metavar='FILE',
        help='where to draw the last frame (default: %(default)s)',
    )
    output.add_argument(
        '--bag',
        type=Path,
        metavar='PATH',
        help='write the tensors, scans, images and truth to a bag instead, which needs no ROS',
    )
    parser.add_argument(
        '--frames',
        type=int,
        help=f'at {RATE} Hz (default: {_LIVE_FRAMES}, or {_BAG_FRAMES} for a bag)',
    )
    parser.add_argument('--seed', type=int, default=0, help='another number gives another street')
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.frames is not None and args.frames < 1:
        raise ValueError(f'--frames is {args.frames}; it must be at least 1')
    if args.seed < 0:
        raise ValueError(f'--seed is {args.seed}; it must be at least 0')
    if args.bag:
        _record(Drive(args.seed), args.frames or _BAG_FRAMES, args.bag, args.force)
    else:
        _show(Drive(args.seed), args.frames or _LIVE_FRAMES, args.picture)
    return 0


def _record(drive: Drive, frames: int, path: Path, force: bool) -> None:
    with write_bag(path, force=force, compress=True) as bag:
        for index in trange(frames, unit='frame', disable=None, leave=False):
            stamp = _BAG_START + index * 10**9 // RATE
            for sensor, sighting in drive.frame(index).items():
                for message in messages(sensor, sighting, stamp, jpeg=True):
                    bag.write(message.topic, message.type, stamp, message.data)
    print(f'Wrote {frames} simulated frames to {path}')
    for sensor, preset in PRESETS.items():
        print(f'  detpost evaluate {path} --config {preset} --truth /{sensor}/truth')


def _show(drive: Drive, frames: int, picture: Path) -> None:
    if missing := [name for name in ('rclpy', 'vision_msgs', 'matplotlib') if not find_spec(name)]:
        raise ValueError(
            f'{", ".join(missing)} not found. Run `make demo` in the repository, or source ROS 2 '
            'and install Matplotlib. `detpost demo --bag PATH` needs neither.'
        )
    if not picture.parent.is_dir():
        raise ValueError(f'there is no folder {picture.parent} for the picture')
    from detpost_ros.demo.live import drive_nodes
    from detpost_ros.demo.picture import save_picture

    print(
        'Starting lidar_node and camera_node; the first start is slow, as it compiles.',
        file=sys.stderr,
    )
    latencies: dict[str, list[float]] = {sensor: [] for sensor in PRESETS}
    with contextlib.closing(drive_nodes(drive, frames)) as run:
        for index, answers in enumerate(run):
            for sensor, answer in answers.items():
                latencies[sensor].append(1e3 * answer.latency)
                if index % RATE == 0:
                    print(f'{index / RATE:4.1f} s  {sensor:6}  {_census(answer.found)}', flush=True)

    lidar, camera = answers['lidar'], answers['camera']
    print('\nThe best detections of the last frame')
    _list(lidar.found, 'lidar: x, y, z, length, width, height in m; yaw in rad', '7.2f')
    _list(camera.found, 'camera: x1, y1, x2, y2 in pixels', '7.0f')
    print(f'\nLatency from publishing the tensors to receiving the detections, {frames} frames')
    for sensor, times in latencies.items():
        size = sum(tensor.nbytes for tensor in answers[sensor].sighting.tensors.values())
        print(
            f'  {sensor:6}  {PRESETS[sensor]:18}  {size / 1e6:4.1f} MB a frame  '
            f'median {statistics.median(times):4.1f} ms  worst {max(times):4.1f} ms'
        )
    save_picture(picture, camera.sighting.data, camera.found, lidar.sighting.data, lidar.found)
    print(f'\nSaved {picture}')


def _census(found: DetectionList) -> str:
    counts = sorted(Counter(found.class_ids).items())
    return ', '.join(f'{count:2} {name}' for name, count in counts) or 'nothing'


def _list(found: DetectionList, heading: str, number_format: str) -> None:
    print(f'  {heading}')
    for name, score, box in zip(found.class_ids[:5], found.scores, found.boxes):
        print(f'    {name:10} {score:.2f} {"".join(format(v, number_format) for v in box)}')
