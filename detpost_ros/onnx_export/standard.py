"""The `onnx` target: standard operators only.

Shapes in the comments: N images, C classes, M boxes, of which P pass somewhere; k ranks a class.
A score of minus infinity marks a slot that holds no candidate.
"""

import numpy as np
from onnx import TensorProto, numpy_helper

from detpost_ros.onnx_export.graph import Graph
from detpost_ros.onnx_export.results import gather_results
from detpost_ros.onnx_export.settings import INT32_MAX, NmsSettings

DOMAIN = ''
ABSENT = -np.inf


def build(
    graph: Graph, bboxes: str, scores: str, num_classes: int, settings: NmsSettings
) -> tuple[str, str, str]:
    settings.require_fixed_threshold('onnx')
    columns, boxes, candidates = _select(graph, bboxes, scores, num_classes, settings)
    ranked, order = _rank(graph, candidates, settings.nms_top_k)
    survivors = _suppress(graph, boxes, ranked, order, settings)
    kept = _keep_best(graph, survivors, settings.keep_top_k)

    # NonZero lists by image, class and rank, which is the operator's order.
    places = graph.NonZero(kept)
    image, slot = (graph.Gather(places, i) for i in (0, 1))
    label = graph.Div(slot, graph.size(order, 2))
    flat_slot = graph.Add(graph.Mul(image, graph.size(kept, 1)), slot)
    box = graph.Gather(columns, graph.Gather(graph.Reshape(order, [-1]), flat_slot))
    counts = _sums(graph, graph.Cast(kept, to=TensorProto.INT32), axis=1)
    counts = graph.Slice(counts, [0], graph.size(scores, 0))
    return *gather_results(graph, bboxes, scores, image, label, box), counts


def _select(
    graph: Graph, bboxes: str, scores: str, num_classes: int, settings: NmsSettings
) -> tuple[str, str, str]:
    """The numbers [P], boxes [N, P + 1, 4] and scores [N, C, P + 1] of the boxes that pass.

    Only this step reads all the scores. It adds an absent box, and an image where there is none,
    since empty axes crash older ONNX Runtimes.
    """
    thresholds = np.full((num_classes, 1), settings.score_threshold, np.float32)
    thresholds[np.arange(num_classes) == settings.background_label] = np.inf
    if 0 in (settings.nms_top_k, settings.keep_top_k):
        thresholds[:] = np.inf
    # Not a maximum, which NaN would spoil. ONNX Runtime sums floats faster than bytes.
    passing = graph.Cast(graph.Greater(scores, thresholds), to=TensorProto.FLOAT)
    anywhere = _sums(graph, graph.Flatten(passing, axis=2), axis=0)
    columns = graph.Gather(graph.NonZero(anywhere), 0)
    spare_image = graph.Max(graph.Sub(1, graph.size(scores, 0)), 0)
    box_pads, score_pads = (
        graph.Concat([0, 0, 0], spare_image, p, axis=0) for p in ([1, 0], [0, 1])
    )
    boxes = graph.Pad(graph.Gather(bboxes, columns, axis=1), box_pads)
    few = graph.Pad(graph.Gather(scores, columns, axis=2), score_pads, ABSENT)
    valid = graph.And(graph.Greater(few, thresholds), graph.Less(few, np.inf))
    return columns, boxes, graph.Where(valid, few, ABSENT)


def _rank(graph: Graph, candidates: str, nms_top_k: int) -> tuple[str, str]:
    """Each class's best scores [N, C, k] and their places. TopK is stable by its definition."""
    present = graph.Cast(graph.Greater(candidates, ABSENT), to=TensorProto.INT32)
    per_class = _sums(graph, present, axis=2)
    fullest = graph.ReduceMax(
        graph.Concat(graph.Cast(per_class, to=TensorProto.INT64), [1], axis=0)
    )
    k = graph.Min(fullest, [nms_top_k]) if nms_top_k > 0 else fullest
    return graph.TopK(candidates, k, outputs=2)


def _suppress(graph: Graph, boxes: str, ranked: str, order: str, settings: NmsSettings) -> str:
    """The scores [N, C·k] of the candidates that survive NMS."""
    if not settings.normalized:
        boxes = graph.Add(boxes, [0.0, 0.0, 1.0, 1.0])
    # x - x is 0 for a finite x, and NaN otherwise.
    finite = graph.Equal(graph.ReduceSum(graph.Sub(boxes, boxes), axes=[2]), 0.0)
    # An inverted box overlaps nothing, but NonMaxSuppression would swap its corners.
    extents = graph.Sub(graph.Gather(boxes, [2, 3], axis=2), graph.Gather(boxes, [0, 1], axis=2))
    has_area = graph.Greater(graph.ReduceMin(extents, axes=[2]), 0.0)
    boxes = graph.Where(has_area, boxes, 0.0)

    # Each class has its own k boxes, so classes are folded into the batch axis.
    k = graph.size(order, 2)
    first_box = graph.Mul(graph.count_up_to(graph.size(boxes, 0)), graph.size(boxes, 1))
    slots = graph.Add(graph.Flatten(order, axis=1), graph.Unsqueeze(first_box, axes=[1]))
    corners = graph.Gather(graph.Flatten(boxes, axis=2), slots)
    scores = graph.Flatten(ranked, axis=1)
    usable = graph.And(
        graph.Gather(graph.Reshape(finite, [-1]), slots), graph.Greater(scores, ABSENT)
    )
    # NonMaxSuppression leaves the order of ties open, so it is given ranks for scores.
    priority = graph.Cast(graph.Sub(k, graph.count_up_to(k)), to=TensorProto.FLOAT)
    selected = graph.NonMaxSuppression(
        graph.Reshape(corners, graph.Concat([-1], k, [4], axis=0)),
        graph.Where(graph.Reshape(usable, graph.Concat([-1, 1], k, axis=0)), priority, 0.0),
        [INT32_MAX],
        [float(settings.nms_threshold)],
        [0.5],
    )

    group, rank = (graph.Gather(selected, i, axis=1) for i in (0, 2))
    chosen = graph.Add(graph.Mul(group, k), rank)
    flat = graph.Reshape(scores, [-1])
    survivors = graph.ScatterElements(_absent_like(graph, flat), chosen, graph.Gather(flat, chosen))
    return graph.Reshape(survivors, graph.Concat([-1], graph.size(scores, 1), axis=0))


def _keep_best(graph: Graph, survivors: str, keep_top_k: int) -> str:
    """A mask [N, C·k] of each image's best survivors."""
    if keep_top_k > 0:
        count = graph.Min(graph.size(survivors, 1), [keep_top_k])
        best, places = graph.TopK(survivors, count, outputs=2)
        survivors = graph.ScatterElements(_absent_like(graph, survivors), places, best, axis=1)
    return graph.Greater(survivors, ABSENT)


def _sums(graph: Graph, tensor: str, axis: int) -> str:
    """The sums along an axis, flat. Older ONNX Runtimes refuse keepdims=0 on empty tensors."""
    return graph.Reshape(graph.ReduceSum(tensor, axes=[axis]), [-1])


def _absent_like(graph: Graph, tensor: str) -> str:
    value = numpy_helper.from_array(np.array([ABSENT], np.float32))
    return graph.ConstantOfShape(graph.Shape(tensor), value=value)
