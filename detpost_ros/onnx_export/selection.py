"""A plan's first stage in standard operators, with fixed shapes.

The first axis of every tensor is the batch, and comments leave it out. Indices avoid `Mod`, and
reductions take floats, as TensorRT 8 needs.
"""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from detpost_ros.core.backends.rows import Columns, sample_of
from detpost_ros.core.backends.tables import ABSENT, tabulate
from detpost_ros.core.candidates import NOTHING_LOST, VERSION, Header
from detpost_ros.core.plan import Plan
from detpost_ros.core.views import Kind
from detpost_ros.onnx_export.graph import Graph

FLOAT, INT32, INT64 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64
# A runtime's sigmoid is not ours to the bit. A few candidates too many change no result.
_MARGIN = 0.99
_STRIDES = ('stride0', 'stride1', 'stride2')

Record = Any  # a row of the plan's tables


class Array(NamedTuple):
    name: str
    kind: int
    shape: tuple[int, ...]


class _Part(NamedTuple):
    """What one segment gives: its sample, and its best pairs."""

    sample_rows: str | None
    size: int
    scores: str
    pairs: str
    rows: str


class Selection:
    """Adds the nodes that turn float32 `tensors`, flat for each frame, into candidates."""

    def __init__(self, graph: Graph, plan: Plan, tensors: Sequence[Array], floor: float) -> None:
        self._graph, self._plan, self._tensors, self._floor = graph, plan, tensors, floor
        self._tables = tabulate(plan)
        self._columns = Columns(self._tables).views(self._tables)
        # Each holds tensors of one number.
        self._lost: list[str] = []
        self._counts: dict[str, list[str]] = {name: [] for name in Header._fields}
        self._batch = graph.size(tensors[0].name, 0)

    def arrays(self, count: int, model: np.ndarray) -> list[Array]:
        """Return the five arrays of the best `count` candidates."""
        graph = self._graph
        parts = [self._part(number, count) for number in range(len(self._plan.segments))]
        count = min(count, sum(part.size for part in parts))
        scores, places = self._best(self._joined([part.scores for part in parts]), count)

        def chosen(tensors: list[str], width: int) -> str:
            columns = graph.Add(graph.Unsqueeze(places, axes=[2]), [0] * width)
            return graph.GatherElements(self._joined(tensors), columns, axis=1)

        width, sample = self._columns.shape[1], sample_of(self._plan)
        rows = chosen([part.rows for part in parts], width)
        pairs = chosen([part.pairs for part in parts], 2)
        if len(sample):
            sample_rows = self._joined([part.sample_rows for part in parts if part.sample_rows])
            rows, pairs = (
                self._joined([sample_rows, rows]),
                self._joined([self._repeated(sample), pairs]),
            )
            self._count('is_dead', self._is_dead(sample_rows, scores))

        self._count('pairs', self._reaches_floor(scores))
        header = [self._total(name, len(sample)) for name in Header._fields]
        lost = graph.Max(*self._lost)
        lost = graph.Where(self._reaches_floor(lost), lost, NOTHING_LOST)
        return [
            Array(graph.Cast(self._joined(header), to=INT32), INT32, (len(header),)),
            Array(graph.Cast(self._repeated(model), to=INT32), INT32, model.shape),
            Array(self._joined([self._repeated([self._floor]), lost]), FLOAT, (2,)),
            Array(graph.Cast(pairs, to=INT32), INT32, (len(sample) + count, 2)),
            Array(rows, FLOAT, (len(sample) + count, width)),
        ]

    def _part(self, number: int, count: int) -> _Part:
        """The best pairs lie among the best anchors, so only those are read class by class."""
        graph, views = self._graph, self._tables.views
        segment, columns = self._tables.segments[number], self._columns[number]
        classes = int(views[segment['scores']]['channels'])
        kept = min(count, self._plan.segments[number].anchors)
        best, anchors = self._best(self._best_of_each_anchor(segment), kept)

        by_class = columns[:1].repeat(classes)
        by_class['offset'] += by_class['channel_stride'] * np.arange(classes)
        stored = self._read(segment, by_class, anchors)
        objectness = None
        if segment['objectness'] != ABSENT:
            objectness = self._read(segment, columns[1:2], anchors)
        scores = graph.Where(self._is_valid(stored), self._score(stored, objectness), NOTHING_LOST)
        if objectness:
            scores = graph.Where(self._is_valid(objectness), scores, NOTHING_LOST)
        scores = graph.Min(scores, graph.Unsqueeze(best, axes=[2]))  # rows past a count
        size = min(count, kept * classes)
        scores, places = self._best(graph.Flatten(scores, axis=1), size)
        slots = graph.Div(places, classes)
        anchors = graph.GatherElements(anchors, slots, axis=1)
        channels = graph.Sub(places, graph.Mul(slots, classes))

        labels = channels
        if segment['labels'] != ABSENT:
            labels, scores = self._stored_labels(segment, anchors, scores)
        pairs = graph.Concat(*(graph.Unsqueeze(x, axes=[2]) for x in (anchors, labels)), axis=2)
        first = np.array([segment['first_anchor'], segment['first_label']])
        sample = sample_of(self._plan) - first
        sample = sample[(sample[:, 0] >= 0) & (sample[:, 0] < self._plan.segments[number].anchors)]
        sample_rows = None
        if len(sample):
            sample_rows = self._rows(segment, columns, *map(self._repeated, sample.T))
        rows = self._rows(segment, columns, anchors, channels)
        return _Part(sample_rows, size, scores, graph.Add(pairs, first), rows)

    def _best_of_each_anchor(self, segment: Record) -> str:
        """Return [anchors]. Only this reads all the scores, and it counts the bad ones."""
        graph, views = self._graph, self._tables.views
        best, bad = self._highest_channel(segment, views[segment['scores']])
        objectness = None
        if segment['objectness'] != ABSENT:
            objectness, bad_gates = self._highest_channel(segment, views[segment['objectness']])
            behind = graph.Where(self._reaches_floor(self._activated(objectness)), bad, 0.0)
            self._counts['bad_classes'].append(self._sum(behind))
            bad = bad_gates
        best, bad = (graph.Flatten(x, axis=1) for x in (self._score(best, objectness), bad))
        if segment['count'] != ABSENT:
            counts = self._is_counted(segment)
            best, bad = graph.Where(counts, best, NOTHING_LOST), graph.Where(counts, bad, 0.0)
        self._counts['bad_scores'].append(self._sum(bad))
        return best

    def _is_counted(self, segment: Record) -> str:
        """Tell for each anchor whether the segment's count takes it in."""
        graph, view = self._graph, self._tables.views[[segment['count']]]
        count = graph.Flatten(self._read(segment, view, self._repeated([0])), axis=1)
        anchors = float(segment['size0'] * segment['size1'] * segment['size2'])
        fits = graph.And(graph.GreaterOrEqual(count, 0.0), graph.GreaterOrEqual(anchors, count))
        self._count('bad_labels', graph.Not(fits))
        count = graph.Cast(graph.Where(fits, count, 0.0), to=INT64)
        return graph.Less(graph.Range(0, int(anchors), 1), count)

    def _highest_channel(self, segment: Record, view: Record) -> tuple[str, str]:
        """Return each cell's highest valid value and how many are not valid, over the grid."""
        graph = self._graph
        values, order = self._sliced(segment, view)
        is_valid, channel = self._is_valid(values), [1 + order.index(3)]
        # Finite in float16 too, since a product of infinity and 0 is NaN.
        cleaned = graph.Where(is_valid, values, float(np.finfo(np.float16).min))
        best = graph.ReduceMax(cleaned, axes=channel, keepdims=0)
        valid = graph.ReduceSum(graph.Cast(is_valid, to=FLOAT), axes=channel, keepdims=0)
        bad = graph.Sub(float(view['channels']), valid)
        order.remove(3)
        perm = [0, *(1 + order.index(axis) for axis in range(3))]
        return graph.Transpose(best, perm=perm), graph.Transpose(bad, perm=perm)

    def _sliced(self, segment: Record, view: Record) -> tuple[str, list[int]]:
        """Cut a view out of its tensor; also return its axes, which stay in the memory's order."""
        graph, itemsize = self._graph, _itemsize(view)
        strides = [int(view[name]) // itemsize for name in (*_STRIDES, 'channel_stride')]
        sizes = [*(int(segment[f'size{axis}']) for axis in range(3)), int(view['channels'])]
        sizes = [size if stride else 1 for size, stride in zip(sizes, strides)]
        # ONNX Runtime is many times slower on a tensor that ends in an axis of 1.
        order = sorted(range(4), key=lambda axis: (sizes[axis] > 1, -strides[axis]))
        tensor, _, (length,) = self._tensors[view['tensor'] - 1]
        offset, shape = int(view['offset']) // itemsize, [0]
        # Each axis takes whole rows of its stride from what the outer ones have left.
        for size, stride in ((sizes[axis], strides[axis]) for axis in order if sizes[axis] > 1):
            start = min(offset, length - size * stride)
            if size * stride < length:
                tensor = graph.Slice(tensor, [start], [start + size * stride], [-1])
            shape.append(size)
            tensor, offset, length = graph.Reshape(tensor, [*shape, stride]), offset - start, stride
        if length > 1:
            tensor = graph.Slice(tensor, [offset], [offset + 1], [-1])
        tensor = graph.Reshape(tensor, [0, *(sizes[axis] for axis in order)])
        return self._dequantised(tensor, view), order

    def _stored_labels(self, segment: Record, anchors: str, scores: str) -> tuple[str, str]:
        """Return the anchors' classes, and their scores but for those without a valid class."""
        graph, view = self._graph, self._tables.views[[segment['labels']]]
        stored = graph.Flatten(self._read(segment, view, anchors), axis=1)
        classes = float(self._plan.num_labels - segment['first_label'])
        in_range = graph.And(graph.GreaterOrEqual(stored, 0.0), graph.Less(stored, classes))
        is_class = graph.And(in_range, graph.Equal(graph.Floor(stored), stored))
        is_bad = graph.And(self._reaches_floor(scores), graph.Not(is_class))
        is_finite = graph.Less(graph.Abs(stored), np.inf)
        self._count('bad_labels', graph.And(is_bad, is_finite))
        self._count('bad_values', graph.And(is_bad, graph.Not(is_finite)))
        labels = graph.Cast(graph.Where(is_class, stored, 0.0), to=INT64)
        return labels, graph.Where(is_class, scores, NOTHING_LOST)

    def _rows(self, segment: Record, columns: np.ndarray, anchors: str, channels: str) -> str:
        """Return [pairs, columns]."""
        step = int(columns[0]['channel_stride']) // _itemsize(columns[0])
        parts = [self._read(segment, columns[:1], anchors, self._graph.Mul(channels, step))]
        for _, run in itertools.groupby(columns[1:], lambda view: view['tensor']):
            parts.append(self._read(segment, np.array(list(run)), anchors))
        return self._graph.Concat(*parts, axis=2)

    def _read(self, segment: Record, views: np.ndarray, anchors: str, shift: str = '') -> str:
        """Return [anchors, views], for views of one channel each in one tensor."""
        graph, itemsize = self._graph, _itemsize(views[0])
        rows, columns = int(segment['size1']), int(segment['size2'])
        outer, middle, inner = (views[name] // itemsize for name in _STRIDES)
        anchors = graph.Unsqueeze(anchors, axes=[2])
        places = graph.Add(graph.Mul(anchors, inner), views['offset'] // itemsize)
        # Each finished row and plane of the grid adds what its stride has over a packed one.
        gaps = (columns, middle - columns * inner), (rows * columns, outer - rows * middle)
        for cells, gap in gaps:
            if gap.any():
                places = graph.Add(places, graph.Mul(graph.Div(anchors, cells), gap))
        if shift:
            places = graph.Add(places, graph.Unsqueeze(shift, axes=[2]))
        if not views[0]['tensor']:
            return graph.Gather(self._tables.constants, places)
        tensor = self._tensors[views[0]['tensor'] - 1].name
        values = graph.GatherElements(tensor, graph.Flatten(places, axis=1), axis=1)
        return self._dequantised(graph.Reshape(values, [0, -1, len(views)]), views[0])

    def _best(self, scores: str, count: int) -> tuple[str, str]:
        """Return the best scores and their places, and note the best of the rest."""
        graph = self._graph
        best, places = graph.TopK(scores, [count], outputs=2)
        # A TopK of one more would pass TensorRT's limit just where a user has asked for that.
        rest = graph.ScatterElements(scores, places, graph.Min(best, NOTHING_LOST), axis=1)
        self._lost.append(graph.ReduceMax(rest, axes=[1]))
        return best, places

    def _is_dead(self, sample: str, scores: str) -> str:
        """Tell whether the sample is all 0, and no score is over what 0 stands for."""
        graph = self._graph
        blank = self._repeated([0.0])
        has_objectness = self._tables.segments[0]['objectness'] != ABSENT
        highest = graph.Div(self._score(blank, blank if has_objectness else None), _MARGIN)
        signs_of_life = graph.Add(
            self._sum(graph.Abs(sample)),
            self._sum(graph.Cast(graph.Greater(scores, highest), to=FLOAT)),
        )
        return graph.Equal(signs_of_life, 0.0)

    def _score(self, stored: str, objectness: str | None) -> str:
        score = self._activated(stored)
        if objectness is None:
            return score
        gate = self._graph.Max(self._activated(objectness), 0.0)
        return self._graph.Mul(gate, self._graph.Min(score, 1.0))

    def _activated(self, stored: str) -> str:
        return self._graph.Sigmoid(stored) if self._plan.logits else stored

    def _is_valid(self, stored: str) -> str:
        masks = not self._plan.counts_minus_infinity
        return self._graph.Less(stored if masks else self._graph.Abs(stored), np.inf)

    def _reaches_floor(self, scores: str) -> str:
        return self._graph.GreaterOrEqual(scores, _MARGIN * self._floor)

    def _dequantised(self, stored: str, view: Record) -> str:
        if view['kind'] not in (Kind.INT8, Kind.UINT8):
            return stored
        return self._graph.Mul(self._graph.Sub(stored, view['zero_point']), view['scale'])

    def _count(self, field: str, flags: str) -> None:
        self._counts[field].append(self._sum(self._graph.Cast(flags, to=FLOAT)))

    def _total(self, field: str, sample: int) -> str:
        fixed = {'version': VERSION, 'sample': sample}.get(field, 0)
        return reduce(self._graph.Add, self._counts[field], self._repeated([float(fixed)]))

    def _sum(self, values: str) -> str:
        return self._graph.ReduceSum(self._graph.Flatten(values, axis=1), axes=[1])

    def _joined(self, tensors: list[str]) -> str:
        return self._graph.Concat(*tensors, axis=1)

    def _repeated(self, constant: Any) -> str:
        """Return a constant for each frame of the batch."""
        graph, array = self._graph, np.asarray(constant)
        return graph.Expand(array[None], graph.Concat(self._batch, array.shape, axis=0))


def _itemsize(view: Record) -> int:
    return np.dtype(Kind(view['kind']).name.lower()).itemsize
