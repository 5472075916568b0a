"""The `tensorrt` target: the BatchedNMSDynamic_TRT plugin, which TensorRT has until 10.16."""

import numpy as np
from onnx import TensorProto

from detpost_ros.onnx_export.graph import Graph
from detpost_ros.onnx_export.results import gather_results
from detpost_ros.onnx_export.settings import NmsSettings

DOMAIN = 'trt.plugins'
PLUGIN = 'BatchedNMSDynamic_TRT'
MAX_TOP_K = 4096


def build(
    graph: Graph, bboxes: str, scores: str, num_classes: int, settings: NmsSettings
) -> tuple[str, str, str]:
    _check(settings)
    counts, kept_boxes, kept_scores, kept_labels = graph.add(
        PLUGIN,
        graph.Unsqueeze(bboxes, axes=[2]),
        graph.Transpose(scores, perm=[0, 2, 1]),
        outputs=4,
        domain=DOMAIN,
        shareLocation=1,
        backgroundLabelId=int(settings.background_label),
        numClasses=int(num_classes),
        topK=int(settings.nms_top_k),
        keepTopK=int(settings.keep_top_k),
        scoreThreshold=float(settings.score_threshold),
        iouThreshold=float(settings.nms_threshold),
        isNormalized=int(settings.normalized),
        clipBoxes=0,
    )

    # The plugin pads each image to keep_top_k rows, by score. The operator lists rows by class.
    filled = graph.Less(
        np.arange(settings.keep_top_k),
        graph.Cast(graph.Reshape(counts, [-1, 1, 1]), to=TensorProto.INT64),
    )
    classes = np.arange(num_classes, dtype=np.float32)[:, None]
    of_class = graph.Equal(graph.Unsqueeze(kept_labels, axes=[1]), classes)
    places = graph.NonZero(graph.And(filled, of_class))
    image, label, rank = (graph.Gather(places, i) for i in range(3))

    # It gives no index either, so each row is looked up among its image's boxes.
    row = graph.Add(graph.Mul(image, settings.keep_top_k), rank)
    plane = graph.Add(graph.Mul(image, num_classes), label)
    box_gaps = graph.Sub(
        graph.Gather(bboxes, image), graph.Gather(graph.Reshape(kept_boxes, [-1, 1, 4]), row)
    )
    score_gaps = graph.Sub(
        graph.Gather(graph.Flatten(scores, axis=2), plane),
        graph.Gather(graph.Reshape(kept_scores, [-1, 1]), row),
    )
    # The nearest, not an equal one: the builder may run the plugin in float16.
    gaps = graph.Add(
        graph.ReduceSum(graph.Abs(box_gaps), axes=[2], keepdims=0), graph.Abs(score_gaps)
    )
    gaps = graph.Where(graph.IsNaN(gaps), np.inf, gaps)
    box = graph.ArgMin(gaps, axis=1, keepdims=0)
    return *gather_results(graph, bboxes, scores, image, label, box), graph.Reshape(counts, [-1])


def _check(settings: NmsSettings) -> None:
    settings.require_fixed_threshold('tensorrt')
    takes = "the 'tensorrt' target takes"
    top_k = settings.nms_top_k
    settings.require('nms_top_k', 1 <= top_k <= MAX_TOP_K, f'{takes} 1 to {MAX_TOP_K}')
    # Past topK the plugin writes no rows at all.
    settings.require(
        'keep_top_k', 1 <= settings.keep_top_k <= top_k, f'{takes} 1 to nms_top_k ({top_k})'
    )
    # It gives rejected boxes the score 0, which would sort before negative scores.
    settings.require('score_threshold', settings.score_threshold >= 0, f'{takes} 0 or more')
