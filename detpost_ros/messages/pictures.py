"""A camera's image in RGB, and made small with its boxes drawn in."""

import functools
import math
import re
import struct
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from detpost_ros.core import BoxFormat, Detections
from detpost_ros.messages import views
from detpost_ros.messages.cdr import (
    ENCAPSULATION,
    Header,
    MessageError,
    Serialised,
    deserialise,
    pack_string,
)
from detpost_ros.messages.colours import colour_of
from detpost_ros.messages.tensors import IMAGE

# Fast DDS's default shared memory holds 512 KB, and loses what is larger.
_MOST_PIXELS = 400_000 // 3
_BAYER = re.compile('bayer_(rggb|bggr|gbrg|grbg)8')
# A pixel's bytes, and where red, green and blue lie among them. YUV is shown in grey.
_ENCODINGS = {
    **dict.fromkeys(['bgr8', '8UC3'], (3, 2, 1, 0)),
    'rgb8': (3, 0, 1, 2),
    'rgba8': (4, 0, 1, 2),
    'bgra8': (4, 2, 1, 0),
    **dict.fromkeys(['mono8', '8UC1', 'nv12', 'nv21', 'nv24'], (1, 0, 0, 0)),
    **dict.fromkeys(['mono16', 'yuv422', 'uyvy'], (2, 1, 1, 1)),
    **dict.fromkeys(['yuv422_yuy2', 'yuyv'], (2, 0, 0, 0)),
}


class Picture(NamedTuple):
    header: Header
    pixels: np.ndarray  # uint8 [rows, columns, 3], in RGB
    step: int  # the image's pixels along one of these
    image_size: tuple[int, int]


def read_picture(raw: Serialised) -> Picture:
    """Take every so many pixels of an `Image`, or raise `MessageError`."""
    image = deserialise(raw, IMAGE)
    step = max(math.ceil(math.sqrt(image.height * image.width / _MOST_PIXELS)), 1)
    if _BAYER.fullmatch(image.encoding):
        step += step % 2
    return Picture(Header.of(image.header), rgb_of(image, step), step, (image.height, image.width))


def rgb_of(image: Any, step: int = 1) -> np.ndarray:
    """Return every `step`th pixel of a deserialised `Image`; for Bayer, 1 or an even number."""
    if bayer := _BAYER.fullmatch(image.encoding):
        if step == 1:  # each cell of four pixels has one colour
            pixels = rgb_of(image, 2).repeat(2, 0).repeat(2, 1)
            return np.pad(pixels, [(0, image.height % 2), (0, image.width % 2), (0, 0)], 'edge')
        cells = (divmod(bayer[1].index(colour), 2) for colour in 'rgb')
        size, offsets = 1, [row * image.step + column for row, column in cells]
    elif image.encoding == 'mono16' and image.is_bigendian:
        size, offsets = 2, [0, 0, 0]
    elif image.encoding in _ENCODINGS:
        size, *offsets = _ENCODINGS[image.encoding]
    else:
        raise MessageError(
            f'the image is {image.encoding[:40]!r}; 8-bit Bayer or {", ".join(_ENCODINGS)} fit'
        )
    shape, strides = (image.height // step, image.width // step), (image.step * step, size * step)
    planes = [views.view('image', image.data, np.dtype('u1'), shape, strides, at) for at in offsets]
    return np.stack(planes, 2)


def write_picture(
    picture: Picture, found: Detections, image_size: Sequence[int], class_names: Sequence[str]
) -> bytes:
    """Serialise an `Image` of the picture with boxes that lie in an image of `image_size`."""
    canvas = Image.fromarray(picture.pixels)
    pen = ImageDraw.Draw(canvas)
    gains = np.divide(picture.image_size, image_size)[::-1] / picture.step
    outlines = (_corners(found) * gains).tolist()
    # The best come last, and so lie on top.
    for outline, score, label in [*zip(outlines, found.scores.tolist(), found.labels.tolist())][
        ::-1
    ]:
        colour = tuple(round(255 * part) for part in colour_of(label))
        pen.polygon([tuple(corner) for corner in outline], outline=colour)
        name = class_names[label] if class_names[label].isascii() else str(label)
        x, y = min(outline, key=lambda corner: corner[::-1])
        _write_tag(canvas, round(x), round(y), colour, [name, f'{score:.2f}'])
        time.sleep(0)  # Pillow keeps the interpreter's lock, which a frame may be waiting for
    width, height = canvas.size
    parts = ENCAPSULATION, picture.header.pack(), struct.pack('<2I', height, width)
    # The string's padding holds `is_bigendian`.
    sizes = pack_string('rgb8'), struct.pack('<2I', 3 * width, 3 * width * height)
    return b''.join([*parts, *sizes, canvas.tobytes()])


def _corners(found: Detections) -> np.ndarray:
    """Return [boxes, 4, 2]."""
    boxes = found.boxes
    if found.box_format is BoxFormat.UPRIGHT_2D:
        return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    x, y, width, height, angle = boxes.T[..., None]
    offsets = width * np.array([-1, 1, 1, -1]) + 1j * height * np.array([-1, -1, 1, 1])
    corners = x + 1j * y + offsets / 2 * np.exp(1j * angle)
    return np.stack([corners.real, corners.imag], 2)


def _write_tag(canvas: Image.Image, x: int, y: int, colour: tuple, words: list[str]) -> None:
    masks = [*map(_lettering, words)]
    width, height = sum(mask.width for mask in masks), masks[0].height
    x, y = max(min(x, canvas.width - width), 0), max(y - height, 0)
    canvas.paste(colour, (x, y, x + width, y + height))
    for mask in masks:
        canvas.paste((0, 0, 0), (x, y), mask)
        x += mask.width


@functools.lru_cache(maxsize=1024)
def _lettering(word: str) -> Image.Image:
    mask = Image.new('L', (12 * len(word) + 4, 12))
    ImageDraw.Draw(mask).text((2, 0), word, 255, _font())
    return mask.crop((0, 0, (mask.getbbox() or [0] * 4)[2] + 2, mask.height))


_font = functools.cache(ImageFont.load_default)
