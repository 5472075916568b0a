"""Several cameras of one node: each one's part of a batch, and its header."""

from collections.abc import Mapping

import numpy as np

from detpost_ros.core import TensorError
from detpost_ros.messages.camera_info import ImageSizes
from detpost_ros.messages.cdr import Header


def split_batch(tensors: Mapping[str, np.ndarray], cameras: int) -> list[dict[str, np.ndarray]]:
    """Return each camera's frame, as views with a batch of one."""
    frames: list[dict[str, np.ndarray]] = [{} for _ in range(cameras)]
    for name, given in tensors.items():
        batch = given
        while cameras > 1 and batch.ndim > 1 and len(batch) == 1:  # as a cloud's one row
            batch = batch[0]
        if given.ndim == 1 and not given.size % cameras:  # a message without a shape
            batch = given.reshape(cameras, -1)
        if cameras > 1 and batch.shape[:1] != (cameras,):
            raise TensorError(
                f'{name!r} has shape {list(given.shape)}, which is no batch of the {cameras} '
                "cameras; a single camera's frames go to NAME/tensors"
            )
        for number, frame in enumerate(frames):
            frame[name] = batch[number : number + 1] if cameras > 1 else given
    return frames


def camera_header(header: Header, sizes: ImageSizes, otherwise: str) -> Header:
    """Return a frame's header with the `frame_id` of its `camera_info`, if there is one."""
    return Header(header.sec, header.nanosec, next(reversed(sizes.latest), '') or otherwise)
