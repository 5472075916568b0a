"""From a frame's tensors to the plan that reads them, or to the reason why they do not fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .backends.tensors import Array
from .errors import MisreadError, TensorError
from .fitting import fitting_presets
from .limits import MAX_TENSOR_BYTES
from .plan import Bounds, Plan
from .settings import Settings, Window
from .views import KINDS, WHOLE_NUMBERS, Shape, View, packed_view

Tensors = Mapping[str, Any] | Sequence[Any] | Array

_COARSEST_PROBABILITY = 0.5
_LOWEST_PROBABILITY, _LOWEST_LOGIT = 0.05, -3


def in_order(settings: Settings, tensors: Tensors) -> Sequence[Any]:
    """Return the tensors that the settings name, in their order."""
    names = settings.tensor_names
    if type(tensors) is list and len(tensors) == len(names):  # asking for a `Mapping` is slow
        return tensors
    if isinstance(tensors, (dict, Mapping)):
        if len(names) == len(tensors) == 1:
            return list(tensors.values())
        try:
            return [tensors[name] for name in names]
        except KeyError as missing:
            raise TensorError(
                f'no tensor {missing} among {list(tensors)}; {_what_fits(settings, tensors)}'
            ) from None
    if not isinstance(tensors, (list, tuple, Sequence)):
        tensors = [tensors]
    used = tensors if len(tensors) <= len(names) else settings.without_spares(tensors)
    if len(used) != len(names):
        named = dict(zip(map(str, range(len(tensors))), tensors))
        raise TensorError(f'got {len(tensors)} tensors; {_what_fits(settings, named)}')
    return used


def describe_tensors(settings: Settings, tensors: Sequence[View]) -> list[View]:
    """Return the views with their names and quantisation, or raise `TensorError`."""
    views = []
    for name, view in zip(settings.tensor_names, tensors):
        if view.dtype not in KINDS:
            raise _wrong_type(name, view.dtype)
        if view.size * view.dtype.itemsize > MAX_TENSOR_BYTES:
            raise TensorError(
                f'{name!r} {list(view.shape)} is over the limit of {MAX_TENSOR_BYTES} bytes'
            )
        views.append(settings.dequantised(replace(view, name=name)))
    return views


def plan_for(settings: Settings, tensors: Sequence[View], picture: Window | None) -> Plan:
    """Plan the reading of tensors with this layout, or say why they do not fit."""
    views = describe_tensors(settings, tensors)
    try:
        plan = settings.plan(views, picture)
    except TensorError as error:
        named = dict(zip(settings.tensor_names, views))
        raise TensorError(f'{error}, but {_what_fits(settings, named)}') from None
    for segment in plan.segments:
        for view in (segment.scores, *segment.values):
            if view.dtype in WHOLE_NUMBERS:
                raise _wrong_type(view.name, view.dtype)
        for view in filter(None, (segment.scores, segment.objectness)):
            _check_scale(view, plan.logits)
    return replace(
        plan, bounds=Bounds(settings.extent(), picture if settings.clips_before_nms else None)
    )


def plan_for_candidates(
    settings: Settings, head: str, shapes: Sequence[Shape], picture: Window | None
) -> Plan:
    """Plan the frame that candidates came from, or say why that is not this model's."""
    try:
        if head != settings.head_name or len(shapes) != len(settings.tensor_names):
            raise TensorError(settings.what_fits())
        return plan_for(settings, [*map(packed_view, range(len(shapes)), shapes)], picture)
    except TensorError:
        raise TensorError(
            f'the candidates are from another model, {head[:80]!r} with tensors of '
            f'{[list(shape) for shape in shapes]}; {settings.what_fits()}'
        ) from None


def _what_fits(settings: Settings, tensors: Mapping[str, Any]) -> str:
    shapes = {name: tuple(getattr(tensor, 'shape', ())) for name, tensor in tensors.items()}
    if fitting := fitting_presets(shapes, settings):
        return f'{settings.what_fits()}. These shapes fit the preset {" or ".join(fitting)}'
    return f'{settings.what_fits()}. `detpost init MODEL` writes the config that fits a model'


def _wrong_type(name: str, dtype: np.dtype) -> TensorError:
    return TensorError(f'{name!r} is {dtype}; float32, float16, bfloat16, int8 or uint8 fits')


def _check_scale(view: View, is_logit: bool) -> None:
    """Refuse 8-bit scores that cannot tell an object from the background."""
    if view.dtype.itemsize > 1:
        return
    highest = (np.iinfo(view.dtype).max - view.zero_point) * view.scale
    if not is_logit and view.scale > _COARSEST_PROBABILITY:
        raise MisreadError(
            f'with a scale of {view.scale:g}, {view.name!r} can hold no probability but 0: boxes '
            'in pixels and scores cannot share one 8-bit tensor. Export with boxes from 0 to 1, '
            'with raw maps, or with a float output; or correct tensor_scales'
        )
    if highest < (_LOWEST_LOGIT if is_logit else _LOWEST_PROBABILITY):
        raise MisreadError(
            f'{view.name!r} can hold no value over {highest:g}, which is no object: '
            'check tensor_scales and tensor_zero_points'
        )
