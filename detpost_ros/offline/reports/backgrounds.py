"""What a report draws its frames on."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from ..bags.recording import Recording
from ..bags.sensor_data import sensor_data
from ..bags.sensor_messages import read_picture
from ..datasets.pairing import Pair

_TOLERANCE = 5 * 10**7  # nanoseconds between the stamps of a frame and its background


def backgrounds(
    pairs: Sequence[Pair], companions: Sequence[Recording], view: str, topic: str | None
) -> tuple[list[Any], list[str]]:
    """Return a Pillow image, a scan's points or None for each pair, and why any are missing."""
    found: list[Any] = [None] * len(pairs)
    notes = []
    with sensor_data([pair.recording for pair in pairs], companions, view, topic) as data:
        for index, (recording, frame, _) in enumerate(pairs):
            try:
                if (message := data.message(recording, frame, _TOLERANCE)) is not None:
                    is_image = view == 'image'
                    found[index] = (
                        read_picture(message)
                        if is_image
                        else data.points(message, recording, frame)
                    )
                elif any(data.topics(recording, frame)):
                    notes.append('Some frames have no scan or image with their stamp.')
            except (ValueError, KeyError, OSError, Image.DecompressionBombError) as error:
                notes.append(f'No background: {error}.')
    return found, list(dict.fromkeys(notes))
