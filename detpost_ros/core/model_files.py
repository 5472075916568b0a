"""The files that describe a model, which `detpost init` reads and a config is not."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from .limits import MAX_CONFIG_BYTES

_SUFFIXES = {
    'onnx': ('.onnx',),
    'tflite': ('.tflite',),
    'engine': ('.engine', '.trt', '.plan'),
    'darknet': ('.cfg',),
    'names': ('.names', '.txt'),
    'checkpoint': ('.pt', '.pth', '.ckpt', '.pkl', '.torchscript', '.safetensors'),
    'python': ('.py',),
    'compiled': ('.weights', '.rknn', '.hef', '.param', '.xml', '.pb', '.bin', '.dlc'),
}
# A key that only this kind of YAML file has.
TELLING_KEYS = {
    'imgsz': 'ultralytics',
    'CLASS_NAMES': 'openpcdet',
    'DATA_CONFIG': 'openpcdet',
    'model_params': 'autoware',
    'post_process_params': 'autoware',
    'downsample_factor': 'autoware',
}
_KEY = re.compile(rf'(?:^|[\r\n,])[^\w#\r\n]*({"|".join(TELLING_KEYS)})["\' \t]*[:.]'.encode())


def kind_of(path: Path) -> str | None:
    """Tell a file's kind by its suffix or its keys, even where it is not valid YAML."""
    for kind, suffixes in _SUFFIXES.items():
        if path.suffix.lower() in suffixes:
            return kind
    with contextlib.suppress(OSError), path.open('rb') as file:
        # Without its zero bytes, UTF-16 shows its ASCII keys.
        if key := _KEY.search(file.read(MAX_CONFIG_BYTES).replace(b'\0', b'')):
            return TELLING_KEYS[key[1].decode()]
    return None
