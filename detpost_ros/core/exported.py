"""What the camera heads share whose boxes the network has decoded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .box_format import BoxFormat
from .camera import CameraSettings, activation_remedies, logits_setting
from .errors import Fault
from .formulas import boxes
from .image import ImageTransform
from .limits import MAX_IMAGE_SIDE
from .plan import Decoder, Plan, Segment
from .schema import setting
from .views import constants

# For each decoder of pixels, the one that takes a width and a height to multiply by.
SCALED: dict[Decoder, Decoder] = {
    boxes.corner_box: boxes.scaled_corner_box,
    boxes.centre_box: boxes.scaled_centre_box,
    boxes.rotated_box: boxes.scaled_rotated_box,
}
_ANY_IMAGE = (0, 0, MAX_IMAGE_SIDE, MAX_IMAGE_SIDE)


@dataclass(frozen=True)
class ExportSettings(CameraSettings):
    box_units: str = setting(
        'pixels',
        "Boxes are in the input's pixels, from 0 to 1 of it, or in the source image's pixels.",
        choices=('pixels', 'normalised', 'image_pixels'),
    )
    logits: bool = logits_setting(False)
    extra_channels: int = setting(
        0, 'Mask coefficients or keypoint values of each box, which are not read.', limits=(0, 4096)
    )

    def without_spares(self, tensors: Sequence[Any]) -> Sequence[Any]:
        """Leave out a segmentation model's prototypes."""
        if not self.extra_channels:
            return tensors
        return [tensor for tensor in tensors if len(getattr(tensor, 'shape', ())) != 4]

    def plan_of(self, segment: Segment, decoder: Decoder) -> Plan:
        """Plan a segment whose values, once in pixels, are the arguments of one of `SCALED`."""
        is_rotated = decoder is boxes.rotated_box
        if self.box_units == 'normalised':
            decoder = SCALED[decoder]
            segment = replace(segment, values=(*segment.values, constants(self.input_size[::-1])))
        box_format = BoxFormat.ROTATED_2D if is_rotated else BoxFormat.UPRIGHT_2D
        return Plan((segment,), len(self.class_names), decoder, box_format, self.logits)

    def image_transform(self, image_size: Sequence[int] | None = None) -> ImageTransform:
        transform = super().image_transform(image_size)
        if self.box_units != 'image_pixels':
            return transform
        x1, y1, x2, y2 = source = (
            transform.source if self.image_size or image_size is not None else _ANY_IMAGE
        )
        return ImageTransform(source, (0, 0, x2 - x1, y2 - y1))

    def extent(self) -> tuple[float, ...]:
        return _ANY_IMAGE if self.box_units == 'image_pixels' else super().extent()

    def remedies(self) -> dict[Fault, str]:
        remedies = super().remedies() | activation_remedies()
        if self.box_units == 'normalised':
            in_pixels = 'If the boxes are in pixels, set box_units: pixels'
            return remedies | dict.fromkeys((Fault.HUGE, Fault.OUTSIDE), in_pixels)
        return remedies | {
            Fault.UNIT_BOXES: 'Set box_units: normalised',
            Fault.UNDECODED: "For YOLOX's usual export, take the preset yolox as it is",
        }
