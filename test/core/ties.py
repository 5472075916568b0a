"""Showing that a camera result differs from upstream's only by tie order or an inexact IoU."""

import numpy as np

from detpost_ros.core.backends.selection import CPU
from detpost_ros.core.planning import in_order, plan_for
from detpost_ros.core.snapshot import Snapshot
from detpost_ros.core.views import views_of

from .reference import assert_same, best_first, clipped, upright_iou


def decoded(settings, frame):
    """Return what enters NMS, in the network's pixels and not yet clipped."""
    tensors = in_order(settings, frame)
    plan = plan_for(settings, views_of(tensors), Snapshot(settings).placement(None)[1])
    return CPU.prepare(plan, tensors)(tensors, settings.rules())[:3]


def assert_same_but_for_ties(post, frame, expected, name, class_offset=0):
    """Return whether the boxes are upstream's; if not, require an explanation.

    Our candidates go through a plain greedy loop twice. With ties in our order it must give our
    result. With ties resolved for the boxes that upstream kept, and with each class moved by
    `class_offset` in float32 as Ultralytics does, it must give upstream's.
    """
    found = post(frame)
    try:
        assert_same(found, *expected, 5e-3, name)
        return True
    except AssertionError:
        pass
    settings = post.settings
    everything = {'nms_threshold': 1, 'keep_top_k': -1, 'backend': 'cpu'}
    boxes, scores, labels = decoded(settings.changed(everything), frame)
    inside = boxes.clip(0, settings.input_size[0])
    is_upstreams = np.zeros(len(scores), bool)
    for box, score, label in zip(*expected):
        alike = np.flatnonzero((labels == label) & (abs(scores - score) < 1e-6))
        is_upstreams[alike[abs(inside[alike] - box).max(1) < 5e-3]] = True

    def result(order, moved):
        kept = np.empty(0, int)
        for index in order:
            rivals = moved[kept[labels[kept] == labels[index]]]
            if not (upright_iou(moved[index], rivals) > settings.nms_threshold).any():
                kept = np.append(kept, index)
            if len(kept) == settings.keep_top_k:
                break
        return clipped(boxes[kept], scores[kept], labels[kept], *settings.input_size)

    assert_same(found, *result(best_first(scores), boxes), 5e-3, name)
    moved = boxes + np.float32(labels[:, None] * class_offset)
    as_upstream = type(found)(*result(np.lexsort((~is_upstreams, -scores)), moved))
    assert_same(as_upstream, *expected, 5e-3, name)
    return False
