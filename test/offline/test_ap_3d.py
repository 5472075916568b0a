"""3D AP against the slow and obvious way, with Shapely's polygons."""

from pathlib import Path

import numpy as np
import pytest
from shapely import affinity
from shapely.geometry import box as rectangle

from .support import CLASSES, SECOND, array, counts, record, result_of

RANGES = {'0-30 m': (0, 30), '30-50 m': (30, 50), '50+ m': (50, np.inf)}


def footprint(box):
    upright = rectangle(-box[3] / 2, -box[4] / 2, box[3] / 2, box[4] / 2)
    return affinity.translate(affinity.rotate(upright, box[6], use_radians=True), *box[:2])


def closeness(a, b):
    distance = np.hypot(*(a - b)[:2])
    shared = footprint(a).intersection(footprint(b)).area if distance < 6 else 0
    height = max(min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2), 0)
    return {
        'bev': shared / (a[3] * a[4] + b[3] * b[4] - shared),
        '3d': shared * height / (a[3:6].prod() + b[3:6].prod() - shared * height),
        'centre': -distance,
    }


def reference(frames, measure, threshold, near, far):
    """Return AP and (hits, misses, false alarms), from (detections, labels, closeness) frames."""

    def inside(box):
        return near <= np.hypot(*box[:2]) < far

    ranked, total = [], 0
    for found, labels, table in frames:
        total += sum(map(inside, labels))
        free = set(range(len(labels)))
        for row in sorted(range(len(found)), key=lambda row: -found[row][1]):
            offers = [(inside(labels[k]), table[row][k][measure], k) for k in free]
            best = max((offer for offer in offers if offer[1] >= threshold), default=None)
            free -= {best and best[2]}
            if best[0] if best else inside(found[row][0]):
                ranked.append((found[row][1], bool(best)))
    hits = np.cumsum([hit for _, hit in sorted(ranked, key=lambda pair: -pair[0])])
    precision = hits / np.arange(1, len(hits) + 1)
    ap = np.mean([precision[hits / total >= step / 40].max(initial=0) for step in range(1, 41)])
    return ap, (hits[-1], total - hits[-1], len(hits) - hits[-1])


@pytest.mark.parametrize('seed, match', [(0, 'bev'), (1, '3d'), (2, 'centre')])
def test_every_measure_class_and_range(seed, match):
    random = np.random.default_rng(seed)
    messages, by_class = [], {name: [] for name in CLASSES[:2]}
    for index in range(1, 16):
        all_found, all_labels = [], []
        for name, frames in by_class.items():
            labels = random.uniform([20, -8, -2, 3, 1.5, 1, -4], [60, 8, 0, 5, 2, 2, 4], (5, 7))
            spread = [0.4, 0.15, 0.15, 0.2, 0.1, 0.1, 0.05] * random.choice([0.5, 1, 4], (9, 1))
            boxes = labels[random.integers(0, 5, 9)] + random.uniform(-1, 1, (9, 7)) * spread
            found = list(zip(boxes, random.integers(1, 30, 9) / 30))
            frames.append((found, labels, [[closeness(a, b) for b in labels] for a in boxes]))
            all_found += [(name, *row) for row in found]
            all_labels += [(name, box) for box in labels]
        messages += [
            array(index * SECOND, all_found, topic='/found'),
            array(index * SECOND, all_labels),
        ]
    record(Path('bag'), messages)
    result = result_of(
        'evaluate', 'bag', '--detections', '/found', '--truth', '/truth', '--match', match
    )

    for name, frames in by_class.items():
        iou = 0.7 if name == 'Car' else 0.5
        own = result['classes'][name]
        for figures, band in [(own, (0, np.inf)), *zip(own['ranges'].values(), RANGES.values())]:
            by_centre = [
                reference(frames, 'centre', -metres, *band)[0] for metres in (0.5, 1, 2, 4)
            ]
            assert figures['ap_centre'] == pytest.approx(np.mean(by_centre))
            assert figures['ap_bev'] == pytest.approx(reference(frames, 'bev', iou, *band)[0])
            assert figures['ap_3d'] == pytest.approx(reference(frames, '3d', iou, *band)[0])
            assert (
                counts(figures)
                == reference(frames, match, -2 if match == 'centre' else iou, *band)[1]
            )
        assert 0 < own['ap_3d'] < own['ap_bev'] < own['ap_centre'] < 1
    assert list(result['ranges']) == list(RANGES)
    assert result['ap_3d'] == pytest.approx(
        np.mean([c['ap_3d'] for c in result['classes'].values()])
    )
