"""Ground truth in memory, whatever it was read from."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from detpost_ros.core import BoxFormat

from ..errors import InputError
from ..geometry.formats import FORMATS, check_boxes, common_format, converted


@dataclass
class Labels:
    """The labelled objects of one frame."""

    classes: list[str]
    boxes: np.ndarray  # as `boxes.geometry` describes them
    box_format: BoxFormat
    name: str | None = None
    stamp: int | None = None  # nanoseconds
    frame_id: str = ''  # empty: the detections' own frame
    crowds: np.ndarray | None = None  # bool: any number of detections may fall on such a box
    areas: np.ndarray | None = None  # COCO sorts labels into sizes by their masks' areas
    image_id: int | str | None = None
    image_size: tuple[int, int] | None = None
    # Parts of the image, as (x1, y1, x2, y2), in which objects were left unlabelled.
    ignored: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    # For 3D labels that were made on an image: [3, 4] from the boxes' frame to its pixels, and
    # the (height, width) outside which nothing was labelled, unless labels go all round.
    projection: np.ndarray | None = None
    view: tuple[float, float] | None = None
    rotations: np.ndarray | None = None  # [N, 4] quaternions, where yaw alone may not be enough
    velocities: np.ndarray | None = None  # [N, 2]; NaN where unknown
    # The turn that leaves a heading as right as it was: 2 pi, pi without a sign, NaN if unknown.
    heading_periods: np.ndarray | None = None
    scores: np.ndarray | None = None  # where another detector's answers stand in for labels
    # For KITTI's protocol: each label's 14 numbers, and the 4 x 4 matrices from the boxes' frame
    # to the rectified camera, and from there to pixels.
    kitti_rows: np.ndarray | None = None
    calibration: np.ndarray | None = None
    # [N, 4, 2] corners from 0 to 1, which stand for the boxes until the image's size is known.
    shares: np.ndarray | None = None

    @classmethod
    def from_core(cls, classes: list[str], boxes: np.ndarray, box_format: BoxFormat) -> 'Labels':
        """Make labels from boxes as the core has them, or raise `ValueError`."""
        check_boxes(boxes, box_format)
        return cls(classes, FORMATS[box_format].from_core(boxes), box_format)

    def as_format(self, box_format: BoxFormat) -> 'Labels':
        """Return the boxes of a format that enclose these."""
        if box_format is self.box_format:
            return self
        boxes = converted(self.boxes, self.box_format, box_format)
        # A box that grows goes by its own area, as the detection that is to match it does.
        areas = self.areas
        if areas is not None and self.box_format is BoxFormat.ROTATED_2D:
            areas = np.where(self.boxes[:, 4] == 0, areas, FORMATS[box_format].band_values(boxes))
        return replace(self, boxes=boxes, box_format=box_format, areas=areas)


@dataclass
class Truth:
    source: str  # the path or topic, for messages
    box_format: BoxFormat  # what the labellers drew
    frames: list[Labels]
    classes: list[str]  # everything that the labellers looked for, found or not
    # A detection of the value's class on a label of the key's class is neither right nor wrong.
    neighbours: dict[str, str] = field(default_factory=dict)
    optional: list[str] = field(default_factory=list)  # labelled, but no detector must find them
    category_ids: dict[str, int | str] = field(default_factory=dict)
    counts_from_zero: bool = False  # a number as a class is surely an index into the detector's
    has_every_class: bool = False  # the labellers looked for all that the detector has
    is_autowares: bool = False  # the classes are the names of Autoware's labels
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_frames(
        cls, source: str, box_format: BoxFormat, frames: list[Labels], listed: Iterable[str]
    ) -> 'Truth':
        """Make one whose classes are the `listed` ones, and any other that a frame has."""
        seen = sorted({name for frame in frames for name in frame.classes})
        return cls(source, box_format, frames, list(dict.fromkeys([*listed, *seen])))

    def joined(self, other: 'Truth') -> 'Truth':
        """Add another camera's labels."""
        return replace(
            self,
            source=', '.join(dict.fromkeys([*self.source.split(', '), other.source])),
            frames=self.frames + other.frames,
            classes=list(dict.fromkeys(self.classes + other.classes)),
            neighbours=self.neighbours | other.neighbours,
            optional=self.optional + other.optional,
            notes=list(dict.fromkeys(self.notes + other.notes)),
        )

    def compared_as(self, detected: BoxFormat) -> BoxFormat:
        """Return the format in which these labels meet detections of another, or refuse."""
        box_format = common_format(detected, self.box_format)
        if box_format is None:
            raise InputError(
                f'{self.source} has {FORMATS[self.box_format].words} boxes, and the detections '
                f'are {FORMATS[detected].words}'
            )
        return box_format
