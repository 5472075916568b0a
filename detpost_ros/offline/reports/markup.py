"""HTML and SVG elements. Any text that was not made here is escaped."""

import base64
import io
from collections.abc import Iterable
from html import escape

from PIL import Image


class Markup(str):
    """Text that is markup already."""


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """Make an element. In attribute names `_` stands for `-`, and `css` for `class`."""
    written = ''.join(
        f' {"class" if key == "css" else key.replace("_", "-")}="{escape(_text(value))}"'
        for key, value in attributes.items()
    )
    if name == 'meta':
        return Markup(f'<meta{written}>')
    inner = ''.join(child if isinstance(child, Markup) else escape(child) for child in children)
    return Markup(f'<{name}{written}>{inner}</{name}>')


def points(pairs: Iterable[Iterable[float]]) -> str:
    return ' '.join(f'{x:.1f},{y:.1f}' for x, y in pairs)


def embedded(picture: Image.Image, kind: str) -> str:
    """Return a picture as a data URL; `kind` is 'png' or 'jpeg'."""
    data = io.BytesIO()
    picture.save(data, kind)
    return f'data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}'


def _text(value: object) -> str:
    return f'{value:.1f}' if isinstance(value, float) else str(value)
