"""The KITTI benchmark's own table, as its development kit and OpenPCDet compute it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detpost_ros.core import Detections

from ..errors import InputError
from ..geometry import geometry, overlap
from ..ground_truth import Labels
from ..ground_truth.kitti import (
    ALPHA,
    BOX_2D,
    OCCLUDED,
    POSITION,
    ROTATION,
    SCORED_CLASSES,
    SIZE,
    TRUNCATED,
)
from . import kernels
from .classes import Classes, fold
from .protocol import VEHICLES, Protocol
from .scorer import flattened

DIFFICULTIES = ('easy', 'moderate', 'hard')
MEASURES = ('2d', 'bev', '3d', 'aos')
USUAL_IMAGE_SIZE = 375, 1242
_LIMITS = (40, 0, 0.15), (25, 1, 0.3), (25, 2, 0.5)  # height in pixels, occlusion, truncation
_RECALL_STEPS = 40
_CORNERS = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)])


class _Objects(NamedTuple):
    """Labels or detections, sorted by frame."""

    frames: np.ndarray
    classes: np.ndarray
    rectangles: np.ndarray
    cuboids: np.ndarray | None  # with x to the camera's right, y ahead and z up
    alphas: np.ndarray  # the heading, as seen from the camera


class _Pairs(NamedTuple):
    labels: np.ndarray
    found: np.ndarray
    overlaps: np.ndarray


def kitti_table(
    frames: Sequence[Labels], found: Sequence[Detections], classes: Classes, protocol: Protocol
) -> dict[str, dict[str, list[float] | None]]:
    """Return {class: {measure: [easy, moderate, hard]}}; a camera's detections have only '2d'."""
    if any(frame.kitti_rows is None for frame in frames):
        raise InputError(
            "--protocol kitti needs KITTI's label files as --truth, or a bag that this version "
            'packed with them'
        )
    benchmark = _Benchmark(frames, found, classes, protocol)
    own_names = {index: name for name, index in classes.required.items() if name in SCORED_CLASSES}
    table = {}
    for index, scored in enumerate(classes.names):
        name = own_names.get(index, scored)
        usual = protocol.ious.get('', 0.7 if fold(name) in VEHICLES else 0.5)
        table[name] = benchmark.figures(index, protocol.ious.get(fold(scored), usual))
    return table


class _Benchmark:
    def __init__(
        self,
        frames: Sequence[Labels],
        found: Sequence[Detections],
        classes: Classes,
        protocol: Protocol,
    ) -> None:
        names = [name for frame in frames for name in frame.classes]
        self.rows = rows = np.concatenate([frame.kitti_rows for frame in frames])
        self.is_neighbour = np.array([name in classes.optional for name in names], bool)
        self.labels = _Objects(
            np.repeat(np.arange(len(frames)), [len(frame.classes) for frame in frames]),
            np.array([(classes.optional | classes.required).get(name, -1) for name in names], int),
            geometry.corners_to_sizes(rows[:, BOX_2D]),
            _cuboids(rows[:, POSITION], rows[:, SIZE][:, ::-1], rows[:, ROTATION]),
            rows[:, ALPHA],
        )
        indices, boxes, self.scores, labels = flattened(found, protocol.box_format)
        self.found = _Objects(
            indices, classes.of_detector[labels], boxes, None, np.zeros(len(boxes))
        )
        self.is_visible = np.ones(len(boxes), bool)
        if protocol.box_format.is_3d:
            self.found, self.is_visible = _seen_by_camera(self.found, boxes, frames)
        else:  # these may have been scaled to the detector's images
            self.labels = self.labels._replace(
                rectangles=np.concatenate([one.boxes for one in frames])
            )

        regions = geometry.corners_to_sizes(np.concatenate([frame.ignored for frame in frames]))
        region_frames = np.repeat(np.arange(len(frames)), [len(frame.ignored) for frame in frames])
        covered, _, shares = overlap.close_pairs(
            indices, self.found.rectangles, region_frames, regions,
            np.ones(len(regions), bool), overlap.IOU_UPRIGHT, 1e-9,
        )  # fmt: skip
        self.dont_care = np.zeros(len(indices))
        np.maximum.at(self.dont_care, covered, shares)

    def figures(self, index: int, iou: float) -> dict[str, list[float] | None]:
        table: dict[str, list[float] | None] = dict.fromkeys(MEASURES)
        pairs = self.pairs(
            index, iou, self.labels.rectangles, self.found.rectangles, overlap.IOU_UPRIGHT
        )
        rows = [self.average(index, limits, pairs, self.dont_care > iou) for limits in _LIMITS]
        table['2d'] = [precision for precision, _ in rows]
        if self.found.cuboids is None or self.labels.cuboids is None:
            return table
        table['aos'] = [similarity for _, similarity in rows]
        for name, measure in (('bev', overlap.IOU_BEV), ('3d', overlap.IOU_3D)):
            pairs = self.pairs(index, iou, self.labels.cuboids, self.found.cuboids, measure)
            table[name] = [self.average(index, limits, pairs, np.False_)[0] for limits in _LIMITS]
        return table

    def pairs(
        self, index: int, iou: float, labels: np.ndarray, found: np.ndarray, measure: int
    ) -> _Pairs:
        own, no_crowds = np.flatnonzero(self.labels.classes == index), np.zeros(len(found), bool)
        over = np.nextafter(iou, 1)
        rows, partners, overlaps = overlap.close_pairs(
            self.labels.frames[own], labels[own], self.found.frames, found, no_crowds, measure, over
        )
        return _Pairs(own[rows], partners, overlaps)

    def average(
        self,
        index: int,
        limits: tuple[float, ...],
        pairs: _Pairs,
        is_excused: np.ndarray | np.bool_,
    ) -> tuple[float, float]:
        """Return AP and the orientation similarity of one class at one difficulty."""
        height, occlusion, truncation = limits
        rows, scores = self.rows, self.scores
        _, top, _, bottom = rows[:, BOX_2D].T
        is_required = (self.labels.classes == index) & ~self.is_neighbour & (bottom - top > height)
        is_required &= (rows[:, OCCLUDED] <= occlusion) & (rows[:, TRUNCATED] <= truncation)
        # A detection that is too small, of whatever class, can take a label out of the count.
        is_small = self.is_visible & (self.found.rectangles[:, 3] < height)
        counts = self.is_visible & (self.found.classes == index) & ~is_small
        labels, found, overlaps = (one[(counts | is_small)[pairs.found]] for one in pairs)

        def assigned(ranks: np.ndarray, lowest_score: float) -> tuple[np.ndarray, np.ndarray]:
            """Give each label in turn its best free detection; return all pairs, and the hits."""
            order = ranks[scores[found[ranks]] >= lowest_score]
            taken = order[kernels.first_come(labels[order], found[order])]
            return taken, taken[is_required[labels[taken]] & counts[found[taken]]]

        _, hits = assigned(np.lexsort((found, -scores[found], labels)), -np.inf)
        by_overlap = np.lexsort((found, -overlaps * counts[found], labels))
        is_alarm = counts & ~is_excused
        alarm_scores = np.sort(scores[is_alarm])
        curves = np.zeros((_RECALL_STEPS + 1, 2))
        for step, score in enumerate(_sampled(scores[found[hits]], int(is_required.sum()))):
            taken, hits = assigned(by_overlap, score)
            passing = len(alarm_scores) - np.searchsorted(alarm_scores, score)
            total = len(hits) + passing - np.count_nonzero(is_alarm[found[taken]])
            turns = self.labels.alphas[labels[hits]] - self.found.alphas[found[hits]]
            curves[step] = np.array([len(hits), np.sum(1 + np.cos(turns)) / 2]) / max(total, 1)
        precision, similarity = np.maximum.accumulate(curves[::-1])[:-1].mean(axis=0).tolist()
        return precision, similarity


