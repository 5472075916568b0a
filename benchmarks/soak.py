"""20,000 frames through each real node, with bad ones among them: losses, memory and start-up."""

import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.nodes_rivals import array_type
from benchmarks.options import Options
from benchmarks.table import Row, under
from detpost_ros.core import load_settings
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import tensor_cloud
from test.nodes.harness import Peer

FRAMES = 20_000
WARM_UP = 1_000
BAD_EVERY = 20
LOST_AFTER = 2.0  # seconds
# About 1 MB a frame, so that the run takes under a minute.
MODELS: dict[str, dict[str, Any]] = {
    'pointpillars_kitti': {'output_stride': 8},
    'yolov8': {'input_size': [384, 384], 'image_size': [720, 1280]},
}


def rows(options: Options) -> Iterator[Row]:
    for preset, overrides in MODELS.items():
        if options.wants(f'start-up, `{preset}`'):
            seconds = [_seconds_to_ready(preset) for _ in range(4)][1:]  # the first may compile
            yield Row(f'start-up, `{preset}`', np.median(seconds), goals=[under(2, 's')], unit='s')
        if options.wants(what := f'soak, `{preset}`'):
            lost, growth, resident = _soak(preset, overrides, options)
            yield Row(f'{what}, good frames lost', lost, goals=[under(0, 'frames')], unit='frames')
            yield Row(f'{what}, memory growth', growth, goals=[under(5, 'MB')], unit='MB')
            yield Row(f'{what}, resident', resident, goals=[under(400, 'MB')], unit='MB')


def _seconds_to_ready(preset: str) -> float:
    with Peer(load_settings(preset).sensor) as peer:
        start = time.perf_counter()
        peer.start(config=preset, backend='auto').wait_for_log('ready')
        return time.perf_counter() - start


def _soak(preset: str, overrides: dict[str, Any], options: Options) -> tuple[int, float, float]:
    """Publish each good frame once the last is answered, which is the rate the machine sustains."""
    settings = load_settings(preset, **overrides)
    header = Header(0, 0, 'sensor')
    frames = [planted_frame(settings, 5 * count, options.seed + count) for count in range(8)]
    good = [tensor_cloud(frame, header) for frame in frames]
    bad = [
        good[0][:-999],
        tensor_cloud({name: tensor[..., 1:] for name, tensor in frames[1].items()}, header),
        tensor_cloud({name: tensor * np.nan for name, tensor in frames[1].items()}, header),
        tensor_cloud({name: tensor.astype('f8') for name, tensor in frames[1].items()}, header),
    ]
    with Peer(settings.sensor).start(config=preset, **overrides) as peer:
        peer.arrays = peer.listen('detections', array_type(settings), raw=True)
        publisher = peer.advertise()
        peer.connect({'tensors': good[0]})
        lost, megabytes = 0, []
        for number in range(1, FRAMES + 1):
            is_bad, stamp = number % BAD_EVERY == 0, struct.pack('<i', number)
            message = bad[number // BAD_EVERY % len(bad)] if is_bad else good[number % len(good)]
            publisher.publish(b''.join([message[:4], stamp, memoryview(message)[8:]]))
            lost += not is_bad and not _is_answered(peer, stamp)
            if number >= WARM_UP and number % 100 == 0:
                megabytes.append(resident_mb(peer.process.popen.pid))
    return lost, max(megabytes) - megabytes[0], max(megabytes)


def _is_answered(peer: Peer, stamp: bytes) -> bool:
    deadline = time.monotonic() + LOST_AFTER
    peer.arrays.clear()
    while time.monotonic() < deadline:
        peer.executor.spin_once(0.1)
        if peer.arrays and peer.arrays[-1][4:8] == stamp:
            return True
    return False


def resident_mb(pid: int) -> float:
    """A process's resident megabytes, without the transport's shared memory."""
    lines = Path(f'/proc/{pid}/status').read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line[:7] in ('RssAnon', 'RssFile')) / 1e3
