"""Tensor messages as other programs fill them in, built from ROS's own message classes."""
# mypy: allow-untyped-defs

import array

import numpy as np
from builtin_interfaces.msg import Time
from isaac_ros_tensor_list_interfaces import msg as isaac
from isaac_ros_tensor_msgs import msg as isaac5
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField, RegionOfInterest
from std_msgs.msg import Float32MultiArray, Header, MultiArrayDimension, MultiArrayLayout
from tensor_msgs.msg import ExperimentalTensor

ISAAC_TYPES = {'int8': 1, 'uint8': 2, 'int32': 5, 'float32': 9, 'float64': 10, 'float16': 13}
IMAGE_DEPTHS = {'int8': '8S', 'uint8': '8U', 'int32': '32S', 'float32': '32F', 'float16': '16F'}
POINT_TYPES = {'int8': 1, 'uint8': 2, 'int32': 5, 'float32': 7}


def header(seconds=1, frame_id='sensor'):
    sec, nanosec = divmod(round(seconds * 10**9), 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def type_name(message):
    return f'{type(message).__module__.split(".")[0]}/msg/{type(message).__name__}'


def with_data(message, data):
    # The constructors check a payload byte by byte; assigning an array does not.
    message.data = array.array('B', data)
    return message


def isaac_list(tensors, stamp):
    items = []
    for name, tensor in tensors.items():
        tensor = np.ascontiguousarray(tensor)
        item = isaac.Tensor(
            name=name,
            shape=isaac.TensorShape(rank=tensor.ndim, dims=tensor.shape),
            data_type=ISAAC_TYPES[tensor.dtype.name],
            strides=tensor.strides,
        )
        items.append(with_data(item, tensor.tobytes()))
    return isaac.TensorList(header=stamp, tensors=items)


def isaac5_list(tensors, stamp):
    items = []
    for tensor in tensors.values():
        item = ExperimentalTensor(
            dtype_code={'i': 0, 'u': 1, 'f': 2}[tensor.dtype.kind],
            dtype_bits=8 * tensor.itemsize,
            dtype_lanes=1,
            shape=tensor.shape,
        )
        items.append(with_data(item, tensor.tobytes()))
    return isaac5.TensorList(header=stamp, names=list(tensors), tensors=items)


def grid_cloud(tensors, stamp):
    """A point for each cell of tensors shaped (..., rows, columns, channels)."""
    height, width = next(iter(tensors.values())).shape[-3:-1]
    points = np.empty((height, width), [(n, t.dtype, t.shape[-1:]) for n, t in tensors.items()])
    fields = []
    for name, tensor in tensors.items():
        points[name] = tensor
        offset, datatype = points.dtype.fields[name][1], POINT_TYPES[tensor.dtype.name]
        fields.append(
            PointField(name=name, offset=offset, datatype=datatype, count=tensor.shape[-1])
        )
    cloud = PointCloud2(
        header=stamp,
        height=height,
        width=width,
        fields=fields,
        point_step=points.itemsize,
        row_step=points.itemsize * width,
    )
    return with_data(cloud, points.tobytes())


def image(tensor, stamp):
    """An image of the tensor's last three axes, or with one channel if it has two."""
    height, width, channels = [*(size for size in tensor.shape if size != 1), 1, 1, 1][:3]
    message = Image(
        header=stamp,
        height=height,
        width=width,
        encoding=f'{IMAGE_DEPTHS[tensor.dtype.name]}C{channels}',
        step=width * channels * tensor.itemsize,
    )
    return with_data(message, tensor.tobytes())


def multi_array(tensor):
    axes = [
        MultiArrayDimension(size=size, stride=int(np.prod(tensor.shape[axis:])))
        for axis, size in enumerate(tensor.shape)
    ]
    message = Float32MultiArray(layout=MultiArrayLayout(dim=axes))
    message.data = array.array('f', tensor.tobytes())
    return message


def camera_info(height, width, stamp=None, roi=(0, 0), binning=(0, 0)):
    return CameraInfo(
        header=stamp or header(0),
        height=height,
        width=width,
        roi=RegionOfInterest(height=roi[0], width=roi[1]),
        binning_y=binning[0],
        binning_x=binning[1],
    )
