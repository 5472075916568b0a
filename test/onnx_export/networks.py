# mypy: allow-untyped-defs
"""A stand-in for a network."""

from onnx import helper


def network(frame, opset=13, declared=None):
    """A model that passes its inputs on, as outputs under the frame's names."""

    def described(name, array):
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, kind, declared or array.shape)

    graph = helper.make_graph(
        [helper.make_node('Identity', [f'in_{name}'], [name]) for name in frame],
        'network',
        [described(f'in_{name}', array) for name, array in frame.items()],
        [described(name, array) for name, array in frame.items()],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid('', opset)])
