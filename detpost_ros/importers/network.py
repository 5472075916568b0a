"""What a network's file declares of its inputs and outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .draft import Draft

Size = tuple[int, int]  # height, width

_IMAGE_CHANNELS = (1, 3, 4)
_PYRAMIDS = [
    [stride for stride in (2, 4, 8, 16, 32, 64, 128) if finest <= stride <= coarsest]
    for finest in (8, 4, 16, 2)
    for coarsest in (32, 64, 128, 16, 8)
    if finest <= coarsest
]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # 0 for a size that is left open
    dtype: np.dtype
    scale: float = 0.0  # of an 8-bit tensor, where the file has it
    zero_point: int = 0
    follows_sigmoid: bool = False

    def __str__(self) -> str:
        return f'{self.name} [{", ".join(str(size or "?") for size in self.shape)}]'

    @property
    def highest(self) -> float:
        """The most that it can hold."""
        if self.scale and self.dtype.kind in 'iu':
            return (np.iinfo(self.dtype).max - self.zero_point) * self.scale
        return 1 if self.follows_sigmoid else math.inf


@dataclass(frozen=True)
class Network:
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]

    def __str__(self) -> str:
        return ', '.join(map(str, self.outputs[:12])) + ', ...' * (len(self.outputs) > 12)

    @property
    def image(self) -> Tensor | None:
        shaped = (tensor for tensor in self.inputs if len(tensor.shape) == 4)
        return next((one for one in shaped if {*one.shape[1::2]} & {*_IMAGE_CHANNELS}), None)

    @property
    def is_channels_last(self) -> bool:
        return self.image is not None and self.image.shape[1] not in _IMAGE_CHANNELS

    @property
    def size_axes(self) -> slice:
        return slice(1, 3) if self.is_channels_last else slice(2, 4)

    @property
    def input_size(self) -> Size | None:
        height, width = self.image.shape[self.size_axes] if self.image else (0, 0)
        return (height, width) if height and width else None

    def frame(self) -> list[Tensor]:
        """Return the outputs without their batch axis, which a table of plain rows lacks."""
        has_batch = any(len(tensor.shape) > 2 for tensor in self.outputs)
        return [replace(tensor, shape=tensor.shape[has_batch:]) for tensor in self.outputs]


def strides_for(cells: float, size: Size) -> list[int] | None:
    """Return the strides of the pyramid that has so many cells over an input."""
    for strides in _PYRAMIDS:
        if cells == sum(math.prod(grid_at(stride, size)) for stride in strides):
            return strides
    return None


def grid_at(stride: int, size: Size) -> Size:
    return -(-size[0] // stride), -(-size[1] // stride)


def take_tensors(draft: Draft, tensors: Sequence[Tensor]) -> None:
    """Name the tensors that the head reads, in its order, with their 8-bit scales."""
    draft.values['tensor_names'] = [tensor.name for tensor in tensors]
    quantised = [tensor for tensor in tensors if tensor.dtype.itemsize == 1]
    if any(tensor.scale for tensor in quantised):
        draft.values['tensor_scales'] = [tensor.scale or 1.0 for tensor in tensors]
        draft.values['tensor_zero_points'] = [tensor.zero_point for tensor in tensors]
