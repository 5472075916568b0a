"""The `custom` target in onnx.reference."""

import json

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from detpost_ros import onnx_export
from detpost_ros.core import ops
from detpost_ros.onnx_export.reference import MultiClassNMS
from test.onnx_export import cases


def run(inputs, **settings):
    model = onnx_export.multiclass_nms(inputs['scores'].shape[1], target='custom', **settings)
    return ReferenceEvaluator(cases.checked(model), new_ops=[MultiClassNMS]).run(None, inputs)


def test_one_node_carries_every_setting():
    settings = {
        'score_threshold': 0.25,
        'nms_top_k': 7,
        'keep_top_k': 5,
        'nms_threshold': 0.75,
        'nms_eta': 0.5,
        'normalized': False,
        'background_label': 2,
    }
    (node,) = onnx_export.multiclass_nms(3, target='custom', **settings).graph.node
    assert (node.domain, node.op_type) == ('detpost_ros', 'MultiClassNMS')
    assert (node.input, node.output) == (['bboxes', 'scores'], ['rows', 'index', 'counts'])
    assert {a.name: helper.get_attribute_value(a) for a in node.attribute} == settings


def test_gives_paddles_rows_with_eta(conformance):
    case = np.load(conformance / 'multiclass_nms' / 'eta.npz')
    settings = json.loads(str(case['params']))
    del settings['note']
    results = run({'bboxes': case['bboxes'], 'scores': case['scores']}, **settings)
    cases.assert_same(results, [case['out'], case['out_index'], case['out_rois_num']])


@pytest.mark.parametrize('seed', range(20))
def test_equals_the_operator(seed):
    rng = np.random.default_rng(seed)
    settings = {**cases.random_settings(rng, 4), 'nms_eta': float(rng.choice([1, 0.9]))}
    inputs = cases.awkward_inputs(rng, 2, 4, 60)
    cases.assert_same(run(inputs, **settings), ops.multiclass_nms(**inputs, **settings))
