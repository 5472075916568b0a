"""Folders with a file for each frame."""

import re
from pathlib import Path

from PIL import Image

from .errors import InputError

IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')


def files_by_name(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """Return a folder's files by their stems, with frame2 before frame10. Hidden files stay out."""
    paths = [
        path
        for path in (folder.iterdir() if folder.is_dir() else ())
        if path.suffix.lower() in suffixes and not path.name.startswith('.')
    ]
    return {path.stem: path for path in sorted(paths, key=_natural_order)}


def stamp_in_name(name: str) -> int | None:
    """Return the stamp of a file named 1700000000.25, 1700000000_250000000 or in nanoseconds."""
    if match := re.fullmatch(r'(\d{1,10})\.(\d{1,9})|(\d{10})[_-]?(\d{9})', name, re.ASCII):
        whole, fraction = filter(None, match.groups())
        if int(whole) < 2**31:
            return int(whole) * 10**9 + int(fraction.ljust(9, '0'))
    return None


def name_of_stamp(stamp: int) -> str:
    """Return a name for `stamp_in_name`, without a dot for tools to take for a suffix."""
    return '{:010d}_{:09d}'.format(*divmod(stamp, 10**9))


def image_size(path: Path) -> tuple[int, int]:
    """Return an image file's (height, width), from its header alone."""
    try:
        with Image.open(path) as image:
            return image.height, image.width
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f'{path} cannot be read as an image: {error}') from None


def _natural_order(path: Path) -> tuple[int, list[int | str], str]:
    parts = re.split(r'(\d+)', path.stem, flags=re.ASCII)
    numbered = [int(part) if index % 2 else part for index, part in enumerate(parts)]
    return stamp_in_name(path.stem) or 0, numbered, path.name
