"""Ground truth: label files, and moving labels to where the detections are."""

from .files import read_truth
from .labels import Labels, Truth

__all__ = ['Labels', 'Truth', 'read_truth']
