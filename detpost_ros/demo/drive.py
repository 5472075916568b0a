"""A drive along the simulated street as ROS messages, for a publisher or a bag. Needs no ROS."""

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from detpost_ros.demo import camera, lidar
from detpost_ros.demo.sighting import Sighting
from detpost_ros.demo.street import Street
from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.cdr import Header, typestore
from detpost_ros.messages.cloud import POINT_CLOUD, Field, tensor_cloud, write_cloud
from detpost_ros.messages.detections import DetectionWriter
from detpost_ros.messages.tensors import IMAGE

RATE = 10  # frames a second
PRESETS = {'lidar': lidar.PRESET, 'camera': camera.PRESET}

_COMPRESSED_IMAGE = 'sensor_msgs/msg/CompressedImage'
_XYZ = [Field(name, 4 * index, np.dtype('f4')) for index, name in enumerate('xyz')]


class Message(NamedTuple):
    """A serialised message and where it goes."""

    topic: str
    type: str
    data: bytes


class Drive:
    """A frame depends on the seed and its index alone."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self._street = Street(seed)

    def frame(self, index: int) -> dict[str, Sighting]:
        """Return what each sensor sees."""
        random = np.random.default_rng([self._seed, index])
        things = self._street.at(index / RATE)
        return {
            'lidar': lidar.observe(things, random),
            'camera': camera.observe(things, index / RATE, random),
        }


def messages(sensor: str, sighting: Sighting, stamp: int, *, jpeg: bool = False) -> list[Message]:
    """Serialise a sensor's own topics and the truth, then its network's tensors."""
    header = Header.at(stamp, sensor)
    boxes, names, box_format = sighting.truth
    if box_format.is_3d:
        scan = write_cloud(header, (1, len(sighting.data)), _XYZ, 12, [sighting.data])
        sensed = [Message('/lidar/points', POINT_CLOUD, scan)]
    else:
        image = (_jpeg if jpeg else _image)(header, sighting.data)
        sensed = [_camera_info(header), image]
    writer = DetectionWriter(names, box_format)
    truth = writer.write(header, boxes, np.ones(len(names)), np.arange(len(names)))
    tensors = tensor_cloud(sighting.tensors, header, stacked=True)
    return [
        *sensed,
        Message(f'/{sensor}/truth', writer.message_type, truth),
        Message(f'/{sensor}/tensors', POINT_CLOUD, tensors),
    ]


def _camera_info(header: Header) -> Message:
    focal, height, width = camera.FOCAL_LENGTH, camera.HEIGHT, camera.WIDTH
    projection = np.array([[focal, 0, width / 2, 0], [0, focal, height / 2, 0], [0, 0, 1, 0]])
    return _stamped(
        '/camera/camera_info',
        CAMERA_INFO,
        header,
        height=height,
        width=width,
        distortion_model='plumb_bob',
        d=np.zeros(5),
        k=projection[:, :3].ravel(),
        r=np.eye(3).ravel(),
        p=projection.ravel(),
        binning_x=0,
        binning_y=0,
        roi=typestore().types['sensor_msgs/msg/RegionOfInterest'](0, 0, 0, 0, False),
    )


def _image(header: Header, pixels: np.ndarray) -> Message:
    height, width, _ = pixels.shape
    layout = {'height': height, 'width': width, 'step': 3 * width, 'is_bigendian': 0}
    return _stamped('/camera/image', IMAGE, header, encoding='rgb8', data=pixels.ravel(), **layout)


def _jpeg(header: Header, pixels: np.ndarray) -> Message:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, 'jpeg', quality=85)
    data = np.frombuffer(file.getvalue(), np.uint8)
    return _stamped('/camera/image/compressed', _COMPRESSED_IMAGE, header, format='jpeg', data=data)


def _stamped(topic: str, message_type: str, header: Header, **fields: Any) -> Message:
    types: Any = typestore().types
    stamp = types['builtin_interfaces/msg/Time'](header.sec, header.nanosec)
    message = types[message_type](types['std_msgs/msg/Header'](stamp, header.frame_id), **fields)
    return Message(topic, message_type, bytes(typestore().serialize_cdr(message, message_type)))
