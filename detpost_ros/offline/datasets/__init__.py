"""Frames paired with their labels, in one coordinate frame and under one list of classes."""
