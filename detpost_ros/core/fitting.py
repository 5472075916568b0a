"""Which presets take tensors of some shapes."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cache, lru_cache

from .config import load_settings, presets
from .errors import SettingsError, TensorError
from .settings import Settings
from .views import Shape, packed_view

_SIZES = ('input_size', 'point_cloud_range', 'voxel_size')


def fitting_presets(shapes: Mapping[str, Shape], like: Settings) -> tuple[str, ...]:
    """Return the presets that fit as they are, or else with the size and classes of `like`."""
    if all(len(shape) < 2 for shape in shapes.values()):  # flat tensors fit too many by chance
        return ()
    sizes = tuple((name, getattr(like, name)) for name in _SIZES if hasattr(like, name))
    attempts = (), sizes, (*sizes, ('class_names', like.class_names))
    return next(filter(None, (_fitting(tuple(shapes.items()), facts) for facts in attempts)), ())


# A misconfigured node asks for every frame.
@lru_cache(maxsize=32)
def _fitting(shapes: tuple[tuple[str, Shape], ...], facts: tuple) -> tuple[str, ...]:
    return tuple(name for name in presets() if _fits(_preset(name), dict(shapes), dict(facts)))


_preset = cache(load_settings)


def _fits(preset: Settings, shapes: dict[str, Shape], facts: dict) -> bool:
    views = [packed_view(0, shape) for shape in shapes.values()]
    if shapes.keys() >= set(preset.tensor_names):
        views = [packed_view(0, shapes[name]) for name in preset.tensor_names]
    elif len(views) > len(preset.tensor_names):
        views = list(preset.without_spares(views))
    if len(views) == len(preset.tensor_names):
        with contextlib.suppress(SettingsError, TensorError):
            preset.changed(facts).plan(views, None)
            return True
    return False
