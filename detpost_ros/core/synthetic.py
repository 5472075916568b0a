"""Simulated frames for any settings: noise, with a few objects planted in it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .camera import CameraSettings
from .errors import SettingsError
from .exported import SCALED
from .formulas.boxes import centre_box, corner_box, decoded_box, rotated_box
from .limits import MAX_TENSOR_BYTES
from .plan import Decoder, Plan, Segment
from .planning import plan_for
from .settings import Settings, Window
from .views import Shape, View, packed_view, views_of

_NEIGHBOURS = 4  # anchors that see each object, so that NMS has work
_IN_PIXELS = {scaled: decoder for decoder, scaled in SCALED.items()}


def blank_frame(settings: Settings) -> tuple[list[np.ndarray], Plan]:
    """Return float32 zeros that fit the settings, and the plan that reads them."""
    shapes, picture = _get_default_layout(settings)
    tensors = [np.zeros(shape, np.float32) for shape in shapes]
    return tensors, plan_for(settings, views_of(tensors), picture)


def _get_default_layout(settings: Settings) -> tuple[list[Shape], Window | None]:
    shapes = list(settings.tensor_shapes().values())
    if any(4 * np.prod(shape, dtype=float) > MAX_TENSOR_BYTES for shape in shapes):
        raise SettingsError(
            f'{settings.what_fits()}, which is over the limit of {MAX_TENSOR_BYTES} bytes a tensor'
        )
    picture = settings.image_transform().picture if isinstance(settings, CameraSettings) else None
    return shapes, picture


def planted_frame(settings: Settings, objects: int = 20, seed: int = 0) -> dict[str, np.ndarray]:
    """Return float32 tensors by name, with scores under 0.001 but for `objects` small clusters."""
    tensors = simulate_tensors(settings, *_get_default_layout(settings), objects, seed)
    return dict(zip(settings.tensor_names, tensors))


def simulate_tensors(
    settings: Settings,
    shapes: Sequence[Shape],
    picture: Window | None,
    objects: int,
    seed: int,
    is_varied: bool = False,
) -> list[np.ndarray]:
    """Do as `planted_frame` for tensors of any `shapes` that the head accepts.

    With `is_varied`, scores and overlaps lie on both sides of the usual thresholds, and a cluster
    covers the first and last anchors of each segment.
    """
    random = np.random.default_rng(seed)
    views = [packed_view(index, shape) for index, shape in enumerate(shapes)]
    plan = plan_for(settings, views, picture)
    tensors = [random.random(shape, np.float32) for shape in shapes]
    extent = min(settings.input_size) if isinstance(settings, CameraSettings) else 50
    shares = random.multinomial(objects, [1 / len(plan.segments)] * len(plan.segments))
    for segment, share in zip(plan.segments, shares):
        _silence(plan, segment, tensors)
        planted = min(share * _NEIGHBOURS, segment.anchors)
        if segment.count:
            segment.count.over(tensors)[...] = planted
        for start in range(0, planted, _NEIGHBOURS):
            first = start if segment.count else random.integers(segment.anchors)
            if is_varied and not (start or segment.count):
                first = segment.anchors - _NEIGHBOURS // 2
            anchors = np.arange(first, first + _NEIGHBOURS) % segment.anchors
            _plant(plan, segment, tensors, anchors, extent, random, is_varied)
    return tensors


def _silence(plan: Plan, segment: Segment, tensors: list[np.ndarray]) -> None:
    for view in filter(None, (segment.scores, segment.objectness)):
        values = view.over(tensors)
        values *= -3 if plan.logits else 0.0009
        values -= 7 if plan.logits else 0
    if segment.labels:
        segment.labels.over(tensors)[...] = 0


def _plant(
    plan: Plan,
    segment: Segment,
    tensors: list[np.ndarray],
    anchors: np.ndarray,
    extent: float,
    random: np.random.Generator,
    is_varied: bool,
) -> None:
    cells = np.unravel_index(anchors, segment.scores.shape[:-1])

    def write(view: View, channel: int, values: np.ndarray | int) -> None:
        view.over(tensors)[..., channel][cells] = values

    def confident() -> np.ndarray:
        scores = random.uniform(0.15 if is_varied else 0.6, 0.95, len(anchors))
        return np.log(scores / (1 - scores)) if plan.logits else scores

    write(segment.scores, int(random.integers(segment.scores.shape[-1])), confident())
    if segment.objectness:
        write(segment.objectness, 0, confident())
    if segment.labels:
        write(segment.labels, 0, int(random.integers(plan.num_labels)))

    # Noise is a fair residual, but boxes that the network has decoded need a place and a size.
    extent = 1 if plan.decoder in _IN_PIXELS else extent
    centre, size = random.uniform(0.15, 0.85, 2) * extent, random.uniform(0.03, 0.1, 2) * extent
    decoded: dict[Decoder, list[float]] = {
        centre_box: [*centre, *size],
        corner_box: [*(centre - size), *(centre + size)],
        rotated_box: [*centre, *size],
        decoded_box: [*centre, -1, *size, 1.6, random.uniform(-3, 3)],
    }
    if box := decoded.get(_IN_PIXELS.get(plan.decoder, plan.decoder)):
        jitter = random.normal(0, extent / (100 if is_varied else 1000), (len(anchors), len(box)))
        slots = [(view, channel) for view in segment.values for channel in range(view.shape[-1])]
        for (view, channel), values in zip(slots, (box + jitter).T):
            write(view, channel, values)
