"""The search for a `Fault` in a frame, in compiled code.

It judges by the boxes that left NMS, of which all must be wrong, or most if a small sample of
anchors agrees.
"""

from typing import NamedTuple

import numpy as np

from ..backends.reading import INFINITY, Frame, Record, cell_of, locate, segment_of, value_at
from ..backends.tables import ABSENT, SEGMENT, VIEW
from ..box_format import CUBOID, UPRIGHT_2D
from ..errors import Fault
from ..formulas.scalar import f32
from ..formulas.score import activate, joint_score
from ..jit.intrinsics import address_of, allocating, array_at, call_decoder, called, inlined
from ..plan import Counter

EXPECTED = np.dtype(
    [
        *((name, 'i8') for name in ('decoder', 'box_format', 'box_width', 'num_values')),
        *((name, 'i8') for name in ('is_after_nms', 'judges_centres', 'first_value')),
        ('num_segments', 'i8'),
        # Addresses: of `Columns.slots`, the constants, the segments, and each column's zero bytes.
        *((name, 'i8') for name in ('slots', 'constants', 'segments', 'zero_bytes')),
        *((name, 'f4') for name in ('is_logit', 'x1', 'y1', 'x2', 'y2')),
        *((name, 'f4') for name in ('clip_x1', 'clip_y1', 'clip_x2', 'clip_y2')),
    ],
    align=True,
)

# Boxes under this score are background, which a right model may fill with anything.
LEAST_JUDGED_SCORE = f32(0.05)
_MAX_PROBABILITY = f32(1.05)  # quantisation can put one a little outside 0 to 1
_LEAST_SAMPLE = 8
_UNIT = 2  # a box from 0 to 1 has no value beyond this, in whichever form
_CORNER = 16  # pixels from the origin, which offsets and logarithms of sizes stay within
_LEAST_SIZE = 1e-3
_MOST_SIDES = 8  # how many times the input's longer side a box may be
_LEAST_REACH = f32(100)  # metres that a 3D box may measure, or lie outside the range
_CENTRE_MARGIN = 20  # pixels; a cell of YOLOv5 reaches 16 past the edge
_CENTRES_OUTSIDE = 3
_MOST_COUNTED = 32  # boxes

_BAD_SCORES, _BAD_CLASSES, _BAD_VALUES = map(
    int, (Counter.BAD_SCORES, Counter.BAD_CLASSES, Counter.BAD_VALUES)
)
_OVERFLOWS, _REJECTED = int(Counter.OVERFLOWS), int(Counter.REJECTED)


class Sample(NamedTuple):
    frame: Frame  # whose one tensor is the rows
    pairs: np.ndarray
    rows: np.ndarray


@allocating
def find_fault(
    expected: Record,
    boxes: np.ndarray,
    scores: np.ndarray,
    counters: np.ndarray,
    pairs: np.ndarray,
    rows: np.ndarray,
    may_be_dead: bool,
) -> int:
    """Return a `Fault`, given decoded survivors and the sample's pairs and rows."""
    segments = array_at(expected.segments, expected.num_segments, SEGMENT)
    views = array_at(expected.slots, expected.num_segments * expected.num_values, VIEW)
    addresses = np.array([expected.constants, address_of(rows)])
    frame = Frame(addresses, views, segments, 0, 0, expected.is_logit, f32(0), counters)
    sample = Sample(frame, pairs, rows)
    if not expected.is_after_nms and len(rows):
        if (
            may_be_dead
            and _is_blank(expected, sample)
            and not (len(scores) and scores[0] > sample_score(expected, rows[0]))
        ):
            return Fault.BLANK.value
        for fault in (_segment_fault(expected, sample), _activation_fault(expected, rows)):
            if fault:
                return fault
    if not expected.is_logit and len(scores) and scores[0] > _MAX_PROBABILITY:
        return Fault.NOT_PROBABILITIES.value

    has_lost_boxes = counters[_OVERFLOWS] + counters[_REJECTED] > 0
    judged, are_cornered = 0, False
    are_inverted = _are_mostly_inverted(expected, boxes, scores)
    while judged < len(scores) and scores[judged] >= LEAST_JUDGED_SCORE:
        if _box_fault(expected, boxes[judged]) == Fault.NONE.value:
            if expected.box_format == CUBOID or _farthest(boxes[judged]) > _CORNER:
                return _sampled_box_fault(expected, sample, False, False, are_inverted)
            are_cornered = True
        judged += 1
    if judged and not are_cornered:
        return _box_fault(expected, boxes[0])
    has_lost_boxes &= not judged
    return _sampled_box_fault(expected, sample, has_lost_boxes, are_cornered, are_inverted)


