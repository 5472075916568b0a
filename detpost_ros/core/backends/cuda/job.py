"""The state of one image on the GPU: its rules, working memory and results."""

from __future__ import annotations

import numpy as np

from detpost_ros.core.formulas.scalar import f32
from detpost_ros.core.formulas.score import LOWEST, value_floor
from detpost_ros.core.jit.compiler import jit, with_integers
from detpost_ros.core.jit.intrinsics import array_at
from detpost_ros.core.jit.objects import returned
from detpost_ros.core.plan import Counter, Listing, Plan, Rules, Survivors

from .device import Gpu
from .memory import upload_array, upload_tables
from .records import STRUCTS, Argument, build_record
from .workspace import Caps, Launch, Workspace

# Without a cap there could be a row for every score, so more rows are allocated only on demand.
INITIAL_ROW_CAPACITY = 2**14
# The words of the struct `Report`.
ROW_COUNT, PENDING_COUNT, _FIRST_COUNTER = range(3)
_COUNTER_COUNT = len(Counter)
_REPORT_SIZE = STRUCTS['Report'].itemsize


class Job:
    """One thread uses a job at a time. Construct and change it inside `with gpu:`.

    `plan_fields` are the plan's part of the struct `Job`, whose copy on the GPU is at `address`.
    `sample` is int32 [S, 2], as from `rows.sample_of`.
    """

    address: int
    launches: list[Launch]
    report: memoryview
    row_capacity: int
    workspace: Workspace

    def __init__(
        self, gpu: Gpu, plan: Plan, plan_fields: dict, sample: np.ndarray, lists_pairs: bool
    ) -> None:
        self._gpu, self._plan, self._sample, self.lists_pairs = gpu, plan, sample, lists_pairs
        self._fields = dict(plan_fields)
        self._caps: Caps | None = None
        self.rules: Rules | None = None
        self._column_count, self._box_width = (
            self._fields['num_columns'],
            plan.box_format.decoded_width,
        )
        self._row_width = self._column_count + 2 if lists_pairs else self._box_width + 3
        self._copy_survivors = with_integers(_copy_survivors)
        # The kernels' argument, for a batch that starts with this job.
        tensor_count = self._fields.pop('tensor_count')
        self.argument = Argument('Batch', tensor_count=tensor_count, max_elements=2**32 - 1)
        self.addresses = self.argument.view_field('addresses')
        self.window = self.argument.view_field('window')
        self.max_elements = self.argument.view_field('max_elements')
        self.indices = self.argument.view_field('indices')

    def set_rules(self, rules: Rules) -> None:
        """Upload `rules`. Only new caps or groups allocate working memory."""
        plan, caps = self._plan, Caps.from_rules(rules)
        if caps != self._caps:
            tile_count = self._fields['tile_count']
            self.workspace = Workspace(self._gpu, plan, caps, tile_count, self.lists_pairs)
            self.launches, self._caps = self.workspace.launches, caps
            self._allocate_results(min(self.workspace.max_rows, INITIAL_ROW_CAPACITY))
        thresholds = np.broadcast_to(rules.score_thresholds, (len(plan.segments), plan.num_labels))
        tables = {
            'lower_bounds': _compute_lower_bounds(plan, thresholds.min(axis=1), rules),
            'score_thresholds': thresholds,
            'nms_thresholds': rules.nms_thresholds,
            'class_groups': rules.class_groups,
            'distance_edges': rules.distance_edges,
            'distance_thresholds': rules.distance_thresholds,
            'trust_thresholds': rules.trust_thresholds,
        }
        self._rule_tables, addresses = upload_tables(self._gpu, tables)
        self._fields |= addresses | {
            'num_trusts': len(rules.trust_thresholds),
            'num_edges': len(rules.distance_edges),
            'labelling': rules.labelling,
            'nms_group': rules.nms_group,
            'keep_group': rules.keep_group,
            'nms_top_k': rules.nms_top_k,
            'keep_top_k': rules.keep_top_k,
            'confident_score': rules.confident_score,
            'objectness_threshold': rules.objectness_threshold,
            'nms_eta': rules.nms_eta,
            'nms_distance': rules.nms_distance,
        }
        self._upload_record()
        self.rules = rules

    def grow_results(self) -> None:
        """Allocate capacity for twice the rows of the last frame, which did not fit."""
        self._allocate_results(min(2 * self.report[ROW_COUNT], self.workspace.max_rows))
        self._upload_record()

    def read_survivors(self) -> Survivors:
        """Return a copy of the last frame's result."""
        return tuple.__new__(Survivors, self._copy_survivors(*self._result_layout))

    def read_listing(self) -> Listing:
        """Return a copy of the last frame's candidates, for a job that `lists_pairs`."""
        rows = self._rows[: self.report[ROW_COUNT]]
        rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        return Listing(
            np.concatenate([self._sample, rows[:, :2]]),
            np.concatenate([self._sample_rows, rows.view(np.float32)[:, 2:]]),
            np.array(self.report[_FIRST_COUNTER:], np.int64),
        )

    def _allocate_results(self, row_capacity: int) -> None:
        sample_shape = len(self._sample), self._column_count
        rows_offset = _REPORT_SIZE + 4 * sample_shape[0] * sample_shape[1]
        memory = self._gpu.allocate_pinned(rows_offset + 4 * row_capacity * self._row_width)
        self.report, self.row_capacity = memory[:_REPORT_SIZE].view(np.uint32).data, row_capacity
        self._sample_rows = memory[_REPORT_SIZE:rows_offset].view(np.float32).reshape(sample_shape)
        self._rows = memory[rows_offset:].view(np.int32).reshape(row_capacity, self._row_width)
        address = memory.ctypes.data
        addresses = address, address + _REPORT_SIZE, address + rows_offset
        self._fields |= dict(zip(('report', 'sample_rows', 'results'), addresses))
        self._fields['row_capacity'] = row_capacity
        self._result_layout = (*addresses, *sample_shape, self._box_width)

    def _upload_record(self) -> None:
        record = build_record('Job', **self._fields, **self.workspace.job_fields)
        self._record = upload_array(self._gpu, record)
        self.address = self._record.address
        # The frames may come on another stream.
        self._gpu.synchronize_stream(self._gpu.get_current_stream())


