"""What camera heads share: the network's input, and the pyramid of maps over it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from . import schema
from .errors import Fault, SettingsError
from .image import RESIZES, ImageTransform, image_transform
from .limits import MAX_CAMERAS, MAX_IMAGE_SIDE
from .schema import setting
from .settings import Settings

PIXELS = (1, MAX_IMAGE_SIDE)


def check_part_name(what: str, name: str) -> None:
    """Refuse a name that cannot stand before those of both topics and parameters."""
    if not re.fullmatch('[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*', name):
        raise SettingsError(f'{what} must be letters, digits and single underscores; got {name!r}')


@dataclass(frozen=True)
class CameraSettings(Settings):
    input_size: tuple[int, ...] = setting(
        (640, 640), "Height and width of the network's input.", length=2, limits=PIXELS
    )
    image_size: tuple[int, ...] = setting(
        (),
        'Height and width of the source image, where camera_info does not give them.',
        tunable=True,
        length=2,
        limits=PIXELS,
    )
    resize: str = setting(
        'letterbox',
        'How the image was fitted to the input: centred; in the top left corner, with its sides '
        'truncated or rounded; there, but within side_limits; or stretched.',
        choices=RESIZES,
    )
    side_limits: tuple[int, ...] = setting(
        (800, 1333),
        "For resize: short_side, the most that the image's shorter and longer side are scaled to.",
        length=2,
        limits=PIXELS,
    )
    crop: tuple[int, ...] = setting(
        (),
        'x, y, width and height of the part of the image that was resized; none means all of it.',
        length=4,
        limits=(0, MAX_IMAGE_SIDE),
    )
    cameras: tuple[str, ...] = setting(
        (), 'The names of the cameras that one node serves, in the order of a batch.'
    )

    sensor: ClassVar[str] = 'camera'

    def check(self) -> None:
        super().check()
        self.require_count('input_size', (2,), 'a height and a width')
        self.require_count('side_limits', (2,), 'one for the shorter side and one for the longer')
        if 0 in self.crop[2:]:
            raise SettingsError(f'crop must have a width and a height; got {list(self.crop)}')
        self.image_transform()
        self.require_count('cameras', range(MAX_CAMERAS + 1), f'at most {MAX_CAMERAS}')
        for name in self.cameras:
            check_part_name('each of cameras', name)
            if self.cameras.count(name) > 1 or name in schema.declared(type(self)):
                raise SettingsError(f'cameras: {name!r} is the name of another camera or a setting')

    def checked_size(self, image_size: Sequence[int]) -> tuple[int, ...]:
        return schema.checked(schema.declared(type(self))['image_size'], 'image_size', image_size)

    def image_transform(self, image_size: Sequence[int] | None = None) -> ImageTransform:
        """Map a source image, by default of `image_size`; with neither, the input is the image."""
        size = self.image_size if image_size is None else self.checked_size(image_size)
        if not size:
            return image_transform(self.input_size, self.input_size, 'stretch')
        return image_transform(size, self.input_size, self.resize, self.crop, self.side_limits)

    def extent(self) -> tuple[float, ...]:
        return 0, 0, *self.input_size[::-1]

    def extent_in_words(self) -> str:
        height, width = self.input_size
        return f"the network's input, which input_size says is {height} high and {width} wide"

    def remedies(self) -> dict[Fault, str]:
        return {Fault.OUTSIDE: "Give input_size as the export's [height, width], in that order"}

    def what_fits(self) -> str:
        return f'{super().what_fits()} at input_size {list(self.input_size)}'


def logits_setting(default: bool) -> bool:
    return setting(default, 'The scores still need their sigmoid.')


def activation_remedies() -> dict[Fault, str]:
    """Return the remedies of a head that has the setting `logits`."""
    return {
        Fault.NOT_LOGITS: 'Set logits: false',
        Fault.NOT_PROBABILITIES: 'Set logits: true, or let `detpost init` write the config',
    }


@dataclass(frozen=True)
class PyramidSettings(CameraSettings):
    """A head with one map of cells for each stride."""

    strides: tuple[int, ...] = setting(
        (8, 16, 32), "Input pixels along one cell of each level, in the model's order.",
        limits=PIXELS,
    )  # fmt: skip

    def check(self) -> None:
        super().check()
        self.require_count('strides', range(1, 17), '1 to 16')

    def require_per_level(self, name: str, each: int = 1) -> None:
        count = each * len(self.strides)
        self.require_count(name, (count,), f'{count}: {each} for each of {list(self.strides)}')

    def grids(self) -> list[tuple[int, int]]:
        """Return each level's rows and columns, rounded up as convolutions do."""
        height, width = self.input_size
        return [(-(-height // stride), -(-width // stride)) for stride in self.strides]

    def cells(self) -> int:
        return sum(rows * columns for rows, columns in self.grids())
