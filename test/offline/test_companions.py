"""A bag of tensors beside the raw recording that has all else."""

from pathlib import Path

import numpy as np
import pytest
from rclpy.serialization import serialize_message

from detpost_ros.messages.cdr import Header
from detpost_ros.messages.tensors import IMAGE
from detpost_ros.offline.bags.sensor_messages import COMPRESSED_IMAGE, write_image
from test.messages import builders

from .label_files import coco_of, save_coco, save_files
from .support import (
    SECOND,
    arrays_of,
    camera_info,
    counts,
    fails,
    messages_of,
    record,
    result_of,
    scene_bag,
    street,
    succeeds,
    tensors,
)

CONFIG = '--config', 'camera.yaml'
BOX = np.array([16.0, 32, 64, 96])
SIDES = {1: 256, 2: 256, 3: 64}  # of the image, by second


@pytest.fixture(autouse=True)
def bags():
    frames, raw = [], []
    for second, side in SIDES.items():
        stamp = second * SECOND
        topic, kind, _, data = tensors(stamp, [('Car', BOX, 0.9)], 'camera')
        frames.append((topic, kind, stamp + 10**15, data))  # recorded on another day
        save_files({'image.png': (side, side)})
        image = write_image(Header.at(stamp, 'sensor'), Path('image.png'))
        depth = builders.image(np.ones((1, 1, 8, 8), 'f4'), builders.header(second))
        raw += [camera_info(stamp, (side, side)), ('/image', COMPRESSED_IMAGE, stamp, image)]
        raw.append(('/depth', IMAGE, stamp, serialize_message(depth)))
    record(Path('tensors'), frames)
    record(Path('raw'), raw)
    labels = {f'{second}.0': [('Car', BOX), ('Car', BOX + 30)] for second in SIDES}
    save_coco(coco_of(labels))


def test_its_camera_info_and_images_serve_an_evaluation():
    result = result_of(
        'evaluate', 'tensors', 'raw', *CONFIG, '--truth', 'labels.json', '--report', 'r'
    )
    assert counts(result) == (3, 3, 0) and Path('r').read_text().count('<image') == 3
    assert 'No frames in raw' in result['notes'][0]


def test_replay_copies_from_it_and_remembers_the_image_sizes():
    succeeds('replay', 'raw', 'tensors', *CONFIG, '-o', 'out', '--copy', '/image')
    assert [found.boxes[0, 0] for found in arrays_of(Path('out'))] == [32, 32, 8]
    assert messages_of(Path('out'), '/image') == messages_of(Path('raw'), '/image')
    again = result_of('evaluate', 'out', '--detections', '/detections', '--truth', 'labels.json')
    assert counts(again) == (3, 3, 0)


def test_a_topic_is_not_scored_against_itself_nor_decoded_again():
    scene_bag(Path('bag'), street(0, 2))
    for name in ('old', 'new'):
        succeeds('replay', 'bag', '--config', 'lidar.yaml', '-o', name)
    topic = '--detections', '/detections'
    assert 'use `detpost compare' in fails(
        'evaluate', 'new', 'old', *topic, '--truth', 'detections'
    )
    command = 'evaluate', 'new', 'bag', *topic, '--truth', '/truth', '--config', 'lidar.yaml'
    assert '--set score_threshold changes nothing' in fails(
        *command, '--set', 'score_threshold=0.9'
    )
    assert list(result_of(*command, '--set', 'distance_bins=[9]')['ranges']) == ['0-9 m', '9+ m']
    assert '--max-range is for 3D' in fails(
        'evaluate', 'tensors', *CONFIG, '--truth', 'labels.json', '--max-range', 9
    )
