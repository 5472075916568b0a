"""A simulated lidar, and the tensors that a PointPillars trained on KITTI gives for its scans."""

import math

import numpy as np

from detpost_ros.core import BoxFormat
from detpost_ros.demo.sighting import Boxes, Guess, Sighting
from detpost_ros.demo.street import GROUND, WHOLE, Thing, corners, rotation

PRESET = 'pointpillars_kitti'
CLASSES = ('Car', 'Pedestrian', 'Cyclist')

_AZIMUTHS = np.radians(np.arange(-80, 80, 0.25))
_ELEVATIONS = np.radians(np.linspace(-15.2, 2.0, 32))
_RAYS = np.stack(
    np.broadcast_arrays(
        np.cos(_AZIMUTHS)[:, None] * np.cos(_ELEVATIONS),
        np.sin(_AZIMUTHS)[:, None] * np.cos(_ELEVATIONS),
        np.sin(_ELEVATIONS),
    ),
    axis=-1,
)
_RANGE = 80.0

# The network's anchors: two turns of each class's size in every cell.
_XS, _YS = np.linspace(0, 69.12, 216), np.linspace(-39.68, 39.68, 248)
_SIZES = np.array([[3.9, 1.6, 1.56], [0.8, 0.6, 1.73], [1.76, 0.6, 1.73]])
_BOTTOMS, _TURNS, _DIRECTION_OFFSET = (-1.78, -0.6, -0.6), (0.0, 1.57), 0.78539

_MISTAKEN_FOR = {'bin': 'Pedestrian', 'tree': 'Pedestrian', 'hedge': 'Car'}


def observe(things: list[Thing], random: np.random.Generator) -> Sighting:
    """Scan the street. Every road user in the network's range that returns a point is labelled."""
    points, hits = _scan(things, random)
    labelled, guesses = [], [_ghost(random) for _ in range(9)]
    for thing, count in zip(things, hits):
        if not count or thing.box[0] > _XS[-1]:
            continue
        if thing.kind in CLASSES:
            labelled.append((thing.box, thing.kind))
            # Few points mean low confidence, so far objects score low.
            logit = 0.9 * math.log(count) - 2.4 + random.normal(0, 0.5)
            guesses.append(Guess(thing.box, thing.kind, min(logit, random.normal(2.4, 0.3))))
        elif thing.kind in _MISTAKEN_FOR:
            name = _MISTAKEN_FOR[thing.kind]
            box = _typical_box(name, thing.box[:2], thing.box[6])
            guesses.append(Guess(box, name, random.normal(-0.7 - thing.box[0] / 30, 0.6)))
    return Sighting(points, _tensors(guesses, random), Boxes.certain(labelled, BoxFormat.CUBOID))


def _ghost(random: np.random.Generator) -> Guess:
    """A faint guess at nothing, somewhere in the street."""
    name = CLASSES[random.integers(len(CLASSES))]
    box = _typical_box(name, random.uniform([2, -11], [_XS[-1], 15]), random.uniform(-3, 3))
    return Guess(box, name, random.normal(-2.9, 0.7))


def _typical_box(name: str, place: np.ndarray, yaw: float) -> np.ndarray:
    size = _SIZES[CLASSES.index(name)]
    return np.array([*place, GROUND + size[2] / 2, *size, yaw])


def _scan(things: list[Thing], random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the [N, 3] points, and how many of them lie on each thing."""
    ranges = np.where(_RAYS[..., 2] < 0, GROUND / _RAYS[..., 2], np.inf)
    owners = np.full(ranges.shape, len(things))
    for index, thing in enumerate(things):
        if thing.box[0] > _RANGE:
            continue
        x, y, _ = corners(thing.box, WHOLE)[0].T
        bearings = np.arctan2(y, x)
        fan = slice(*np.searchsorted(_AZIMUTHS, [bearings.min(), bearings.max()]))
        reach = _cast(_RAYS[fan], thing)
        nearer = reach < ranges[fan]
        ranges[fan][nearer], owners[fan][nearer] = reach[nearer], index
    seen = ranges < _RANGE
    noisy = ranges[seen] + random.normal(0, 0.02, seen.sum())
    points = (_RAYS[seen] * noisy[:, None]).astype(np.float32)
    return points, np.bincount(owners[seen], minlength=len(things))


def _cast(rays: np.ndarray, thing: Thing) -> np.ndarray:
    """Return how far each ray flies to the thing's nearest block, by the slab method."""
    turn = rotation(thing.box[6])
    blocks = thing.blocks[:1] if thing.kind == 'house' else thing.blocks
    shares = np.array([block[:6] for block in blocks]).reshape(-1, 3, 2)
    planes = (shares - 0.5) * thing.box[3:6, None] + (thing.box[:3] @ turn)[:, None]
    with np.errstate(divide='ignore'):
        slowness = 1 / (rays @ turn).reshape(-1, 3).T
    low, high = planes[..., :1] * slowness, planes[..., 1:] * slowness
    enter, leave = np.minimum(low, high).max(axis=1), np.maximum(low, high).min(axis=1)
    reach = np.where((enter > 0) & (enter < leave), enter, np.inf).min(axis=0)
    return reach.reshape(rays.shape[:2])


def _tensors(guesses: list[Guess], random: np.random.Generator) -> dict[str, np.ndarray]:
    """Let the anchors round each guess fire, each with its own error."""
    grid = (len(_YS), len(_XS), len(CLASSES), len(_TURNS))
    logits = np.full((*grid, len(CLASSES)), -7.0, np.float32)
    residuals = np.zeros((*grid, 7), np.float32)
    directions = np.zeros((*grid, 2), np.float32)
    for box, name, logit in guesses:
        label, turn = CLASSES.index(name), int(abs(math.sin(box[6])) > 0.7)
        size = _SIZES[label]
        steps = np.mgrid[-1:2, -1:2].reshape(2, -1)
        rows = np.clip(np.abs(_YS - box[1]).argmin() + steps[0], 0, len(_YS) - 1)
        columns = np.clip(np.abs(_XS - box[0]).argmin() + steps[1], 0, len(_XS) - 1)
        anchors = rows, columns, label, turn
        error = random.normal(0, 0.03 / (1 + max(logit, 0) / 2), (len(rows), 7))

        diagonal = math.hypot(*size[:2])
        exact = np.empty_like(error)
        exact[:, 0] = (box[0] - _XS[columns]) / diagonal
        exact[:, 1] = (box[1] - _YS[rows]) / diagonal
        exact[:, 2] = (box[2] - _BOTTOMS[label]) / size[2] - 0.5
        exact[:, 3:6] = np.log(box[3:6] / size)
        exact[:, 6] = math.remainder(box[6] - _TURNS[turn], math.pi)
        residuals[anchors] = exact + error
        logits[(*anchors, label)] = logit - np.hypot(*steps) * random.uniform(0.3, 1.2, len(rows))
        directions[(*anchors, int((box[6] - _DIRECTION_OFFSET) % math.tau > math.pi))] = 4.0
    tensors = {'cls_preds': logits, 'box_preds': residuals, 'dir_cls_preds': directions}
    return {name: tensor.reshape(1, *grid[:2], -1) for name, tensor in tensors.items()}
