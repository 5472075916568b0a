"""What can be held to account without a GPU: launches, waits, allocations and bytes."""

import numpy as np
import pytest

from detpost_ros.core import Postprocessor, ops
from detpost_ros.core.config import presets
from detpost_ros.core.postprocessor import process_frames
from detpost_ros.core.synthetic import planted_frame

from .counts import fetched_bytes, measure
from .harness import LOAD
from .test_against_cpu import random_boxes

SMALLER = {
    name: {'input_size': [384, 384]} for name in ('retinanet_mmdet', 'retinanet_torchvision')
}
# Their scores are one column of a table of rows, so no load can take in several.
IN_ROWS = ('efficient_nms', 'pointpillars_tao', 'rtdetr', 'yolo_end2end', 'yolov5', 'yolox')
# Their class scores are needed as well as the objectness.
RAW_YOLO = ('yolov3', 'yolov5_raw')


@pytest.mark.parametrize('preset', presets())
def test_a_steady_frame(harness, preset):
    cost = measure(harness, preset, **SMALLER.get(preset, {}))
    assert (cost.waits, cost.memsets, cost.allocations, cost.uploaded) == (1, 0, 0, 0)
    assert cost.launches <= 6
    assert cost.device_memory < 3 * cost.tensor_bytes + 2**22
    if preset == 'fpn_proposals':  # it has no threshold, so every score gets a second look
        assert cost.fetched < 2.05 * cost.score_bytes and cost.wide_share > 0.49
        return
    if preset in IN_ROWS:
        assert cost.fetched < 8 * cost.score_bytes + 2**19
    else:
        assert cost.fetched < 1.05 * cost.score_bytes + 2**19
    if preset not in IN_ROWS + RAW_YOLO:
        assert cost.wide_share > 0.95


def test_sectors_are_counted_for_each_warp_s_instruction():
    def twice(stride):
        lanes = [
            (0, lane, 1, 4096 * turn + lane * stride, 4) for lane in range(64) for turn in (0, 1)
        ]
        return fetched_bytes(np.array(lanes, LOAD))

    assert (twice(0), twice(4), twice(40)) == (4 * 32, 2 * 64 * 4, 2 * 64 * 32)


def test_a_frame_where_every_anchor_passes_takes_the_same_calls(harness):
    post = Postprocessor.from_config('pointpillars_kitti', backend='cuda')
    usual = list(planted_frame(post.settings).values())
    frames = [[harness.put(t) for t in frame] for frame in (usual, [usual[0] + 12, *usual[1:]])]
    post(frames[0])
    costs = []
    for frame in frames:
        harness.counts.clear()
        harness.launched.clear()
        found = post(frame)
        costs.append((dict(harness.counts), list(harness.launched)))
    assert found.cut > 300_000 and costs[0] == costs[1]


def test_a_batch_takes_the_launches_of_one_frame(harness):
    posts = [
        Postprocessor.from_config('retinanet_mmdet', input_size=[96, 96], score_threshold=threshold)
        for threshold in (0.1, 0.5, 0.8)
    ]
    frame = [harness.put(tensor) for tensor in planted_frame(posts[0].settings).values()]
    sizes, costs = [(96, 96), (50, 300), (640, 480)], []  # this head's plan depends on the size
    for count in (3, 3, 1):
        harness.counts.clear()
        harness.launched.clear()
        assert all(map(len, process_frames(posts[:count], [frame] * count, sizes[:count])))
        costs.append((dict(harness.counts), list(harness.launched)))
    assert costs[1] == costs[2] and costs[1][0] == {'waits': 1}


def test_a_batched_operator_takes_the_launches_of_one_image(harness):
    random = np.random.default_rng(0)
    boxes = harness.put(np.stack([random_boxes(random, 50, 60) for _ in range(4)]))
    scores, launches = harness.put(random.random((4, 3, 50), np.float32)), []
    for count in (1, 4):
        harness.launched.clear()
        ops.multiclass_nms(
            boxes[:count], scores[:count], score_threshold=0.3, nms_top_k=20, keep_top_k=9
        )
        launches.append(list(harness.launched))
    assert launches[0] == launches[1]


def test_a_new_threshold_sends_only_the_thresholds(harness):
    post = Postprocessor.from_config('yolov8', backend='cuda')
    frame = [harness.put(tensor) for tensor in planted_frame(post.settings).values()]
    before = len(post(frame).scores)
    post.update(score_threshold=0.9)
    harness.counts.clear()
    assert 0 < len(post(frame).scores) < before
    assert harness.counts['device_bytes'] == harness.counts['uploaded_bytes'] < 4000


@pytest.mark.parametrize('count', [0, 1, 3000])
def test_a_counted_table_from_the_host_is_read_up_to_its_count(harness, count):
    post, on_cpu = (
        Postprocessor.from_config('pointpillars_tao', backend=name) for name in ('cuda', 'cpu')
    )
    rows, _ = planted_frame(post.settings, objects=1000).values()
    post([np.zeros_like(rows), np.int32([rows.shape[-2]])])  # leaves other rows on the device
    found = post([rows, np.int32([count])])
    np.testing.assert_array_equal(found.boxes, on_cpu([rows, np.int32([count])]).boxes)


def test_nms_keeps_its_plan_while_the_number_of_boxes_changes(harness):
    random = np.random.default_rng(0)
    boxes, scores = random_boxes(random, 900, 200), random.random(900, np.float32)
    ops.nms(harness.put(boxes), harness.put(scores), 0.5)
    for count in (1, 2, 333, 899):
        harness.counts.clear()
        kept = ops.nms(harness.put(boxes[:count]), harness.put(scores[:count]), 0.5)
        assert (harness.counts['allocations'], harness.counts['waits']) == (1, 1)  # the result
        np.testing.assert_array_equal(
            harness.get(kept), ops.nms(boxes[:count], scores[:count], 0.5)
        )


def test_interleaved_host_tensors_are_uploaded_without_their_gaps(harness):
    post = Postprocessor.from_config('pointpillars_kitti', backend='cuda')
    tensors = list(planted_frame(post.settings).values())
    cloud = np.concatenate(tensors, axis=-1)
    fields = np.split(cloud, np.cumsum([tensor.shape[-1] for tensor in tensors[:-1]]), axis=-1)
    post(fields)
    harness.counts.clear()
    found = post(fields)
    assert harness.counts['uploaded_bytes'] == cloud.nbytes and harness.counts['waits'] == 1
    np.testing.assert_array_equal(found.boxes, post(tensors).boxes)