def _sampled(scores: np.ndarray, labels: int) -> list[float]:
    """Return the hits' scores that come nearest to each step of recall, one hit a step at most."""
    chosen, recall = [], 0.0
    for hits, score in enumerate(np.sort(scores)[::-1].tolist(), 1):
        if hits == len(scores) or (hits + 1) / labels - recall >= recall - hits / labels:
            chosen.append(score)
            recall += 1 / _RECALL_STEPS
    return chosen


def _cuboids(bottoms: np.ndarray, sizes: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """From the camera's axes, where y points down; `sizes` are length, width and height."""
    x, y, z = bottoms.T
    return np.column_stack([x, z, sizes[:, 2] / 2 - y, sizes, -rotations])


def _seen_by_camera(
    found: _Objects, boxes: np.ndarray, frames: Sequence[Labels]
) -> tuple[_Objects, np.ndarray]:
    """Return a lidar's detections as KITTI's results have them, and which the image shows."""
    to_camera, to_pixels = np.array([frame.calibration for frame in frames])[found.frames].swapaxes(
        0, 1
    )
    bottoms = np.column_stack([boxes[:, :2], boxes[:, 2] - boxes[:, 5] / 2, np.ones(len(boxes))])
    # KITTI's own rig counts as exactly aligned, since models are trained on labels turned so.
    skew = np.arctan2(to_camera[:, 0, 0], to_camera[:, 2, 0])
    skew[np.abs(skew) < 0.05] = 0
    rotations = skew - boxes[:, 6] - np.pi / 2
    cuboids = _cuboids(np.einsum('nij,nj->ni', to_camera[:, :3], bottoms), boxes[:, 3:6], rotations)

    offsets = _CORNERS * cuboids[:, None, 3:6]
    ground = cuboids[:, None, :2] + geometry.turned(offsets, cuboids[:, 6:])
    down, depths = -(cuboids[:, 2:3] + offsets[..., 2]), ground[..., 1]
    corners = np.stack([ground[..., 0], down, depths, np.ones_like(down)], axis=-1)
    with np.errstate(divide='ignore', invalid='ignore'):
        pixels = np.nan_to_num(corners @ to_pixels[:, :2].swapaxes(1, 2) / depths[..., None])
    sizes = np.array([frame.image_size or USUAL_IMAGE_SIZE for frame in frames])[found.frames]
    rectangles = geometry.upright_round(pixels.clip(0, sizes[:, None, ::-1] - 1))
    alphas = rotations + np.arctan2(boxes[:, 1], boxes[:, 0]) - skew
    is_visible = (cuboids[:, 1] > 0) & (geometry.areas(rectangles) > 0)
    return found._replace(rectangles=rectangles, cuboids=cuboids, alphas=alphas), is_visible
