"""Seeded inputs for the exported graphs, and ways to run them."""

import numpy as np
import onnx
import onnxruntime

SETTINGS = {'score_threshold': 0.25, 'nms_top_k': 20, 'keep_top_k': 10, 'background_label': -1}


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=['CPUExecutionProvider']
    )


def checked(model):
    onnx.checker.check_model(model, full_check=True)
    return model


def assert_same(results, expected):
    assert [result.dtype for result in results] == [np.float32, np.int32, np.int32]
    for result, wanted in zip(results, expected, strict=True):
        assert result.shape == wanted.shape
        np.testing.assert_array_equal(result, wanted)


def smooth_inputs(rng, images, classes, boxes):
    """Overlapping boxes with distinct scores."""
    corner = rng.uniform(0, 30, (images, boxes, 2))
    return {
        'bboxes': np.concatenate([corner, corner + rng.uniform(5, 30, corner.shape)], 2).astype(
            'f'
        ),
        'scores': rng.uniform(0, 1, (images, classes, boxes)).astype('f'),
    }


def awkward_inputs(rng, images, classes, boxes):
    """Coarse values, so that scores tie and IoUs sit on thresholds; some boxes are flat or
    inverted, and some values are not finite."""
    corner = rng.integers(0, 8, (images, boxes, 2)) / 2
    bboxes = np.concatenate([corner, corner + rng.integers(-3, 12, corner.shape) / 2], 2)
    scores = rng.integers(-2, 9, (images, classes, boxes)) / 8
    for values, share in ((bboxes, 0.02), (scores, 0.1)):
        spoilt = rng.random(values.shape) < share
        values[spoilt] = rng.choice([np.nan, np.inf, -np.inf], spoilt.sum())
    return {'bboxes': bboxes.astype('f'), 'scores': scores.astype('f')}


def random_settings(rng, classes):
    return {
        'score_threshold': float(rng.choice([-np.inf, -0.125, 0, 0.25, 0.6, 0.95])),
        'nms_top_k': int(rng.choice([-1, -1, 0, 1, 3, 20, 1000])),
        'keep_top_k': int(rng.choice([-1, -1, 0, 1, 4, 25, 1000])),
        'nms_threshold': float(rng.choice([0, 0.25, 1 / 3, 0.5, 0.7, 1])),
        'normalized': bool(rng.integers(2)),
        'background_label': int(rng.integers(-1, classes)),
    }
