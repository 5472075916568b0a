"""The operator's `rows` and `index`, gathered from the inputs."""

from onnx import TensorProto

from detpost_ros.onnx_export.graph import Graph


def gather_results(
    graph: Graph, bboxes: str, scores: str, image: str, label: str, box: str
) -> tuple[str, str]:
    """`image`, `label` and `box` are int64 [K], and place each detection in the inputs."""
    box_count = graph.size(bboxes, 1)
    index = graph.Add(graph.Mul(image, box_count), box)
    plane = graph.Add(graph.Mul(image, graph.size(scores, 1)), label)
    score = graph.Gather(graph.Flatten(scores, axis=3), graph.Add(graph.Mul(plane, box_count), box))
    rows = graph.Concat(
        graph.Unsqueeze(graph.Cast(label, to=TensorProto.FLOAT), axes=[1]),
        score,
        graph.Gather(graph.Flatten(bboxes, axis=2), index),
        axis=1,
    )
    return rows, graph.Cast(index, to=TensorProto.INT32)
