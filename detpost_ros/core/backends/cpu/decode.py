"""The second stage: a candidate's values, through the plan's formula, to a box."""

import numpy as np

from detpost_ros.core.box_format import CUBOID
from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.formulas.score import ground_distance
from detpost_ros.core.jit.intrinsics import (
    address_of,
    call_decoder,
    called,
    inlined,
    load_float32,
    unsigned,
)
from detpost_ros.core.plan import Counter

from ..reading import FLOAT32, INFINITY, Frame, Record, value_at
from .batches import Batch

BAD_VALUES, OVERFLOWS = int(Counter.BAD_VALUES), int(Counter.OVERFLOWS)
REJECTED = int(Counter.REJECTED)


@called
def decode(frame: Frame, options: Record, batch: Batch, size: int) -> int:
    """Decode a batch, and move those that stay to its front; return how many."""
    stayed = 0
    for row in range(size):
        candidate, box = batch.candidates[row], batch.boxes[unsigned(stayed)]
        slots = batch.slots[unsigned(candidate.segment)]
        if not _decode_one(frame, options, slots, batch.addresses[row], batch.values, box):
            continue
        trusts = options.trust_thresholds
        if trusts.rows and box[len(box) - 1] < load_float32(trusts.address + 4 * candidate.label):
            continue
        if options.distance_edges.rows and candidate.score < _threshold_at(
            options, ground_distance(box[0], box[1]), candidate.label
        ):
            continue
        batch.candidates[unsigned(stayed)] = candidate
        stayed += 1
    return stayed


@inlined
def _decode_one(
    frame: Frame, options: Record, slots: np.ndarray, addresses: np.ndarray, values: np.ndarray,
    box: np.ndarray,
) -> bool:  # fmt: skip
    """Fill `values` from their addresses and `box` from them; tell whether to keep it."""
    are_finite = True
    for position in range(len(slots)):
        slot, address = slots[position], addresses[position]
        value = load_float32(address) if slot.kind == FLOAT32 else value_at(slot, address)
        values[position] = value
        are_finite &= bool(abs(value) < INFINITY)
    if not are_finite:
        frame.counters[BAD_VALUES] += 1
        return False
    call_decoder(options.decoder, address_of(values), len(values), address_of(box))
    for position in range(len(box)):
        is_z = position == 2 and options.box_format == CUBOID
        if not abs(box[position]) < (INFINITY if is_z else options.max_value):
            frame.counters[OVERFLOWS] += 1
            return False
    frame.counters[REJECTED] += box[len(box) - 1] == 0
    return box[len(box) - 1] != 0


@inlined
def _threshold_at(options: Record, distance: f32, label: int) -> f32:
    edges, passed = options.distance_edges, 0
    while passed < edges.rows and load_float32(edges.address + 4 * passed) <= distance:
        passed += 1
    position = passed * options.num_labels + label
    return load_float32(options.distance_thresholds.address + 4 * position)
