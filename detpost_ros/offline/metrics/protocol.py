"""The rules of an evaluation."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from detpost_ros.core import BoxFormat

from ..geometry import overlap
from ..geometry.formats import FORMATS, Format
from .classes import fold

COCO_SIZES = {'small': (0, 32**2), 'medium': (32**2, 96**2), 'large': (96**2, 1e10)}
HIT_DISTANCE = 2.0
DEFAULT_RANGES = (30.0, 50.0)
VEHICLES = ('car', 'van', 'truck', 'bus', 'trailer', 'tram', 'vehicle', 'construction vehicle')
_HITS = {'bev': "bird's-eye IoU", '3d': '3D IoU', 'centre': f'centre within {HIT_DISTANCE:g} m'}


@dataclass(frozen=True)
class Protocol:
    box_format: BoxFormat  # that labels and detections are compared as
    match: str | None = None  # the measure behind precision, recall and F1; None: the format's
    ious: dict[str, float] = field(default_factory=dict)  # by folded class; '' for all others
    ranges: tuple[float, ...] = DEFAULT_RANGES
    max_range: float = math.inf
    field_of_view: float | None = None  # degrees about +x; None takes the labels' own

    @property
    def format(self) -> Format:
        return FORMATS[self.box_format]

    @property
    def measure_name(self) -> str:
        return self.match or next(iter(self.format.measures))

    def iou(self, class_name: str) -> float:
        name = fold(class_name)
        default = self.format.vehicle_iou if name in VEHICLES else 0.5
        return self.ious.get(name, self.ious.get('', default))

    def hit_rule(self, class_name: str) -> tuple[int, np.ndarray]:
        """Return the measure and the one threshold that precision, recall and F1 rest on."""
        measure = self.format.measures[self.measure_name]
        threshold = -HIT_DISTANCE if measure == overlap.CENTRE else self.iou(class_name)
        return measure, np.array([threshold], float)

    def bands(self) -> dict[str, tuple[float, float]]:
        """Return closed ranges of area or of distance, by name; the first holds everything."""
        if self.format.band == 'size':
            return {'all': (0, 1e10), **COCO_SIZES}
        bands = {'all': (0.0, self.max_range)}
        edges = [0.0, *(edge for edge in self.ranges if 0 < edge < self.max_range)]
        for near, far in pairwise(edges):
            bands[f'{near:g}-{far:g} m'] = near, math.nextafter(far, 0)
        last = f'-{self.max_range:g} m' if self.max_range < math.inf else '+ m'
        bands[f'{edges[-1]:g}{last}'] = edges[-1], self.max_range
        return bands

    def describe(self, class_names: list[str]) -> str:
        """State the protocol in a few sentences."""
        groups: dict[float, list[str]] = {}
        for name in class_names:
            groups.setdefault(self.iou(name), []).append(name)
        ious = '; '.join(
            f'{iou:g}' if len(groups) == 1 else f'{iou:g} for {", ".join(names)}'
            for iou, names in groups.items()
        )
        return self.format.rules.format(ious=ious, hit=_HITS.get(self.measure_name))
