"""2D labels that were made on an image of another size than the detector's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detpost_ros.core.image import image_transform

from ..errors import InputError
from ..geometry.formats import FORMATS, round_outlines
from .labels import Labels

RESIZES = ('stretch', 'letterbox', 'none')


def fitted(labels: Labels, size: Sequence[int] | None, resize: str | None = None) -> Labels:
    """Return labels in the pixels of an image of (height, width), if that is known.

    `resize` says how the labelled image was made from that one. Two of one shape leave no doubt.
    """
    if labels.box_format.is_3d:
        return labels
    if labels.shares is not None:
        if not size:
            raise InputError(
                'YOLO labels need the size of their image, and there is neither an `images` '
                'folder beside them nor a camera_info'
            )
        boxes = round_outlines(labels.shares * size[::-1], labels.box_format)
        return replace(labels, boxes=boxes, shares=None, image_size=(size[0], size[1]))
    own = labels.image_size
    if not size or not own or tuple(own) == tuple(size) or resize == 'none':
        return labels

    # Either side may have been rounded by a pixel.
    if resize is None and abs(own[0] * size[1] - own[1] * size[0]) > max(*own, *size):
        raise InputError(
            f'the boxes are for an image of (height, width) {tuple(size)}, and the labels for one '
            f'of {tuple(own)}. If that is a resized copy, give --truth-resize stretch or letterbox'
        )
    picture = image_transform(tuple(size), tuple(own), resize or 'stretch', ()).picture
    corner, gains = np.array(picture[:2]), size[::-1] / np.subtract(picture[2:], picture[:2])
    outlines = (FORMATS[labels.box_format].outlines(labels.boxes) - corner) * gains
    return replace(
        labels,
        boxes=round_outlines(outlines, labels.box_format),
        areas=None if labels.areas is None else labels.areas * gains.prod(),
        ignored=((labels.ignored.reshape(-1, 2) - corner) * gains).reshape(-1, 4),
        image_size=(size[0], size[1]),
    )
