"""All that the bag tools do differently for each `BoxFormat`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from detpost_ros.core import BoxFormat, Settings
from detpost_ros.core.synthetic import blank_frame

from . import deviations, geometry, overlap

Conversion = Callable[[np.ndarray], np.ndarray]


class Average(NamedTuple):
    """A figure that is a mean over thresholds for a hit: of AP, or of the final recall."""

    title: str  # empty: in the JSON only
    measure: int
    thresholds: tuple[float, ...] | None = None  # None: the class's IoU
    steps: slice = slice(None)  # of the thresholds, so that several figures share one matching
    most: float = np.inf  # detections of one class in one frame
    of_recall: bool = False


@dataclass(frozen=True)
class Format:
    """Functions take boxes as `geometry` describes them."""

    words: str
    sensor: str

    from_core: Conversion
    to_core: Conversion
    sides: slice  # the columns that are lengths
    outlines: Conversion
    round_outlines: Conversion | None  # the way back, for boxes on an image
    view: str  # how a frame is drawn: 'image' or 'above'

    measures: Mapping[str, int]  # for a hit, by `--match`; the first is the default
    full_overlap: int  # the measure that any change of a box lowers
    vehicle_iou: float
    band: str  # 'size' or 'range'
    band_values: Conversion
    averages: Mapping[str, Average]
    recalls: np.ndarray  # where AP samples precision
    rules: str  # in words, with {ious} and {hit} to fill in
    deviations: Callable[[np.ndarray, np.ndarray], deviations.Deviations]
    error_titles: Mapping[str, str]
    nms_trials: tuple[float, ...]

    @property
    def bands_key(self) -> str:
        """Where the JSON has the figures of each band."""
        return f'{self.band}s'


def _coco_averages(measure: int) -> dict[str, Average]:
    every = Average('AP', measure, tuple(np.linspace(0.5, 0.95, 10)), most=100)
    recalls = {f'ar{n}': every._replace(title='', most=n, of_recall=True) for n in (1, 10, 100)}
    return {
        'ap': every,
        'ap50': every._replace(title='AP50', steps=slice(0, 1)),
        'ap75': every._replace(title='AP75', steps=slice(5, 6)),
        **recalls,
    }


def _floats(boxes: np.ndarray) -> np.ndarray:
    return np.asarray(boxes, float)


_UPRIGHT = Format(
    words='upright 2D',
    sensor='camera',
    from_core=geometry.corners_to_sizes,
    to_core=geometry.sizes_to_corners,
    sides=slice(2, 4),
    outlines=geometry.upright_outlines,
    round_outlines=geometry.upright_round,
    view='image',
    measures={'iou': overlap.IOU_UPRIGHT},
    full_overlap=overlap.IOU_UPRIGHT,
    vehicle_iou=0.5,
    band='size',
    band_values=geometry.areas,
    averages=_coco_averages(overlap.IOU_UPRIGHT),
    recalls=np.linspace(0, 1, 101),
    rules=(
        "AP is COCO's: IoU 0.5 to 0.95, 101 recall points, 100 detections a class and image. "
        'Precision, recall and F1 count a hit from IoU {ious}.'
    ),
    deviations=deviations.upright_deviations,
    error_titles={'position_error': 'Position, px', 'size_error': 'Size, 1 - IoU'},
    nms_trials=(0.3, 0.4, 0.5, 0.6, 0.7, 0.8),
)
_ROTATED = replace(
    _UPRIGHT,
    words='rotated 2D',
    from_core=_floats,
    to_core=_floats,
    outlines=geometry.rotated_outlines,
    round_outlines=geometry.rotated_round,
    measures={'iou': overlap.IOU_ROTATED},
    full_overlap=overlap.IOU_ROTATED,
    averages=_coco_averages(overlap.IOU_ROTATED),
    rules=f'{_UPRIGHT.rules} IoU is that of the rotated boxes.',
    deviations=deviations.rotated_deviations,
    error_titles={**_UPRIGHT.error_titles, 'heading_error': 'Angle, rad'},
    nms_trials=(0.1, 0.2, 0.3, 0.4, 0.5, 0.7),
)
_CUBOID = Format(
    words='3D',
    sensor='lidar',
    from_core=_floats,
    to_core=_floats,
    sides=slice(3, 6),
    outlines=geometry.footprints,
    round_outlines=None,
    view='above',
    measures={'bev': overlap.IOU_BEV, '3d': overlap.IOU_3D, 'centre': overlap.CENTRE},
    full_overlap=overlap.IOU_3D,
    vehicle_iou=0.7,
    band='range',
    band_values=geometry.ground_distances,
    averages={
        'ap_bev': Average('AP BEV', overlap.IOU_BEV),
        'ap_3d': Average('AP 3D', overlap.IOU_3D),
        'ap_centre': Average('AP centre', overlap.CENTRE, (-0.5, -1.0, -2.0, -4.0)),
    },
    recalls=np.arange(1, 41) / 40,
    rules=(
        "AP is the mean precision at 40 recall points, over all labels: by bird's-eye and 3D IoU "
        '({ious}), and by centre distance (mean of 0.5, 1, 2 and 4 m). Precision, recall and F1 '
        'count a hit by {hit}.'
    ),
    deviations=deviations.cuboid_deviations,
    error_titles={
        'position_error': 'Position, m',
        'size_error': 'Size, 1 - IoU',
        'heading_error': 'Heading, rad',
        'velocity_error': 'Velocity, m/s',
    },
    nms_trials=(0.01, 0.1, 0.2, 0.3, 0.5),
)
FORMATS = {
    BoxFormat.UPRIGHT_2D: _UPRIGHT,
    BoxFormat.ROTATED_2D: _ROTATED,
    BoxFormat.CUBOID: _CUBOID,
}


def format_of(settings: Settings) -> BoxFormat:
    return blank_frame(settings)[1].box_format


def common_format(one: BoxFormat, other: BoxFormat) -> BoxFormat | None:
    """Return what two kinds of box are compared as, if they can be.

    Whoever draws an upright box draws it round the object, so a rotated box is judged by the
    upright one round it.
    """
    if one.is_3d != other.is_3d:
        return None
    return one if one is other else BoxFormat.UPRIGHT_2D


def converted(boxes: np.ndarray, source: BoxFormat, target: BoxFormat) -> np.ndarray:
    """Return the boxes of one format that enclose those of another."""
    return boxes if source is target else round_outlines(FORMATS[source].outlines(boxes), target)


def round_outlines(outlines: np.ndarray, box_format: BoxFormat) -> np.ndarray:
    enclose = FORMATS[box_format].round_outlines
    assert enclose is not None, 'an outline makes no 3D box'
    return enclose(outlines)


def check_boxes(boxes: np.ndarray, box_format: BoxFormat) -> None:
    """Refuse boxes, as the core has them, that are not finite or have a negative size."""
    kind = FORMATS[box_format]
    with np.errstate(invalid='ignore'):
        sides = kind.from_core(boxes)[:, kind.sides]
    if not (np.isfinite(boxes).all() and (sides >= 0).all()):
        row = np.argmin(np.isfinite(boxes).all(axis=1) & (sides >= 0).all(axis=1))
        raise ValueError(f'box {row} is {boxes[row].tolist()}: not finite, or of negative size')
