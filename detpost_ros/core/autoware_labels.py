"""The labels of Autoware's `ObjectClassification`, and the class names that mean them."""

from __future__ import annotations

import re
from enum import IntEnum

from .errors import SettingsError


class Label(IntEnum):
    UNKNOWN = 0
    CAR = 1
    TRUCK = 2
    BUS = 3
    TRAILER = 4
    MOTORCYCLE = 5
    BICYCLE = 6
    PEDESTRIAN = 7
    ANIMAL = 8
    HAZARD = 9
    OVER_DRIVABLE = 10
    UNDER_DRIVABLE = 11


# Beside the labels' own: the names of KITTI, nuScenes, Waymo and Autoware's models.
_BY_NAME = {
    **Label.__members__,
    **dict.fromkeys(['VAN', 'VEHICLE'], Label.CAR),
    'CONSTRUCTION_VEHICLE': Label.TRUCK,
    'TRAM': Label.BUS,
    **dict.fromkeys(['MOTORBIKE', 'MOTORCYCLIST'], Label.MOTORCYCLE),
    **dict.fromkeys(['CYCLIST', 'BICYCLIST'], Label.BICYCLE),
    **dict.fromkeys(['PERSON', 'PERSON_SITTING'], Label.PEDESTRIAN),
}


def label_of(class_name: str, chosen: str | None = None) -> Label:
    """Return the chosen label, or else the one that the name means, whatever their case."""
    label = _BY_NAME.get(re.sub('[ -]', '_', (chosen or class_name).upper()))
    if label is None and chosen:
        raise SettingsError(
            f'class_autoware_label.{class_name} must be one of {", ".join(Label.__members__)}; '
            f'got {chosen!r}'
        )
    return label or Label.UNKNOWN