@inlined
def sample_score(expected: Record, row: np.ndarray) -> f32:
    score = activate(row[0], expected.is_logit)
    if expected.first_value > 1:
        return joint_score(activate(row[1], expected.is_logit), score)
    return score


@called
def _is_blank(expected: Record, sample: Sample) -> bool:
    """Tell whether all values are 0, or all are what 8-bit tensors of zero bytes stand for."""
    rows = sample.rows
    zero_bytes = array_at(expected.zero_bytes, (expected.num_segments, rows.shape[1]), f32)
    are_zero = are_zero_bytes = True
    for row in range(len(rows)):
        number = segment_of(sample.frame, sample.pairs[row, 0])
        for column in range(rows.shape[1]):
            are_zero &= rows[row, column] == 0
            are_zero_bytes &= rows[row, column] == zero_bytes[number, column]
        if not (are_zero or are_zero_bytes):
            return False
    return True


@inlined
def _segment_fault(expected: Record, sample: Sample) -> int:
    """Find a level or task that is all NaN, or all zero logits, while the others work."""
    frame, pairs, rows = sample
    first, start = expected.first_value, 0
    while start < len(rows):
        number, stop = segment_of(frame, pairs[start, 0]), start
        bad_scores = bad_gates = bad_boxes = zeros = 0
        while stop < len(rows) and segment_of(frame, pairs[stop, 0]) == number:
            is_bad_box, is_zero = False, True
            for column in range(rows.shape[1]):
                is_bad_box |= column >= first and not abs(rows[stop, column]) < INFINITY
                is_zero &= rows[stop, column] == 0
            bad_scores += _is_bad_score(expected, rows[stop, 0])
            bad_gates += _is_bad_score(expected, rows[stop, first - 1])
            bad_boxes, zeros, stop = bad_boxes + is_bad_box, zeros + is_zero, stop + 1
        segment, count, counters = frame.segments[number], stop - start, frame.counters
        anchors = segment.size0 * segment.size1 * segment.size2
        if count > 3 and (
            (bad_gates == count and counters[_BAD_SCORES] >= anchors)
            or (bad_scores == count and segment.objectness != ABSENT and counters[_BAD_CLASSES])
            or (bad_boxes == count and counters[_BAD_VALUES] > 1)
        ):
            return Fault.NAN_SEGMENT.value
        if count > 3 and zeros == count and expected.is_logit:
            return Fault.DEAD_SEGMENT.value
        start = stop
    return Fault.NONE.value


@inlined
def _is_bad_score(expected: Record, value: f32) -> bool:
    return not (value if expected.is_logit else abs(value)) < INFINITY


@inlined
def _activation_fault(expected: Record, rows: np.ndarray) -> int:
    """Most anchors are background, whose logits are negative, and whose probabilities are not."""
    finite = in_unit = negative = 0
    for row in rows:
        gate = row[expected.first_value - 1]
        finite += abs(gate) < INFINITY
        in_unit += 1 - _MAX_PROBABILITY <= gate <= _MAX_PROBABILITY
        negative += -INFINITY < min(gate, row[0]) < 1 - _MAX_PROBABILITY
        if expected.is_logit and gate < 1 - _MAX_PROBABILITY:
            return Fault.NONE.value
    if finite >= _LEAST_SAMPLE:
        if expected.is_logit and in_unit == finite:
            return Fault.NOT_LOGITS.value
        if not expected.is_logit and 2 * negative > finite:
            return Fault.NOT_PROBABILITIES.value
    return Fault.NONE.value


@inlined
def _centre_and_size(expected: Record, box: np.ndarray) -> tuple[f32, f32, f32, f32]:
    if expected.box_format == UPRIGHT_2D:
        half = f32(0.5)
        return half * (box[0] + box[2]), half * (box[1] + box[3]), box[2] - box[0], box[3] - box[1]
    if expected.box_format == CUBOID:
        return box[0], box[1], min(box[3], box[4], box[5]), max(box[3], box[4], box[5])
    return box[0], box[1], box[2], box[3]


@inlined
def _distances_outside(expected: Record, x: f32, y: f32) -> tuple[f32, f32]:
    return max(expected.x1 - x, x - expected.x2), max(expected.y1 - y, y - expected.y2)


@inlined
def _longer_side(expected: Record) -> f32:
    return max(expected.x2 - expected.x1, expected.y2 - expected.y1)


@inlined
def _farthest(box: np.ndarray) -> f32:
    return max(max(abs(box[0]), abs(box[1])), max(abs(box[2]), abs(box[3])))


