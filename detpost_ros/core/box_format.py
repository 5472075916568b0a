"""The kinds of box. A plan declares one, and all that follows it asks the format."""

from enum import IntEnum


class BoxFormat(IntEnum):
    """What the values of a box are, in a decoder's result and in `Detections.boxes`.

    NMS compares upright boxes by their rectangles, and the others by their rotated footprints.
    """

    UPRIGHT_2D = 0  # x1, y1, x2, y2
    ROTATED_2D = 1  # centre x, y, width, height, angle; the width's axis is (cos, sin), y down
    CUBOID = 2  # centre x, y, z, length, width, height, yaw; a decoder adds vx and vy

    @property
    def width(self) -> int:
        """The columns of `Detections.boxes`."""
        return (4, 5, 7)[self]

    @property
    def decoded_width(self) -> int:
        """The values that a decoder returns, before whether to keep the box."""
        return (4, 5, 9)[self]

    @property
    def is_3d(self) -> bool:
        return self is BoxFormat.CUBOID


# Compiled code compares plain integers.
UPRIGHT_2D, ROTATED_2D, CUBOID = map(int, BoxFormat)
