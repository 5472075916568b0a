"""The `tensorrt` target against the plugin's contract. TensorRT itself does not run here.

The contract is that of plugin/batchedNMSPlugin (README.md and batchedNMSPlugin.cpp) in
github.com/NVIDIA/TensorRT at v10.3.0.
"""

import numpy as np
import pytest
from onnx import AttributeProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from detpost_ros import onnx_export
from detpost_ros.core import ops
from test.onnx_export import cases

INT, FLOAT = AttributeProto.INT, AttributeProto.FLOAT


def iou(a, b, offset):
    def area(low, high):
        return np.prod(np.maximum(high - low + offset, 0))

    shared = area(np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:]))
    return shared / (area(a[:2], a[2:]) + area(b[:2], b[2:]) - shared)


class BatchedNMSDynamic_TRT(OpRun):
    """The plugin as its README describes it, to check the nodes on either side."""

    op_domain = 'trt.plugins'

    def _run(self, boxes, scores, **given):
        images, count, classes = scores.shape
        assert boxes.shape == (images, count, 1 if given['shareLocation'] else classes, 4)
        assert classes == given['numClasses']
        counts = np.zeros((images, 1), np.int32)
        # Padding is not promised to hold anything, so here it looks like a detection.
        rows = np.ones((images, given['keepTopK'], 6), np.float32)
        for image in range(images):
            found = sorted(self._survivors(boxes[image, :, 0], scores[image], given), reverse=True)
            for rank, row in enumerate(found[: given['keepTopK']]):
                rows[image, rank] = row
                counts[image] += 1
        return counts, rows[..., 2:], rows[..., 0], rows[..., 1]

    @staticmethod
    def _survivors(boxes, scores, given):
        offset = 1 - given['isNormalized']
        for label in set(range(given['numClasses'])) - {given['backgroundLabelId']}:
            kept = []
            for m in np.argsort(-scores[:, label])[: given['topK']]:
                apart = all(iou(boxes[m], other, offset) <= given['iouThreshold'] for other in kept)
                if scores[m, label] > given['scoreThreshold'] and apart:
                    kept.append(boxes[m])
                    yield scores[m, label], label, *boxes[m]


def test_node_has_the_documented_attributes():
    settings = {**cases.SETTINGS, 'nms_threshold': 0.5, 'normalized': False, 'background_label': 2}
    model = cases.checked(onnx_export.multiclass_nms(3, target='tensorrt', **settings))
    (node,) = [node for node in model.graph.node if node.domain]
    assert (node.op_type, len(node.input), len(node.output)) == ('BatchedNMSDynamic_TRT', 2, 4)
    assert {a.name: (a.type, helper.get_attribute_value(a)) for a in node.attribute} == {
        'shareLocation': (INT, 1),
        'backgroundLabelId': (INT, 2),
        'numClasses': (INT, 3),
        'topK': (INT, 20),
        'keepTopK': (INT, 10),
        'scoreThreshold': (FLOAT, 0.25),
        'iouThreshold': (FLOAT, 0.5),
        'isNormalized': (INT, 0),
        'clipBoxes': (INT, 0),
    }


@pytest.mark.parametrize('seed', range(12))
def test_a_plugin_that_keeps_its_contract_gives_the_operators_rows(seed):
    rng = np.random.default_rng(seed)
    settings = {
        **cases.random_settings(rng, 3),
        'score_threshold': [0.25, 0.9, 1.0][seed % 3],
        'nms_top_k': 20,
        'keep_top_k': [5, 20][seed % 2],
    }
    inputs = cases.smooth_inputs(rng, 3, 3, 30)
    inputs['scores'][:, :, 0] = np.nan
    model = onnx_export.multiclass_nms(3, target='tensorrt', **settings)
    results = ReferenceEvaluator(model, new_ops=[BatchedNMSDynamic_TRT]).run(None, inputs)
    cases.assert_same(results, ops.multiclass_nms(**inputs, **settings))


@pytest.mark.parametrize(
    ('name', 'value'),
    [
        ('nms_eta', 0.9),
        ('nms_top_k', -1),
        ('nms_top_k', 4097),
        ('keep_top_k', -1),
        ('keep_top_k', 21),
        ('score_threshold', -0.5),
    ],
)
def test_refuses_what_the_plugin_cannot_express(name, value):
    with pytest.raises(ValueError, match=f"{name} is {value}; the 'tensorrt' target"):
        onnx_export.multiclass_nms(3, target='tensorrt', **{**cases.SETTINGS, name: value})
