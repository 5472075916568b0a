"""A simulated street, seen from a car that drives along it: x ahead, y left, z up, in metres."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

GROUND = -1.73  # below the sensors, as on KITTI's car
SPEED = 8.0
# The street repeats after this length, so the drive has no end.
_LOOP = 280.0
_SIGHT = 130.0

Colour = tuple[int, int, int]
# A coloured block: rear, front, right, left, bottom and top, as shares of its thing's size.
Block = tuple[float, float, float, float, float, float, Colour]

_DARK, _GLASS, _SKIN = (32, 33, 38), (58, 76, 92), (214, 168, 138)
_PAINTS = [(196, 52, 48), (228, 230, 234), (48, 92, 168), (150, 156, 164), (222, 178, 60)]
_WALLS = [(206, 190, 168), (178, 128, 108), (170, 178, 186), (222, 214, 196), (150, 146, 140)]


class Thing(NamedTuple):
    """An object: its kind, its box (x, y, z, length, width, height, yaw) and its look."""

    kind: str
    box: np.ndarray
    blocks: list[Block]  # in the order in which they are painted


def _car(paint: Colour) -> list[Block]:
    axles, sides = (0.1, 0.73), (0.0, 0.86)
    wheels = [(x, x + 0.16, y, y + 0.14, 0.0, 0.22, _DARK) for x in axles for y in sides]
    return [
        *wheels,
        (0, 1, 0, 1, 0.15, 0.6, paint),
        (0.12, 0.7, 0.08, 0.92, 0.6, 0.94, _GLASS),
        (0.12, 0.7, 0.08, 0.92, 0.94, 1, paint),
    ]


def _pedestrian(coat: Colour) -> list[Block]:
    return [
        (0, 0.35, 0.1, 0.45, 0, 0.48, _GLASS),
        (0.65, 1, 0.55, 0.9, 0, 0.48, _GLASS),
        (0.15, 0.85, 0, 1, 0.48, 0.85, coat),
        (0.35, 0.65, 0.33, 0.67, 0.85, 1, _SKIN),
    ]


def _cyclist(coat: Colour) -> list[Block]:
    return [
        (0, 0.38, 0.44, 0.56, 0, 0.4, _DARK),
        (0.62, 1, 0.44, 0.56, 0, 0.4, _DARK),
        (0.7, 0.75, 0, 1, 0.57, 0.6, _DARK),
        (0.35, 0.52, 0.2, 0.8, 0.15, 0.55, _GLASS),
        (0.33, 0.6, 0.12, 0.88, 0.55, 0.86, coat),
        (0.48, 0.61, 0.33, 0.67, 0.86, 1, _SKIN),
    ]


def _tree(_: Colour) -> list[Block]:
    return [
        (0.45, 0.55, 0.45, 0.55, 0, 0.5, (96, 72, 52)),
        (0.18, 0.82, 0.18, 0.82, 0.82, 1, (92, 146, 80)),
        (0, 1, 0, 1, 0.5, 0.82, (74, 128, 68)),
    ]


def _house(wall: Colour) -> list[Block]:
    windows = [
        (x, x + 0.16, -0.005, 1.005, z, z + 0.15, _GLASS)
        for x in (0.12, 0.42, 0.72)
        for z in (0.12, 0.42, 0.72)
    ]
    return [(0, 1, 0, 1, 0, 1, wall), *windows]


def _plain(colour: Colour) -> Callable[[Colour], list[Block]]:
    return lambda _: [(0, 1, 0, 1, 0, 1, colour)]


# Each kind's typical length, width and height, and its blocks.
_KINDS = {
    'Car': ((4.2, 1.75, 1.5), _car),
    'Pedestrian': ((0.7, 0.6, 1.75), _pedestrian),
    'Cyclist': ((1.8, 0.6, 1.75), _cyclist),
    'tree': ((2.6, 2.6, 5.5), _tree),
    'house': ((12.0, 8.0, 11.0), _house),
    'bin': ((0.6, 0.6, 1.2), _plain((70, 96, 88))),
    'hedge': ((3.6, 1.2, 1.2), _plain((66, 112, 62))),
}


class _Lane(NamedTuple):
    """Things in a row along the street. They share a speed, so none runs into another."""

    kind: str
    y: float
    things: int
    speed: float = 0.0
    yaw: float = 0.0


_LANES = (
    _Lane('house', 19.5, 20),
    _Lane('hedge', 14.6, 10),
    _Lane('Pedestrian', 13.0, 9, 1.3),
    _Lane('tree', 11.6, 14),
    _Lane('Car', 8.4, 17, yaw=2.2),
    _Lane('Cyclist', 5.1, 8, -4.5, math.pi),
    _Lane('Car', 3.3, 8, -9.0, math.pi),
    _Lane('Cyclist', -2.6, 10, 4.0),
    _Lane('Car', -4.7, 9),
    _Lane('bin', -6.3, 9),
    _Lane('Pedestrian', -7.3, 11, 1.4),
    _Lane('Pedestrian', -8.5, 9, -1.2, math.pi),
    _Lane('tree', -10.0, 12),
    _Lane('house', -16.0, 20),
)


class Street:
    """The same seed gives the same street."""

    def __init__(self, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        ahead = _make_thing(_Lane('Car', 0.0, 1), 21.0, random)
        self._things = [(ahead, SPEED)]
        for lane in _LANES:
            play = 0.0 if lane.kind == 'house' else 0.6
            places = np.arange(lane.things) + random.random() + play * random.random(lane.things)
            for x in places * _LOOP / lane.things:
                self._things.append((_make_thing(lane, x, random), lane.speed))

    def at(self, seconds: float) -> list[Thing]:
        """Return what lies ahead of the car, farthest first."""
        things = []
        for thing, speed in self._things:
            box = thing.box.copy()
            box[0] = (box[0] + (speed - SPEED) * seconds) % _LOOP
            if box[0] < _SIGHT:
                things.append(thing._replace(box=box))
        # Houses stand behind everything else, however near their centres are.
        return sorted(things, key=lambda t: (t.kind != 'house', -math.hypot(*t.box[:2])))


def _make_thing(lane: _Lane, x: float, random: np.random.Generator) -> Thing:
    typical, blocks = _KINDS[lane.kind]
    size = typical * random.uniform(0.92, 1.08, 3)
    y, yaw, colours = lane.y, lane.yaw, _WALLS
    if lane.kind != 'house':
        y, yaw, colours = y + random.uniform(-0.15, 0.15), yaw + random.normal(0, 0.03), _PAINTS
    box = np.array([x, y, GROUND + size[2] / 2, *size, math.remainder(yaw, math.tau)])
    return Thing(lane.kind, box, blocks(colours[random.integers(len(colours))]))


def corners(box: np.ndarray, blocks: list[Block]) -> np.ndarray:
    """Return the [blocks, 8, 3] corners. Bits 2, 1 and 0 of an index mean front, left and top."""
    shares = np.array([block[:6] for block in blocks])
    local = (shares[:, _CORNER_COLUMNS] - 0.5) * box[3:6]
    return local @ rotation(box[6]).T + box[:3]


def rotation(yaw: float) -> np.ndarray:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


WHOLE: list[Block] = [(0, 1, 0, 1, 0, 1, _DARK)]
_CORNER_COLUMNS = [[x, y, z] for x in (0, 1) for y in (2, 3) for z in (4, 5)]
