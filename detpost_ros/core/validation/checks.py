"""The checks that a frame's values come from a working engine, and mean what the settings say.

They follow from the plan, so a head has them without writing any.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..backends.rows import Columns, sample_of
from ..backends.tables import tabulate
from ..box_format import BoxFormat
from ..errors import Fault, MisreadError, TensorError
from ..jit.compiler import compiled_decoder, jit, with_integers
from ..jit.objects import matrix_in, record_in, vector_in
from ..plan import Counter, Plan, Survivors
from ..settings import Settings
from ..source_mapping import place
from .faults import EXPECTED, find_fault, sample_score

# Asks whether the frame has a score above the given one.
Exceeds = Callable[[float], bool]

_DEAD = (
    'as from an engine that has not run: check that inference succeeded, and that its outputs '
    'were copied before this call'
)
_NAN = 'check that the engine ran on valid input, and does not overflow in float16'
_MISREADINGS = {
    Fault.NOT_LOGITS: 'the scores lie from 0 to 1, but {head} takes logits: the export has '
    'applied the sigmoid already',
    Fault.NOT_PROBABILITIES: 'got a score of {score:g}, but {head} takes probabilities from 0 to '
    '1: the export gives logits, or has another layout',
    Fault.UNIT_BOXES: 'every box lies from 0 to 1, but {head} takes pixels: TFLite, RKNN and '
    "RT-DETR exports divide their boxes by the input's size",
    Fault.NO_SIZE: 'no box has a size: the box values are empty, or not in the form that {head} '
    'takes',
    Fault.INVERTED: 'most boxes end before they start: the export gives centres and sizes, or '
    'another form than {head} takes',
    Fault.OUTSIDE: 'boxes lie outside {extent}',
    Fault.HUGE: 'the boxes are absurdly large or far away: the export has decoded them already, or '
    'they are not in the form that {head} takes',
    Fault.UNDECODED: 'every box lies within a few pixels of the origin, but {head} takes boxes '
    'that the export has decoded',
}


def dead_engine() -> TensorError:
    return TensorError(f'the outputs are all 0, {_DEAD}')


class Checks:
    """Judges and places the survivors of one plan."""

    def __init__(self, settings: Settings, plan: Plan) -> None:
        assert plan.bounds is not None
        self._settings, self._plan = settings, plan
        tables = tabulate(plan)
        columns = Columns(tables)
        views = columns.views(tables)
        self.sample = sample_of(plan)
        self._judge_and_place = with_integers(_judge_and_place)
        self._relabels = type(settings).relabel is not Settings.relabel
        self._arrays = {
            'slots': columns.slots(tables),
            'constants': tables.constants,
            'segments': tables.segments,
            'zero_bytes': -views['zero_point'] * views['scale'],
        }
        x1, y1, x2, y2 = plan.bounds.extent
        # Only boxes that the network has decoded can show the size of its input. Where that is
        # square and each cell has its row, the tensor's shape has shown it already.
        priors = [
            view for s in plan.segments for view in s.values if not isinstance(view.source, int)
        ]
        is_decoded = not plan.box_format.is_3d and all(
            view.size == view.shape[-1] for view in priors
        )
        values = {
            **{name: array.ctypes.data for name, array in self._arrays.items()},
            'decoder': compiled_decoder(plan.decoder).address,
            'box_format': plan.box_format,
            'box_width': tables.box_width,
            'num_values': tables.num_values,
            'is_after_nms': plan.is_after_nms,
            'judges_centres': is_decoded and (plan.is_final or x2 - x1 != y2 - y1),
            'first_value': columns.first_value,
            'num_segments': len(plan.segments),
            'is_logit': plan.logits,
            **dict(zip(('x1', 'y1', 'x2', 'y2'), plan.bounds.extent)),
            **dict(zip(('clip_x1', 'clip_y1', 'clip_x2', 'clip_y2'), plan.bounds.clip or _NO_CLIP)),
        }
        self._expected = np.array([tuple(values[name] for name in EXPECTED.names or ())], EXPECTED)

    def conclude(
        self, survivors: Survivors, pairs: np.ndarray, windows: np.ndarray, exceeds: Exceeds
    ) -> int:
        """Place the survivors and return how many are left, or raise `TensorError`.

        `pairs` start with those of the survivors' sample.
        """
        if self._relabels:
            survivors.labels[:] = self._settings.relabel(survivors.boxes, survivors.labels)
        arrays = windows, pairs, *survivors
        count = self._judge_and_place(id(self._expected), id(arrays), True)
        if count > 0 and not survivors.counters.item(_BAD_SCORES):
            return count
        if count == -Fault.BLANK:
            if not exceeds(self._blank_score(survivors.sample)):
                raise dead_engine()
            count = self._judge_and_place(id(self._expected), id(arrays), False)
        return (
            self._second_look(survivors, count) if count or any(survivors.counters.tolist()) else 0
        )

    def is_dead(self, pairs: np.ndarray, sample: np.ndarray, exceeds: Exceeds) -> bool:
        """Tell whether a frame with this sample holds nothing but zeros."""
        arrays = _ANY_WINDOWS, pairs, *_NO_SURVIVORS[:-1], sample
        fault = -self._judge_and_place(id(self._expected), id(arrays), True)
        return fault == Fault.BLANK and not exceeds(self._blank_score(sample))

    def _blank_score(self, sample: np.ndarray) -> float:
        return float(_sample_score(self._expected, sample))

    def _second_look(self, survivors: Survivors, count: int) -> int:
        settings, plan, counters = self._settings, self._plan, survivors.counters.tolist()
        if counters[Counter.BAD_PAIRS]:
            raise TensorError(
                'the candidates are damaged: an anchor or a class is out of range, or comes twice'
            )
        if counters[Counter.BAD_LABELS]:
            raise MisreadError(
                f'a row has a class that is not one of the {plan.num_labels} class_names, '
                f'or the row count is out of range; {settings.what_fits()}'
            )
        scanned = sum((segment.objectness or segment.scores).size for segment in plan.segments)
        if 2 * counters[Counter.BAD_SCORES] > scanned:
            bad = min(counters[Counter.BAD_SCORES], scanned)
            raise TensorError(f'{bad} of {scanned} scores are NaN or infinite: {_NAN}')
        if count == -Fault.NAN_SEGMENT:
            raise TensorError(f'the values of a whole level or task are NaN or infinite: {_NAN}')
        if count == -Fault.DEAD_SEGMENT:
            raise TensorError(f'the outputs of a level or task are all 0, {_DEAD}')
        if count < 0:
            raise self._misread(Fault(-count), survivors)
        # An empty result would mean a clear road.
        if not count and (bad := sum(counters[: Counter.OVERFLOWS])):
            raise TensorError(
                f'nothing is left, and {bad} scores or boxes are NaN or infinite: {_NAN}'
            )
        if not count and counters[Counter.OVERFLOWS]:
            raise self._misread(Fault.HUGE, survivors)
        return count

    def _misread(self, fault: Fault, survivors: Survivors) -> MisreadError:
        scores = [*survivors.scores[:1].tolist(), *survivors.sample[:, 0].tolist()]
        score = max(filter(math.isfinite, scores), key=lambda one: abs(one - 0.5), default=0)
        settings = self._settings
        cause = _MISREADINGS[fault].format(
            head=settings.head, score=score, extent=settings.extent_in_words()
        )
        remedy = settings.remedies().get(fault, 'Check the config against the export')
        if any(
            view.dtype.itemsize == 1 for s in self._plan.segments for view in (s.scores, *s.values)
        ):
            remedy += '. Check tensor_scales and tensor_zero_points too'
        return MisreadError(f'{cause}. {remedy}')


_ANY_WINDOWS, _NO_SURVIVORS = np.ones((2, 4)), Survivors.none(BoxFormat.UPRIGHT_2D)
_NO_CLIP = (-np.inf, -np.inf, np.inf, np.inf)
_BAD_SCORES = int(Counter.BAD_SCORES)
_BAD_LABELS, _BAD_PAIRS = int(Counter.BAD_LABELS), int(Counter.BAD_PAIRS)


@jit
def _judge_and_place(expected_id: int, arrays: int, may_be_dead: int) -> int:
    """Return how many boxes are left, or minus a `Fault`.

    `arrays` is the `id` of a tuple: the windows, the pairs, and the fields of `Survivors`.
    """
    expected = record_in(expected_id, EXPECTED)
    windows, pairs = matrix_in(arrays, 0, np.float64), matrix_in(arrays, 1, np.int32)
    boxes, scores = matrix_in(arrays, 2, np.float32), vector_in(arrays, 3, np.float32)
    labels, anchors = vector_in(arrays, 4, np.int32), vector_in(arrays, 5, np.int32)
    counters, sample = vector_in(arrays, 6, np.int64), matrix_in(arrays, 7, np.float32)
    if counters[_BAD_LABELS] or counters[_BAD_PAIRS]:
        return 0
    fault = find_fault(expected, boxes, scores, counters, pairs, sample, bool(may_be_dead))
    return -fault if fault else place(expected.box_format, windows, boxes, scores, labels, anchors)


@jit
def _sample_score(all_expected: np.ndarray, sample: np.ndarray) -> np.float32:
    return sample_score(all_expected[0], sample[0])
