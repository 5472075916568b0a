"""2D AP against pycocotools."""

import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from .support import SECOND, array, record, result_of

NAMES = {3: 'car', 1: 'person', 7: 'never labelled', 20: 'never found'}


def pycocotools_figures(labels, results, images=None):
    truth = COCO(str(labels))
    evaluation = COCOeval(truth, truth.loadRes(str(results)), 'bbox')
    evaluation.params.imgIds = images or evaluation.params.imgIds
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def twelve_figures(result):
    sizes = list(result['sizes'].values())
    values = [result['ap'], result['ap50'], result['ap75'], *(size['ap'] for size in sizes)]
    values += [result['ar1'], result['ar10'], result['ar100'], *(size['ar100'] for size in sizes)]
    return [-1 if value is None else value for value in values]


def random_set(seed):
    """Whole-pixel boxes and few distinct scores, so that IoUs, areas and ranks often tie."""
    random = np.random.default_rng(seed)

    def box():
        return np.array([*random.integers(0, 8, 2) * 16, *random.choice([8, 16, 32, 96, 128], 2)])

    images, annotations, messages = [], [], []
    for index, image_id in enumerate(random.permutation(30).tolist(), 1):
        images.append({'id': image_id, 'file_name': f'{index}.0.jpg'})
        found = []
        for _ in range(random.integers(0, 9)):
            label, category = box(), int(random.choice([1, 3, 3, 20]))
            annotations.append(
                {
                    'id': len(annotations) + 1,
                    'image_id': image_id,
                    'category_id': category,
                    'bbox': label.tolist(),
                    'area': float(label[2] * label[3] * random.choice([0.6, 1])),
                    'iscrowd': int(random.random() < 0.15),
                }
            )
            copies = random.integers(0, 4) * (category != 20)
            found += [(category, label + random.integers(-1, 2, 4) * 2) for _ in range(copies)]
        extra = 250 if index % 10 == 0 else random.integers(0, 5)
        found += [(int(random.choice([1, 3, 3, 7])), box()) for _ in range(extra)]
        rows = [
            (NAMES[c], [*b[:2], *(b[:2] + b[2:])], random.integers(1, 20) / 20) for c, b in found
        ]
        messages.append(array(index * SECOND, rows, 'camera', '/found'))
    categories = [{'id': key, 'name': name} for key, name in NAMES.items()]
    return {'images': images, 'annotations': annotations, 'categories': categories}, messages


@pytest.mark.parametrize('seed', range(8))
def test_all_twelve_figures_and_each_class_equal_pycocotools(seed):
    labels, messages = random_set(seed)
    Path('labels.json').write_text(json.dumps(labels))
    # Unlabelled frames and frames that the bag lacks are both left out.
    record(
        Path('bag'),
        [*messages[:-2], array(99 * SECOND, [('car', [0, 0, 9, 9])], 'camera', '/found')],
    )
    result = result_of(
        'evaluate', 'bag', '--detections', '/found', '--truth', 'labels.json',
        '--coco-results', 'results.json',
    )  # fmt: skip

    scored = [image['id'] for image in labels['images'][:-2]]
    reference = pycocotools_figures('labels.json', 'results.json', scored)
    assert 0.01 < result['ap'] < 0.9
    np.testing.assert_allclose(twelve_figures(result), reference.stats, rtol=0, atol=1e-12)
    for index, category in enumerate(sorted(NAMES)):
        expected = reference.eval['precision'][:, :, index, 0, -1].mean()
        ours = result['classes'][NAMES[category]]['ap']
        assert ours is None if expected == -1 else ours == pytest.approx(expected, abs=1e-12)
    frames = result['frames']
    assert (frames['frames_without_labels'], frames['labels_without_frames']) == (1, 2)
    exported = json.loads(Path('results.json').read_text())
    assert len(exported) == sum(int.from_bytes(m[3][24:28], 'little') for m in messages[:-2])
