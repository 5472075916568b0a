"""Seeded plans, tensors and rules that reach every choice of the contract, with ties and NaN."""

import dataclasses

import numpy as np

from detpost_ros.core.box_format import BoxFormat
from detpost_ros.core.formulas.boxes import Box2D, decoded_box, rotated_box
from detpost_ros.core.formulas.scalar import NO, YES, exp, f32, formula
from detpost_ros.core.plan import NO_CAP, Bounds, Group, Labelling, Plan, Rules, Segment
from detpost_ros.core.views import constants, view_of

KINDS = (np.float32, np.float32, np.float16, np.int8, np.uint8)


@formula
def choosy_box(x: f32, y: f32, log_width: f32, height: f32) -> Box2D:
    """Overflow for some finite values, and reject others."""
    return x, y, x + exp(log_width), y + height, YES if height > f32(0.5) else NO


def choice(random, *options):
    return options[random.integers(len(options))]


DECODERS = dict(zip(BoxFormat, (choosy_box, rotated_box, decoded_box)))


class RandomFrame:
    """`tensors` are odd windows on `bases`; `on_device` cuts the same windows from copies."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self._cuts, self.tensors = [], []
        self._spoils = random.random() < 0.4
        self._logits = bool(random.integers(2))
        self._format = choice(random, *BoxFormat)
        self._num_labels = choice(random, 1, 2, 3, 7, 20, 37)
        self._spread = choice(random, 4, 20, 100)
        self._has_objectness, self._has_labels = random.random(2) < 0.3
        self.plan = Plan(
            tuple(self._segment() for _ in range(choice(random, 1, 1, 2, 3, 5))),
            self._num_labels,
            DECODERS[self._format],
            self._format,
            logits=self._logits,
            pixel_offset=choice(random, 0.0, 1.0) * (self._format is BoxFormat.UPRIGHT_2D),
            ties_by_label=bool(random.integers(2)),
            bounds=choice(random, None, Bounds((0, 0, self._spread, self._spread))),
        )

    def on_device(self, put):
        return [put(base)[index].transpose(*order) for base, index, order in self._cuts]

    def _segment(self):
        random = self.random
        grid = choice(
            random,
            (int(random.integers(1, 700)),),
            tuple(random.integers(1, 20, 2).tolist()),
            tuple(random.integers(1, 9, 3).tolist()),
        )
        first_label = choice(random, 0, int(random.integers(self._num_labels)))
        room = self._num_labels - first_label
        classes = 1 if self._has_labels else choice(random, room, int(random.integers(room)) + 1)
        segment = Segment(self._scores((*grid, classes)), self._values(grid), first_label)
        extras = {}
        if self._has_objectness:
            extras['objectness'] = self._scores((*grid, 1))
        if self._has_labels:
            labels = random.integers(room, size=(*grid, 1)).astype(float)
            if self._spoils:
                self._scatter(labels, (-1, room, 0.5, np.nan))
            is_fixed = random.random() < 0.3
            extras['labels'] = constants(labels) if is_fixed else self._view(labels, np.float32)
        if random.random() < 0.2:
            count = random.integers(-2, segment.anchors + 3, size=1)
            extras['count'] = self._view(count, np.int32)
        return dataclasses.replace(segment, **extras)

    def _scores(self, shape):
        random = self.random
        scores = random.normal(-1, 2.5, shape) if self._logits else random.random(shape) ** 2
        if random.random() < 0.4:
            scores = np.round(scores * 4) / 4  # many ties, and both zeros
        kind = choice(random, *KINDS)
        if self._spoils and np.dtype(kind).kind == 'f':
            self._scatter(scores, (np.nan, -np.nan, np.inf, -np.inf, 30, 1e-40, -0.0))
        return self._view(scores, kind, 0.06 if self._logits else 1 / 128)

    def _values(self, grid):
        random = self.random
        place = random.random((*grid, 2)) * self._spread
        if self._format is BoxFormat.ROTATED_2D:
            low, high = (-0.2, 0.2, -7), (6, 3, 7)
        elif self._format.is_3d:
            low, high = (0, -0.2, 0.2, 1, -7, -1, -1), (1, 6, 3, 2, 7, 1, 1)
        else:
            low, high = (0, 0), (2, 8)
        rest = random.uniform(low, high, (*grid, len(low)))
        if self._spoils:
            self._scatter(rest, (np.nan, np.inf, 100))
        kind = choice(random, np.float32, np.float16)
        if random.random() < 0.25:
            return constants(place[..., :1, :]), self._view(rest, kind)
        return self._view(place, choice(random, *KINDS), 1), self._view(rest, kind)

    def _scatter(self, values, oddities):
        spoilt = self.random.random(values.shape) < 0.03
        values[spoilt] = self.random.choice(oddities, spoilt.sum())

    def _view(self, values, kind, scale=1.0):
        """Store values in a new tensor with its axes in any order, gaps, reversals or an offset."""
        random, encoding = self.random, {}
        if np.dtype(kind).itemsize == 1:
            encoding = {'scale': scale, 'zero_point': 120.0 if kind is np.uint8 else -5.0}
            limits = np.iinfo(kind)
            values = np.clip(
                np.round(values / scale) + encoding['zero_point'], limits.min, limits.max
            )
        order = random.permutation(values.ndim)
        stored = values.transpose(order)
        has_gaps = random.random() < 0.35
        steps = [choice(random, 1, 1, 2, -1, 3) if has_gaps else 1 for _ in order]
        lead = int(random.integers(3))
        shape = [size * abs(step) for size, step in zip(stored.shape, steps)]
        shape[0] += lead
        index = tuple(slice(None, None, step) for step in steps)
        first = (
            slice(lead, None, steps[0]) if steps[0] > 0 else slice(stored.shape[0] - 1, None, -1)
        )
        index = (first, *index[1:])

        base = np.full(shape, 99, kind)
        base[index] = stored
        base.flags.writeable = False
        self._cuts.append((base, index, np.argsort(order)))
        self.tensors.append(base[index].transpose(np.argsort(order)))
        view = view_of(len(self.tensors) - 1, 'random', self.tensors[-1])
        return dataclasses.replace(view, **encoding)

    def rules(self):
        random, labels = self.random, self._num_labels

        def thresholds(shape, *levels):
            values = random.choice(levels, shape if random.integers(2) else None)
            return np.full(shape, values, np.float32)

        labellings = list(Labelling)
        if self._has_objectness or self._has_labels:
            labellings.remove(Labelling.EVERY_OF_BEST_ANCHORS)
        edges = np.sort(random.random(choice(random, 0, 0, 1, 3)) * self._spread).astype(np.float32)
        any_stage = Group.FRAME, Group.SEGMENT, Group.CLASS
        rows = choice(random, 1, len(self.plan.segments))
        return Rules(
            thresholds((rows, labels), -np.inf, 0, 0.1, 0.25, 0.5, 0.5, 0.9, 1, np.inf),
            thresholds(labels, 0, 0.1, 0.45, 0.7, 0.9, 1),
            labelling=choice(random, *labellings),
            objectness_threshold=choice(random, 0.0, 0.5),
            nms_eta=choice(random, 1.0, 1.0, 0.99, 0.8),
            nms_top_k=choice(random, NO_CAP, NO_CAP, 1, 33, 100, 600, 3000),
            keep_top_k=choice(random, NO_CAP, NO_CAP, 1, 5, 32, 100, 600),
            cap_group=choice(random, *any_stage),
            nms_group=choice(random, *Group),
            keep_group=choice(random, *any_stage),
            class_groups=np.unique(random.integers(3, size=labels), return_inverse=True)[1].astype(
                'i4'
            ),
            nms_distance=choice(random, 0.0, 0.0, 0.5, 3.0),
            distance_edges=edges,
            distance_thresholds=thresholds((len(edges) + 1, labels), 0, 0.3, 0.6),
        )
