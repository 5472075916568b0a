"""The `onnx` target in ONNX Runtime."""

import json

import numpy as np
import pytest

from detpost_ros import onnx_export
from detpost_ros.core import ops
from test.onnx_export import cases


def run(inputs, **settings):
    model = onnx_export.multiclass_nms(inputs['scores'].shape[1], **settings)
    return cases.session(model).run(None, inputs)


def test_model_is_valid_standard_onnx():
    model = cases.checked(onnx_export.multiclass_nms(3, **cases.SETTINGS))
    assert {node.domain for node in model.graph.node} == {''}
    assert [value.name for value in model.graph.input] == ['bboxes', 'scores']
    assert [value.name for value in model.graph.output] == ['rows', 'index', 'counts']


@pytest.mark.parametrize(
    'name',
    [
        'batch_one_empty',
        'coco_pixels',
        'empty',
        'exact_thresholds',
        'normalized_background',
        'ties',
        'top_k',
    ],
)
def test_gives_paddles_rows(shared, name):
    case = np.load(shared / 'conformance' / 'multiclass_nms' / f'{name}.npz')
    settings = json.loads(str(case['params']))
    del settings['note']
    results = run({'bboxes': case['bboxes'], 'scores': case['scores']}, **settings)
    cases.assert_same(results, [case['out'], case['out_index'], case['out_rois_num']])


@pytest.mark.parametrize('seed', range(60))
def test_equals_the_operator_at_any_size(seed):
    rng = np.random.default_rng(seed)
    classes = int(rng.integers(1, 6))
    settings = cases.random_settings(rng, classes)
    session = cases.session(onnx_export.multiclass_nms(classes, **settings))
    for images, boxes in [(1, 1), (2, 0), (0, 4), (0, 0), (1, 7), (3, 40), (2, 300)]:
        for make in (cases.smooth_inputs, cases.awkward_inputs):
            inputs = make(rng, images, classes, boxes)
            cases.assert_same(session.run(None, inputs), ops.multiclass_nms(**inputs, **settings))


def test_nms_top_k_caps_candidates_and_nan_takes_no_place():
    # The second box is suppressed by the first. The third is past the cap, and stays out.
    bboxes = np.float32([[[0, 0, 9, 9], [0, 0, 9, 8], [20, 20, 29, 29], [40, 40, 49, 49]]])
    scores = np.float32([[[0.875, 0.75, 0.5, np.nan]]])
    results = run({'bboxes': bboxes, 'scores': scores}, **{**cases.SETTINGS, 'nms_top_k': 2})
    cases.assert_same(results, [np.array([[0, 0.875, 0, 0, 9, 9]]), np.array([0]), np.array([1])])


@pytest.mark.parametrize(
    ('name', 'value'),
    [
        ('nms_eta', 0.9),
        ('nms_threshold', 1.5),
        ('nms_threshold', float('nan')),
        ('score_threshold', float('nan')),
        ('nms_top_k', -2),
        ('keep_top_k', 2.5),
        ('background_label', -2),
        ('normalized', 'false'),
        ('target', 'openvino'),
    ],
)
def test_refuses_a_setting_by_name(name, value):
    with pytest.raises(ValueError, match=f'{name} is {value!r}'):
        onnx_export.multiclass_nms(3, **{**cases.SETTINGS, name: value})
