"""The post-processing of multi-head PointPillars."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..backends.tensors import Array
from ..box_format import BoxFormat
from ..errors import SettingsError, TensorError
from ..formulas.boxes import decoded_box
from ..plan import Group, Plan, Segment, Survivors
from ..views import View, constants
from .arguments import cap, require_levels, require_shape
from .operands import load_operands
from .stages import by_label, counts_of, joined, rules_of, run_batch


def pointpillars_multihead(
    cls_preds: Sequence[Array],
    box_preds: Array,
    *,
    multihead_label_mapping: Sequence[Sequence[int]],
    score_threshold: float = 0.1,
    nms_threshold: float = 0.2,
    nms_pre_maxsize: int = 1000,
    nms_post_maxsize: int = 83,
) -> tuple[Array, Array, Array, Array]:
    """Run rotated NMS for each column of each head's logits.

    A head with k labels in the mapping has logits [B, rows, k]. `box_preds` holds the heads' rows
    in turn, decoded: [B, all rows, 9] as (x, y, z, dx, dy, dz, yaw, vx, vy), or 7 of them. Scores
    must be >= `score_threshold`. A maximum size of -1 keeps all.

    Returns boxes [K, 9 or 7], scores [K] and the mapping's int32 labels [K], by frame, head,
    column, then score; and int32 counts [B].
    """
    mapping = multihead_label_mapping
    require_levels(cls_preds=cls_preds, multihead_label_mapping=mapping)
    labels = np.array([label for head in mapping for label in head], np.int32)
    if not all(map(len, mapping)) or labels.min() < 0:
        raise SettingsError(
            f'multihead_label_mapping is {mapping}; labels from 0 for each head fit'
        )
    backend, library, (boxes, *heads) = load_operands(box_preds, *cls_preds)
    batch, _, width = require_shape('box_preds', boxes, 'B', 'rows', '9 or 7')
    rows = [
        require_shape(f'cls_preds[{number}]', head, batch, 'rows', len(own))[1]
        for number, (head, own) in enumerate(zip(heads, mapping))
    ]
    if boxes.shape[1] != sum(rows) or width not in (7, 9):
        raise TensorError(
            f'box_preds has shape {list(boxes.shape)}; with heads of {rows} rows, '
            f'[{batch}, {sum(rows)}, 9 or 7] fits'
        )

    rules = rules_of(
        len(labels),
        (float(score_threshold),),
        float(nms_threshold),
        nms_top_k=cap(nms_pre_maxsize),
        keep_top_k=cap(nms_post_maxsize),
        cap_group=Group.CLASS,
        keep_group=Group.CLASS,
    )
    empty = Survivors.none(BoxFormat.CUBOID)
    found = [empty] * batch
    if sum(rows):
        frames = [[boxes[index], *(head[index] for head in heads)] for index in range(batch)]
        found = [*map(by_label, run_batch(backend, _plan, (), frames, rules))]
    put = library.from_host
    return (
        put(np.ascontiguousarray(joined([part.boxes for part in found], empty.boxes)[:, :width])),
        put(joined([part.scores for part in found], empty.scores)),
        put(labels[joined([part.labels for part in found], empty.labels)]),
        put(counts_of(found)),
    )


def _plan(views: Sequence[View]) -> Plan:
    boxes, *heads = views
    velocity = [] if boxes.shape[1] == 9 else [constants([0, 0])]
    segments = []
    row = label = 0
    for head in heads:
        rows, classes = head.shape
        if rows:
            segments.append(Segment(head, (boxes.rows(row, row + rows), *velocity), label))
        row, label = row + rows, label + classes
    return Plan(tuple(segments), label, decoded_box, BoxFormat.CUBOID, logits=True)
