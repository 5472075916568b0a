"""The post-processor itself. It imports nothing of ROS."""

from .backends.tensors import DeviceBuffer
from .box_format import BoxFormat
from .config import load_settings
from .detections import Detections
from .errors import BackendError, FloorError, MisreadError, SettingsError, TensorError
from .postprocessor import Postprocessor
from .settings import Settings

__all__ = [
    'BackendError',
    'BoxFormat',
    'Detections',
    'DeviceBuffer',
    'FloorError',
    'MisreadError',
    'Postprocessor',
    'Settings',
    'SettingsError',
    'TensorError',
    'load_settings',
]
