"""Every operator against the results of the real upstream one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detpost_ros.core import ops

from .reference import cases, sigmoid


def picked(params, *names):
    return {name: params[name] for name in names}


def assert_exactly(found, expected, name):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
    assert_array_equal(found, expected, name)


def assert_rows(rows, expected, name):
    assert rows.shape == expected.shape, name
    assert_array_equal(rows[:, 0], expected[:, 0], name)
    assert_allclose(rows[:, 1], expected[:, 1], 0, 1e-6, err_msg=name)
    assert_allclose(rows[:, 2:], expected[:, 2:], 0, 5e-3, err_msg=name)


def test_multiclass_nms(conformance, place):
    for name, case, params in cases(conformance, 'multiclass_nms'):
        del params['note']
        rows, index, counts = ops.multiclass_nms(
            place.put(case['bboxes']),
            place.put(case['scores']),
            rois_num=case.get('rois_num'),
            **params,
        )
        assert_exactly(place.get(rows), case['out'], name)
        assert_exactly(place.get(index), case['out_index'], name)
        assert_exactly(place.get(counts), case['out_rois_num'], name)


def test_yolo_box_post(conformance, place):
    for name, case, params in cases(conformance, 'yolo_box_post'):
        heads = [ops.yolo_box_head(case[f'x{level}'], params['class_num']) for level in range(3)]
        rows, counts = ops.yolo_box_post(
            [place.put(head) for head in heads],
            place.put(case['image_shape']),
            place.put(case['image_scale']),
            anchors=[params[f'anchors{level}'] for level in range(3)],
            downsample_ratios=[params[f'downsample_ratio{level}'] for level in range(3)],
            **picked(params, 'class_num', 'conf_thresh', 'nms_threshold', 'clip_bbox', 'scale_x_y'),
        )
        assert_rows(place.get(rows), case['out'], name)
        assert_array_equal(place.get(counts), case['out_rois_num'], name)


@pytest.mark.uses_cupy_kernels
def test_yolo_box_head(place):
    raw = np.random.default_rng(0).normal(0, 3, (2, 3, 7, 4, 5)).astype(np.float32)
    expected = sigmoid(raw)
    expected[:, :, 2:4] = np.exp(raw[:, :, 2:4])
    activated = ops.yolo_box_head(place.put(raw.reshape(2, 21, 4, 5)), 2)
    assert_allclose(place.get(activated), expected.reshape(2, 21, 4, 5), rtol=1e-6)


def test_retinanet_detection_output(conformance, place):
    for name, case, params in cases(conformance, 'retinanet_detection_output'):
        lists = [
            [place.put(case[f'{key}{level}']) for level in range(params['num_levels'])]
            for key in ('bboxes', 'scores', 'anchors')
        ]
        rows, counts = ops.retinanet_detection_output(
            *lists,
            place.put(case['im_info']),
            **picked(
                params, 'score_threshold', 'nms_top_k', 'keep_top_k', 'nms_threshold', 'nms_eta'
            ),
        )
        assert_rows(place.get(rows), case['out'], name)
        assert_array_equal(place.get(counts), case['out_rois_num'], name)


def test_generate_proposals(conformance, place):
    for name, case, params in cases(conformance, 'generate_proposals'):
        rois, probs = ops.generate_proposals(
            *(place.put(case[key]) for key in ('scores', 'bbox_deltas', 'im_info', 'anchors')),
            pre_nms_top_n=params['pre_nms_topN'],
            post_nms_top_n=params['post_nms_topN'],
            **picked(params, 'spatial_scale', 'nms_thresh', 'min_size', 'legacy_plus_one'),
        )
        assert_exactly(place.get(probs), case['out_probs'], name)
        assert_allclose(place.get(rois), case['out_rois'], 0, 5e-3, err_msg=name)


def test_collect_and_distribute(conformance, place):
    for name, case, params in cases(conformance, 'collect_and_distribute'):
        levels = range(params['rpn_min_level'], params['rpn_max_level'] + 1)
        rois, per_level, restore = ops.collect_and_distribute(
            [place.put(case[f'rois_fpn{level}']) for level in levels],
            [place.put(case[f'probs_fpn{level}']) for level in levels],
            post_nms_top_n=params['rpn_post_nms_topN'],
            legacy_plus_one=params['legacy_plus_one'],
            **{key: value for key, value in params.items() if key.startswith('roi_')},
        )
        assert_exactly(place.get(rois), case['out_rois'], name)
        assert_exactly(place.get(restore), case['out_idx_restore'], name)
        assert len(per_level) == params['roi_max_level'] - params['roi_min_level'] + 1
        for level, found in enumerate(per_level, params['roi_min_level']):
            assert_exactly(place.get(found), case[f'out_rois_fpn{level}'], name)


def decoded_multihead(case, params):
    """Apply section 7.2's residual decoding, for the cases that store residuals only."""
    if 'box_preds' in case:
        return case['box_preds']
    (x0, y0, _, x1, y1, _), (rows, columns) = (
        params['point_cloud_range'],
        params['feature_map_size'],
    )
    anchors = np.array(
        [
            (x, y, kind['bottom_height'] + kind['sizes'][0][2] / 2, *kind['sizes'][0], yaw)
            for kind in params['anchors']
            for yaw in kind['rotations']
            for y in np.linspace(y0, y1, rows)
            for x in np.linspace(x0, x1, columns)
        ]
    )
    raw, diagonal = case['box_raw'], np.hypot(anchors[:, 3], anchors[:, 4])
    centres = anchors[:, :3] + raw[..., :3] * np.stack([diagonal, diagonal, anchors[:, 5]], 1)
    yaws = np.arctan2(
        raw[..., 7:8] + np.sin(anchors[:, 6:]), raw[..., 6:7] + np.cos(anchors[:, 6:])
    )
    sizes = anchors[:, 3:6] * np.exp(raw[..., 3:6])
    return np.float32(np.concatenate([centres, sizes, yaws, raw[..., 8:]], -1))


def test_pointpillars_multihead_with_reversed_labels(conformance, place):
    for name, case, params in cases(conformance, 'pointpillars_multihead'):
        mapping = [[9 - label for label in head] for head in params['multihead_label_mapping']]
        boxes, scores, labels, counts = ops.pointpillars_multihead(
            [place.put(case[f'cls{head}']) for head in range(len(mapping))],
            place.put(decoded_multihead(case, params)),
            multihead_label_mapping=mapping,
            **picked(
                params, 'score_threshold', 'nms_threshold', 'nms_pre_maxsize', 'nms_post_maxsize'
            ),
        )
        assert_array_equal(place.get(counts), case['out_num'], name)
        assert_array_equal(place.get(labels), 10 - case['out_labels'], name)
        assert_allclose(place.get(scores), case['out_scores'], 0, 1e-6, err_msg=name)
        assert_allclose(place.get(boxes), case['out_boxes'], 0, 1e-4, err_msg=name)


def test_iou_rotated(conformance, place):
    for name, case, _ in cases(conformance, 'rotated_iou'):
        a, b = np.float32(case['a']), np.float32(case['b'])
        tolerance = 2e-3 if name == 'slivers' else 1e-4
        for start in range(0, len(a), 50):
            part = slice(start, start + 50)
            ious = place.get(ops.iou_rotated(place.put(a[part]), place.put(b[part]))).diagonal()
            assert_allclose(ious, case['out_iou_f32'][part], 0, tolerance, err_msg=name)
