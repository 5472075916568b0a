"""MCAP files from other writers, and those that a power loss cut short."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType, Writer

from .support import SECOND, array, arrays_of, fails, result_of, street, succeeds, tensors

CONFIG = '--config', 'lidar.yaml'
REPLAY = 'replay', 'bag.mcap', *CONFIG, '-o', 'out', '--force'
FRAMES = 20


def write_mcap(path, profile='ros2', order=range(FRAMES), **options):
    """Write a street with the MCAP project's own library, and return its tensor messages."""
    scene, channels, payloads = street(0, FRAMES), {}, []
    with open(path, 'wb') as file:
        writer = Writer(file, **{'chunk_size': 8000, **options})
        writer.start(profile)
        for index in order:
            stamp, (found, labels) = (1 + index) * SECOND, scene[index]
            for topic, kind, time, raw in (array(stamp, labels), tensors(stamp, found)):
                if topic not in channels:
                    schema = writer.register_schema(kind, 'ros2msg', b'')
                    channels[topic] = writer.register_channel(topic, 'cdr', schema)
                writer.add_message(channels[topic], time, raw, time)
            payloads.append(raw)
        writer.finish()
    return payloads


@pytest.mark.parametrize(
    'options',
    [
        {'profile': ''},
        {'index_types': IndexType.CHUNK},
        {'index_types': IndexType.CHUNK, 'use_statistics': False},
        {'index_types': IndexType.NONE, 'compression': CompressionType.LZ4},
        {'use_chunking': False, 'order': [1, 0, *range(2, FRAMES)]},
        {'repeat_channels': False, 'repeat_schemas': False},
    ],
    ids=str,
)
def test_any_valid_mcap_is_read(options):
    write_mcap('plain.mcap')
    write_mcap('bag.mcap', **options)
    plain, other = (
        result_of('evaluate', bag, *CONFIG, '--truth', '/truth')
        for bag in ('plain.mcap', 'bag.mcap')
    )
    assert other['frames']['scored'] == FRAMES and other['hits'] == plain['hits'] > 50


def test_other_profiles_and_files_are_refused():
    write_mcap('bag.mcap', 'ros1')
    assert "its profile is 'ros1'" in fails(*REPLAY)
    Path('bag.mcap').write_text('not a bag')
    assert 'does not begin as MCAP does' in fails(*REPLAY, '--salvage')


@pytest.mark.parametrize('seed', range(8))
def test_every_whole_frame_before_a_cut_is_counted_and_then_used(seed):
    chunk_size = [8000, 10**6][seed % 2]
    payloads = write_mcap('bag.mcap', compression=CompressionType.NONE, chunk_size=chunk_size)
    succeeds(*REPLAY)
    expected, data = arrays_of(Path('out')), Path('bag.mcap').read_bytes()
    data = data[: int(len(data) * np.random.default_rng(seed).uniform(0.2, 0.9))]
    Path('bag.mcap').write_bytes(data + bytes(70_000 * (seed > 3)))  # blocks never written

    whole = sum(payload in data.rstrip(b'\0') for payload in payloads)
    said = fails(*REPLAY)
    assert f'Frames that are whole: {whole} on /tensors' in said and '--salvage uses them' in said
    assert f'for {whole} frames' in succeeds(*REPLAY, '--salvage')
    for found, complete in zip(arrays_of(Path('out')), expected[:whole], strict=True):
        np.testing.assert_array_equal(found.boxes, complete.boxes)


def test_a_split_compressed_recording_that_never_got_its_metadata():
    Path('bag').mkdir()
    write_mcap('bag/bag_2.mcap', order=range(10))
    write_mcap('bag/bag_10.mcap', order=range(10, 20))
    os.truncate('bag/bag_10.mcap', Path('bag/bag_10.mcap').stat().st_size * 2 // 3)
    command = 'evaluate', 'bag', *CONFIG, '--truth', '/truth'
    whole = int(re.search(r'no metadata.yaml.* (\d+) on /tensors', fails(*command))[1])
    frames = result_of(*command, '--salvage', '--report', 'report.html')['frames']
    assert 10 < whole < 20 and (frames['scored'], frames['last']) == (whole, f'{whole} s')
