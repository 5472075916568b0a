"""Bringing each frame's labels to where its detections are."""

from collections.abc import Sequence
from dataclasses import replace

from detpost_ros.core import BoxFormat

from ..bags.trees import Trees
from ..errors import InputError
from ..ground_truth.resizing import fitted
from ..ground_truth.transforms import NoPoseError, moved
from .pairing import Pair


def aligned(
    pairs: Sequence[Pair],
    trees: Trees,
    box_format: BoxFormat,
    frame_id: str | None = None,
    resize: str | None = None,
) -> tuple[list[Pair], list[str]]:
    """Give labels their frame's coordinates and image size, and a box format; also return notes.

    `frame_id` overrides that of the labels.
    """
    result, lost, notes = [], [], {}
    for pair in pairs:
        recording, frame, labels = pair
        labels = labels if frame_id is None else replace(labels, frame_id=frame_id)
        try:
            scaled = fitted(labels, frame.image_size, resize)
            tree = trees.joining(labels.frame_id, frame.header.frame_id, recording)
            result.append(
                Pair(recording, frame, moved(scaled, frame.header, tree).as_format(box_format))
            )
        except NoPoseError as error:
            lost.append(f'{recording.path}: {error}')
        except InputError as error:
            raise InputError(f'{recording.path}, frame {pair.title}: {error}') from None
        if labels.image_size and scaled.image_size != labels.image_size:
            notes['scaled'] = (
                f'Labels are scaled to the images, as from (height, width) '
                f'{tuple(labels.image_size)} to {scaled.image_size}.'
            )
    if not result:
        raise InputError(lost[0])
    if lost:
        notes['lost'] = f'WARNING: frames left out for lack of a pose: {len(lost)}. {lost[0]}.'
    return result, list(notes.values())
