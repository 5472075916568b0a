"""bfloat16 tensors give what their exact float32 values give."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detpost_ros.core import Postprocessor, TensorError, ops
from detpost_ros.core.config import presets
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.core.views import BFLOAT16

from .planting import small, yolo, yolo_frame
from .test_batches import assert_equal_detections


def truncate_to_bfloat16(array):
    """Return the bfloat16 array, and its values in float32."""
    bits = np.float32(array).view(np.uint32)
    return (bits >> 16).astype(np.uint16).view(BFLOAT16), (bits & 0xFFFF0000).view(np.float32)


def move_to_device(place, array):
    if place.backend == 'cpu':
        return array
    from test.cuda.places import put_bfloat16

    return put_bfloat16(place, array)


@pytest.mark.parametrize('preset', presets())
def test_presets_read_bfloat16(place, preset):
    settings = small(preset, nms_top_k=200)
    pairs = [truncate_to_bfloat16(tensor) for tensor in planted_frame(settings, 8).values()]
    tensors = [move_to_device(place, stored) for stored, _ in pairs]
    values = [widened for _, widened in pairs]
    post = Postprocessor(settings)
    expected, expected_candidates = post(values), post.candidates(values)
    assert len(expected)
    assert_equal_detections(post(tensors), expected)
    assert post.backend == place.backend
    assert_array_equal(
        post.candidates(tensors)['candidates_rows'], expected_candidates['candidates_rows']
    )


@pytest.mark.parametrize('threshold', [-3.0, -1e-39, 0.0, 0.2501, 1.0, 1e30])
def test_every_bit_pattern_is_thresholded_exactly(place, threshold):
    bits = np.arange(2**16, dtype=np.uint16)
    values = (bits.astype(np.uint32) << 16).view(np.float32)
    values_above = values[(values > threshold) & np.isfinite(values)]
    # Only the lowest that pass, since the threshold is what is tested.
    bits = bits[~(np.isfinite(values) & (values > np.sort(values_above)[200]))]
    values = (bits.astype(np.uint32) << 16).view(np.float32)
    scores = move_to_device(place, bits.view(BFLOAT16).reshape(1, 1, -1))
    boxes = place.put(np.zeros((1, len(bits), 4), np.float32))
    options = {'nms_top_k': -1, 'keep_top_k': -1, 'background_label': -1}
    _, indices, _ = ops.multiclass_nms(boxes, scores, score_threshold=threshold, **options)
    bound = threshold or np.nextafter(np.finfo(np.float32).tiny, np.float32(0))
    expected = np.flatnonzero((values > np.float32(bound)) & np.isfinite(values))
    assert sorted(place.get(indices)) == expected.tolist()


def test_nan_frame_is_rejected(place):
    stored, _ = truncate_to_bfloat16(yolo_frame() * np.nan)
    with pytest.raises(TensorError, match='NaN'):
        yolo(place)(move_to_device(place, stored))


def test_box_operators_read_bfloat16(place):
    random = np.random.default_rng(0)
    boxes, box_values = truncate_to_bfloat16(random.uniform(1, 9, (300, 5)))
    scores, score_values = truncate_to_bfloat16(random.random(300))
    boxes, scores = move_to_device(place, boxes), move_to_device(place, scores)
    kept = place.get(ops.nms_rotated(boxes, scores, 0.3))
    assert_array_equal(kept, ops.nms_rotated(box_values, score_values, 0.3))
    ious = place.get(ops.iou_rotated(boxes, boxes))
    assert_array_equal(ious, ops.iou_rotated(box_values, box_values))


@pytest.mark.uses_cupy_kernels
def test_yolo_box_head_reads_bfloat16(place):
    head, values = truncate_to_bfloat16(np.random.default_rng(0).normal(size=(2, 14, 3, 4)))
    activated = place.get(ops.yolo_box_head(move_to_device(place, head), 2))
    np.testing.assert_allclose(activated, ops.yolo_box_head(values, 2), rtol=1e-6)


def test_ml_dtypes_arrays_are_read():
    ml_dtypes = pytest.importorskip('ml_dtypes')
    post = Postprocessor(small('yolov8'))
    (tensor,) = planted_frame(post.settings).values()
    rounded = tensor.astype(ml_dtypes.bfloat16)
    assert_equal_detections(post(rounded), post(rounded.astype(np.float32)))
    with pytest.raises(TensorError, match='V2'):
        post(rounded.view('V2'))
