"""The lidar presets against OpenPCDet, MMDetection3D and det3d."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detpost_ros.core import Postprocessor

from .reference import assert_same, best_first, cases, frames, greedy, rotated_iou


def openpcdet_settings(params):
    low, high = np.reshape(params['point_cloud_range'], (2, 3))
    rows, columns = params['feature_map_size']
    sizes = [(size, kind['bottom_height']) for kind in params['anchors'] for size in kind['sizes']]
    return {
        **{key: params[key] for key in ('class_names', 'point_cloud_range', 'align_center')},
        **{key: params[key] for key in ('score_threshold', 'nms_threshold')},
        'voxel_size': (high - low) / (4 * columns, 4 * rows, 1),
        'anchor_sizes': [side for size, _ in sizes for side in size],
        'anchor_bottoms': [bottom for _, bottom in sizes],
        'nms_top_k': params['nms_pre_maxsize'],
        'keep_top_k': params['nms_post_maxsize'],
    }


def assert_case(post, place, case, names, note, first_label):
    stops = case['out_num'].cumsum()
    for frame, rows in enumerate(map(slice, [0, *stops], stops)):
        found = post([place.put(case[name][frame]) for name in names])
        expected = case['out_boxes'][rows], case['out_scores'][rows], case['out_labels'][rows]
        assert_same(found, *expected[:2], expected[2] - first_label, 1e-4, note)
        assert (abs(np.float64(found.boxes[:, 6])) <= np.pi).all()


def test_openpcdet_conformance(conformance, place):
    for name, case, params in cases(conformance, 'pointpillars_openpcdet'):
        names = [key for key in ('cls_preds', 'box_preds', 'dir_cls_preds') if key in case]
        post = Postprocessor.from_config(
            'pointpillars_kitti',
            backend=place.backend,
            tensor_names=names,
            dir_offset=params['dir_offset'],
            dir_limit_offset=params['dir_limit_offset'],
            **openpcdet_settings(params),
        )
        assert_case(post, place, case, names, name, first_label=1)


@pytest.mark.parametrize('boxes', ['box_raw', 'box_preds'])
def test_multihead_conformance(conformance, place, boxes):
    for name, case, params in cases(conformance, 'pointpillars_multihead'):
        if boxes in case:
            mapping = params['multihead_label_mapping']
            names = [*(f'cls{head}' for head in range(len(mapping))), boxes]
            post = Postprocessor.from_config(
                'pointpillars_nuscenes_multihead',
                backend=place.backend,
                tensor_names=names,
                classes_per_head=[len(head) for head in mapping],
                raw_boxes=boxes == 'box_raw',
                **openpcdet_settings(params),
            )
            assert_case(post, place, case, names, name, first_label=1)


def test_mmdet3d_conformance(conformance, place):
    for name, case, params in cases(conformance, 'pointpillars_mmdet3d'):
        levels = range(len(params['scales']))
        names = [f'{key}{n}' for n in levels for key in ('cls_score', 'bbox_pred', 'dir_cls_pred')]
        x_min, y_min, _, x_max, y_max, _ = params['ranges'][0]
        rows, columns = case['cls_score0'].shape[2:]
        settings = {
            'class_names': range(params['num_classes']),
            'tensor_names': names,
            'velocity': params['code_size'] == 9,
            'point_cloud_range': [x_min, y_min, -3, x_max, y_max, 1],
            'voxel_size': [(x_max - x_min) / columns, (y_max - y_min) / rows, 4],
            'anchor_sizes': np.ravel(params['sizes']),
            'anchor_bottoms': np.broadcast_to(
                np.array(params['ranges'])[:, 2], len(params['sizes'])
            ),
            'anchor_scales': params['scales'],
            'align_center': params['aligned'],
            'dir_offset': params['dir_offset'],
            'dir_limit_offset': params['dir_limit_offset'],
            'score_threshold': params['score_thr'],
            'nms_threshold': params['nms_thr'],
            'nms_top_k': params['nms_pre'],
            'keep_top_k': params['max_num'],
        }
        post = Postprocessor.from_config(
            'pointpillars_kitti_mmdet3d',
            backend=place.backend,
            **({} if name == 'kitti_full' else settings),
        )
        case['out_boxes'][:, 2] += case['out_boxes'][:, 5] / 2
        assert_case(post, place, case, names, name, first_label=0)


def kitti_post(place, frame, **settings):
    scales = [frame[f'{name}_scale'] for name in ('cls_preds', 'box_preds', 'dir_cls_preds')]
    return Postprocessor.from_config(
        'pointpillars_kitti', backend=place.backend, tensor_scales=scales, **settings
    )


def expected_of(frame, prefix):
    return [frame[f'{prefix}_{key}'] for key in ('boxes', 'scores', 'labels')]


def test_real_kitti_frames(shared, place):
    real = frames(shared, 'kitti_pillars_int8')
    post = kitti_post(place, real[0][1])
    for name, frame in real:
        assert_same(post(frame), *expected_of(frame, 'default'), 1e-4, name)
    post.update(score_threshold=0.05, nms_threshold=0.5)
    for name, frame in real:
        if name != '000008':
            assert_same(post(frame), *expected_of(frame, 'loose'), 1e-4, name)


def test_published_kitti_dumps(shared, place):
    for name, frame in frames(shared, 'kitti_published_dumps'):
        assert_same(kitti_post(place, frame)(frame), *expected_of(frame, 'default'), 1e-4, name)


def test_the_one_kitti_difference_is_upstreams_inexact_iou(shared, place):
    """On upstream's own candidates, exact polygon clipping gives our result and not upstream's."""
    frame = dict(np.load(shared / 'real/kitti_pillars_int8/000008.npz'))
    boxes, scores, labels = expected_of(frame, 'cand')
    anchors = frame['cand_anchor_index']
    by_anchor = anchors.argsort()
    order = by_anchor[best_first(scores[by_anchor])]
    kept = greedy(boxes[:, [0, 1, 3, 4, 6]], order, 0.5, rotated_iou)
    found = kitti_post(place, frame, score_threshold=0.05, nms_threshold=0.5)(frame)
    assert_same(found, boxes[kept], scores[kept], labels[kept], 1e-4)
    assert 0 < len(set(anchors[kept]) ^ set(frame['loose_anchor_index'])) <= 3


@pytest.mark.parametrize('convention', ['det3d', 'mmdet3d', 'openpcdet'])
def test_real_centerpoint_frame(shared, place, convention):
    frame = dict(np.load(shared / 'real/nuscenes_centerpoint/frame0.npz'))
    for task in range(6 if convention != 'det3d' else 0):
        # The same boxes, as the other frameworks would encode them.
        frame[f'task{task}_dim'] = frame[f'task{task}_dim'][:, [1, 0, 2]]
        channels = [1, 0] if convention == 'mmdet3d' else [0, 1]
        frame[f'task{task}_rot'] = -frame[f'task{task}_rot'][:, channels]
    post = Postprocessor.from_config(
        'centerpoint_nuscenes', backend=place.backend, convention=convention
    )
    boxes, scores, labels = expected_of(frame, 'default')
    boxes = boxes[:, [0, 1, 2, 4, 3, 5, 8, 6, 7]]
    boxes[:, 6] = -boxes[:, 6] - np.pi / 2
    assert_same(post(frame), boxes, scores, labels, 1e-4)


def test_tao_reads_only_the_counted_rows(place):
    rows = np.zeros((1, 1000, 9), np.float32)
    rows[0, :4] = [
        [10, 0, -1, 4, 2, 1.5, 0.1, 0, 0.6],
        [10.2, 0, -1, 4, 2, 1.5, 0.1, 2, 0.8],
        [20, 5, -1, 0.8, 0.6, 1.7, 4.0, 1, 0.3],
        [30, 0, -1, 4, 2, 1.5, 0, 0, 0.9],
    ]
    rows[0, 4:] = np.nan  # left over from an earlier frame
    post = Postprocessor.from_config('pointpillars_tao', backend=place.backend)
    found = post([place.put(rows), place.put(np.int32([3]))])
    assert_same(found, rows[0, 1:3, :7], rows[0, 1:3, 8], [2, 1], 1e-6)
    assert found.non_finite == 0
    assert_array_equal(post([rows, np.int32([0])]).boxes, np.empty((0, 7)))
    for count in (-1, 1001):
        with pytest.raises(ValueError, match='row count is out of range'):
            post([rows, np.int32([count])])
