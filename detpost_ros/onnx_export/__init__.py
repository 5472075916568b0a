"""Candidates or `ops.multiclass_nms` as ONNX graphs. Needs the `onnx` extra."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detpost_ros.onnx_export.candidates import append_candidates
    from detpost_ros.onnx_export.models import append_multiclass_nms, multiclass_nms

__all__ = ['append_candidates', 'append_multiclass_nms', 'multiclass_nms']


def __getattr__(name: str) -> Any:
    # `detpost` imports this package for its --help, where onnx may be absent.
    if name in __all__:
        module = 'candidates' if name == 'append_candidates' else 'models'
        return getattr(importlib.import_module(f'{__name__}.{module}'), name)
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
