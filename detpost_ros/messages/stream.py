"""Reading a stream of tensor messages, most of which differ only in their stamps and values."""

from typing import NamedTuple

import numpy as np

from detpost_ros.core.bounded_cache import BoundedCache
from detpost_ros.messages.cdr import ENCAPSULATION, Header, Serialised, read_stamp
from detpost_ros.messages.tensors import Frame, read_tensors
from detpost_ros.messages.views import Shapes

_STAMP_SPAN = (len(ENCAPSULATION), len(ENCAPSULATION) + 8)
_MAX_DESCRIPTION = 2**15  # bytes
_CACHE_SIZE = 2048  # each number of candidates has its own layout


class _Layout(NamedTuple):
    description: list[tuple[int, bytes]]  # all but the stamp and the values, by offset
    frame_id: str | None
    tensors: list[tuple[str, tuple[int, ...], np.dtype, int, tuple[int, ...]]]


class TensorReader:
    """`read_tensors`, without the parsing where a message is laid out like an earlier one."""

    def __init__(self, shapes: Shapes, name: str = 'tensor') -> None:
        self._shapes = shapes
        self._name = name
        self._layouts: BoundedCache[tuple[str, int], _Layout | None] = BoundedCache(_CACHE_SIZE)

    def read(self, raw: Serialised, message_type: str) -> Frame:
        """Return views of `raw`, or raise `MessageError`."""
        if known := self._layouts.get((message_type, len(raw))):
            for start, expected in known.description:
                if raw[start : start + len(expected)] != expected:
                    break
            else:
                return _frame(raw, known)
        frame = read_tensors(raw, message_type, self._shapes, self._name)
        self._layouts.store_entry((message_type, len(raw)), _layout(raw, frame))
        return frame


def _frame(raw: Serialised, known: _Layout) -> Frame:
    tensors = {
        name: np.ndarray(shape, dtype, raw, offset, strides)
        for name, shape, dtype, offset, strides in known.tensors
    }
    if known.frame_id is None:
        return Frame(None, tensors)
    return Frame(Header(*read_stamp(raw), known.frame_id), tensors)


def _layout(raw: Serialised, frame: Frame) -> _Layout | None:
    if raw[:2] != ENCAPSULATION[:2]:
        return None
    origin = np.frombuffer(raw, np.uint8).ctypes.data
    tensors = []
    varying = [_STAMP_SPAN] if frame.header else []
    for name, tensor in frame.tensors.items():
        start = tensor.ctypes.data - origin
        if not 0 <= start < len(raw):  # a copy, with its bytes swapped
            return None
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides))
        varying.append((start, start + last + tensor.itemsize))
        tensors.append((name, tensor.shape, tensor.dtype, start, tensor.strides))

    fixed, reached = [], 0
    for start, stop in [*sorted(varying), (len(raw), len(raw))]:
        if start > reached:
            fixed.append((reached, start))
        reached = max(reached, stop)
    if sum(stop - start for start, stop in fixed) > _MAX_DESCRIPTION:
        return None
    description = [(start, bytes(raw[start:stop])) for start, stop in fixed]
    frame_id = frame.header.frame_id if frame.header else None
    return _Layout(description, frame_id, tensors)
