"""The `custom` target's node for `onnx.reference`, on our core."""

from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

from detpost_ros.core import ops
from detpost_ros.onnx_export.custom import DOMAIN


class MultiClassNMS(OpRun):
    """Use as `ReferenceEvaluator(model, new_ops=[MultiClassNMS])`."""

    op_domain = DOMAIN

    def _run(self, bboxes: np.ndarray, scores: np.ndarray, **settings: Any) -> tuple[Any, ...]:
        settings['normalized'] = bool(settings['normalized'])
        return tuple(ops.multiclass_nms(bboxes, scores, **settings))
