"""Frames and labels in time: offsets, frozen stamps, sparse labels and moving frames."""

from pathlib import Path

import numpy as np
import pytest

from detpost_ros.offline.bags.bag import Bag

from .support import (
    SECOND,
    array,
    car,
    counts,
    fails,
    record,
    result_of,
    street,
    succeeds,
    tensors,
    transforms,
)

OPTIONS = 'bag', '--config', 'lidar.yaml', '--truth', '/truth'
TENTH, MILLISECOND = SECOND // 10, 10**6


def traffic(index):
    """Cars that drive 1.5 m a frame."""
    return [('Car', car(5 + (1.5 * index + 13 * lane) % 60, 5 * lane)) for lane in range(4)]


def drive(frames, late=0, every=1, recorded=lambda stamp: stamp, **options):
    messages = []
    for index in range(frames):
        stamp = 10 * SECOND + index * TENTH
        messages.append(tensors(stamp + late, [(*row, 0.9) for row in traffic(index)]))
        messages += [array(stamp, traffic(index))] * (index % every == every // 2)
    messages = [(topic, kind, recorded(time), raw) for topic, kind, time, raw in messages]
    record(Path('bag'), sorted(messages, key=lambda message: message[2]), **options)


@pytest.fixture
def read_topics(monkeypatch):
    """The topic of each message that is read from a bag."""
    read, real = [], Bag.messages

    def counting(self, *arguments):
        for message in real(self, *arguments):
            read.append(message.topic)
            yield message

    monkeypatch.setattr(Bag, 'messages', counting)
    return read


@pytest.mark.parametrize('frames, every', [(20, 1), (800, 110)], ids=['dense', 'sparse'])
@pytest.mark.parametrize('milliseconds', [100, -200, 35, 170])
def test_an_offset_is_named_and_can_be_given(frames, every, milliseconds):
    drive(frames, milliseconds * MILLISECOND, every)
    advice = f'give --offset {milliseconds / 1000:g}'
    if milliseconds % 100:
        assert advice in fails('evaluate', *OPTIONS)
    else:
        said = succeeds('evaluate', *OPTIONS)
        assert advice in said and 'order of' not in said
    assert advice in fails('tune', *OPTIONS, '-o', 'tuned.yaml')

    result = result_of('evaluate', *OPTIONS, '--offset', milliseconds / 1000)
    assert (result['f1'], result['frames']['labels_without_frames'], result['notes'][1:]) == (
        1,
        0,
        [],
    )


@pytest.mark.parametrize('seed', range(5))
def test_a_weak_detector_on_a_still_scene_has_no_offset(seed):
    random, labels = np.random.default_rng(seed), traffic(0)
    found = [[(*row, 0.9) for row in labels if random.random() < 0.4] for _ in range(30)]
    stamps = range(SECOND, 4 * SECOND, TENTH)
    record(
        Path('bag'),
        [m for s, own in zip(stamps, found) for m in (tensors(s, own), array(s, labels))],
    )
    assert result_of('evaluate', *OPTIONS)['frames']['likely_offset'] is None


@pytest.mark.parametrize('frozen', ['frames', 'labels', 'both'])
def test_stamps_that_stand_still_are_refused(frozen):
    messages = []
    for index, (found, labels) in enumerate(street(0, 3)):
        frame = tensors(index * TENTH * (frozen == 'labels'), found)
        truth = array(index * TENTH * (frozen == 'frames'), labels)
        messages += [(topic, kind, index + 1, raw) for topic, kind, _, raw in (frame, truth)]
    record(Path('bag'), messages)
    assert 'repeat their stamps (0 s)' in fails('evaluate', *OPTIONS)


@pytest.mark.parametrize(
    'recorded, storage',
    [
        (lambda stamp: stamp + 30 * MILLISECOND, 'mcap'),
        (lambda stamp: stamp, 'sqlite3'),
        (lambda stamp: 10**18 + 2 * stamp, 'mcap'),
        (lambda stamp: stamp // 2, 'mcap'),
        (lambda stamp: stamp + 10**15 * (stamp > 50 * SECOND), 'sqlite3'),
    ],
    ids=['live', 'sqlite3', 'played slowly', 'played fast', 'paused'],
)
def test_only_labelled_frames_are_read(read_topics, recorded, storage):
    drive(1000, every=200, recorded=recorded, storage=storage)
    result = result_of('tune', *OPTIONS, '-o', 'tuned.yaml', '--topic', '/tensors')
    assert counts(result['parts']['all']['after']) == (20, 0, 0)
    assert result['frames']['frames_without_labels'] == 995
    assert read_topics.count('/tensors') < 250


def test_a_bag_that_loops_loses_no_label():
    messages = []
    for time in range(600):
        stamp, index = SECOND + time % 200 * TENTH, time % 200
        own = [tensors(stamp, [(*row, 0.9) for row in traffic(index)])]
        own += [array(stamp, traffic(index))] * (index in (50, 150))
        messages += [(topic, kind, SECOND + time * TENTH, raw) for topic, kind, _, raw in own]
    record(Path('bag'), messages)
    assert counts(result_of('evaluate', *OPTIONS)) == (24, 0, 0)


def test_each_frame_is_read_once_where_all_have_labels(read_topics):
    drive(30)
    succeeds('tune', *OPTIONS, '-o', 'tuned.yaml', '--topic', '/tensors')
    assert read_topics.count('/tensors') == read_topics.count('/truth') == 30


def test_labels_without_an_answer_can_count_as_misses():
    labels = [array(second * SECOND, traffic(second)) for second in range(1, 21)]
    found = [array(second * SECOND, traffic(second), topic='/d') for second in range(2, 21, 4)]
    record(Path('bag'), labels + found)
    command = 'evaluate', 'bag', '--detections', '/d', '--truth', '/truth'
    assert counts(result_of(*command)) == (20, 0, 0)
    counted = result_of(*command, '--count-unanswered', '--report', 'report.html')
    assert (counts(counted), counted['frames']['scored']) == ((20, 60, 0), 20)


def pose_at(stamp):
    """A vehicle far from the map's origin, which drives straight while it spins."""
    seconds = stamp / SECOND
    return np.array([500_000 + 12 * seconds, 5_000_000 - 3 * seconds, 100]), 1.3 * seconds


def tf_at(stamp):
    position, yaw = pose_at(stamp)
    turn = np.array([0, 0, np.sin(yaw / 2), np.cos(yaw / 2)])
    return transforms(('map', 'base', position, turn * np.sign(turn[3])), stamp=stamp)


def in_map(stamp, box):
    position, yaw = pose_at(stamp)
    x, y = box[0] + 1, box[1]  # the sensor is 1 m ahead of base
    centre = position + np.array(
        [x * np.cos(yaw) - y * np.sin(yaw), x * np.sin(yaw) + y * np.cos(yaw), box[2]]
    )
    return [*centre, *box[3:6], box[6] + yaw]


@pytest.mark.parametrize('bags', [['bag'], ['bag', 'raw']], ids=['one bag', 'two'])
def test_truth_in_the_map_moves_through_tf(bags):
    stamps = range(SECOND + 30 * MILLISECOND, 5 * SECOND, 3 * TENTH)
    frames = [tensors(stamp, [('Car', car(40, 5, 0.4), 0.9)]) for stamp in stamps]
    raw = [transforms(('base', 'sensor', (1, 0, 0), (0, 0, 0, 1)))]
    raw += [tf_at(stamp) for stamp in range(SECOND + TENTH, 6 * SECOND, 4 * TENTH)]
    raw += [
        array(stamp, [('Car', in_map(stamp, car(40, 5, 0.4)))], frame_id='map') for stamp in stamps
    ]
    record(Path('bag'), frames + raw * (len(bags) == 1))
    record(Path('raw'), raw)

    result = result_of('evaluate', *bags, *OPTIONS[1:], '--iou', 0.99)
    assert counts(result) == counts(result['ranges']['30-50 m']) == (len(stamps) - 1, 0, 0)
    assert max(result['position_error'], result['heading_error']) < 1e-5
    assert 'left out for lack of a pose: 1. bag: /tf has no pose at 1.03 s' in result['notes'][0]
