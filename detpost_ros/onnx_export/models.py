"""Whole models: NMS alone, or after a user's network."""

from typing import Any

import onnx
from onnx import TensorProto, helper

from detpost_ros.onnx_export import custom, standard, tensorrt
from detpost_ros.onnx_export.graph import Graph
from detpost_ros.onnx_export.network import Shape, copy_without, declared_shape, extend, graph_for
from detpost_ros.onnx_export.settings import TARGETS, NmsSettings

BUILDERS = dict(zip(TARGETS, (standard, tensorrt, custom)))
OPSET = 13
NAME = 'detpost_nms'
FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


def multiclass_nms(num_classes: int, *, target: str = 'onnx', **settings: Any) -> onnx.ModelProto:
    """A model from `bboxes` [N, M, 4] and `scores` [N, C, M] to `rows`, `index` and `counts`.

    `settings` are the seven of `ops.multiclass_nms`, with its defaults. One that `target` ('onnx',
    'tensorrt' or 'custom') cannot express raises a ValueError that names it.
    """
    checked = NmsSettings(**settings)
    checked.check(num_classes)
    inputs = [
        helper.make_tensor_value_info('bboxes', TensorProto.FLOAT, ['images', 'boxes', 4]),
        helper.make_tensor_value_info(
            'scores', TensorProto.FLOAT, ['images', int(num_classes), 'boxes']
        ),
    ]
    # The oldest file format that holds the opset, so that old runtimes load it.
    model = helper.make_model_gen_version(
        helper.make_graph([], 'multiclass_nms', inputs, []),
        producer_name='detpost_ros',
        opset_imports=[helper.make_opsetid('', OPSET)],
    )
    _extend(model, graph_for(model, NAME), 'bboxes', 'scores', num_classes, checked, target)
    return model


def append_multiclass_nms(
    model: onnx.ModelProto,
    *,
    bboxes: str = 'bboxes',
    scores: str = 'scores',
    classes_last: bool = False,
    num_classes: int | None = None,
    target: str = 'onnx',
    **settings: Any,
) -> onnx.ModelProto:
    """A copy of `model` in which `rows`, `index` and `counts` replace two of its outputs.

    The output named by `bboxes` is [N, M, 4], and that named by `scores` is [N, C, M], or
    [N, M, C] with `classes_last`; float32 or float16. `num_classes` is needed only where the
    model leaves C open.
    """
    box_output, score_output = _output(model, bboxes), _output(model, scores)
    num_classes = _class_count(box_output, score_output, classes_last, num_classes)
    checked = NmsSettings(**settings)
    checked.check(num_classes)

    extended = copy_without(model, (bboxes, scores))
    graph = graph_for(extended, NAME)
    bboxes, scores = _as_float32(graph, box_output), _as_float32(graph, score_output)
    if classes_last:
        scores = graph.Transpose(scores, perm=[0, 2, 1])
    _extend(extended, graph, bboxes, scores, num_classes, checked, target)
    return extended


def _extend(
    model: onnx.ModelProto,
    graph: Graph,
    bboxes: str,
    scores: str,
    num_classes: int,
    settings: NmsSettings,
    target: str,
) -> None:
    if target not in BUILDERS:
        raise ValueError(f'target is {target!r}; it takes {", ".join(TARGETS)}')
    builder = BUILDERS[target]
    outputs = [
        helper.make_tensor_value_info('rows', TensorProto.FLOAT, ['nms_rows', 6]),
        helper.make_tensor_value_info('index', TensorProto.INT32, ['nms_rows']),
        helper.make_tensor_value_info('counts', TensorProto.INT32, ['nms_images']),
    ]
    extend(model, graph, builder.build(graph, bboxes, scores, num_classes, settings), outputs)
    if builder.DOMAIN and all(entry.domain != builder.DOMAIN for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(builder.DOMAIN, 1))


def _output(model: onnx.ModelProto, name: str) -> onnx.ValueInfoProto:
    for output in model.graph.output:
        if output.name == name:
            return output
    listing = ', '.join(map(_describe, model.graph.output)) or 'none'
    raise ValueError(f'the model has no output {name!r}; its outputs: {listing}')


def _as_float32(graph: Graph, output: onnx.ValueInfoProto) -> str:
    kind = output.type.tensor_type.elem_type
    if kind not in FLOATS:
        raise ValueError(
            f'{output.name!r} holds {TensorProto.DataType.Name(kind)}; FLOAT and FLOAT16 fit'
        )
    if kind == TensorProto.FLOAT:
        return output.name
    return graph.Cast(output.name, to=TensorProto.FLOAT)


def _class_count(
    bboxes: onnx.ValueInfoProto, scores: onnx.ValueInfoProto, classes_last: bool, given: int | None
) -> int:
    """Check all that the declared shapes tell, and give C."""
    box_shape, score_shape = _shape(bboxes), _shape(scores)
    if not _fits(box_shape, [None, None, 4]):
        raise ValueError(f'the boxes are {_describe(bboxes)}; [N, M, 4] fits')
    images, boxes, _ = box_shape
    if not _fits(score_shape, [images, boxes, given] if classes_last else [images, given, boxes]):
        classes = given or 'C'
        raise ValueError(
            f'the scores are {_describe(scores)}, for the boxes {_describe(bboxes)}; '
            f'[N, {classes}, M] fits, or [N, M, {classes}] with classes_last'
        )
    count = score_shape[2 if classes_last else 1] if given is None else given
    if count is None:
        raise ValueError(
            f'the scores are {_describe(scores)}, which leaves the class count open; '
            'give num_classes, or classes_last if the classes are the last axis'
        )
    return count


def _shape(value: onnx.ValueInfoProto) -> Shape:
    shape = declared_shape(value)
    return [None] * 3 if shape is None else shape


def _fits(shape: Shape, expected: Shape) -> bool:
    return len(shape) == len(expected) and all(
        a is None or b is None or a == b for a, b in zip(shape, expected)
    )


def _describe(value: onnx.ValueInfoProto) -> str:
    return f'{value.name!r} [{", ".join(str(size or "?") for size in _shape(value))}]'
