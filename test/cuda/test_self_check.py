"""A fault in any stage of the kernels fails the self-check, on the path that frames take."""

from functools import partial

import numpy as np
import pytest

from detpost_ros.core import BackendError, Postprocessor
from detpost_ros.core.backends.cuda import source, workspace
from detpost_ros.core.synthetic import planted_frame
from test.core.planting import small

PRESETS = ('pointpillars_kitti', 'centerpoint_nuscenes', 'yolov8')
# Each is a replacement in the source. None makes a bad access, which the harness would report.
FAULTS = {
    'select skips an element of each load': (
        'hits |= unsigned(is_hit(scan, word >> (byte % 4 * 8), KIND)) << i;',
        'hits |= unsigned(i != 1 && is_hit(scan, word >> (byte % 4 * 8), KIND)) << i;',
    ),
    'select skips the last anchor': (
        'const Anchor anchor = read_anchor(job, segment, index);',
        'if (index + 1 == job.num_anchors) return;\n'
        'const Anchor anchor = read_anchor(job, segment, index);',
    ),
    'select raises the threshold': ('any_label || score >=', 'any_label || score * 0.9f >='),
    'top-k keeps one too few': ('keys, size, job.nms_top_k)', 'keys, size, job.nms_top_k - 1)'),
    'decode scales a value': (
        '= convert_bits(bits[i], views[i]);',
        '= convert_bits(bits[i], views[i]) * 1.001f;',
    ),
    'NMS never suppresses': ('survives = !suppressors;', 'survives = true;'),
    'NMS underestimates the IoU': (
        'const float iou = compute_iou(',
        'const float iou = 0.8f * compute_iou(',
    ),
    'NMS lets suppressed boxes suppress': (
        'overlaps[i] & get_tile_mask(chunk_flags, i)',
        'overlaps[i]',
    ),
    'a batch reads the first image only': (
        'batch.addresses[first + 1 + i]',
        'batch.addresses[1 + i]',
    ),
    'candidates lose a column': ('pair.label, column - 2)', 'pair.label, min(column - 2, 3u))'),
}


def plant_fault(monkeypatch, old, new):
    """Replace `old` in the kernels, and return a list that is not empty once that has happened."""
    planted = []

    def build_faulty_program(name, *arguments):
        program = getattr(source, name)(*arguments)
        if old in program:
            planted.append(name)
        return program.replace(old, new)

    for name in ('build_common_program', 'build_decoder_program'):
        monkeypatch.setattr(workspace, name, partial(build_faulty_program, name))
    return planted


@pytest.mark.parametrize('preset', PRESETS)
@pytest.mark.parametrize('fault', FAULTS)
def test_planted_fault_fails_the_self_check(cuda, monkeypatch, fault, preset):
    post = Postprocessor(small(preset))
    frame = planted_frame(post.settings)
    expected, planted = post(frame), plant_fault(monkeypatch, *FAULTS[fault])
    actual = post([*map(cuda.put, frame.values())])
    assert planted and post.backend == 'cpu' and 'CUDA disagrees' in post.fallback_reason
    np.testing.assert_array_equal(actual.boxes, expected.boxes)


LAYOUT_FAULTS = {
    'float16': (lambda tensor: tensor.astype(np.float16), '* 0x1p112f', '* 0x1p111f'),
    'int8': (
        lambda tensor: np.int8(tensor * 10),
        '(stored - zero_point) * scale',
        'stored * scale',
    ),
    'gaps': (
        lambda tensor: np.repeat(tensor, 2, axis=-1),
        'is_valid[i] = element.anchor < anchors;',
        'is_valid[i] = element.anchor < anchors / 2;',
    ),
}


@pytest.mark.parametrize('layout', LAYOUT_FAULTS)
def test_fault_in_one_layout_is_found_at_its_first_frame(cuda, monkeypatch, layout):
    convert, old, new = LAYOUT_FAULTS[layout]
    plant_fault(monkeypatch, old, new)
    quantisation = {'tensor_scales': [0.1] * 3, 'tensor_zero_points': [3] * 3}
    post = Postprocessor(small('pointpillars_kitti', backend='cuda', **quantisation))
    frame = planted_frame(post.settings).values()
    assert len(post([*map(cuda.put, frame)]))
    tensors = [cuda.put(convert(tensor))[..., :: 2 if layout == 'gaps' else 1] for tensor in frame]
    for _ in range(2):
        with pytest.raises(BackendError, match='CUDA disagrees'):
            post(tensors)


def test_a_table_is_not_checked_again_for_each_row_count(harness):
    post = Postprocessor.from_config('yolo_end2end')
    table = harness.put(*planted_frame(post.settings).values())
    check_counts = []
    for row_count in (0, 3, 4, 100, 101, 300):
        harness.launched.clear()
        post(table[:, :row_count])
        check_counts.append(harness.launched.count('list_pairs'))
    assert check_counts == [0, 1, 0, 1, 0, 0]
