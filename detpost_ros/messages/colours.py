"""A colour for each class, the same in markers and in images."""

import colorsys


def colour_of(label: int) -> tuple[float, float, float]:
    """Return red, green and blue, from 0 to 1."""
    # Steps of the golden ratio keep the hues of any number of classes apart.
    return colorsys.hsv_to_rgb((0.33 + 0.618 * label) % 1, 0.8, 1.0)
