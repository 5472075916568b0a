"""--start and --end give what a bag of that stretch alone gives."""

from pathlib import Path

import numpy as np
import pytest

from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD
from detpost_ros.offline.bags.sensor_messages import write_scan

from .label_files import kitti_line, save_dumps, save_kitti
from .support import (
    SECOND,
    array,
    arrays_of,
    camera_info,
    car,
    counts,
    fails,
    messages_of,
    record,
    result_of,
    scene_bag,
    street,
    succeeds,
    tensors,
    without_sources,
)

LIDAR = '--config', 'lidar.yaml'
DATE = 1_700_000_000 * SECOND
TENTH = SECOND // 10


@pytest.mark.parametrize('seed', range(6))
def test_any_stretch_scores_and_tunes_as_its_frames_alone(seed):
    scene, random = street(seed, 30), np.random.default_rng(seed)
    first, stop = int(random.integers(0, 12)), int(random.integers(18, 31))
    messages = []
    for index, (found, labels) in enumerate(scene):
        topic, kind, stamp, raw = tensors(DATE + index * TENTH, found)
        # Frames are recorded some time after their stamps, and labels were added much later.
        messages.append(
            (topic, kind, stamp + int(random.uniform(0, 0.9) * TENTH) * bool(index), raw)
        )
        topic, kind, stamp, raw = array(stamp, labels)
        messages.append((topic, kind, stamp + 100 * SECOND, raw))
    record(Path('bag'), messages, storage=['mcap', 'sqlite3'][seed % 2])
    scene_bag(Path('part'), scene[first:stop], start=DATE + first * TENTH)
    start, end = (f'{DATE // SECOND * (seed > 2) + n // 10}.{n % 10}' for n in (first, stop))
    for command in ('evaluate', '--count-unanswered'), ('tune', '-o', 'tuned.yaml'):
        options = *command, *LIDAR, '--truth', '/truth'
        chosen = result_of(*options, 'bag', '--start', start, '--end', end)
        assert without_sources(chosen) == without_sources(result_of(*options, 'part'))


def test_labels_of_a_silent_detector_count_within_the_stretch():
    labels = [array(second * SECOND, [('Car', car(9))]) for second in range(1, 21)]
    frames = [tensors(second * SECOND, [('Car', car(9), 0.9)]) for second in (1, 9, 10, 20)]
    record(Path('bag'), frames + labels)
    options = *LIDAR, '--truth', '/truth', '--count-unanswered', '--start', 4.4, '--end', 14.6
    assert counts(result_of('evaluate', 'bag', *options)) == (2, 8, 0)


def test_named_frames_take_their_own_label_files():
    save_kitti({str(n): kitti_line('Car', car(10 + n)) for n in range(10)})
    succeeds('pack', save_dumps({n: [('Car', car(10 + n), 0.9)] for n in range(10)}), '-o', 'bag')
    options = *LIDAR, '--truth', 'kitti', '--start', 0.2, '--end', 0.6
    frames = result_of('evaluate', 'bag', *options)['frames']
    assert (frames['first'], frames['last'], frames['labels_without_frames']) == ('2', '5', 0)


def test_replay_keeps_what_was_said_before_the_stretch():
    stamps = range(SECOND, 30 * SECOND, SECOND)
    messages = [camera_info(SECOND, (64, 64)), camera_info(2 * SECOND, (256, 256))]
    messages += [tensors(stamp, [('Car', [16, 32, 64, 96], 0.9)], 'camera') for stamp in stamps]
    record(Path('bag'), messages + [array(stamp, [], 'camera') for stamp in stamps])
    options = '--config', 'camera.yaml', '--start', 20, '--end', 22, '--copy', '/truth'
    succeeds('replay', 'bag', *options, '-o', 'out')
    found = [(one.header.sec, one.boxes[0, 0]) for one in arrays_of(Path('out'))]
    assert found == [(21, 32), (22, 32)] and len(messages_of(Path('out'), '/truth')) == 2


def test_compare_and_extract():
    stamps = range(SECOND, 11 * SECOND, SECOND)
    scans = [('/points', POINT_CLOUD, n, write_scan(Header.at(n), np.ones((3, 3)))) for n in stamps]
    record(Path('bag'), [*scans, *(tensors(stamp, [('Car', car(9), 0.5)]) for stamp in stamps)])
    sides = '--old', 'lidar.yaml', '--new', 'lidar.yaml', '--set-new', 'score_threshold=0.6'
    assert result_of('compare', 'bag', *sides, '--start', 7)['lost'] == 3
    for config in LIDAR, ():
        succeeds('extract', 'bag', *config, '--end', 2, '-o', 'set', '--force')
        assert sorted(int(path.name[:10]) for path in Path('set/points').iterdir()) == [1, 2]
        assert 'no frame within --start 99' in fails(
            'extract', 'bag', *config, '--start', 99, '-o', 'o'
        )
    assert 'leaves no time' in fails('replay', 'bag', *LIDAR, '--start', 3, '--end', 2, '-o', 'o')


def test_a_date_finds_its_bag_among_several():
    for name, start in ('a', DATE), ('b', DATE + 10 * SECOND):
        scene_bag(Path(name), street(0, 5), start=start)
    options = *LIDAR, '--truth', '/truth', '--start', '1700000010.2'
    frames = result_of('evaluate', 'a', 'b', *options)['frames']
    assert (frames['scored'], frames['labels_without_frames']) == (3, 0)
