"""The CUDA back end gives the CPU's results bit for bit, whatever order its threads run in."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from detpost_ros.core import ops
from detpost_ros.core.backends.cuda import job, workspace
from detpost_ros.core.backends.selection import CPU, get_cuda_backend, read_tensor
from detpost_ros.core.box_format import BoxFormat
from detpost_ros.core.errors import TensorError
from detpost_ros.core.formulas.boxes import corner_box
from detpost_ros.core.plan import (
    Counter,
    Group,
    Labelling,
    Plan,
    Rules,
    Segment,
    build_listing_rules,
)
from detpost_ros.core.views import view_of

from .random_plans import RandomFrame


def bits(array):
    return np.where(array == array, array.view(np.int32), 0)  # NaN has many


def assert_same(found, expected):
    for name in ('anchors', 'labels', 'scores', 'boxes', 'sample'):
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert ours.dtype == theirs.dtype and ours.flags.c_contiguous
        assert ours.flags.owndata or name == 'sample'
        np.testing.assert_array_equal(bits(ours), bits(theirs), name)
    assert found.counters.dtype == np.int64 and len(found.counters) == len(Counter)


def move_to_gpu(tensors):
    return get_cuda_backend(0).move_tensors([*map(read_tensor, tensors)])


def run(backend, plan, tensors, rules):
    if backend == 'cpu':
        return CPU.prepare(plan, tensors)(tensors, rules)
    tensors = move_to_gpu(tensors)
    return get_cuda_backend(0).prepare(plan, tensors)(tensors, rules)


def shrink_limits(monkeypatch, seed):
    """Make small frames take the paths of large ones too."""
    monkeypatch.setattr(workspace, 'LONG_LIST', 50 if seed % 3 == 0 else 2**30)
    monkeypatch.setattr(workspace, 'WINDOW_SIZE', (4096, 100, 640, 4096)[seed % 4])
    monkeypatch.setattr(job, 'INITIAL_ROW_CAPACITY', 10 if seed % 7 == 0 else 2**14)


def check_random_frame(place, monkeypatch, seed):
    """Return how many boxes were compared."""
    place.seed = seed % 5
    shrink_limits(monkeypatch, seed)
    frame = RandomFrame(seed)
    tensors = move_to_gpu(frame.on_device(place.put))
    on_cpu = CPU.prepare(frame.plan, frame.tensors)
    on_cuda = get_cuda_backend(0).prepare(frame.plan, tensors)
    compared = 0
    for _ in range(3):
        rules = frame.rules()
        found, expected = on_cuda(tensors, rules), on_cpu(frame.tensors, rules)
        assert_same(found, expected)
        # Counts are lower bounds, but the CUDA back end looks at no less when it selects.
        for counter in (Counter.BAD_SCORES, Counter.BAD_LABELS):
            assert found.counters[counter] >= expected.counters[counter]
        if not frame.plan.segments[0].objectness:
            assert found.counters[Counter.BAD_SCORES] == expected.counters[Counter.BAD_SCORES]
        if not expected.counters[Counter.CUT]:
            assert not found.counters[Counter.CUT]
            for counter in (Counter.BAD_VALUES, Counter.OVERFLOWS):
                assert found.counters[counter] == expected.counters[counter]
        compared += len(found.scores)
    every = Rules(rules.score_thresholds, rules.nms_thresholds)
    found, expected = on_cuda.select(tensors, every), on_cpu.select(frame.tensors, every)
    np.testing.assert_array_equal(found.pairs, expected.pairs)
    np.testing.assert_array_equal(found.rows, expected.rows)
    return compared


@pytest.mark.parametrize('first', range(0, 200, 40))
def test_random_plans_and_rules(cuda, monkeypatch, first):
    seeds = range(first, first + 40)
    assert sum(check_random_frame(cuda, monkeypatch, seed) for seed in seeds) > 1000


@pytest.mark.parametrize('seed', range(300, 312))
def test_random_batches_mix_plans_and_rules(cuda, monkeypatch, seed):
    cuda.seed = seed % 5
    shrink_limits(monkeypatch, seed)
    backend, tasks, expected = get_cuda_backend(0), [], []
    for frame in RandomFrame(seed), RandomFrame(seed + 100):
        tensors = move_to_gpu(frame.on_device(cuda.put))
        pipeline = backend.prepare(frame.plan, tensors)
        for rules in frame.rules(), frame.rules(), frame.rules():
            tasks.append((pipeline, tensors, rules))
            expected.append(run('cpu', frame.plan, frame.tensors, rules))
    for _ in range(2):  # the second run starts from the state that the first one left
        for actual, survivors in zip(backend.run_batch(tasks), expected, strict=True):
            assert_same(actual, survivors)


def box_plan(tensors, **options):
    scores, boxes = (view_of(position, 'input', tensor) for position, tensor in enumerate(tensors))
    segment = Segment(scores, (boxes,))
    return Plan((segment,), scores.shape[-1], corner_box, BoxFormat.UPRIGHT_2D, **options)


def random_boxes(random, count, extent):
    corners = random.random((count, 2), np.float32) * extent
    return np.hstack([corners, corners + random.uniform(5, 30, (count, 2)).astype(np.float32)])


def open_rules(labels, nms_threshold=0.5, **options):
    everything = np.full((1, labels), -np.inf, np.float32)
    return Rules(everything, np.full(labels, nms_threshold, np.float32), **options)


@pytest.mark.parametrize('kind', [np.float32, np.float16, np.int8, np.uint8])
def test_wide_loads_from_every_start_and_length(cuda, kind):
    random = np.random.default_rng(0)
    stored = cuda.put(random.integers(0, 100, (4200, 1)).astype(kind))
    boxes = cuda.put(random_boxes(random, 4200, 100))
    rules = build_listing_rules(1, 30)
    for start in range(17):
        count = (1, 15, 4096 - start, 4096)[start % 4]
        tensors = [stored[start : start + count], boxes[:count]]
        moved = move_to_gpu(tensors)
        listing = get_cuda_backend(0).prepare(box_plan(moved), moved).select(moved, rules)
        scores = cuda.get(tensors[0])[:, 0].astype(np.float32)
        np.testing.assert_array_equal(listing.pairs[:, 0], np.flatnonzero(scores >= 30))
        np.testing.assert_array_equal(listing.rows[:, 0], scores[scores >= 30])


def test_every_float16_is_read_exactly(cuda):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]
    tensors = [cuda.put(halves), cuda.put(np.zeros((2**16, 4), np.float16))]
    moved = move_to_gpu(tensors)
    found = get_cuda_backend(0).prepare(box_plan(moved), moved).select(moved, open_rules(1))
    np.testing.assert_array_equal(found.rows[:, 0], halves[found.pairs[:, 0], 0].astype(np.float32))
    assert found.counters[Counter.BAD_SCORES] == 2047 == 2**16 - len(found.pairs)
    for zeros in [0.0, -0.0], [-0.0, 0.0]:  # which tie
        tensors = [cuda.put(np.float16(zeros)[:, None]), tensors[1][:2]]
        assert run('cuda', box_plan(tensors), tensors, open_rules(1)).anchors.tolist() == [0, 1]


@pytest.mark.parametrize('scores', ['distinct', 'equal'])
def test_a_list_long_enough_for_two_cuts(cuda, scores):
    random = np.random.default_rng(1)
    shape = (workspace.LONG_LIST // 64 + 1, 64)
    values = (
        random.random(shape, np.float32) if scores == 'distinct' else np.ones(shape, np.float32)
    )
    tensors = [values, random_boxes(random, len(values), 300)]
    rules = open_rules(64, nms_top_k=3000, keep_top_k=200)
    found = run('cuda', box_plan(tensors), tensors, rules)
    assert_same(found, run('cpu', box_plan(tensors), tensors, rules))
    assert found.counters[Counter.CUT] >= values.size - 3000


def test_no_cap_with_several_windows(cuda):
    random = np.random.default_rng(2)
    tensors = [random.random((1500, 6), np.float32), random_boxes(random, 1500, 110)]
    plan, rules = box_plan(tensors, ties_by_label=True), open_rules(6, cap_group=Group.CLASS)
    found = run('cuda', plan, tensors, rules)
    assert_same(found, run('cpu', plan, tensors, rules))
    assert 2048 < len(found.scores) < 9000


@pytest.mark.parametrize('row', [np.arange(300), np.arange(300)[::-1], np.arange(300) // 100])
def test_the_first_best_of_many_classes(cuda, row):
    tensors = [np.array([row, np.roll(row, 77)], np.float32), np.float32([[0, 0, 1, 1]] * 2)]
    rules = open_rules(300, 1, labelling=Labelling.BEST)
    found = run('cuda', box_plan(tensors), tensors, rules)
    np.testing.assert_array_equal(found.labels, tensors[0].argmax(axis=1))


def test_tensors_move_between_frames_and_threads_share_a_pipeline(cuda):
    random = np.random.default_rng(3)
    frames = [[random.random((n, 3), np.float32), random_boxes(random, n, 60)] for n in [200] * 8]
    plan, all_rules = box_plan(frames[0]), [open_rules(3, 0.2), open_rules(3, keep_top_k=9)] * 4
    moved = [move_to_gpu(map(cuda.put, frame)) for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(get_cuda_backend(0).prepare(plan, moved[0]), moved, all_rules))
    for found, frame, rules in zip(results, frames, all_rules):
        assert_same(found, run('cpu', plan, frame, rules))


@pytest.mark.parametrize('width', [4, 5])
def test_nms_of_strided_boxes_with_bad_rows(cuda, width):
    random = np.random.default_rng(4)
    table = np.hstack([random_boxes(random, 1500, 200), random.normal(size=(1500, 2))])
    table = table.astype(np.float32)
    table[::50, 2], table[1::50, 5], table[2::50, 5] = np.nan, np.inf, -np.inf
    nms = ops.nms if width == 4 else ops.nms_rotated
    remote = cuda.put(table)
    found = cuda.get(nms(remote[:, :width], remote[:, 5], 0.3))
    assert found.dtype == np.int64
    expected = nms(table[:, :width], table[:, 5], 0.3)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize('box_count', [1, 64, 513, 4096, 4097, 9000])
def test_nms_of_a_chain_in_which_each_box_overlaps_the_next(cuda, box_count):
    left = np.arange(box_count, dtype=np.float32)[:, None]
    boxes, scores = np.hstack([left, left * 0, left + 4, left * 0 + 1]), -left[:, 0]
    kept = cuda.get(ops.nms(cuda.put(boxes), cuda.put(scores), 0.5))
    np.testing.assert_array_equal(kept, np.arange(0, box_count, 2))


@pytest.mark.parametrize('shape', [(1, 1), (64, 65), (130, 7)])
def test_iou_matrix(cuda, shape):
    random = np.random.default_rng(5)
    a, b = (random.uniform(0, 4, (count, 5)).astype(np.float32) for count in shape)
    found = ops.iou_rotated(cuda.put(np.asfortranarray(a)), cuda.put(b)[::-1])
    np.testing.assert_array_equal(cuda.get(found), ops.iou_rotated(a, b[::-1]))


@pytest.mark.parametrize('offset, stride', [(1, 4), (0, 5)])
def test_misaligned_device_tensors_are_refused(harness, offset, stride):
    aligned = harness.put(np.zeros(200, np.float32))
    odd = type(aligned)(np.ndarray((8, 5), np.float32, np.zeros(64), offset, (5 * stride, stride)))
    with pytest.raises(TensorError, match='not aligned'):
        run('cuda', box_plan([odd, odd[:, :4]]), [odd, odd[:, :4]], open_rules(5))
    with pytest.raises(TensorError, match='not aligned'):
        ops.iou_rotated(odd, odd)
    assert not harness.launched