def _compute_lower_bounds(plan: Plan, min_scores: np.ndarray, rules: Rules) -> np.ndarray:
    """Return a `LowerBounds` struct for each segment, given its lowest score threshold."""
    is_logit, records = f32(plan.logits), []
    for segment, min_score in zip(plan.segments, min_scores):
        gate = max(min_score, f32(rules.objectness_threshold)) if segment.objectness else min_score
        classes = value_floor(min_score, is_logit) if min_score > 0 else LOWEST
        records.append((min_score, value_floor(gate, is_logit), classes))
    return np.array(records, STRUCTS['LowerBounds'])


@jit
def _copy_survivors(
    report_address: int,
    sample_address: int,
    rows_address: int,
    sample_size: int,
    column_count: int,
    box_width: int,
) -> tuple[np.ndarray, ...]:
    """Return the fields of `Survivors`. Six NumPy copies would take several times as long."""
    report = array_at(report_address, _FIRST_COUNTER + _COUNTER_COUNT, np.uint32)
    shape = int(np.int64(report[ROW_COUNT])), box_width + 3
    floats, integers = array_at(rows_address, shape, f32), array_at(rows_address, shape, np.int32)
    return (
        returned(floats[:, :box_width].copy()),
        returned(floats[:, box_width].copy()),
        returned(integers[:, box_width + 1].copy()),
        returned(integers[:, box_width + 2].copy()),
        returned(report[_FIRST_COUNTER:].astype(np.int64)),
        returned(array_at(sample_address, (sample_size, column_count), f32)),
    )
