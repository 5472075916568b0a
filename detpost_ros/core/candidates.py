"""A frame after its first step: the few pairs of anchor and class that score from a floor up.

They are five small arrays, which a message or a bag can carry and a network can give. The manual
describes each for those who write them in another language.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .backends.selection import move_to_host
from .errors import TensorError
from .limits import MAX_IMAGE_SIDE, MAX_TENSORS
from .plan import Counter, Listing
from .validation.checks import dead_engine
from .views import Shape

VERSION = 1
NAMES = HEADER, MODEL, FLOOR, PAIRS, ROWS = tuple(
    f'candidates_{part}' for part in ('header', 'model', 'floor', 'pairs', 'rows')
)
NOTHING_LOST = -1.0
# The counters that `Header` carries.
COUNTED = [Counter.BAD_SCORES, Counter.BAD_CLASSES, Counter.BAD_VALUES, Counter.BAD_LABELS]

Candidates = dict[str, np.ndarray]

_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)
_DTYPES = (_INT32, _INT32, _FLOAT32, _INT32, _FLOAT32)
_in_order = operator.itemgetter(*NAMES)
_MAX_MODEL = 256 + 9 * MAX_TENSORS


class Header(NamedTuple):
    """`candidates_header`."""

    version: int
    sample: int  # how many leading rows are the sample
    pairs: int  # how many candidates follow them; any further rows are padding
    image_height: int  # 0 if not known
    image_width: int
    bad_scores: int  # see `Counter`
    bad_classes: int
    bad_values: int
    bad_labels: int
    is_dead: int  # every output is 0


class Opened(NamedTuple):
    """Candidates whose arrays fit one another, on the host and contiguous."""

    header: Header
    model: bytes
    floor: float
    best_lost: float  # the highest score that found no room, or `NOTHING_LOST`
    pairs: np.ndarray
    rows: np.ndarray

    @property
    def image_size(self) -> tuple[int, int] | None:
        return self.header[3:5] if self.header.image_height else None


def are_candidates(tensors: Any) -> bool:
    """Tell candidates, by name or in the order of `NAMES`, from a model's whole tensors."""
    if type(tensors) is dict:
        return HEADER in tensors
    if type(tensors) is list or type(tensors) is tuple:
        # A table of boxes can start with its count, and have whole classes, but has no third such.
        return len(tensors) == len(NAMES) and all(_is_whole(tensors[at]) for at in (0, 1, 3))
    return type(tensors) is not np.ndarray and isinstance(tensors, Mapping) and HEADER in tensors


def _is_whole(tensor: Any) -> bool:
    return str(getattr(tensor, 'dtype', '')).endswith(('int32', 'int64'))


def model_array(head: str, shapes: Sequence[Shape]) -> np.ndarray:
    """Return `candidates_model`: the head's characters, a 0, then each tensor's rank and shape."""
    sizes = [size for shape in shapes for size in (len(shape), *shape)]
    return np.array([*map(ord, head), 0, *sizes], _INT32)


def model_of(model: bytes) -> tuple[str, list[Shape]]:
    """Undo `model_array`."""
    numbers = np.frombuffer(model, _INT32).tolist()
    if 0 not in numbers or min(numbers) < 0 or max(numbers[: numbers.index(0) + 1]) > 0x10FFFF:
        raise damaged(f'{MODEL} names no head')
    at, shapes = numbers.index(0) + 1, []
    while at < len(numbers):
        shapes.append(tuple(numbers[at + 1 : at + 1 + numbers[at]]))
        at += 1 + numbers[at]
    if at > len(numbers):
        raise damaged(f'{MODEL} ends within a shape')
    return ''.join(map(chr, numbers[: numbers.index(0)])), shapes


def pack(header: Header, model: np.ndarray, floor: float, listing: Listing) -> Candidates:
    floors = np.array((floor, NOTHING_LOST), _FLOAT32)
    arrays = np.array(header, _INT32), model.copy(), floors, listing.pairs, listing.rows
    return dict(zip(NAMES, arrays))


def order_arrays(candidates: Mapping[str, Any] | Sequence[Any]) -> Any:
    """Return the arrays in the order of `NAMES`, or raise `TensorError` if one is missing."""
    try:
        return _in_order(candidates) if hasattr(candidates, 'keys') else candidates
    except KeyError as missing:
        raise damaged(f'there is no {missing} among {list(candidates)}') from None


def unpack(candidates: Mapping[str, Any] | Sequence[Any]) -> Opened:
    """Check all that needs no plan, or raise `TensorError`."""
    given = order_arrays(candidates)
    arrays = [array if type(array) is np.ndarray else move_to_host(array) for array in given]
    numbers = arrays[0].ravel()[: len(Header._fields) + 1].tolist()
    if numbers and not any(numbers):
        raise dead_engine()
    if numbers[:1] != [VERSION]:
        raise TensorError(f'the candidates are of version {numbers[:1]}; this reads {VERSION}')
    for name, array, dtype in zip(NAMES, arrays, _DTYPES):
        if array.dtype != dtype:
            raise damaged(f'{name} is {array.dtype}, not {dtype}')
    _, model, floors, pairs, rows = arrays
    if len(numbers) != len(Header._fields) or min(numbers) < 0 or model.size > _MAX_MODEL:
        raise damaged(f'{HEADER} is {numbers}, and {MODEL} has {model.size} values')
    header, size = Header._make(numbers), numbers[3:5]
    if max(size) > MAX_IMAGE_SIDE or (min(size) == 0 < max(size)):
        raise damaged(f"the image's size is {size}")
    if floors.size != 2 or not 0 <= floors.item(0) <= 1 or floors.item(1) != floors.item(1):
        raise damaged(f'{FLOOR} is {floors.ravel()[:3].tolist()}')
    count = pairs.size // 2
    if pairs.shape[-2:] != (count, 2) or rows.ndim < 2 or rows.size != count * rows.shape[-1]:
        raise damaged(f'{PAIRS} is {list(pairs.shape)} and {ROWS} {list(rows.shape)}')
    if header.sample + header.pairs > count:
        raise damaged(f'{HEADER} counts {header.sample} + {header.pairs} rows, and {count} came')
    # Copies, since compiled code wants them aligned, and a message's bytes need not be.
    pairs, rows = pairs.reshape(count, 2).copy(), rows.reshape(count, rows.shape[-1]).copy()
    return Opened(header, model.tobytes(), floors.item(0), floors.item(1), pairs, rows)


def repack(opened: Opened, image_size: Sequence[int] | None) -> Candidates:
    """Return the arrays again, without padding, and with another image size if one is given."""
    header, stop = opened.header, opened.header.sample + opened.header.pairs
    if image_size:
        header = header._replace(image_height=image_size[0], image_width=image_size[1])
    floors = np.array((opened.floor, opened.best_lost), _FLOAT32)
    model = np.frombuffer(opened.model, _INT32).copy()
    arrays = np.array(header, _INT32), model, floors, opened.pairs[:stop], opened.rows[:stop]
    return dict(zip(NAMES, arrays))


def damaged(cause: str) -> TensorError:
    return TensorError(f'the candidates are damaged: {cause}')
