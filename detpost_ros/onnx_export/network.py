"""A user's network: what it declares, and a copy with more nodes."""

from collections.abc import Collection, Sequence

import onnx
from onnx import version_converter

from detpost_ros.onnx_export.graph import Graph

OLDEST_OPSET = 12  # the first with Min on integers

Shape = list[int | None]


def copy_without(model: onnx.ModelProto, outputs: Collection[str]) -> onnx.ModelProto:
    """Return a copy that lacks some outputs, in an opset that our nodes can be written in."""
    if _opset(model) < OLDEST_OPSET:
        copy = _upgraded(model)
    else:
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
    others = [output for output in copy.graph.output if output.name not in outputs]
    del copy.graph.output[:]
    copy.graph.output.extend(others)
    return copy


def graph_for(model: onnx.ModelProto, name: str) -> Graph:
    return Graph(_opset(model), prefix=f'{name}/')


def extend(
    model: onnx.ModelProto,
    graph: Graph,
    results: Sequence[str],
    outputs: Sequence[onnx.ValueInfoProto],
) -> None:
    """Add the graph's nodes to the model, and its results as these outputs."""
    taken = {value.name for value in (*model.graph.input, *model.graph.initializer)}
    taken |= {name for node in model.graph.node for name in node.output}
    for result, output in zip(results, outputs):
        if output.name in taken:
            raise ValueError(f'the model already has a tensor {output.name!r}; rename it first')
        graph.rename(result, output.name)
    model.graph.node.extend(graph.nodes)
    model.graph.output.extend(outputs)


def declared_shape(value: onnx.ValueInfoProto) -> Shape | None:
    tensor = value.type.tensor_type
    if not tensor.HasField('shape'):
        return None
    # Some exporters write an open size as -1.
    return [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]


def _opset(model: onnx.ModelProto) -> int:
    standard_sets = (e.version for e in model.opset_import if e.domain in ('', 'ai.onnx'))
    return max(standard_sets, default=0)


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return version_converter.convert_version(model, OLDEST_OPSET)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise ValueError(
            f'the model has opset {_opset(model)}, and onnx cannot convert it ({error}); '
            f'export it with opset {OLDEST_OPSET} or later'
        ) from error
