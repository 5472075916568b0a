"""Where the source image lies in the network's input."""

from __future__ import annotations

from dataclasses import dataclass

from .errors import SettingsError

RESIZES = (
    'letterbox',
    'letterbox_corner',
    'letterbox_corner_rounded',
    'short_side',
    'short_side_rounded',
    'stretch',
)


@dataclass(frozen=True)
class ImageTransform:
    """The rectangle `source` of the image was resized onto `picture` of the network's input.

    Both are (x1, y1, x2, y2) in whole pixels.
    """

    source: tuple[int, int, int, int]
    picture: tuple[int, int, int, int]

    def __str__(self) -> str:
        return (
            f'{_worded(self.source)} of the image is {_worded(self.picture)} of the network input'
        )


def _worded(window: tuple[int, int, int, int]) -> str:
    x1, y1, x2, y2 = window
    return f'{x2 - x1} x {y2 - y1} at ({x1}, {y1})'


def image_transform(
    image_size: tuple[int, ...],
    input_size: tuple[int, ...],
    resize: str,
    crop: tuple[int, ...] = (),
    side_limits: tuple[int, ...] = (),
) -> ImageTransform:
    """Follow the preprocessing, rounding included. Sizes are (height, width)."""
    x, y, width, height = crop or (0, 0, image_size[1], image_size[0])
    if x + width > image_size[1] or y + height > image_size[0]:
        raise SettingsError(
            f'crop {list(crop)} (x, y, width, height) reaches outside an image '
            f'{image_size[1]} wide and {image_size[0]} high'
        )
    input_height, input_width = input_size
    gain = min(input_height / height, input_width / width)
    if resize.startswith('short_side'):  # torchvision's and MMDetection's rule
        short, long = side_limits
        gain = min(short / min(height, width), long / max(height, width), gain)
    if resize == 'stretch':
        new_width, new_height = input_width, input_height
    elif resize == 'letterbox':
        new_width, new_height = round(width * gain), round(height * gain)
    else:
        half = 0.5 if resize.endswith('rounded') else 0
        new_width, new_height = int(width * gain + half), int(height * gain + half)
    new_width, new_height = max(new_width, 1), max(new_height, 1)
    left = top = 0
    if resize == 'letterbox':
        left, top = (input_width - new_width) // 2, (input_height - new_height) // 2
    return ImageTransform(
        (x, y, x + width, y + height), (left, top, left + new_width, top + new_height)
    )
