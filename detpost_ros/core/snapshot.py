"""One set of settings, and what follows from it. A frame uses a single one throughout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .bounded_cache import BoundedCache
from .camera import CameraSettings
from .lidar import LidarSettings
from .plan import build_listing_rules
from .settings import Settings, Window

ImageSize = Sequence[int] | None

_CACHE_SIZE = 16  # image sizes
_NO_WINDOWS = np.zeros((2, 4))
# Ultralytics' own, so that it changes nothing in rows that have been through its NMS.
_USUAL_NMS_THRESHOLD = np.float32(0.7)
_SAME_BOX = np.float32(0.99)


class Snapshot:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.has_velocity = isinstance(settings, LidarSettings) and settings.has_velocity
        rules = before_nms = settings.rules()
        if settings.expects_final_rows:  # and so has its NMS turned off
            thresholds = rules.nms_thresholds
            usual = np.where(thresholds == 1, _USUAL_NMS_THRESHOLD, thresholds)
            before_nms = replace(rules, nms_thresholds=usual)
            if settings.class_agnostic:  # such a model gives one box again for its second class
                rules = replace(rules, nms_thresholds=np.minimum(thresholds, _SAME_BOX))
        self.rules = (before_nms, rules)  # by a plan's `is_final`
        self.lowest_threshold = float(rules.score_thresholds.min())
        self.floor = min(float(np.float32(settings.candidate_min_score)), self.lowest_threshold)
        self.listing = build_listing_rules(len(settings.class_names), self.floor)
        self._placements: BoundedCache[Any, tuple[np.ndarray, Window | None]] = BoundedCache(
            _CACHE_SIZE
        )

    def placement(self, image_size: ImageSize) -> tuple[np.ndarray, Window | None]:
        """Return the windows for `place`, and the one that a plan must clip to."""
        key = image_size if image_size is None else tuple(image_size)
        return self._placements.get(key) or self._placements.store_entry(
            key, self._place(image_size)
        )

    def _place(self, image_size: ImageSize) -> tuple[np.ndarray, Window | None]:
        if not isinstance(self.settings, CameraSettings):
            return _NO_WINDOWS, None
        transform = self.settings.image_transform(image_size)
        windows = np.array([transform.picture, transform.source], np.float64)
        return windows, transform.picture if self.settings.clips_before_nms else None
