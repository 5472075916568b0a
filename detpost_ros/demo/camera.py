"""A simulated camera, and the tensor that a YOLOv8 trained on COCO gives for its images."""

import math

import numpy as np
from PIL import Image, ImageDraw

from detpost_ros.core import BoxFormat
from detpost_ros.demo.sighting import Boxes, Guess, Sighting
from detpost_ros.demo.street import GROUND, SPEED, Block, Thing, corners

PRESET = 'yolov8'
CLASSES = ('person', 'bicycle', 'car')  # COCO's first three
HEIGHT, WIDTH, FOCAL_LENGTH = 720, 1280, 1000.0

_NEAREST = 0.3
# A block's sides, as corner indices that run anticlockwise seen from outside, and their light.
_FACES = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
_LIGHT = (0.82, 0.82, 0.95, 0.68, 0.5, 1.0)
# From right to left: y, y, colour.
_ROAD = (
    (-60.0, 60.0, (168, 166, 160)),
    (-5.8, 10.8, (84, 87, 94)),
    (-3.5, -1.8, (128, 92, 88)),
    (5.8, 5.92, (226, 226, 220)),
)

# COCO's objects in each kind of thing, and which of the thing's blocks make them up.
_OBJECTS = {
    'Car': [('car', slice(None))],
    'Pedestrian': [('person', slice(None))],
    'Cyclist': [('bicycle', slice(3)), ('person', slice(3, None))],
}
_MISTAKEN_FOR = {'bin': 'person', 'hedge': 'car'}

_INPUT_SIDE, _STRIDES, _COCO_CLASSES = 640, (8, 16, 32), 80


def observe(things: list[Thing], seconds: float, random: np.random.Generator) -> Sighting:
    """Photograph the street. Road users are labelled unless they are tiny or mostly hidden."""
    image, visible = _paint(things, seconds)
    labelled, guesses = [], [_ghost(random) for _ in range(12)]
    for thing, share in zip(things, visible):
        if share < 0.35:
            continue
        for name, part in _OBJECTS.get(thing.kind, []):
            box = _outline(thing.box, thing.blocks[part])
            side = math.sqrt(np.prod(box[2:] - box[:2]))
            if side > 14:
                labelled.append((box, name))
                logit = 1.5 * math.log(side * share / 20) + random.normal(0, 0.45)
                guesses.append(Guess(box, name, min(logit, random.normal(2.4, 0.3))))
        if thing.kind in _MISTAKEN_FOR and thing.box[0] < 50:
            box = _outline(thing.box, thing.blocks)
            guesses.append(Guess(box, _MISTAKEN_FOR[thing.kind], random.normal(-1.3, 0.6)))
    return Sighting(
        image, {'output0': _tensor(guesses, random)}, Boxes.certain(labelled, BoxFormat.UPRIGHT_2D)
    )


def _ghost(random: np.random.Generator) -> Guess:
    """A faint guess at nothing, near the horizon."""
    corner = random.uniform([0, 0.4 * HEIGHT], [0.9 * WIDTH, 0.55 * HEIGHT])
    box = np.concatenate([corner, corner + random.uniform(15, 70, 2)])
    return Guess(box, CLASSES[random.integers(len(CLASSES))], random.normal(-2.7, 0.7))


def _project(points: np.ndarray) -> np.ndarray:
    """Map points to pixels. The camera sits where the lidar does, and looks along x."""
    depth = np.maximum(points[..., :1], _NEAREST)
    return np.array([WIDTH, HEIGHT]) / 2 - FOCAL_LENGTH * points[..., 1:] / depth


def _outline(box: np.ndarray, blocks: list[Block]) -> np.ndarray:
    pixels = np.clip(_project(corners(box, blocks)).reshape(-1, 2), 0, [WIDTH, HEIGHT])
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])


def _paint(things: list[Thing], seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the image, and the share of each thing that nothing nearer hides."""
    image = Image.new('RGB', (WIDTH, HEIGHT), (176, 206, 232))
    owners = Image.new('L', (WIDTH, HEIGHT), len(things))
    pen, owner_pen = ImageDraw.Draw(image), ImageDraw.Draw(owners)
    _paint_road(pen, seconds)
    areas = np.zeros(len(things))
    for index, thing in enumerate(things):
        faces = _project(corners(thing.box, thing.blocks))[:, _FACES]
        first, second = faces[:, :, 2] - faces[:, :, 0], faces[:, :, 3] - faces[:, :, 1]
        facing_us = first[..., 0] * second[..., 1] < first[..., 1] * second[..., 0]
        if thing.kind == 'house':
            facing_us[1:, [0, 1, 4, 5]] = False  # a window is a block right through the house
        for block, face in zip(*np.nonzero(facing_us)):
            polygon = faces[block, face].ravel().tolist()
            pen.polygon(polygon, tuple(int(c * _LIGHT[face]) for c in thing.blocks[block][6]))
            if thing.kind != 'house':
                owner_pen.polygon(polygon, index)
        if thing.kind != 'house':
            outline = tuple(_outline(thing.box, thing.blocks).astype(int).tolist())
            areas[index] = owners.crop(outline).histogram()[index]
    return np.asarray(image), owners.histogram()[: len(things)] / np.maximum(areas, 1)


def _paint_road(pen: ImageDraw.ImageDraw, seconds: float) -> None:
    def patch(near: float, far: float, right: float, left: float, colour: tuple[int, ...]) -> None:
        points = [(near, right), (far, right), (far, left), (near, left)]
        pen.polygon(_project(np.array([(*p, GROUND) for p in points])).ravel().tolist(), colour)

    for strip in _ROAD:
        patch(3.0, 2000.0, *strip)
    for x in np.arange(0, 120, 8.0) - SPEED * seconds % 8.0:
        patch(x, x + 3.0, 1.6, 1.75, (226, 226, 220))


def _tensor(guesses: list[Guess], random: np.random.Generator) -> np.ndarray:
    """Let the cells round each guess fire, in a letterboxed 640 x 640 input."""
    sides = [_INPUT_SIDE // stride for stride in _STRIDES]
    starts = np.cumsum([0] + [side * side for side in sides])
    output = np.full((4 + _COCO_CLASSES, starts[-1]), 1e-5, np.float32)
    output[:4] = 8.0
    gain = _INPUT_SIDE / WIDTH
    for box, name, logit in guesses:
        centre = (box[:2] + box[2:]) / 2 * gain + [0, (_INPUT_SIDE - HEIGHT * gain) / 2]
        size = (box[2:] - box[:2]) * gain
        level = int(np.searchsorted([64, 160], size.max()))
        steps = np.mgrid[-1:2, -1:2].reshape(2, -1)
        columns, rows = np.clip(centre[:, None] // _STRIDES[level] + steps, 0, sides[level] - 1)
        anchors = (starts[level] + rows * sides[level] + columns).astype(int)
        # Cells off the centre are less sure and less exact; some outlive a lenient NMS.
        away = np.hypot(*steps)
        error = random.normal(0, 0.02 + 0.035 * away, (4, len(anchors)))
        output[:2, anchors] = centre[:, None] + error[:2] * size[:, None]
        output[2:4, anchors] = size[:, None] * np.exp(error[2:])
        logits = logit - away * random.uniform(0.6, 2.0, len(anchors))
        output[4:, anchors] = 1e-5
        output[4 + CLASSES.index(name), anchors] = 1 / (1 + np.exp(-logits))
    return output[None]
