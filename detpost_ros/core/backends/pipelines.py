"""Planning takes longer than a frame, so each layout of tensors is planned once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..bounded_cache import BoundedCache
from ..jit.compiler import with_integers
from ..jit.objects import have_layout, layout_record
from .tensors import Array, get_layout

Prepared = TypeVar('Prepared')

# A table has a layout for each number of rows, but its pipelines take little memory.
_CACHE_SIZE, _SMALL_CACHE_SIZE = 32, 512
_SMALL = 2**14  # values


class _Entry(NamedTuple):
    facts: tuple | None
    record: np.ndarray | None  # for NumPy's arrays
    prepared: Any


class Pipelines(Generic[Prepared]):
    """The latest results of `prepare(tensors, *facts)`. Threads may share it."""

    def __init__(self, prepare: Callable[..., Prepared]) -> None:
        self._prepare = prepare
        self._by_layout: BoundedCache[tuple, _Entry] = BoundedCache(_CACHE_SIZE)
        self._latest = _Entry(None, layout_record(()), None)  # so the first call compiles

    def get(self, tensors: Sequence[Array], *facts: object) -> Prepared:
        latest_facts, record, prepared = self._latest
        arrays = tuple(tensors)
        fits = record is not None and with_integers(have_layout)(id(arrays), id(record))
        if not fits or facts != latest_facts:
            self._latest = entry = self._entry(arrays, facts)
            return entry.prepared
        return prepared

    def _entry(self, tensors: Sequence[Array], facts: tuple) -> _Entry:
        layout = (*facts, *map(get_layout, tensors))
        entry = self._by_layout.get(layout)
        if entry is None:
            entry = _Entry(facts, layout_record(tensors), self._prepare(tensors, *facts))
            is_small = sum(math.prod(tensor.shape) for tensor in tensors) <= _SMALL
            self._by_layout.capacity = _SMALL_CACHE_SIZE if is_small else _CACHE_SIZE
            self._by_layout.store_entry(layout, entry)
        return entry
