"""Running an operator's images through a back end, and joining their rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..backends.pipelines import Pipelines
from ..backends.protocol import Backend, Pipeline
from ..backends.tensors import Array
from ..errors import TensorError
from ..limits import MAX_CLASSES
from ..plan import NO_CAP, Plan, Rules, Survivors, lowest_passing
from ..views import views_of
from .arguments import require_range

_REMEMBERED = 32


def _prepare(
    tensors: Sequence[Array], backend: Backend, describe: Callable[..., Plan], *facts: Hashable
) -> Pipeline:
    return backend.prepare(describe(views_of(tensors), *facts), tensors)


_pipelines = Pipelines(_prepare)


def run_batch(
    backend: Backend,
    describe: Callable[..., Plan],
    facts: tuple[Hashable, ...],
    frames: Sequence[Sequence[Array]],
    rules: Rules,
) -> list[Survivors]:
    """Run the plan `describe(views, *facts)`, made once for each layout, on each frame."""
    return backend.run_batch(
        [(_pipelines.get(frame, backend, describe, *facts), frame, rules) for frame in frames]
    )


@lru_cache(_REMEMBERED)
def rules_of(
    classes: int,
    score_thresholds: tuple[float, ...] = (-np.inf,),
    nms_threshold: float = 1.0,
    *,
    inclusive: bool = True,
    without_label: int = -1,
    nms_eta: float = 1.0,
    nms_top_k: int = NO_CAP,
    keep_top_k: int = NO_CAP,
    **others: Any,
) -> Rules:
    """Return rules with one score threshold, or one for each segment, for all classes."""
    if classes > MAX_CLASSES:
        raise TensorError(f'{classes} classes is over the limit of {MAX_CLASSES}')
    column = [[require_range('score_threshold', threshold)] for threshold in score_thresholds]
    thresholds = lowest_passing(column, inclusive=inclusive).repeat(classes, axis=1)
    if 0 <= without_label < classes:
        thresholds[:, without_label] = np.inf
    if 0 in (nms_top_k, keep_top_k):
        thresholds[:] = np.inf
    return Rules(
        thresholds,
        np.full(classes, require_range('the NMS threshold', nms_threshold, 0), np.float32),
        nms_eta=require_range('nms_eta', nms_eta, 0),
        nms_top_k=max(nms_top_k, 1),
        keep_top_k=max(keep_top_k, 1),
        **others,
    )


def by_label(found: Survivors, *, then_anchor: bool = False) -> Survivors:
    """Order survivors by label, and within it by score or by anchor."""
    if then_anchor:
        order = np.lexsort((found.anchors, found.labels))
    else:
        order = found.labels.astype(np.int16).argsort(kind='stable')  # a radix sort at 16 bits
    return Survivors._make([*(column.take(order, 0) for column in found[:4]), *found[4:]])


def joined(parts: Sequence[np.ndarray], like: np.ndarray) -> np.ndarray:
    """Concatenate a batch's arrays; `like` is an empty one, for a batch of none."""
    return parts[0] if len(parts) == 1 else np.concatenate([like, *parts])


def detection_rows(batch: Sequence[Survivors], first_label: int = 0) -> np.ndarray:
    """Return Paddle's rows of label, score, x1, y1, x2, y2."""
    rows = np.empty((sum(len(found.scores) for found in batch), 6), np.float32)
    start = 0
    for found in batch:
        part = rows[start : start + len(found.scores)]
        part[:, 0], part[:, 1], part[:, 2:] = found.labels + first_label, found.scores, found.boxes
        start += len(part)
    return rows


def counts_of(batch: Sequence[Survivors]) -> np.ndarray:
    return np.array([len(found.scores) for found in batch], np.int32)
