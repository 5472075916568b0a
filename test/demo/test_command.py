"""`detpost demo`, as a user runs it."""

import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from rosbags.highlevel import AnyReader

from detpost_ros.cli import main


def test_the_demo_prints_detections_and_latency_and_saves_a_picture(tmp_path):
    picture = tmp_path / 'street.png'
    command = [sys.executable, '-m', 'detpost_ros.cli', 'demo', '--frames', '3']
    report = subprocess.check_output([*command, '--picture', picture], text=True, timeout=600)
    assert re.search(r'lidar +\d+ Car, +\d+ Cyclist, +\d+ Pedestrian', report)
    assert re.search(r'camera .* \d+ car, +\d+ person', report)
    assert len(re.findall(r'median +[\d.]+ ms', report)) == 2
    pixels = np.asarray(Image.open(picture).convert('RGB'))
    for half in np.split(pixels[: -len(pixels) // 10], [int(0.73 * pixels.shape[1])], axis=1):
        assert (half == (0x3D, 0xDC, 0xFF)).all(axis=2).sum() > 50  # the colour of a car's box


def test_the_bag_has_every_topic_for_every_frame_and_is_not_replaced(tmp_path, capsys):
    arguments = ['demo', '--bag', str(tmp_path / 'street'), '--frames', '2']
    assert main(arguments) == 0
    stamps = Counter()
    with AnyReader([tmp_path / 'street']) as bag:
        for connection, logged, raw in bag.messages():
            stamp = bag.deserialize(raw, connection.msgtype).header.stamp
            assert stamp.sec * 10**9 + stamp.nanosec == logged
            stamps[logged] += 1
        assert set(bag.topics) == {
            *(f'/lidar/{name}' for name in ('points', 'truth', 'tensors')),
            *(f'/camera/{n}' for n in ('camera_info', 'image/compressed', 'truth', 'tensors')),
        }
    assert list(stamps.values()) == [7, 7]
    assert main(arguments) == 1
    assert '--force' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('arguments', 'cause'),
    [
        (['--frames', '0'], 'at least 1'),
        (['--seed', '-1'], 'at least 0'),
        (['--picture', 'no/such/folder.png'], 'no folder no/such'),
    ],
)
def test_bad_arguments_are_refused(arguments, cause, capsys):
    assert main(['demo', *arguments]) == 1
    assert cause in capsys.readouterr().err
