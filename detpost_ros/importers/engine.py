"""TensorRT engines. Ultralytics puts its metadata before the engine, which is not opened."""

import contextlib
import json
from pathlib import Path

from detpost_ros.core.limits import MAX_CONFIG_BYTES

from . import ultralytics
from .draft import Draft


def read(draft: Draft, path: Path) -> None:
    metadata = None
    with path.open('rb') as file, contextlib.suppress(ValueError):
        length = int.from_bytes(file.read(4), 'little')
        metadata = json.loads(file.read(min(length, MAX_CONFIG_BYTES)))
    if not (isinstance(metadata, dict) and 'imgsz' in metadata):
        raise ValueError(
            "the engine lacks Ultralytics' metadata; give the ONNX file that it was built from"
        )
    draft.box_units = 'pixels'
    ultralytics.describe(draft, metadata, None)
