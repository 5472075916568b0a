"""Detector post-processing for ROS 2: raw output tensors in, detection arrays out."""

__version__ = '0.2.0'
