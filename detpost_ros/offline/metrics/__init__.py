"""Matching detections with labels, and the figures that follow. Knows nothing of bags."""
