"""A plan and its `Rules` as one record, since each argument of a compiled call costs time."""

from typing import Any

import numpy as np

from detpost_ros.core.jit.intrinsics import allocating, array_at, inlined
from detpost_ros.core.jit.objects import addresses_of
from detpost_ros.core.plan import Counter, Group, Labelling, Plan, Rules

from ..reading import Frame, Record
from ..tables import SEGMENT, VIEW, Tables

TABLES = ('views', 'segments', 'slots', 'loops', 'columns', 'sample')
RULE_TABLES = (
    'score_thresholds',
    'nms_thresholds',
    'distance_edges',
    'distance_thresholds',
    'class_groups',
    'trust_thresholds',
)
_COUNTERS = len(Counter)
_PLACE = [('address', 'i8'), ('rows', 'i8')]

OPTIONS = np.dtype(
    [
        *((name, 'i8') for name in ('labelling', 'nms_top_k', 'keep_top_k', 'is_listed')),
        *((name, 'i8') for name in ('cap_group', 'nms_group', 'keep_group', 'ties_by_label')),
        *((name, 'i8') for name in ('num_anchors', 'num_labels', 'max_candidates', 'most_per_hit')),
        *(
            (name, 'i8')
            for name in ('decoder', 'num_values', 'box_format', 'box_width', 'num_columns')
        ),
        *(
            (name, 'f4')
            for name in ('counts_minus_infinity', 'max_value', 'confident_score', 'nms_distance')
        ),
        *((name, 'f4') for name in ('objectness_threshold', 'nms_eta', 'is_logit', 'pixel_offset')),
        *((name, _PLACE) for name in TABLES + RULE_TABLES),
    ],
    align=True,
)


def place_of(table: np.ndarray) -> tuple[int, int]:
    """Return where compiled code finds a contiguous table, which the caller must keep alive."""
    if not table.flags.c_contiguous or not (table.dtype.names or table.dtype.itemsize == 4):
        raise TypeError('a table must be contiguous, and of records or 32-bit values')
    return table.ctypes.data, len(table)


def options_of(plan: Plan, tables: Tables, rules: Rules, fixed: dict[str, Any]) -> np.ndarray:
    """Make the record; `fixed` has the fields that no rule changes."""
    takes_every = rules.labelling == Labelling.EVERY
    has_objectness = any(segment.objectness for segment in plan.segments)
    # A cap that no class can reach needs no buffer for each.
    is_idle = rules.cap_group == Group.CLASS and rules.nms_top_k >= tables.num_anchors
    candidates = sum(
        segment.anchors * (segment.scores.shape[-1] if takes_every else 1)
        for segment in plan.segments
    )
    values = {
        **vars(rules),
        **{name: place_of(getattr(rules, name)) for name in RULE_TABLES},
        **fixed,
        'nms_top_k': candidates if is_idle else rules.nms_top_k,
        'cap_group': Group.FRAME if is_idle else rules.cap_group,
        'box_format': plan.box_format,
        'ties_by_label': plan.ties_by_label,
        'num_anchors': tables.num_anchors,
        'num_labels': plan.num_labels,
        'max_candidates': candidates,
        # A hit on an objectness can give a candidate for each class.
        'most_per_hit': plan.num_labels if takes_every and has_objectness else 1,
        'num_values': tables.num_values,
        'box_width': tables.box_width,
        'is_logit': plan.logits,
        'counts_minus_infinity': plan.counts_minus_infinity,
        'max_value': plan.max_value,
        'pixel_offset': plan.pixel_offset,
    }
    return np.array([tuple(values[name] for name in OPTIONS.names or ())], OPTIONS)


@allocating
def open_frame(arrays: int, options: Record) -> Frame:
    return Frame(
        addresses_of(arrays),
        array_at(options.views.address, options.views.rows, VIEW),
        array_at(options.segments.address, options.segments.rows, SEGMENT),
        options.num_anchors,
        options.num_labels,
        options.is_logit,
        options.counts_minus_infinity,
        np.zeros(_COUNTERS, np.int64),
    )


@inlined
def group_of(grouping: int, segment: int, label: int) -> int:
    if grouping == Group.FRAME.value:
        return 0
    return segment if grouping == Group.SEGMENT.value else label


@inlined
def group_count(grouping: int, segments: int, labels: int) -> int:
    return group_of(grouping, segments - 1, labels - 1) + 1
