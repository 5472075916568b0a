"""ONNX files. Their weights may lie elsewhere, and are not needed."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from . import outputs, ultralytics
from .draft import Draft
from .network import Network, Size, Tensor

# These change a tensor's layout or type, and not what its values mean.
_NEUTRAL = ('Cast', 'DequantizeLinear', 'Identity', 'QuantizeLinear', 'Reshape', 'Transpose')


def read(draft: Draft, path: Path) -> Network:
    if importlib.util.find_spec('onnx') is None:
        raise ValueError('the onnx package is missing; `pip install onnx` adds it')
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format='protobuf', load_external_data=False)
    except DecodeError:
        raise ValueError('it is not a whole ONNX model') from None
    if not model.graph.output:
        raise ValueError('it is not a whole ONNX model: it has no outputs')
    metadata = {entry.key: _literal(entry.value) for entry in model.metadata_props}
    network = _network(model)
    if network.image and not network.input_size:
        size = ultralytics.size_of(draft, metadata) or outputs.USUAL_SIZE
        network = Network(network.inputs, _outputs_at(model, network, size))
    elif not all(tensor.shape and all(tensor.shape[1:]) for tensor in network.outputs):
        network = Network(network.inputs, _outputs_at(model, network, network.input_size))

    # Ultralytics makes an 8-bit RKNN model from an ONNX file that it has normalised.
    draft.box_units = ultralytics.rknn_units(metadata) or 'pixels'
    if 'imgsz' in metadata:
        ultralytics.describe(draft, metadata, network)
    else:
        outputs.describe(draft, network, ultralytics.names_in(metadata))
    return network


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def _network(model: Any) -> Network:
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    return Network(
        [_tensor(value, {}, {}) for value in graph.input if value.name not in weights],
        [_tensor(value, makers, weights) for value in graph.output],
    )


def _tensor(value: Any, makers: dict[str, Any], weights: dict[str, Any]) -> Tensor:
    from onnx import helper, numpy_helper

    declared, node = value.type.tensor_type, makers.get(value.name)
    shape = tuple(max(axis.dim_value, 0) for axis in declared.shape.dim)
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(declared.elem_type or 1))
    encoding = []
    if node and node.op_type == 'QuantizeLinear':
        stored = [weights[name] for name in node.input[1:] if name in weights]
        if not any(tensor.external_data or np.prod(tensor.dims) > 1 for tensor in stored):
            encoding = [numpy_helper.to_array(tensor).item() for tensor in stored]
    for _ in makers:
        if not (node and node.op_type in _NEUTRAL):
            break
        node = makers.get(node.input[0])
    follows_sigmoid = node is not None and node.op_type == 'Sigmoid'
    return Tensor(value.name, shape, dtype, *encoding, follows_sigmoid=follows_sigmoid)  # type: ignore[misc]


def _outputs_at(model: Any, network: Network, size: Size | None) -> list[Tensor]:
    """Return the outputs, with the sizes that follow from one image of a size."""
    from onnx import checker, shape_inference

    for value in model.graph.input:
        if size and network.image and value.name == network.image.name:
            axes = list(value.type.tensor_type.shape.dim)
            axes[0].dim_value = max(axes[0].dim_value, 1)
            for axis, side in zip(axes[network.size_axes], size):
                axis.dim_value = side
    # Such as for TensorRT's plug-ins, which onnx does not know.
    with contextlib.suppress(shape_inference.InferenceError, checker.ValidationError):
        model = shape_inference.infer_shapes(model, data_prop=True)
    return list(_network(model).outputs)
