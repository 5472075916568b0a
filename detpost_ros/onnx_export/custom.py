"""The `custom` target: one node that carries every setting. `reference.py` implements it."""

from detpost_ros.onnx_export.graph import Graph
from detpost_ros.onnx_export.settings import NmsSettings

DOMAIN = 'detpost_ros'


def build(
    graph: Graph, bboxes: str, scores: str, num_classes: int, settings: NmsSettings
) -> tuple[str, str, str]:
    return graph.MultiClassNMS(
        bboxes,
        scores,
        outputs=3,
        domain=DOMAIN,
        score_threshold=float(settings.score_threshold),
        nms_top_k=int(settings.nms_top_k),
        keep_top_k=int(settings.keep_top_k),
        nms_threshold=float(settings.nms_threshold),
        nms_eta=float(settings.nms_eta),
        normalized=int(settings.normalized),
        background_label=int(settings.background_label),
    )
