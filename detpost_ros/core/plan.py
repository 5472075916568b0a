"""What a head tells a back end: a `Plan` for each tensor layout, and live `Rules`.

Every back end does exactly this with them.

Select
    Anchors are numbered through the segments in turn, row-major in each grid. A stored score
    that is NaN or +inf is counted and skipped. Each (anchor, label) pair that `Labelling` allows
    and whose score is at least its threshold is a candidate. Candidates are ordered by
    descending score, then anchor, then label, and the first `nms_top_k` of each `cap_group` stay.
Decode
    The plan's formula turns a candidate's values into a box. The candidate is dropped if a value
    is not finite or the box reaches `max_value`, if the formula's trust in it is NO or under its
    label's `trust_thresholds`, or if its score is under the threshold for its distance.
Suppress
    In order, a candidate is dropped when its IoU with an earlier survivor of its `nms_group` is
    above its own label's threshold, decayed by `nms_eta` once for each of those survivors, or
    when their centres are nearer than `nms_distance`. The first `keep_top_k` survivors of each
    `keep_group` are the result, still in order.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import NamedTuple, get_args, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from .box_format import BoxFormat
from .errors import SettingsError
from .formulas.scalar import Run
from .views import Shape, View, constants

NO_CAP = 2**31 - 1

Decoder = Callable[..., tuple[np.float32, ...]]


class Arity(NamedTuple):
    runs: int  # a decoder's first arguments
    scalars: int  # its others
    box_width: int

    def takes(self, values: int) -> bool:
        spare = values - self.scalars
        return spare > 0 and spare % self.runs == 0 if self.runs else spare == 0


@cache
def arity(decoder: Decoder) -> Arity:
    hints = get_type_hints(decoder)
    are_runs = [hints.get(name) == Run for name in inspect.signature(decoder).parameters]
    runs, scalars = are_runs.count(True), are_runs.count(False)
    if any(are_runs[runs:]):
        raise SettingsError(f'{decoder.__name__} must take its runs before its other arguments')
    with np.errstate(all='ignore'):
        gives = len(decoder(*np.ones((runs, 2), np.float32), *np.ones(scalars, np.float32)))
    if gives != len(get_args(hints.get('return'))):
        raise SettingsError(f'{decoder.__name__} returns {gives} values, unlike its annotation')
    return Arity(runs, scalars, gives - 1)


class Labelling(IntEnum):
    """Which labels an anchor may be a candidate for."""

    BEST = 0  # its first class with the highest stored value
    EVERY = 1
    # Anchors whose best score reaches their segment's lowest threshold meet the cap by that score;
    # those that stay then stand for every class. Not for segments with objectness or labels.
    EVERY_OF_BEST_ANCHORS = 2


class Group(IntEnum):
    FRAME = 0
    SEGMENT = 1
    CLASS = 2
    NUMBERED = 3  # by `Rules.class_groups`; for NMS only


@dataclass(frozen=True, eq=False)
class Segment:
    """A grid of anchors with up to three axes: a pyramid level, a task, or a whole tensor.

    Every view ends in an axis of channels; its other axes broadcast over the grid of `scores`.
    """

    scores: View  # one channel a class
    values: tuple[View, ...]  # their channels, in order, are the decoder's arguments
    first_label: int = 0
    objectness: View | None = None  # a factor of every class score
    labels: View | None = None  # each anchor's class, where `scores` has a single channel
    count: View | None = None  # one number: how many leading anchors are valid

    @classmethod
    def empty(cls, values: int) -> Segment:
        """Stand for a table without rows, whose decoder takes so many values."""
        return cls(constants([[0]]), (constants([0] * values),), count=constants([0]))

    @property
    def grid(self) -> Shape:
        return (1, 1, 1, *self.scores.shape[:-1])[-3:]

    @property
    def anchors(self) -> int:
        return math.prod(self.grid)


class Bounds(NamedTuple):
    """Where a right model's boxes lie, each as (x1, y1, x2, y2)."""

    extent: tuple[float, ...]  # the network's input, or the ground that it covers
    clip: tuple[float, ...] | None = None  # what the formula clips them to


@dataclass(frozen=True, eq=False)
class Plan:
    segments: tuple[Segment, ...]
    num_labels: int
    decoder: Decoder  # a formula that returns a box's values, then its trust, from NO to YES
    box_format: BoxFormat
    logits: bool = False  # scores and objectness still need their sigmoid
    pixel_offset: float = 0.0
    ties_by_label: bool = False  # after `nms_top_k`, order equal scores by label, then anchor
    is_final: bool = False  # the rows have been through the model's own NMS, or need none
    is_after_nms: bool = False  # and so padded: a clear road may be all 0
    bounds: Bounds | None = None  # filled in for a head; an operator takes any values

    @property
    def max_value(self) -> float:
        """What no value of a box may reach, but z, of which the extent says nothing."""
        if self.bounds is None:
            return math.inf
        x1, y1, x2, y2 = self.bounds.extent
        return 100 * max(x2 - x1, y2 - y1) + max(map(abs, self.bounds.extent))

    @property
    def counts_minus_infinity(self) -> bool:
        """As a logit it masks an anchor, but as a probability it is a fault."""
        return self.bounds is not None and not self.logits


