"""The checks of a frame's values."""
