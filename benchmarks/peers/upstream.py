"""The post-processing that a model's own project ships, where pip installs it."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.contest import Rival
from benchmarks.peers import optional
from benchmarks.peers.camera import torchvision_anchors
from benchmarks.peers.operators import as_rows
from benchmarks.peers.toolkit import clipped


def rivals(preset: str, settings: Any, dtype: np.dtype) -> Iterator[Rival]:
    if dtype != np.float32 or not optional('torchvision'):
        return
    if preset in ('yolov8', 'yolo_end2end') and optional('ultralytics'):
        yield _ultralytics(settings)
    if preset == 'retinanet_torchvision':
        yield _torchvision(settings)


def visible_rows(settings: Any, boxes: Any, scores: Any, labels: Any) -> np.ndarray:
    """Clip and filter as we do, outside the peer's time."""
    rows = as_rows(labels, scores, clipped(np.asarray(boxes), *settings.input_size))
    return rows[(rows[:, 4:] > rows[:, 2:4]).all(1)]


def _ultralytics(s: Any) -> Rival:
    nms = importlib.import_module('ultralytics.utils.nms').non_max_suppression
    options = {'multi_label': s.multi_label, 'max_det': s.keep_top_k, 'max_nms': s.nms_top_k}
    return Rival(
        'Ultralytics',
        lambda output: nms(output, s.score_threshold, s.nms_threshold, **options)[0].numpy(),
        lambda tensors: optional('torch').from_numpy(tensors[0]),
        lambda rows: visible_rows(s, rows[:, :4], rows[:, 4], rows[:, 5]),
    )


def retinanet_postprocess(s: Any, device: str = 'cpu') -> Any:
    """torchvision's own method, from logits and deltas to boxes, scores and labels on the host."""
    torch = optional('torch')
    backbone = torch.nn.Identity()
    backbone.out_channels = 1
    model = optional('torchvision').models.detection.RetinaNet(
        backbone,
        num_classes=len(s.class_names),
        score_thresh=s.score_threshold,
        nms_thresh=s.nms_threshold,
        topk_candidates=s.nms_top_k,
        detections_per_img=s.keep_top_k,
    )
    size = tuple(s.input_size)
    anchors = [torch.from_numpy(level).to(device) for level in torchvision_anchors(size)]
    counts = [len(level) for level in anchors]

    def postprocess(tensors: Sequence[Any]) -> list[np.ndarray]:
        logits, deltas = (list(tensor.split(counts, dim=1)) for tensor in tensors)
        heads = {'cls_logits': logits, 'bbox_regression': deltas}
        (found,) = model.postprocess_detections(heads, [anchors], [size])
        return [found[key].cpu().numpy() for key in ('boxes', 'scores', 'labels')]

    return postprocess


def _torchvision(s: Any) -> Rival:
    return Rival(
        'torchvision',
        retinanet_postprocess(s),
        lambda tensors: [optional('torch').from_numpy(tensor) for tensor in tensors],
        lambda found: visible_rows(s, *found),
    )
