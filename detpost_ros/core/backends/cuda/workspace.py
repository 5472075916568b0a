"""The launches of one image and the device memory between them, for one set of caps and groups."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from detpost_ros.core.plan import Group, Labelling, Plan, Rules, Segment

from .device import Buffer, Gpu
from .memory import upload_array
from .records import LARGE_BLOCK, MAX_WINDOW_SIZE, NMS_TILE, STRUCTS, THREADS
from .source import build_common_program, build_decoder_program

# A list that can be longer than this is first truncated by several blocks. Below it, the worst
# frame on one block does not justify another launch in every frame.
LONG_LIST = 2**19
WINDOW_SIZE = MAX_WINDOW_SIZE
_LISTING_BLOCKS = 32  # a word for each thread, at the 700 candidates of a KITTI frame
_BLOCKS_PER_MULTIPROCESSOR = 3  # of the kernels whose blocks loop over their work

# In launch order. A frame with more candidates than a window repeats the window's kernels.
_SELECTION_KERNELS = ('select_candidates', 'truncate_slices', 'truncate_lists', 'list_pairs')
_WINDOW_KERNELS = ('decode_window', 'find_overlaps', 'suppress_window')
_LARGE_BLOCK_KERNELS = ('truncate_slices', 'truncate_lists', 'suppress_window')
FIRST_WINDOW_STAGE = len(_SELECTION_KERNELS)


class Caps(NamedTuple):
    """The rules that a workspace depends on. Thresholds are not among them."""

    labelling: Labelling
    nms_top_k: int
    keep_top_k: int
    cap_group: Group
    keep_group: Group

    @classmethod
    def from_rules(cls, rules: Rules) -> Caps:
        return cls(*(getattr(rules, name) for name in cls._fields))


class Launch(NamedTuple):
    stage: int  # launches run in ascending order of this
    blocks: int
    threads: int
    kernel: int


class Workspace:
    """Memory for all stages or, with `lists_pairs`, for listing the candidates.

    Every list has capacity for the most that the plan can produce, so no frame can overflow one.
    `job_fields` are for the struct `Job`, and `max_rows` bounds the size of a result.
    """

    def __init__(
        self, gpu: Gpu, plan: Plan, caps: Caps, tile_count: int, lists_pairs: bool
    ) -> None:
        self._gpu, self._plan, self._caps = gpu, plan, caps
        self._buffers: list[Buffer] = []
        self.launches: list[Launch] = []

        # `State` is followed by the counts of up to three sets of lists and two sets of groups.
        self._group_count = max(len(plan.segments), plan.num_labels)
        self.state_size = STRUCTS['State'].itemsize + 5 * 4 * self._group_count
        self.state_address = self._allocate(self.state_size)
        self._next_counts = self.state_address + STRUCTS['State'].itemsize
        gpu.zero_memory(self.state_address, self.state_size, gpu.get_current_stream())
        self.job_fields: dict[str, Any] = {
            'state': self.state_address,
            'state_words': self.state_size // 4,
        }

        self._add_launch('select_candidates', tile_count)
        candidate_capacity = self._add_selection()
        if lists_pairs:
            self._add_launch('list_pairs', _LISTING_BLOCKS)
            self.max_rows = candidate_capacity
        else:
            self._add_nms(candidate_capacity)
            group_count = len(_count_pairs_by_group(plan, caps.keep_group, True))
            self.max_rows = min(candidate_capacity, group_count * caps.keep_top_k)

    def _add_selection(self) -> int:
        """Add the lists up to `Job.candidates`, and return the capacity of that one."""
        plan, caps, top_k = self._plan, self._caps, self._caps.nms_top_k
        is_multi_label = caps.labelling == Labelling.EVERY
        expands = caps.labelling == Labelling.EVERY_OF_BEST_ANCHORS
        capacities = _count_pairs_by_group(plan, caps.cap_group, is_multi_label)
        pair_count = int(_count_pairs_by_group(plan, Group.FRAME, is_multi_label or expands)[0])
        labels_per_anchor = max(part.scores.shape[-1] for part in plan.segments) if expands else 1
        capacity = min(pair_count, int(np.minimum(capacities, top_k).sum()) * labels_per_anchor)
        candidates = self._allocate_lists(np.array([capacity]), Group.FRAME, plan.ties_by_label)
        self.job_fields['candidates'] = self.job_fields['selected'] = candidates
        if not expands and capacities.max() <= top_k:
            return capacity

        source = self._allocate_lists(capacities, caps.cap_group)
        self.job_fields['selected'] = source
        # With this many slices, a block has as much work in both passes.
        slice_count = math.isqrt(int(capacities.max()) // top_k)
        if capacities.max() > LONG_LIST and slice_count > 1:
            target = self._allocate_lists(
                np.minimum(capacities, slice_count * top_k), caps.cap_group
            )
            blocks = slice_count * len(capacities)
            self.job_fields['slice_top_k'] = source, target, blocks, slice_count, False
            self._add_launch('truncate_slices', blocks)
            source = target
        blocks = len(capacities)
        self.job_fields['list_top_k'] = source, candidates, blocks, 1, expands
        self._add_launch('truncate_lists', blocks)
        return capacity

    def _add_nms(self, candidate_capacity: int) -> None:
        window_size = max(min(candidate_capacity, WINDOW_SIZE), 1)
        row_tiles = -(-window_size // NMS_TILE)
        tile_count = row_tiles * (row_tiles + 1) // 2
        later_capacity = candidate_capacity if candidate_capacity > window_size else 0
        survivor_capacity = later_capacity
        if (
            self._caps.keep_group == Group.FRAME
        ):  # NMS then ends with the chunk that exceeds the cap
            survivor_capacity = min(later_capacity, self._caps.keep_top_k + LARGE_BLOCK)
        shape_size = STRUCTS['Shape'].itemsize
        self.job_fields |= {
            'window_size': window_size,
            'sorted_keys': self._allocate(8 * later_capacity),
            'shapes': self._allocate(shape_size * window_size),
            'rows': self._allocate(4 * (self._plan.box_format.decoded_width + 3) * window_size),
            'max_ious': self._allocate(4 * window_size),
            'overlaps': self._allocate(8 * NMS_TILE * tile_count),
            'survivors': self._allocate(shape_size * survivor_capacity),
            'nms_group_counts': self._allocate_counts(self._group_count),
            'keep_group_counts': self._allocate_counts(self._group_count),
        }
        max_blocks = _BLOCKS_PER_MULTIPROCESSOR * self._gpu.count_multiprocessors()
        decode_blocks = min(-(-max(candidate_capacity, 1) // THREADS), max_blocks)
        self._add_launch('decode_window', decode_blocks + 1)  # one more writes the sample
        self._add_launch('find_overlaps', min(tile_count, max_blocks))
        self._add_launch('suppress_window', 1)

    def _allocate_lists(
        self, capacities: np.ndarray, group: Group, by_label: bool = False
    ) -> tuple:
        """Return the fields of the struct `Lists`, for lists of so many keys each."""
        starts = upload_array(self._gpu, (capacities.cumsum() - capacities).astype(np.uint32))
        self._buffers.append(starts)
        keys = self._allocate(8 * int(capacities.sum()))
        counts = self._allocate_counts(len(capacities))
        return keys, counts, starts.address, group, by_label

    def _allocate_counts(self, count: int) -> int:
        self._next_counts += 4 * count
        return self._next_counts - 4 * count

    def _allocate(self, size: int) -> int:
        self._buffers.append(self._gpu.allocate_buffer(size))
        return self._buffers[-1].address

    def _add_launch(self, name: str, blocks: int) -> None:
        if name in _WINDOW_KERNELS:
            program = build_decoder_program(self._plan.decoder, self._plan.box_format)
        else:
            program = build_common_program()
        stage = (*_SELECTION_KERNELS, *_WINDOW_KERNELS).index(name)
        threads = LARGE_BLOCK if name in _LARGE_BLOCK_KERNELS else THREADS
        self.launches.append(Launch(stage, blocks, threads, self._gpu.load_kernel(program, name)))


def _count_pairs_by_group(plan: Plan, group: Group, is_multi_label: bool) -> np.ndarray:
    """Return the most candidates that each group can have."""
    if group == Group.CLASS:
        return np.sum([_count_anchors_by_label(plan, segment) for segment in plan.segments], axis=0)
    pairs = np.array(
        [
            segment.anchors * (segment.scores.shape[-1] if is_multi_label else 1)
            for segment in plan.segments
        ]
    )
    return pairs if group == Group.SEGMENT else pairs.sum(keepdims=True)


def _count_anchors_by_label(plan: Plan, segment: Segment) -> np.ndarray:
    anchors = np.zeros(plan.num_labels, np.int64)
    first, labels = segment.first_label, segment.labels
    if labels is None:
        anchors[first : first + segment.scores.shape[-1]] = segment.anchors
    elif isinstance(labels.source, int):
        anchors[first:] = segment.anchors
    else:
        values, counts = np.unique(labels.over([]), return_counts=True)
        is_class = np.isin(values, np.arange(plan.num_labels - first))
        repeats = segment.anchors // labels.size
        anchors[first + values[is_class].astype(int)] = counts[is_class] * repeats
    return anchors
