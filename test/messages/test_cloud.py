"""`tensor_cloud`, and clouds to and from `sensor_msgs_py`."""

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointCloud2

from detpost_ros.core import Postprocessor
from detpost_ros.messages.cdr import MessageError
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.messages.tensors import read_tensors
from test.messages.builders import grid_cloud, header

random = np.random.default_rng(0)
GRID = {
    'cls_preds': random.integers(-128, 128, (1, 12, 10, 18), np.int8),
    'box_preds': random.random((1, 12, 10, 42), np.float32),
}
SHAPES = {name: (1, 24, 20, tensor.shape[3]) for name, tensor in GRID.items()}
PYRAMID = {
    'p3': random.random((1, 6, 5, 7)).astype(np.float16),
    'p4': random.integers(0, 256, (1, 3, 3, 3), np.uint8),
    'count': np.array([3], np.int32),
}


@pytest.fixture
def point_cloud2():
    return pytest.importorskip('sensor_msgs_py.point_cloud2')


def assert_same(tensors, expected):
    assert list(tensors) == list(expected)
    for name, tensor in expected.items():
        assert tensors[name].dtype == tensor.dtype
        np.testing.assert_array_equal(tensors[name].squeeze(), tensor.squeeze())


def test_a_grid_is_the_cloud_that_one_would_fill_in_by_hand():
    expected = grid_cloud(GRID, header())
    expected.is_dense = True
    assert deserialize_message(tensor_cloud(GRID, header()), PointCloud2) == expected


@pytest.mark.parametrize('stacked', [False, True])
@pytest.mark.parametrize('seed', range(40))
def test_any_tensors_come_back_from_a_valid_cloud(seed, stacked):
    random = np.random.default_rng(seed)
    grid = random.integers(1, 5, random.integers(0, 4)).tolist()
    tensors = {}
    for name in ['a', 'b:0', '/head/Conv [1]'][: random.integers(1, 4)]:
        shape = [*grid, 3] if seed % 2 else random.integers(1, 5, random.integers(1, 6))
        dtype = random.choice(['f4', 'f2', 'i1', 'u1', 'i4', 'f8'])
        tensors[name] = np.asfortranarray(random.integers(0, 100, shape).astype(dtype))
    raw = tensor_cloud(tensors, header(frame_id='f' * (seed % 5)), stacked=stacked)
    assert_same(read_tensors(raw, POINT_CLOUD).tensors, tensors)

    cloud = deserialize_message(raw, PointCloud2)
    assert len(cloud.data) == cloud.height * cloud.row_step
    assert cloud.row_step == cloud.width * cloud.point_step
    for field, tensor in zip(cloud.fields, tensors.values()):
        assert field.offset + field.count * tensor.itemsize <= cloud.point_step


@pytest.mark.parametrize('tensors', [{}, {'a': np.zeros(3, np.complex64)}, {'a': np.zeros((4, 0))}])
def test_what_a_cloud_cannot_hold_is_refused(tensors):
    with pytest.raises(MessageError, match='at least one'):
        tensor_cloud(tensors, header())


def test_a_grid_with_its_rows_given_as_width():
    cloud = grid_cloud(GRID, header())
    cloud.height, cloud.width, cloud.row_step = 10, 12, 12 * cloud.point_step
    assert_same(read_tensors(serialize_message(cloud), POINT_CLOUD, SHAPES).tensors, GRID)


def test_our_own_transposed_grid_stays_transposed():
    turned = {name: tensor.swapaxes(1, 2) for name, tensor in GRID.items()}
    assert_same(read_tensors(tensor_cloud(turned, header()), POINT_CLOUD, SHAPES).tensors, turned)


@pytest.mark.parametrize('grid', [(12, 10), (120,)])
def test_sensor_msgs_py_makes_clouds_that_we_read(point_cloud2, grid):
    tensors = {name: tensor.astype(np.float32).reshape(*grid, -1) for name, tensor in GRID.items()}
    fields = grid_cloud({n: t.reshape(12, 10, -1) for n, t in tensors.items()}, header()).fields
    cloud = point_cloud2.create_cloud(header(), fields, np.concatenate([*tensors.values()], -1))
    assert_same(read_tensors(serialize_message(cloud), POINT_CLOUD, SHAPES).tensors, tensors)


def test_sensor_msgs_py_reads_our_clouds(point_cloud2):
    def points(tensors):
        cloud = deserialize_message(tensor_cloud(tensors, header()), PointCloud2)
        return point_cloud2.read_points(cloud)

    np.testing.assert_array_equal(points(GRID)['box_preds_5'], GRID['box_preds'][..., 5].ravel())
    stacked = points(PYRAMID)
    assert stacked['count[1]@112'][112] == 3
    assert stacked['p4[1,3,3,3]@105_1'][105] == PYRAMID['p4'].flat[1]


@pytest.mark.parametrize('rows', [0, 1, 3])
def test_a_table_with_int64_classes_and_any_number_of_rows(rows):
    table = {
        'dets': np.tile(np.float32([9, 9, 90, 90, 0.9]), (1, rows, 1)),
        'labels': np.full((1, rows), 7),
    }
    post = Postprocessor.from_config(
        'efficient_nms', tensor_names=list(table), tensor_columns=['box+score', 'class']
    )
    frame = read_tensors(tensor_cloud(table, header()), POINT_CLOUD, post.settings.tensor_shapes())
    assert post(frame.tensors).labels.tolist() == [7] * rows