@inlined
def _box_fault(expected: Record, box: np.ndarray) -> int:
    x, y, width, height = _centre_and_size(expected, box)
    out_x, out_y = _distances_outside(expected, x, y)
    side = _longer_side(expected)
    if expected.box_format == CUBOID:
        reach = max(side, _LEAST_REACH)
        is_huge, is_outside = height > reach, max(out_x, out_y) > reach
    else:
        # A head that clips leaves a box in the letterbox's padding with no size, on the edge.
        if min(width, height) < _LEAST_SIZE and (
            min(x - expected.clip_x1, y - expected.clip_y1) <= 0
            or min(expected.clip_x2 - x, expected.clip_y2 - y) <= 1
        ):
            return Fault.NONE.value
        if 0 < _farthest(box) <= _UNIT:
            return Fault.UNIT_BOXES.value
        is_huge = max(width, height) > _MOST_SIDES * side
        is_outside = out_x > abs(width) / 2 or out_y > abs(height) / 2
    if is_huge:
        return Fault.HUGE.value
    if min(width, height) < _LEAST_SIZE:
        return Fault.NO_SIZE.value
    return Fault.OUTSIDE.value if is_outside else Fault.NONE.value


@inlined
def _is_inverted(expected: Record, box: np.ndarray) -> bool:
    return expected.box_format == UPRIGHT_2D and min(box[2] - box[0], box[3] - box[1]) < 0


@inlined
def _are_mostly_inverted(expected: Record, boxes: np.ndarray, scores: np.ndarray) -> bool:
    """Read as corners, a centre and a size still make a box if the object is large."""
    judged = inverted = 0
    while judged < min(len(scores), _MOST_COUNTED) and scores[judged] >= LEAST_JUDGED_SCORE:
        judged, inverted = judged + 1, inverted + _is_inverted(expected, boxes[judged])
    return 2 * inverted > judged


@allocating
def _sampled_box_fault(
    expected: Record, sample: Sample, has_lost_boxes: bool, are_cornered: bool, are_inverted: bool
) -> int:
    """Decode the sample, whose boxes a right model keeps near their anchors."""
    if not (expected.judges_centres or has_lost_boxes or are_cornered or are_inverted):
        return Fault.NONE.value
    values, box = np.empty(expected.num_values, f32), np.empty(expected.box_width + 1, f32)
    side = _longer_side(expected)
    decoded = outside = outside_swapped = absurd = cornered = under_one = inverted = 0
    for row in range(len(sample.rows)):
        if _read_values(sample, row, values):
            call_decoder(expected.decoder, address_of(values), len(values), address_of(box))
            x, y, width, height = _centre_and_size(expected, box)
            distance = max(_distances_outside(expected, x, y))
            decoded, outside = decoded + 1, outside + int(distance > _CENTRE_MARGIN)
            outside_swapped += int(max(_distances_outside(expected, y, x)) > _CENTRE_MARGIN)
            absurd += not (distance < side and max(width, height) < _MOST_SIDES * side)
            cornered += int(_farthest(box) <= _CORNER)
            under_one += int(min(width, height) <= 1)
            inverted += _is_inverted(expected, box)
    if are_inverted and 2 * inverted > decoded:
        return Fault.INVERTED.value
    # Logarithms of sizes lie on both sides of 1, unlike the plain background of a test's frame.
    if are_cornered and 0 < under_one < decoded == cornered and decoded >= _LEAST_SAMPLE:
        return Fault.UNDECODED.value
    if has_lost_boxes and 2 * absurd > decoded:
        return Fault.HUGE.value
    # A barely trained model puts a few outside, but more would lie outside the swapped input.
    is_excused = outside < outside_swapped and 2 * outside < decoded
    is_swapped = expected.judges_centres and outside >= _CENTRES_OUTSIDE and not is_excused
    return Fault.OUTSIDE.value if is_swapped else Fault.NONE.value


@inlined
def _read_values(sample: Sample, row: int, values: np.ndarray) -> bool:
    """Fill in the decoder's arguments for a row; tell whether they are finite."""
    frame, anchor = sample.frame, sample.pairs[row, 0]
    number = segment_of(frame, anchor)
    cell = cell_of(frame.segments[number], anchor - frame.segments[number].first_anchor)
    for position in range(len(values)):
        slot = frame.views[number * len(values) + position]
        values[position] = value_at(slot, locate(frame, slot, (0, 0, row) if slot.tensor else cell))
        if not abs(values[position]) < INFINITY:
            return False
    return True
