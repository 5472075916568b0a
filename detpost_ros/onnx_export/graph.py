"""Write ONNX nodes as expressions: `graph.Add(x, 1)` adds a node and gives its output's name."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    """A list of nodes for one opset. An input is a tensor's name, or else a constant."""

    def __init__(self, opset: int, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._opset = opset
        self._prefix = prefix

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        return functools.partial(self.add, operator)

    def add(
        self, operator: str, *inputs: Any, outputs: int = 1, domain: str = '', **attributes: Any
    ) -> Any:
        # Later opsets moved `axes` from an attribute to an input, one operator at a time.
        if 'axes' in attributes and not self._has_attribute(operator, 'axes'):
            inputs = (*inputs, attributes.pop('axes'))
        sources = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        name = f'{self._prefix}{operator}_{len(self.nodes)}'
        results = [f'{name}:{i}' for i in range(outputs)]
        self.nodes.append(
            helper.make_node(operator, sources, results, name, domain=domain or None, **attributes)
        )
        return results[0] if outputs == 1 else results

    def rename(self, old: str, new: str) -> None:
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [new if name == old else name for name in names]

    def size(self, tensor: str, axis: int) -> str:
        """The length of an axis, as a tensor of shape [1]."""
        return self.Gather(self.Shape(tensor), [axis])

    def count_up_to(self, size: str) -> str:
        return self.Range(0, self.Squeeze(size, axes=[0]), 1)

    def _has_attribute(self, operator: str, name: str) -> bool:
        return name in onnx.defs.get_schema(operator, self._opset).attributes

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == 'f' else np.int64)
        return self.add('Constant', value=numpy_helper.from_array(array))
