"""A network that gives its candidates in place of its whole tensors."""

import math

import numpy as np
import onnx
from onnx import helper

from detpost_ros.core import Settings, candidates
from detpost_ros.core.limits import MAX_CANDIDATES
from detpost_ros.core.planning import in_order, plan_for
from detpost_ros.core.snapshot import Snapshot
from detpost_ros.core.views import Shape, views_of
from detpost_ros.onnx_export.network import copy_without, declared_shape, extend, graph_for
from detpost_ros.onnx_export.selection import FLOAT, Array, Selection


def append_candidates(model: onnx.ModelProto, settings: Settings, count: int) -> onnx.ModelProto:
    """A copy of `model` that gives its best `count` candidates, for each frame of a batch.

    Their five arrays replace the outputs that `settings` name. An axis that the model leaves
    open, but for the batch, gets the size that the settings give it.
    """
    if not 1 <= count <= MAX_CANDIDATES:
        raise ValueError(f'the number of candidates is {count}; it takes 1 to {MAX_CANDIDATES}')
    by_name = {output.name: output for output in model.graph.output}
    if candidates.HEADER in by_name:
        raise ValueError('the model gives candidates already')
    outputs = in_order(settings, by_name)
    batches, shapes = zip(*map(_batch_and_frame, outputs, settings.shapes()))
    batch = next(filter(None, batches), None)
    if {*batches} - {batch, None}:
        raise ValueError(f'the outputs have batches of {list(batches)}; {settings.what_fits()}')
    dtypes = [helper.tensor_dtype_to_np_dtype(out.type.tensor_type.elem_type) for out in outputs]
    snapshot = Snapshot(settings)
    blank = [np.empty(shape, dtype) for shape, dtype in zip(shapes, dtypes)]
    plan = plan_for(settings, views_of(blank), snapshot.placement(None)[1])
    if plan.is_after_nms:
        raise ValueError(
            f'the rows of {settings.head} have been through NMS, and are small as they are: send '
            'them whole, or export the network without NMS'
        )

    extended = copy_without(model, [output.name for output in outputs])
    graph = graph_for(extended, 'detpost_candidates')
    # With 0 an open batch stays open, and a frame of another size fails in the runtime.
    tensors = []
    for output, own, array in zip(outputs, batches, blank):
        flat = graph.Reshape(graph.Cast(output.name, to=FLOAT), [own or 0, array.size])
        tensors.append(Array(flat, FLOAT, (array.size,)))
    selection = Selection(graph, plan, tensors, snapshot.floor)
    arrays = selection.arrays(count, candidates.model_array(settings.head_name, shapes))
    described = [
        helper.make_tensor_value_info(name, kind, [batch or 'batch', *shape])
        for name, (_, kind, shape) in zip(candidates.NAMES, arrays)
    ]
    extend(extended, graph, [array.name for array in arrays], described)
    return extended


def _batch_and_frame(output: onnx.ValueInfoProto, expected: Shape) -> tuple[int | None, Shape]:
    """Return an output's batch size, or None if that is open, and the shape of one frame."""
    shape, size = declared_shape(output) or [None, *expected], math.prod(expected)
    if None not in shape and (math.prod(filter(None, shape)) == size or len(shape) == 1):
        return 1, tuple(filter(None, shape))
    batch, *axes = shape
    if axes.count(None) == 1:
        axes[axes.index(None)] = max(size // math.prod(filter(None, axes)), 1)
    elif None in axes:
        # Rows and columns come in that order wherever the channels lie.
        left = list(expected)
        for known in filter(None, axes):
            if known in left:
                left.remove(known)
        if len(left) != axes.count(None):
            raise ValueError(
                f'{output.name!r} leaves too many sizes open, {shape}; export it with a fixed input'
            )
        axes = [axis or left.pop(0) for axis in axes]
    return batch, (1, *filter(None, axes))
