"""The size of the image that a camera publishes."""

from typing import NamedTuple

from detpost_ros.core.bounded_cache import BoundedCache
from detpost_ros.messages.cdr import Header, MessageError, Serialised, deserialise, read_stamp

CAMERA_INFO = 'sensor_msgs/msg/CameraInfo'

_CACHE_SIZE = 256


def read_image_size(raw: Serialised) -> tuple[Header, tuple[int, int]]:
    """Read a `CameraInfo`'s header, and (height, width) after its ROI and binning."""
    info = deserialise(raw, CAMERA_INFO)
    # Zero means the whole sensor, and no binning.
    height = (info.roi.height or info.height) // (info.binning_y or 1)
    width = (info.roi.width or info.width) // (info.binning_x or 1)
    if not height or not width:
        raise MessageError(
            f'camera_info gives no image size: {info.width} x {info.height}, '
            f'ROI {info.roi.width} x {info.roi.height}, binning {info.binning_x} x {info.binning_y}'
        )
    return Header.of(info.header), (height, width)


class ImageSize(NamedTuple):
    """A frame's (height, width), or () if there is none; where it is from; and what is odd."""

    size: tuple[int, ...]
    source: str
    doubt: str = ''


class ImageSizes:
    """Recent image sizes. Inference takes time, so a frame may be older than the latest size."""

    def __init__(self) -> None:
        self._by_header: BoundedCache[Header, tuple[int, int]] = BoundedCache(_CACHE_SIZE)
        self.latest: dict[str, tuple[int, int]] = {}  # by frame_id, the newest last
        self._last: bytes | None = None

    def add(self, raw: Serialised) -> None:
        """Note a `CameraInfo`, or raise `MessageError`."""
        if (unstamped := bytes(raw[:4]) + bytes(raw[12:])) == self._last:  # a camera repeats itself
            camera, size = next(reversed(self.latest.items()))
            header = Header(*read_stamp(raw), camera)
        else:
            header, size = read_image_size(raw)
            header = header._replace(frame_id=header.frame_id.lstrip('/'))
            # A new table, since another thread may be reading this one.
            others = [camera for camera in self.latest.items() if camera[0] != header.frame_id]
            self.latest = dict([*others[-_CACHE_SIZE:], (header.frame_id, size)])
            self._last = unstamped
        self._by_header.store_entry(header, size)

    def of(self, header: Header, configured: tuple[int, ...]) -> ImageSize:
        """Choose a frame's size: its camera's at its stamp, or at last; else the setting."""
        latest, camera, doubt = self.latest, header.frame_id.lstrip('/'), ''
        if not latest:
            return ImageSize(configured, 'image_size')
        if camera not in latest:
            if camera and '' not in latest:
                doubt = f'the tensors are from {camera!r}, but camera_info from {list(latest)}'
                if configured or len(latest) > 1:
                    return ImageSize(configured, 'image_size', doubt)
            camera = '' if '' in latest else next(reversed(latest))
        size = self._by_header.get(Header(header.sec, header.nanosec, camera)) or latest[camera]
        if configured and configured != size:
            doubt = (
                f'camera_info says {size[1]} x {size[0]}, and image_size {configured[1]} x '
                f'{configured[0]}; boxes follow camera_info'
            )
        return ImageSize(size, 'camera_info', doubt)
