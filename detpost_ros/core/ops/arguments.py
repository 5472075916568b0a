"""Checks of an operator's arrays and settings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..backends.tensors import Array
from ..errors import SettingsError, TensorError
from ..plan import NO_CAP


def require_shape(name: str, array: Array, *expected: int | str) -> tuple[int, ...]:
    """Return the shape if it is as expected, where a letter stands for any size."""
    shape = array.shape
    if len(shape) == len(expected):
        for size, wanted in zip(shape, expected):
            if size != wanted and not isinstance(wanted, str):
                break
        else:
            return shape
    raise TensorError(f'{name} has shape {list(shape)}; [{", ".join(map(str, expected))}] fits')


def require_levels(**lists: Sequence[Any]) -> int:
    """Return the number of levels, which all lists must share."""
    counts = {name: len(levels) for name, levels in lists.items()}
    if len(set(counts.values())) > 1 or 0 in counts.values():
        raise TensorError(
            f'each of these needs the same number of levels, at least 1; got {counts}'
        )
    return max(counts.values())


def require_range(name: str, value: float, low: float = -math.inf, high: float = math.inf) -> float:
    if not low <= value <= high:
        raise SettingsError(f'{name} must be from {low:g} to {high:g}; got {value!r}')
    return float(value)


def cap(top_k: int) -> int:
    """Return a top-k, where a negative one means all."""
    return NO_CAP if top_k < 0 else min(int(top_k), NO_CAP)
