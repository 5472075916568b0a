"""One frame's boxes as SVG: on the image, or from above."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..datasets.pairing import Pair
from .markup import Markup, embedded, points, tag

_WIDTH, _HEIGHT = 560, 420  # of a drawing, in the units that strokes and text are sized in
_OVERSAMPLING = 2
_MARGIN = 4.0  # metres round the outermost box
_MOST_TEXTS = 24
_LETTER, _LINE = 5.8, 12  # the room that text takes


class Mark(NamedTuple):
    kind: str  # its class in the style sheet
    outline: np.ndarray
    text: str
    is_named: bool  # where there is room; the rest show their text on hover


def on_image(pair: Pair, marks: Sequence[Mark], picture: Image.Image | None) -> Markup:
    outlines = np.array([mark.outline for mark in marks])
    extent = outlines.max(axis=(0, 1))[::-1].clip(1)
    known = pair.frame.image_size or pair.labels.image_size
    height, width = known or (picture.size[::-1] if picture else extent)
    scale = min(_WIDTH / width, _HEIGHT / height)
    size = {'width': float(width * scale), 'height': float(height * scale)}
    parts = [tag('rect', css='blank', **size)]
    if picture:
        picture.thumbnail((_WIDTH * _OVERSAMPLING, _HEIGHT * _OVERSAMPLING))
        source = embedded(picture, 'jpeg')
        parts.append(tag('image', href=source, preserveAspectRatio='none', css='photo', **size))
    for left, top, right, bottom in pair.labels.ignored * scale:
        region = {'x': left, 'y': top, 'width': right - left, 'height': bottom - top}
        parts.append(tag('rect', tag('title', 'not labelled'), css='region', **region))
    return _drawing(parts, marks, list(outlines * scale), size['width'], size['height'])


def from_above(pair: Pair, marks: Sequence[Mark], scan: np.ndarray | None) -> Markup:
    """Draw with +x to the right and +y up, close enough to hold the sensor and every box."""
    footprints = [mark.outline for mark in marks]
    counted = [one for one, mark in zip(footprints, marks) if mark.kind != 'ignored']
    everything = np.concatenate([np.zeros((1, 2)), *counted])
    low, high = everything.min(axis=0) - _MARGIN, everything.max(axis=0) + _MARGIN
    scale = min(np.array([_WIDTH, _HEIGHT]) / (high - low))
    gain = np.array([scale, -scale])
    origin = np.array([_WIDTH, _HEIGHT]) / 2 - (low + high) / 2 * gain

    parts = [tag('rect', width=_WIDTH, height=_HEIGHT, css='blank')]
    if scan is not None:
        picture = embedded(_scan_picture(origin + scan[:, :2] * gain), 'png')
        parts.append(tag('image', href=picture, width=_WIDTH, height=_HEIGHT))
    step = 10 * max(1, round(_WIDTH / scale / 60))
    x, y = origin
    side = 1 if x < _WIDTH / 2 + 1 else -1
    for metres in range(step, 10 * step, step):
        parts.append(tag('circle', cx=x, cy=y, r=metres * scale, css='ring'))
        if 0 < (at := x + side * metres * scale + 3) < _WIDTH - 30:
            parts.append(tag('text', f'{metres} m', x=at, y=y - 3, css='range'))
    sensor = points([(x + 7, y), (x - 5, y - 5), (x - 5, y + 5)])
    parts.append(tag('polygon', tag('title', 'the sensor, facing +x'), points=sensor, css='sensor'))
    return _drawing(parts, marks, [origin + one * gain for one in footprints], _WIDTH, _HEIGHT)


VIEWS: dict[str, Callable[..., Markup]] = {'image': on_image, 'above': from_above}


def _scan_picture(places: np.ndarray) -> Image.Image:
    """Shade each pixel by its number of points, so that walls and cars stand out from the road."""
    bins = _HEIGHT * _OVERSAMPLING, _WIDTH * _OVERSAMPLING
    counts, _, _ = np.histogram2d(places[:, 1], places[:, 0], bins, [(0, _HEIGHT), (0, _WIDTH)])
    opacity = np.array([0, 150, 190, 225, 255], np.uint8)[counts.clip(0, 4).astype(int)]
    return Image.merge('LA', [Image.new('L', bins[::-1], 200), Image.fromarray(opacity)])


def _drawing(
    parts: list[Markup],
    marks: Sequence[Mark],
    outlines: Sequence[np.ndarray],
    width: float,
    height: float,
) -> Markup:
    for mark, outline in zip(marks, outlines):
        title = tag('title', f'{mark.kind.replace("-", " ")}: {mark.text}')
        parts.append(tag('polygon', title, points=points(outline), css=f'box {mark.kind}'))

    # What is drawn last has the first claim to a place for its name.
    taken: list[tuple[float, float, float]] = []
    for mark, outline in reversed(list(zip(marks, outlines))):
        if not mark.is_named or len(taken) == _MOST_TEXTS:
            continue
        length = _LETTER * len(mark.text)
        x = float(np.clip(outline[:, 0].min(), 2, max(width - length - 2, 2)))
        for wanted in (outline[:, 1].min() - 4, outline[:, 1].max() + _LINE):
            y = float(np.clip(wanted, _LINE, height - 3))
            if not any(
                abs(y - top) < _LINE and x < end and start < x + length for start, end, top in taken
            ):
                taken.append((x, x + length, y))
                parts.append(tag('text', mark.text, x=x, y=y, css=f'name {mark.kind}'))
                break
    return tag('svg', *parts, viewBox=f'0 0 {width:.1f} {height:.1f}', css='drawing', width=width)