@dataclass(frozen=True, eq=False)
class Rules:
    """Arguments of the kernels: changing them compiles nothing. Arrays are contiguous float32."""

    # [1 or segments, labels]. All score thresholds are inclusive: see `lowest_passing`.
    score_thresholds: np.ndarray
    nms_thresholds: np.ndarray  # [labels], not negative
    labelling: Labelling = Labelling.EVERY
    objectness_threshold: float = 0.0  # inclusive, after the sigmoid
    nms_eta: float = 1.0
    nms_distance: float = 0.0  # for rotated boxes only
    nms_top_k: int = NO_CAP  # caps are at least 1
    keep_top_k: int = NO_CAP
    cap_group: Group = Group.FRAME
    nms_group: Group = Group.CLASS
    keep_group: Group = Group.FRAME
    # int32 [labels], from 0 and without gaps.
    class_groups: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    confident_score: float = 0.5  # a cap that cuts such scores is too tight
    # A box's bin is the number of edges at or below `ground_distance`; no edges, no test.
    distance_edges: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    distance_thresholds: np.ndarray = field(  # [edges + 1, labels]
        default_factory=lambda: np.empty((0, 0), np.float32)
    )
    trust_thresholds: np.ndarray = field(  # [labels], inclusive; or none
        default_factory=lambda: np.empty(0, np.float32)
    )


class Counter(IntEnum):
    """Positions in `Survivors.counters`.

    A back end need not look at what cannot reach the result, so each count is a lower bound.
    """

    BAD_SCORES = 0  # not finite; exact over objectness, or over scores where there is none
    BAD_CLASSES = 1  # class scores that are not finite, behind an objectness that passes
    BAD_VALUES = 2  # candidates with a decoder argument or a label that is not finite
    OVERFLOWS = 3  # candidates whose finite arguments gave a box beyond the plan's `max_value`
    BAD_LABELS = 4  # passing anchors whose `labels` is no class, and a `count` out of range
    BAD_PAIRS = 5  # listed candidates that are not the plan's
    REJECTED = 6  # by the formula
    CUT = 7  # candidates lost to either cap
    CUT_BEFORE_NMS = 8  # of those, the ones from `confident_score` up, by cap
    CUT_AFTER_NMS = 9


CAPS = {'nms_top_k': Counter.CUT_BEFORE_NMS, 'keep_top_k': Counter.CUT_AFTER_NMS}


class Survivors(NamedTuple):
    """A back end's result, best first, in contiguous host arrays that the caller owns."""

    boxes: np.ndarray  # float32 [K, the decoder's box width]
    scores: np.ndarray  # float32 [K]
    labels: np.ndarray  # int32 [K]
    anchors: np.ndarray  # int32 [K]
    counters: np.ndarray  # int64 [len(Counter)]
    sample: np.ndarray  # float32 [S, columns]: the rows of `rows.sample_of`

    @classmethod
    def none(cls, box_format: BoxFormat) -> Survivors:
        boxes = np.empty((0, box_format.decoded_width), np.float32)
        indices, counters = np.empty(0, np.int32), np.zeros(len(Counter), np.int64)
        return cls(boxes, np.empty(0, np.float32), indices, indices, counters, boxes)


class Listing(NamedTuple):
    """What a back end's first stage leaves: the sample, then candidates by anchor and label."""

    pairs: np.ndarray  # int32 [N, 2]: anchor, label
    rows: np.ndarray  # float32 [N, columns]: see `rows`
    counters: np.ndarray


def build_listing_rules(label_count: int, min_score: float | np.float32) -> Rules:
    """Return the rules that select every anchor and class with a score of `min_score` or more."""
    return Rules(np.full((1, label_count), min_score, np.float32), np.ones(label_count, np.float32))


def lowest_passing(thresholds: ArrayLike, *, inclusive: bool) -> np.ndarray:
    """Return the lowest float32 scores that pass `>= thresholds`, or `> thresholds`."""
    lowest = np.array(thresholds, np.float32)
    if inclusive:
        return lowest
    # GPUs flush subnormal numbers to zero, so the step above 0 is to the first normal one.
    above = np.nextafter(lowest, np.float32(np.inf))
    return np.where(lowest == 0, np.finfo(np.float32).tiny, above)
