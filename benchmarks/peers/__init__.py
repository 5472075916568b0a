"""What users would run instead. Every library here is optional."""

import functools
import importlib
import os
import tempfile
import warnings
from typing import Any

from benchmarks.options import remark

# Ultralytics would otherwise probe the network and write to the home folder when imported.
os.environ['YOLO_OFFLINE'] = 'true'
os.environ.setdefault('YOLO_CONFIG_DIR', tempfile.gettempdir())
os.environ['YOLO_VERBOSE'] = 'false'
os.environ['RUST_BACKTRACE'] = '0'


@functools.cache
def optional(name: str) -> Any:
    """Import a peer's library, or say once that it is absent and give None."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            module = importlib.import_module(name)
    except ImportError:
        remark(f'Peer absent: {name}')
        return None
    remark(f'Peer: {name} {getattr(module, "__version__", "")}')
    return module
