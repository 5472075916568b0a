"""What lidar heads share: the grid, anchors on it, and thresholds by distance."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .autoware_labels import Label, label_of
from .errors import CoupledSettingsError, Fault, SettingsError
from .limits import MAX_DISTANCE_BINS
from .plan import Rules, lowest_passing
from .schema import INHERIT, setting
from .settings.tunables import OVERRIDE, Settings
from .views import View, constants

METRES = (-1e5, 1e5)
_REACH = 500.0  # metres, for a head that has no range of its own


@dataclass(frozen=True)
class LidarSettings(Settings):
    distance_bins: tuple[float, ...] = setting(
        (),
        'Ascending ground distances in metres. n edges make n + 1 bins; an edge is in the farther.',
        tunable=True,
        limits=(0, METRES[1]),
    )
    distance_score_thresholds: tuple[float, ...] = setting(
        (), 'A score threshold for each distance bin; -1 sets none.', **OVERRIDE
    )
    class_distance_score_thresholds: dict[str, tuple[float, ...]] = setting(
        {}, "This class's score threshold for each distance bin; -1 sets none.", **OVERRIDE
    )
    nms_distance: float = setting(
        0.0,
        "A box is also dropped if a better one's centre is nearer than this, in metres.",
        tunable=True,
        limits=(0, METRES[1]),
    )
    class_autoware_label: dict[str, str] = setting(
        {}, "This class's label on `objects`, such as TRUCK, if its name does not give one."
    )

    sensor: ClassVar[str] = 'lidar'

    @property
    def has_velocity(self) -> bool:
        return False

    def check(self) -> None:
        super().check()
        self.autoware_labels()
        edges = self.distance_bins
        self.require_count('distance_bins', range(MAX_DISTANCE_BINS), f'under {MAX_DISTANCE_BINS}')
        if sorted(set(edges)) != list(edges):
            raise SettingsError(f'distance_bins must ascend; got {list(edges)}')
        lists = {'distance_score_thresholds': self.distance_score_thresholds} | {
            f'class_distance_score_thresholds.{name}': thresholds
            for name, thresholds in self.class_distance_score_thresholds.items()
        }
        for name, thresholds in lists.items():
            if len(thresholds) not in (0, len(edges) + 1):
                raise CoupledSettingsError(
                    f'{name} is {list(thresholds)}, but distance_bins {list(edges)} '
                    f'makes {len(edges) + 1} bins; it needs a value for each'
                )

    def autoware_labels(self) -> list[Label]:
        """Return each class's label in Autoware's messages."""
        return [label_of(name, self.class_autoware_label.get(name)) for name in self.class_names]

    def extent(self) -> tuple[float, ...]:
        return -_REACH, -_REACH, _REACH, _REACH

    def extent_in_words(self) -> str:
        return 'any range of a lidar'

    def rules(self) -> Rules:
        thresholds = lowest_passing(self.thresholds_by_distance(), inclusive=self.inclusive)
        return dataclasses.replace(
            super().rules(),
            score_thresholds=thresholds.min(axis=0, keepdims=True),
            nms_distance=self.nms_distance,
            distance_edges=np.array(self.distance_bins, np.float32),
            distance_thresholds=np.ascontiguousarray(thresholds),
        )

    def thresholds_by_distance(self) -> np.ndarray:
        """Return [bins, classes]: the most specific threshold that is set.

        Where both the class and the bin have one, the higher holds.
        """
        unset = (INHERIT,) * (len(self.distance_bins) + 1)
        exact = self.by_class(self.class_distance_score_thresholds, unset).T
        either = np.maximum.outer(
            np.array(self.distance_score_thresholds or unset, np.float32),
            self.by_class(self.class_score_threshold, INHERIT),
        )
        general = np.where(either == INHERIT, np.float32(self.score_threshold), either)
        return np.where(exact == INHERIT, general, exact)


@dataclass(frozen=True)
class GridSettings(LidarSettings):
    """A head whose outputs are maps over the ground."""

    point_cloud_range: tuple[float, ...] = setting(
        (), 'The lowest x, y, z, then the highest, in metres.', length=6, limits=METRES
    )
    voxel_size: tuple[float, ...] = setting(
        (), "A pillar's x, y and z size in metres.", length=3, limits=(1e-3, METRES[1])
    )
    output_stride: int = setting(
        2,
        'Pillars along one cell of the finest map. Only for tensors that do not show their grid.',
        limits=(1, 1024),
    )

    def check(self) -> None:
        super().check()
        self.require_count('point_cloud_range', (6,), '6')
        self.require_count('voxel_size', (3,), '3')
        pillars = self._pillars()
        if pillars.min() < 1 or np.abs(pillars - pillars.round()).max() > 0.01:
            raise SettingsError(
                f'point_cloud_range {list(self.point_cloud_range)} must span whole voxels of '
                f'{list(self.voxel_size)}; it spans {pillars[1]:g} x {pillars[0]:g}'
            )

    def extent(self) -> tuple[float, ...]:
        return *self.point_cloud_range[:2], *self.point_cloud_range[3:5]

    def extent_in_words(self) -> str:
        return f'point_cloud_range {list(self.point_cloud_range)}'

    def remedies(self) -> dict[Fault, str]:
        return {Fault.NOT_LOGITS: 'Export the scores from before the sigmoid'}

    def _pillars(self) -> np.ndarray:
        low, high = np.reshape(self.point_cloud_range, (2, 3))
        return ((high - low) / self.voxel_size)[1::-1]

    def grid(self, level: int = 0, shown: tuple[int, ...] = ()) -> tuple[int, int]:
        """Return rows and columns: those `shown` by a tensor, if one whole stride gives them."""
        rows, columns = (round(count) for count in self._pillars().tolist())
        stride = self.output_stride << level
        if len(shown) == 2 and min(shown) > 0:
            whole = rows // shown[0]
            if (shown[0] * whole, shown[1] * whole) == (rows, columns):
                stride = whole
        # Rounded up, as convolutions do.
        return -(-rows // stride), -(-columns // stride)

    def what_fits(self) -> str:
        rows, columns = self._pillars()
        return (
            f'{super().what_fits()}; a grid must be point_cloud_range / voxel_size = '
            f'{rows:g} x {columns:g} at one whole stride, which is output_stride for flat tensors'
        )


@dataclass(frozen=True)
class AnchorSettings(GridSettings):
    """A head that regresses from anchor boxes: each size at each rotation, in every cell."""

    anchor_sizes: tuple[float, ...] = setting(
        (), 'Length, width and height of each anchor size, in metres.', limits=(1e-3, METRES[1])
    )
    anchor_bottoms: tuple[float, ...] = setting(
        (), "The z of each anchor size's bottom face.", limits=METRES
    )
    anchor_rotations: tuple[float, ...] = setting(
        (0.0, 1.57), 'The yaw of the anchors of each size, in radians.', limits=(-7, 7)
    )
    anchor_range: tuple[float, ...] = setting(
        (),
        'What the anchors are spread over, if not point_cloud_range; only its x and y count.',
        length=6,
        limits=METRES,
    )
    align_center: bool = setting(
        False, 'Anchors are at cell centres; otherwise they span the range end to end.'
    )

    @property
    def anchors_per_cell(self) -> int:
        return len(self.anchor_bottoms) * len(self.anchor_rotations)

    def check(self) -> None:
        super().check()
        self.require_count('anchor_rotations', range(1, 65), '1 to 64')
        self.require_count('anchor_bottoms', range(1, 1025), 'one for each anchor size')
        sizes = 3 * len(self.anchor_bottoms)
        self.require_count('anchor_sizes', (sizes,), f'{sizes}, three for each of anchor_bottoms')

    def anchor_positions(self, rows: int, columns: int) -> tuple[View, View]:
        """Return the anchors' x and y, over a grid of (row, column, anchor)."""
        low, high = np.reshape(self.anchor_range or self.point_cloud_range, (2, 3))
        positions = []
        for axis, cells in enumerate((columns, rows)):
            if self.align_center:
                fractions = (np.arange(cells) + 0.5) / cells
            else:
                fractions = np.linspace(0, 1, cells)
            positions.append(low[axis] + fractions * (high[axis] - low[axis]))
        return constants(positions[0][None, :, None, None]), constants(
            positions[1][:, None, None, None]
        )

    def cell_anchors(self, scale: float = 1.0) -> np.ndarray:
        """Return z of the centre, length, width, height and yaw for each anchor of a cell."""
        sizes = scale * np.reshape(self.anchor_sizes, (-1, 3))
        return np.array(
            [
                (bottom + size[2] / 2, *size, rotation)
                for size, bottom in zip(sizes, self.anchor_bottoms)
                for rotation in self.anchor_rotations
            ]
        )
