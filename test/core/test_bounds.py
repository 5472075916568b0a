"""The CPU back end reads tensors by address, so here they lie against pages that trap a read."""

import ctypes
import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detpost_ros.core import Postprocessor, TensorError
from detpost_ros.core.config import presets

PAGE = mmap.PAGESIZE
SMALL = {
    'camera': {'input_size': [96, 160]},
    'lidar': {'point_cloud_range': [0, 0, -3, 12, 4, 1], 'voxel_size': [0.25, 0.25, 4]},
}


def guarded(tensor, at_end):
    """Return a copy that touches an unreadable page with its first or its last byte."""
    inner = -(-tensor.nbytes // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * PAGE), np.uint8)
    for offset in (0, PAGE + inner):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(PAGE), 0) == 0
    start = PAGE + (inner - tensor.nbytes) * at_end
    copy = np.ndarray(tensor.shape, tensor.dtype, memory, start)
    copy[...] = tensor
    return copy


def outcome(post, tensors):
    try:
        found = post(tensors)
    except TensorError as error:
        return str(error)
    assert np.isfinite(found.boxes).all()
    return np.column_stack([found.boxes, found.scores, found.labels])


@pytest.mark.parametrize('preset', presets())
def test_random_bytes_are_read_within_their_tensors(preset):
    random = np.random.default_rng(len(preset))
    settings = Postprocessor.from_config(preset, backend='cpu').settings
    small = {} if preset == 'pointpillars_tao' else SMALL[settings.sensor]
    post = Postprocessor(
        settings.changed({**small, 'tensor_scales': [1 / 256] * len(settings.tensor_names)})
    )
    for dtype in map(np.dtype, ['float32', 'float16', 'int8', 'uint8']):
        tensors = [
            np.frombuffer(random.bytes(np.prod(shape) * dtype.itemsize), dtype).reshape(shape)
            for shape in post.settings.tensor_shapes().values()
        ]
        for at_end in (False, True):
            post.update(
                nms_top_k=int(random.choice([1, 50, 5000])),
                multi_label=at_end and settings.multi_labelling is not None,
            )
            found = outcome(post, [guarded(tensor, at_end) for tensor in tensors])
            assert_array_equal(found, outcome(post, tensors))
