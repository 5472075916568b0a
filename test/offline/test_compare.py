"""`detpost compare`."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from .label_files import save_dumps
from .support import (
    SECOND,
    array,
    car,
    fails,
    record,
    result_of,
    scene_bag,
    street,
    succeeds,
    tensors,
)
from .test_report import Parsed, scan

FATES = 'added', 'lost', 'moved', 'relabelled', 'unchanged'
OLD = [('Car', car(10)), ('Car', car(20)), ('Car', car(35)), ('Cyclist', car(45)), ('Car', car(60))]
NEW = [
    ('Car', car(10.05)),
    ('Car', car(21)),
    ('car', car(35, 0, np.pi)),
    ('Pedestrian', car(45)),
    *(('Cyclist', car(5, y)) for y in (9, -9)),
]
TOPICS = '--old', '/old', '--new', '/new'


def fates(counts):
    return tuple(counts[fate] for fate in FATES)


def test_each_fate_by_class_and_range():
    messages = [array(SECOND, OLD, topic='/old'), array(SECOND, NEW, topic='/new')]
    record(Path('bag'), messages + [array(2 * SECOND, OLD, topic=one) for one in ('/old', '/new')])
    result = result_of('compare', 'bag', *TOPICS)
    assert (fates(result), result['old'], result['new']) == ((2, 1, 2, 1, 6), 10, 11)
    assert {name: fates(own) for name, own in result['classes'].items()} == {
        'Car': (0, 1, 2, 0, 5),
        'Cyclist': (2, 0, 0, 1, 1),
        'Pedestrian': (0, 0, 0, 0, 0),
    }
    by_range = [fates(own) for own in result['ranges'].values()]
    assert by_range == [(2, 0, 1, 0, 3), (0, 0, 1, 1, 2), (0, 1, 0, 0, 1)]
    assert result['relabellings'] == [{'old': 'Cyclist', 'new': 'Pedestrian', 'count': 1}]
    assert result['frames']['most_different'] == [{'frame': '1 s', 'differences': 6}]
    merged = result_of('compare', 'bag', *TOPICS, '--class-map', 'Pedestrian=Cyclist', '--iou', 0.5)
    assert fates(merged) == (2, 1, 1, 0, 8)


def test_the_report_draws_the_frames_that_differ_most():
    name = '<img src=x>'
    frames = {1: (OLD, OLD), 2: (OLD, OLD[1:]), 3: (OLD, [*NEW, (name, car(70))])}
    messages = [scan(second * SECOND, [[9, 0, 0]]) for second in frames]
    for second, sides in frames.items():
        messages += [array(second * SECOND, rows, topic=t) for rows, t in zip(sides, TOPICS[1::2])]
    record(Path('bag'), messages)
    succeeds('compare', 'bag', *TOPICS, '--report', 'r.html')
    page = Parsed('r.html')
    assert [text for text in page.texts if text in ('1 s', '2 s', '3 s')] == ['3 s', '2 s']
    kinds = Counter(element['class'].removeprefix('box ') for element in page.all('polygon'))
    assert (fates(kinds), kinds['before'], len(page.pictures())) == ((3, 2, 2, 1, 5), 2, 2)
    assert (
        'relabelled: Cyclist → Pedestrian 1.00' in page.texts
        and name in page.texts
        and not page.all('img')
    )


@pytest.mark.parametrize('sensor', ['lidar', 'camera', 'rotated'])
def test_configs_topics_and_bags_give_the_same_counts(sensor):
    scene_bag(Path('bag'), street(1, 10, sensor), sensor)
    config, higher = f'{sensor}.yaml', 'score_threshold=0.5'
    succeeds('replay', 'bag', '--config', config, '-o', 'old')
    succeeds('replay', 'bag', '--config', config, '--set', higher, '-o', 'new')
    both = '--old', '/detections', '--new', '/detections'
    results = [
        result_of(
            'compare', 'bag', '--old', config, '--new', config, '--set-new', higher, '--report', 'r'
        ),
        result_of('compare', 'old', 'new', *both),
        result_of(
            'compare', 'old', 'bag', '--old', '/detections', '--new', config, '--set', higher
        ),
    ]
    first = results[0]
    assert first['lost'] > 10 and fates(first) == (
        0,
        first['old'] - first['new'],
        0,
        0,
        first['new'],
    )
    assert first['classes'] == results[1]['classes'] == results[2]['classes']
    assert result_of('compare', 'new', 'old', *both)['added'] == first['lost']


@pytest.mark.parametrize('sensor', ['lidar', 'camera', 'rotated'])
def test_every_detection_has_one_fate_whichever_side_is_old(sensor):
    messages = []
    for second, (found, labels) in enumerate(street(2, 30, sensor), 1):
        found = [('Cyclist', *found[0][1:]), *found[3:]]
        messages += [
            array(second * SECOND, rows, sensor, t)
            for rows, t in ((labels, '/old'), (found, '/new'))
        ]
    record(Path('bag'), messages)
    result = result_of('compare', 'bag', *TOPICS)
    added, lost, *kept = fates(result)
    assert min(fates(result)) > 0 and (result['old'], result['new']) == (
        lost + sum(kept),
        added + sum(kept),
    )
    assert fates(result_of('compare', 'bag', '--old', '/new', '--new', '/old')) == (
        lost,
        added,
        *kept,
    )


def test_numbers_as_classes_and_frames_that_one_side_lacks():
    found = [('Pedestrian', car(10), 0.9)]
    frames = [tensors(second * SECOND, found) for second in (1, 2, 3)]
    record(Path('bag'), [*frames, array(2 * SECOND, [('1', car(10))], topic='/old')])
    result = result_of('compare', 'bag', '--old', '/old', '--new', 'lidar.yaml')
    assert fates(result['classes']['Pedestrian']) == fates(result) == (0, 0, 0, 0, 1)
    assert 'only one side answered are left out: 0 old, 2 new' in result['notes'][0]


def test_two_packed_bags_pair_by_name():
    scene = {name: [('Car', car(x), 0.9)] for name, x in zip('abc', (10, 20, 30))}
    succeeds('pack', save_dumps(scene), '-o', 'old')
    Path('dumps/a.npz').unlink()
    succeeds('pack', 'dumps', '-o', 'new')
    result = result_of('compare', 'old', 'new', '--old', 'lidar.yaml', '--new', 'lidar.yaml')
    assert (fates(result), result['frames']['only_old']) == ((0, 0, 0, 0, 2), 1)


@pytest.mark.parametrize(
    'words, message',
    [
        (['--old', '/old', '--new', '/old'], 'two bags with frames, the old one first'),
        (['--old', '/old', '--new', '/none'], 'no messages on /none in bag; detection topics: /2d'),
        (['--old', '/old', '--new', 'yolov9'], "did you mean 'yolov"),
        (['--old', '/old', '--new', '/2d'], '/old has 3D boxes, and the detections are upright 2D'),
        (['--old', '/old', '--new', '/late'], 'taking --old as the labels: no label is stamped'),
        ([*TOPICS, '--set', 'score_threshold=0.5'], 'changes nothing'),
        (
            ['--old', '/old', '--new', 'lidar.yaml', '--json', 'lidar.yaml', '--force'],
            'holds input',
        ),
    ],
)
def test_refusals(words, message):
    others = [array(SECOND, [], 'camera', '/2d'), array(9 * SECOND, [], topic='/late')]
    record(Path('bag'), [array(SECOND, OLD, topic=topic) for topic in TOPICS[1::2]] + others)
    assert message in fails('compare', 'bag', *words)
