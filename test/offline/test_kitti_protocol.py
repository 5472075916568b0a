"""`--protocol kitti`, against OpenPCDet's results and a slow reading of the benchmark's rules."""

import json
from pathlib import Path

import numpy as np
import pytest

from detpost_ros.core import BoxFormat, Detections
from detpost_ros.offline.ground_truth import read_truth
from detpost_ros.offline.metrics.classes import pair_classes
from detpost_ros.offline.metrics.kitti import kitti_table
from detpost_ros.offline.metrics.protocol import Protocol

from .label_files import dont_care, save_dumps, save_kitti
from .support import CLASSES, SIDE, fails, result_of, scene_bag, street, succeeds

KITTI = '--protocol', 'kitti'


def assert_tables_agree(table, expected):
    assert {name: set(own) for name, own in table.items()} == {
        n: set(own) for n, own in expected.items()
    }
    for name, own in expected.items():
        for measure, values in own.items():
            assert table[name][measure] == pytest.approx(values, abs=1e-5), (name, measure)


@pytest.fixture
def official(shared):
    return json.loads((shared / 'real/kitti_pillars_int8_official_ap.json').read_text())


def test_real_frames_from_label_files_and_from_a_packed_bag(shared, official):
    kitti = shared / 'real/kitti'
    succeeds('pack', shared / 'real/kitti_pillars_int8', '-o', 'bag', '--truth', kitti)
    for truth in (kitti, '/truth'):
        options = '--config', 'pointpillars_kitti', '--truth', truth, *KITTI
        result = result_of('evaluate', 'bag', *options, '--require', 'kitti.car.3d.moderate>0.51')
        assert_tables_agree(result['kitti'], official['once'])


def test_real_frames_twenty_times_over(shared, official):
    truth = read_truth(shared / 'real/kitti', in_3d=True)
    dumps = [np.load(shared / f'real/kitti_pillars_int8/{one.name}.npz') for one in truth.frames]
    found = [
        Detections(
            *(dump[f'default_{key}'] for key in ('boxes', 'scores', 'labels')),
            box_format=BoxFormat.CUBOID,
        )
        for dump in dumps
    ]
    classes = pair_classes(CLASSES, truth, {})
    table = kitti_table(truth.frames * 20, found * 20, classes, Protocol(BoxFormat.CUBOID))
    assert_tables_agree(table, official['repeated_20_times'])


def overlap(a, b, *, of_first=False):
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    area, other = np.prod(a[2:] - a[:2]), np.prod(b[2:] - b[:2])
    return shared / (area if of_first else area + other - shared)


def slow_ap(frames, height, occlusion, truncation):
    """2D AP of cars, for frames of (detections, labels, DontCare region)."""

    def is_small(row):
        return row[1][3] - row[1][1] < height

    def is_required(label):
        name, box, occluded, truncated = label
        return (
            name == 'Car'
            and box[3] - box[1] > height
            and occluded <= occlusion
            and truncated <= truncation
        )

    def count(lowest):
        hits, alarms = [], 0
        for found, labels, region in frames:
            free = [
                row
                for row in found
                if (row[0] == 'Car' or is_small(row)) and row[2] >= (lowest or 0)
            ]
            for label in (label for label in labels if label[0] in ('Car', 'Van')):
                fits = [n for n, row in enumerate(free) if overlap(row[1], label[1]) > 0.7]
                ranks = [
                    row[2] if lowest is None else overlap(row[1], label[1]) * (not is_small(row))
                    for row in free
                ]
                if fits:
                    row = free.pop(max(fits, key=ranks.__getitem__))
                    hits += [row[2]] * bool(is_required(label) and not is_small(row))
            alarms += sum(
                not is_small(row) and overlap(row[1], region, of_first=True) <= 0.7 for row in free
            )
        return hits, alarms

    total = sum(is_required(label) for _, labels, _ in frames for label in labels)
    scores, precisions = sorted(count(None)[0], reverse=True), []
    for rank, score in enumerate(scores, 1):
        if rank == len(scores) or (rank + 0.5) / total >= len(precisions) / 40 - 1e-9:
            hits, alarms = count(score)
            precisions.append(len(hits) / (len(hits) + alarms))
    return sum(max(precisions[step:], default=0) for step in range(1, 41)) / 40


@pytest.mark.parametrize('seed', range(2))
def test_a_camera_against_the_rules_read_slowly(seed):
    random, frames = np.random.default_rng(seed), {}
    for index in range(16):
        corners, sides = (
            random.uniform(5, 60, (6, 2)).round(),
            random.uniform(20, 60, (6, 2)).round(),
        )
        names = random.choice(['Car', 'Car', 'Car', 'Van', 'Pedestrian'], 6)
        hardness = random.choice([0, 0, 0, 1, 2, 3], 6), random.choice([0, 0, 0.2, 0.4, 0.6], 6)
        labels = list(zip(names, np.hstack([corners, corners + sides]), *hardness))
        found = [
            (
                random.choice(CLASSES, p=[0.8, 0.1, 0.1]),
                box + random.uniform(-4, 4, 4),
                random.uniform(0.3, 1),
            )
            for _, box, _, _ in labels * 2
        ]
        frames[str(index)] = found, labels, np.array([0, 0, 70, 70])
        lines = [
            f'{n} {t} {o} 0 {" ".join(map(str, box))} 1 1 1 0 0 9 0\n' for n, box, o, t in labels
        ]
        save_kitti({str(index): ''.join(lines) + dont_care(0, 0, 70, 70)})
    save_dumps({name: one[0] for name, one in frames.items()}, 'camera', image_hw=[SIDE, SIDE])
    succeeds('pack', 'dumps', '-o', 'bag')
    options = '--config', 'camera.yaml', '--set', 'nms_threshold=1', '--truth', 'kitti', *KITTI
    cars = result_of('evaluate', 'bag', *options)['kitti']['Car']
    expected = [
        slow_ap(frames.values(), *limits) for limits in ((40, 0, 0.15), (25, 1, 0.3), (25, 2, 0.5))
    ]
    assert cars == {'2d': pytest.approx(expected), 'bev': None, '3d': None, 'aos': None}
    assert 0 < expected[0] < expected[2] < 1


def test_other_labels_are_refused():
    scene_bag(Path('bag'), street(0, 2))
    said = fails('evaluate', 'bag', '--config', 'lidar.yaml', '--truth', '/truth', *KITTI)
    assert "needs KITTI's label files" in said
