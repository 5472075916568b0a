"""The operators on seeded input against the slow reference, and on empty and wrong input."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detpost_ros.core import ops

from . import reference
from .reference import best_first, clustered_boxes, greedy, upright_iou

TOP_K = {'score_threshold': 0.1, 'nms_top_k': -1, 'keep_top_k': -1}


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize('count', [1, 2, 24, 25, 33, 200, 900])
@pytest.mark.parametrize('rotated', [False, True])
def test_nms_equals_the_greedy_loop(place, count, rotated):
    random = np.random.default_rng(count)
    boxes = clustered_boxes(random, count, rotated, extent=10 * count**0.5)
    scores = np.float32(random.integers(-20, 20, count) / 8)  # ties, and both signs
    function = ops.nms_rotated if rotated else ops.nms
    iou = reference.rotated_iou if rotated else reference.upright_iou
    for threshold in (0, 0.3, 1) if count < 900 else (0.5,):
        kept = place.get(function(place.put(boxes), place.put(scores), threshold))
        assert kept.dtype == np.int64
        assert kept.tolist() == greedy(boxes, best_first(scores), threshold, iou)


def test_an_iou_equal_to_the_threshold_suppresses_nothing(place):
    boxes, scores = (
        place.put(np.float32([[0, 0, 4, 4], [0, 0, 4, 2]])),
        place.put(np.float32([2, 1])),
    )
    assert place.get(ops.nms(boxes, scores, 0.5)).tolist() == [0, 1]
    assert place.get(ops.nms(boxes, scores, 0.4999)).tolist() == [0]


@pytest.mark.parametrize('seed', range(8))
def test_order_is_right_for_any_spread_of_scores(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(30, 20000))
    scores = np.float32(random.standard_cauchy(count) ** (1 + 2 * (seed % 3)))
    scores[random.random(count) < seed / 8] = random.choice([0.0, -0.0, 1.0, -np.inf])
    assert_array_equal(ops.nms(zeros(count, 4), scores, 0.5), best_first(scores))


@pytest.mark.parametrize('seed', range(12))
def test_multiclass_nms_equals_the_specification(place, seed):
    random = np.random.default_rng(seed)
    count, classes = int(random.integers(1, 400)), int(random.integers(1, 5))
    boxes = clustered_boxes(random, count)
    scores = np.float32(random.integers(0, 16, (classes, count)) / 16)
    top, keep = random.choice([-1, 1, 7, 60], 2)
    eta, offset, background = random.choice([1, 0.9]), seed % 2, seed % 3 - 1

    pairs = []
    for label in set(range(classes)) - {background}:
        order = [box for box in best_first(scores[label]) if scores[label, box] > 0.25]
        iou = partial(reference.upright_iou, offset=offset)
        pairs += [(label, box) for box in greedy(boxes, order[: top % 999], 0.7, iou, eta)]
    best = sorted(pairs, key=lambda pair: -scores[pair])[: keep % 9999]
    expected = sorted(best, key=lambda pair: pair[0])

    rows, index, _ = ops.multiclass_nms(
        place.put(boxes[None]),
        place.put(scores[None]),
        score_threshold=0.25,
        nms_top_k=top,
        keep_top_k=keep,
        nms_threshold=0.7,
        nms_eta=eta,
        normalized=not offset,
        background_label=background,
    )
    assert list(zip(place.get(rows)[:, 0], place.get(index))) == expected


def test_iou_rotated_equals_shapely(place):
    random = np.random.default_rng(1)
    a, b = clustered_boxes(random, 30, True, 20), clustered_boxes(random, 47, True, 20)
    ious = place.get(ops.iou_rotated(place.put(a), place.put(b)))
    assert_allclose(ious, [reference.rotated_iou(box, b) for box in a], 0, 1e-5)


def test_rows_that_are_not_finite_are_left_out(place):
    boxes = np.float32([[0, 0, 1, 1], [2, 2, np.nan, 3], [4, 4, 5, 5], [6, 6, 7, 7], [8, 8, 9, 9]])
    scores = np.float32([0.5, 0.9, np.nan, np.inf, -np.inf])
    assert place.get(ops.nms(place.put(boxes), place.put(scores), 0.5)).tolist() == [0, 4]


def test_lists_doubles_and_strided_arrays_are_taken():
    boxes, scores = clustered_boxes(np.random.default_rng(0), 50), np.linspace(1, 0, 50)
    expected = ops.nms(boxes, np.float32(scores), 0.3)
    assert_array_equal(ops.nms(boxes.tolist(), scores, 0.3), expected)
    assert_array_equal(ops.nms(np.asfortranarray(boxes), scores.repeat(2)[::2], 0.3), expected)


@pytest.mark.parametrize(('batch', 'size'), [(0, 4), (2, 0)])
def test_empty_input_gives_empty_output(place, batch, size):
    def empty(*shape):
        return place.put(zeros(*shape))

    def shapes(results):
        return [place.get(result).shape for result in results]

    assert shapes([ops.nms(empty(0, 4), empty(0), 0.5)]) == [(0,)]
    assert shapes([ops.iou_rotated(empty(batch, 5), empty(size, 5))]) == [(batch, size)]
    found = ops.multiclass_nms(empty(batch, size, 4), empty(batch, 3, size), **TOP_K)
    assert shapes(found) == [(0, 6), (0,), (batch,)]
    found = ops.yolo_box_post(
        [empty(batch, 6, size, 3)], empty(batch, 2), empty(batch, 2),
        anchors=[[4, 4]], downsample_ratios=[8], class_num=1,
    )  # fmt: skip
    assert shapes(found) == [(0, 6), (batch,)]
    found = ops.retinanet_detection_output(
        [empty(batch, size, 4)], [empty(batch, size, 2)], [empty(size, 4)], empty(batch, 3)
    )
    assert shapes(found) == [(0, 6), (batch,)]
    found = ops.generate_proposals(
        empty(batch, 1, size, 2), empty(batch, 4, size, 2), empty(batch, 3), empty(1, 4)
    )
    assert shapes(found) == [(0, 5), (0,)]
    found = ops.pointpillars_multihead(
        [empty(batch, size, 1)], empty(batch, size, 9), multihead_label_mapping=[[0]]
    )
    assert shapes(found) == [(0, 9), (0,), (0,), (batch,)]


WRONG = {
    r'boxes has shape \[3, 5\]; \[N, 4\] fits': lambda: ops.nms(zeros(3, 5), zeros(3), 0.5),
    r'scores has shape \[2\]; \[3\] fits': lambda: ops.nms_rotated(zeros(3, 5), zeros(2), 0.5),
    'iou_threshold must be .* got nan': lambda: ops.nms(zeros(3, 4), zeros(3), np.nan),
    r'b has shape \[5\]': lambda: ops.iou_rotated(zeros(3, 5), zeros(5)),
    'real numbers; got complex': lambda: ops.nms(zeros(3, 4) * 1j, zeros(3), 0.5),
    r'\[1, 3, 7\], bboxes has shape \[1, 8, 4\]': lambda: ops.multiclass_nms(
        zeros(1, 8, 4), zeros(1, 3, 7), **TOP_K
    ),
    r'rois_num is \[3, 3\].* 7': lambda: ops.multiclass_nms(
        zeros(7, 2, 4), zeros(7, 2), rois_num=[3, 3], **TOP_K
    ),
    '5000 classes is over the limit': lambda: ops.multiclass_nms(
        zeros(1, 1, 4), zeros(1, 5000, 1), **TOP_K
    ),
    r'\[1, 20, 2, 2\].* 5 \+ 2': lambda: ops.yolo_box_head(zeros(1, 20, 2, 2), 2),
    "'heads': 1, 'anchors': 2": lambda: ops.yolo_box_post(
        [zeros(1, 6, 2, 2)], zeros(1, 2), zeros(1, 2),
        anchors=[[1, 1], [2, 2]], downsample_ratios=[8], class_num=1,
    ),
    r'anchors\[0\] has shape \[5, 4\]; \[6, 4\]': lambda: ops.retinanet_detection_output(
        [zeros(1, 6, 4)], [zeros(1, 6, 2)], [zeros(5, 4)], zeros(1, 3)
    ),
    r'bbox_deltas has shape \[1, 8, 2, 2\]; \[1, 12, 2, 2\]': lambda: ops.generate_proposals(
        zeros(1, 3, 2, 2), zeros(1, 8, 2, 2), zeros(1, 3), zeros(3, 4)
    ),
    'negative area': lambda: ops.collect_and_distribute([[[0, 9, 0, 1, 5]]], [[0.5]]),
    r'\[1, 5, 9\]; with heads of \[4\] rows': lambda: ops.pointpillars_multihead(
        [zeros(1, 4, 1)], zeros(1, 5, 9), multihead_label_mapping=[[0]]
    ),
}  # fmt: skip


@pytest.mark.parametrize('message', WRONG)
def test_wrong_input_is_quoted(message):
    with pytest.raises(ValueError, match=message):
        WRONG[message]()


@pytest.mark.parametrize('rotated', [False, True])
@pytest.mark.parametrize('kind', ['even', 'some huge', 'one far', 'far out', 'no size', 'a line'])
def test_nms_of_thousands_of_survivors(rotated, kind):
    random, count = np.random.default_rng(len(kind)), 4000
    centres, sizes = random.uniform(-900, 900, (count, 2)), np.exp(random.uniform(1, 4, (count, 2)))
    if kind == 'some huge':
        sizes[::100] *= 60
    elif kind == 'one far':
        centres[7] = 1e30
    elif kind == 'far out':
        centres += 3e6
    elif kind == 'no size':
        sizes[50:] *= random.integers(-1, 1, (count - 50, 2))
    elif kind == 'a line':
        centres *= 90, 0
    scores, threshold = random.random(count, np.float32), random.choice([0, 0.1, 0.3])
    if rotated:
        boxes = np.float32(np.hstack([centres, sizes, random.uniform(-4, 4, (count, 1))]))
        found, ious = ops.nms_rotated(boxes, scores, threshold), ops.iou_rotated(boxes, boxes)
    else:
        boxes = np.float32(np.hstack([centres - sizes / 2, centres + sizes / 2]))
        found = ops.nms(boxes, scores, threshold)
    kept = np.empty(0, int)
    for index in best_first(scores):
        overlaps = ious[index, kept] if rotated else upright_iou(boxes[index], boxes[kept])
        if not (overlaps > np.float32(threshold)).any():
            kept = np.append(kept, index)
    assert len(kept) > 1100 and found.tolist() == kept.tolist()
