"""Arrays read through the C ABI, against what Python says of them."""

import itertools
import pickle
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detpost_ros.core import Postprocessor
from detpost_ros.core.backends.tensors import get_layout
from detpost_ros.core.jit import objects
from detpost_ros.core.jit.objects import have_layout, layout_record
from detpost_ros.core.synthetic import planted_frame


def test_a_record_tells_layouts_apart_as_python_does():
    square = np.zeros((4, 4), np.float32)
    arrays = [square, square.T, square[::-1], square[:3], square[None], square.ravel()]
    arrays += [square.view(kind) for kind in ('i4', 'u4', '>f4')]
    arrays += [pickle.loads(pickle.dumps(square)), square.view(np.ma.MaskedArray)]
    frames = [(), *itertools.product(arrays), *itertools.product(arrays[:3], arrays)]
    compared = 0
    for frame, other in itertools.product(frames, repeat=2):
        if (record := layout_record(frame)) is not None:
            is_same = [*map(get_layout, frame)] == [*map(get_layout, other)]
            assert have_layout(id(other), id(record)) == is_same
            compared += 1
    assert compared > 1000
    strangers, record = ('no array',), layout_record([square])
    assert not have_layout(id(strangers), id(record))


def test_results_are_plain_arrays_that_outlive_later_frames_and_are_freed():
    post = Postprocessor.from_config('yolo_end2end')
    frames = [planted_frame(post.settings, seed=seed) for seed in range(2)]
    found = post(frames[0])
    boxes, blocks = found.boxes.copy(), sys.getallocatedblocks()
    for _ in range(5000):
        post(frames[1])
    assert sys.getallocatedblocks() - blocks < 1000
    assert_array_equal(found.boxes, boxes)
    assert type(found.boxes) is np.ndarray and found.boxes.flags.writeable and len(boxes)
    watched = weakref.ref(found.boxes)
    del found
    assert watched() is None


@pytest.mark.parametrize(
    ('name', 'value', 'field'),
    [
        ('_TYPE', 0, 'ob_type'),
        ('_LENGTH', 8, 'ob_size'),
        ('_ITEMS', 8, 'ob_item'),
        ('_DATA', 24, 'data'),
        ('_RANK', 8, 'nd'),
        ('_DTYPE', 16, 'descr'),
        ('_SCALAR_TYPE', 8, 'typeobj'),
        ('_BYTE_ORDER', 24, 'byteorder'),
        ('_SHAPE', 40, 'dimensions'),
        ('_STRIDES', 32, 'strides'),
        ('_NUMPY_ABI_VERSIONS', (), 'C API table'),
    ],
)
def test_another_struct_layout_is_reported(monkeypatch, name, value, field):
    monkeypatch.setattr(objects, name, value)
    with pytest.raises(ImportError, match=f'NumPy {np.__version__}: .*{field} differs'):
        objects.verify_struct_layouts()
