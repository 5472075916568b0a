"""Splitting tensors with a leading batch axis into one frame for each image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import candidates
from .backends.pipelines import Pipelines
from .backends.selection import move_to_host, read_tensors
from .backends.tensors import Array
from .errors import TensorError
from .planning import Tensors, in_order, plan_for
from .settings import Settings
from .snapshot import ImageSize, Snapshot
from .views import views_of


class BatchSplitter:
    """Splits batches for one model, and validates each layout of them once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._batch_sizes = Pipelines(partial(_validate_batch, settings))

    def split_batch(self, tensors: Tensors) -> list[list[Array]]:
        """Return each image's tensors or candidates, as views with a batch axis of 1.

        Raises `TensorError` if the batch axes differ, or an image's shapes are not the model's.
        """
        if candidates.are_candidates(tensors):
            arrays: Sequence[Array] = [
                move_to_host(array) for array in candidates.order_arrays(tensors)
            ]
            batch_size = _get_batch_size(dict(zip(candidates.NAMES, arrays)))
        else:
            arrays = read_tensors(in_order(self._settings, tensors))
            batch_size = self._batch_sizes.get(arrays)
        return [[array[index : index + 1] for array in arrays] for index in range(batch_size)]


def expand_image_sizes(image_sizes: Any, batch_size: int) -> Sequence[ImageSize]:
    """Return a size for each image, given None, one (height, width), or one for each already.

    Raises `TensorError` for another number of sizes.
    """
    if image_sizes is None:
        return [None] * batch_size
    if not hasattr(image_sizes, '__len__'):
        raise TensorError(f'image_sizes must be a sequence of (height, width), got {image_sizes!r}')
    if hasattr(image_sizes, 'tolist'):
        image_sizes = image_sizes.tolist()
    if len(image_sizes) == 2 and isinstance(image_sizes[0], (int, float, np.number)):
        return [image_sizes] * batch_size
    if len(image_sizes) != batch_size:
        raise TensorError(
            f'image_sizes must have one (height, width) for each of the {batch_size} images, '
            f'got {len(image_sizes)}'
        )
    return image_sizes


def _validate_batch(settings: Settings, arrays: Sequence[Array]) -> int:
    batch_size = _get_batch_size(dict(zip(settings.tensor_names, arrays)))
    if batch_size:
        try:
            views = views_of([array[:1] for array in arrays])
            plan_for(settings, views, Snapshot(settings).placement(None)[1])
        except TensorError as error:
            raise type(error)(f'in each image of a batch of {batch_size}, {error}') from None
    return batch_size


def _get_batch_size(arrays: Mapping[str, Array]) -> int:
    first_axes = {array.shape[:1] for array in arrays.values()}
    if len(first_axes) > 1 or () in first_axes:
        shapes = ', '.join(f'{name} {list(array.shape)}' for name, array in arrays.items())
        raise TensorError(f'the tensors of a batch must have the same first axis, got {shapes}')
    return first_axes.pop()[0]
