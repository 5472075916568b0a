"""Further export formats in tuned NumPy, each as `peer(job, tensors)`."""

import numpy as np

from benchmarks.peers.camera import Tensors, labelled, likely_cells, suppressed, with_area
from benchmarks.peers.lidar import wrapped
from benchmarks.peers.operators import rotated_nms_by_group
from benchmarks.peers.toolkit import Found, Job, corners, logit, sigmoid


def _floor(job: Job) -> float:
    s = job.settings
    return logit(s.score_threshold) if getattr(s, 'logits', True) else s.score_threshold


def _in_pixels(job: Job, values: np.ndarray) -> np.ndarray:
    if job.settings.box_units == 'pixels':
        return values
    return values * np.array(job.settings.input_size[::-1] * 2, np.float32)


def _best_classes(job: Job, tensor: int, stored: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    """The passing anchors of 2D scores with their classes along `axis`, their values and labels."""
    scale = job.scales[tensor]
    if axis == 0:
        highest = stored.max(0)
        anchors = np.flatnonzero(scale.over(highest, _floor(job)))
        return anchors, scale.real(highest[anchors]), stored.take(anchors, axis=1).argmax(0)
    # NumPy's maximum along short rows is slower than a comparison of every score.
    anchors = np.flatnonzero(scale.over(stored, _floor(job))) // stored.shape[1]
    anchors = anchors[np.diff(anchors, prepend=-1) > 0]
    rows = stored[anchors]
    return anchors, scale.real(rows.max(1)), rows.argmax(1)


def yolov8(job: Job, tensors: Tensors) -> Found:
    s, output = job.settings, tensors[0][0]
    classes = slice(4, 4 + len(s.class_names))
    if output.shape[0] > output.shape[1]:
        anchors, scores, labels = _best_classes(job, 0, output[:, classes], 1)
        output = output.T
    else:
        anchors, scores, labels = _best_classes(job, 0, output[classes], 0)
    values = _in_pixels(job, job.scales[0].real(output[:4, anchors].T))
    if not s.oriented:
        return suppressed(job, corners(values[:, :2], values[:, 2:]), scores, labels)
    boxes = np.column_stack([values, output[-1, anchors]])
    kept = job.kit.nms(boxes, scores, s.nms_threshold, s.keep_top_k, labels * 8)
    return boxes[kept], scores[kept], labels[kept]


def activated_yolov5_raw(job: Job, tensors: Tensors) -> Found:
    rows, priors = likely_cells(job, tensors, job.settings.score_threshold)
    centres = (2 * rows[:, :2] - 0.5 + priors[:, :2]) * priors[:, 2:3]
    boxes = corners(centres, np.square(2 * rows[:, 2:4]) * priors[:, 3:])
    return labelled(job, boxes, rows[:, 5:] * rows[:, 4:5])


_BINS = np.arange(16, dtype=np.float32)


def yolov8_raw(job: Job, tensors: Tensors) -> Found:
    is_last, levels = tensors[0].shape[-1] == 64, []
    for level, stride in enumerate(job.settings.strides):
        box, classes = (t[0] for t in tensors[2 * level : 2 * level + 2])
        if is_last:
            found = _best_classes(job, 2 * level + 1, classes.reshape(-1, classes.shape[2]), 1)
            bins = box.reshape(-1, 64)[found[0]]
        else:
            found = _best_classes(job, 2 * level + 1, classes.reshape(len(classes), -1), 0)
            bins = box.reshape(64, -1).take(found[0], axis=1).T
        priors = np.empty((len(bins), 3), np.float32)
        priors[:, 1], priors[:, 0] = np.divmod(found[0], box.shape[1])
        priors[:, 2] = stride
        levels.append((job.scales[2 * level].real(bins), priors, *found[1:]))
    bins, priors, scores, labels = map(np.concatenate, zip(*levels))
    # Trained logits are small enough for a softmax without the usual shift.
    weights = np.exp(bins).reshape(-1, 16)
    sides = (weights @ _BINS / weights.sum(1)).reshape(-1, 4)
    centres = priors[:, :2] + 0.5
    boxes = np.hstack([centres - sides[:, :2], centres + sides[:, 2:]]) * priors[:, 2:]
    return suppressed(job, boxes, sigmoid(scores) if job.settings.logits else scores, labels)


def efficient_nms(job: Job, tensors: Tensors) -> Found:
    count, boxes, scores, labels = (tensor[0] for tensor in tensors)
    kept = np.flatnonzero(scores[: count[0]] > job.settings.score_threshold)
    return with_area(job, boxes[kept], scores[kept], labels[kept])


def rtdetr(job: Job, tensors: Tensors) -> Found:
    rows = tensors[0][0]
    rows = rows[rows[:, 4] > job.settings.score_threshold]
    values = _in_pixels(job, rows[:, :4])
    boxes = corners(values[:, :2], values[:, 2:])
    return with_area(job, boxes, rows[:, 4], rows[:, 5].astype(np.int32))


def box_score_class(job: Job, tensors: Tensors) -> Found:
    boxes, scores, labels = (tensor[0] for tensor in tensors)
    anchors = np.flatnonzero(scores > job.settings.score_threshold)
    return suppressed(job, boxes[anchors], scores[anchors], labels[anchors])


def box_scores(job: Job, tensors: Tensors) -> Found:
    anchors, scores, labels = _best_classes(job, 1, tensors[1][0], 1)
    return suppressed(job, tensors[0][0, anchors], scores, labels)


def _centerpoint(job: Job, heatmaps: Tensors, boxes: list[Tensors], is_det3d: bool) -> Found:
    """Take each task's heatmap, and its maps that together are reg, height, dim and rot."""
    s, tasks, first = job.settings, [], 0
    for task, (heat, maps) in enumerate(zip(heatmaps, boxes)):
        cells, logits, labels = _best_classes(job, 0, heat.reshape(len(heat), -1), 0)
        best = job.kit.top(logits, s.nms_top_k)
        cells = cells[best]
        values = np.concatenate([m.reshape(len(m), -1).take(cells, axis=1) for m in maps]).T
        tasks.append((cells, logits[best], first + labels[best], np.full(len(cells), task), values))
        first += len(heat)
    cells, logits, labels, groups, values = map(np.concatenate, zip(*tasks))
    columns, (x_min, y_min, _, x_max, *_) = heatmaps[0].shape[2], s.point_cloud_range
    found = np.empty((len(cells), 7), np.float32)
    found[:, 1], found[:, 0] = np.divmod(cells, columns)
    found[:, :2] = (found[:, :2] + values[:, :2]) * ((x_max - x_min) / columns) + (x_min, y_min)
    found[:, 2], found[:, 3:6] = values[:, 2], np.exp(values[:, 3:6])
    found[:, 6] = np.arctan2(values[:, 6], values[:, 7])
    if is_det3d:
        found[:, 3:5], found[:, 6] = found[:, [4, 3]], wrapped(-found[:, 6] - np.pi / 2)
        sure = (np.hypot(values[:, 6], values[:, 7]) >= 0.3) | (labels == 4)
        found, logits, labels, groups = found[sure], logits[sure], labels[sure], groups[sure]
    scores = sigmoid(logits)
    kept = rotated_nms_by_group(job.kit, found, scores, groups, s.nms_threshold, s.keep_top_k)
    return found[kept], scores[kept], labels[kept]


def centerpoint_mmdeploy(job: Job, tensors: Tensors) -> Found:
    scores, boxes, rotations = (tensor[0] for tensor in tensors)
    heatmaps = np.split(scores, np.cumsum(job.settings.classes_per_task)[:-1])
    maps: list[Tensors] = [
        (boxes[8 * task : 8 * task + 6], rotations[2 * task : 2 * task + 2])
        for task in range(len(heatmaps))
    ]
    return _centerpoint(job, heatmaps, maps, is_det3d=False)


def centerpoint_autoware(job: Job, tensors: Tensors) -> Found:
    heatmap, *maps = (tensor[0] for tensor in tensors[:5])
    return _centerpoint(job, [heatmap], [maps], is_det3d=True)
