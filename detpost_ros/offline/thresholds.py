"""Reading and changing the settings that the bag tools vary."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from detpost_ros.core import Settings, SettingsError
from detpost_ros.core.lidar import LidarSettings
from detpost_ros.core.plan import lowest_passing
from detpost_ros.core.schema import INHERIT


class Thresholds(NamedTuple):
    """What holds for one class."""

    score: float
    nms: float
    by_distance: tuple[float, ...] = ()  # one score threshold a bin, in place of `score`


def distance_bins(settings: Settings) -> tuple[float, ...]:
    return settings.distance_bins if isinstance(settings, LidarSettings) else ()


def thresholds_of(settings: Settings) -> dict[str, Thresholds]:
    """Return each class's thresholds, whichever settings they come from."""
    if isinstance(settings, LidarSettings):
        table = settings.thresholds_by_distance().T
    else:
        table = settings.by_class(settings.class_score_threshold, settings.score_threshold)[:, None]
    found = {}
    for name, row in zip(settings.class_names, table):
        scores = tuple(float(np.format_float_positional(score)) for score in row)
        nms = settings.class_nms_threshold.get(name, settings.nms_threshold)
        found[name] = Thresholds(min(scores), nms, scores if len(set(scores)) > 1 else ())
    return found


def lowest_threshold_from(floor: float, settings: Settings) -> float:
    """Return a threshold that candidates of this floor can serve, in as few digits as will do."""
    short = float(f'{floor:.6g}')
    return short if lowest_passing(short, inclusive=settings.inclusive) >= floor else floor


def threshold_values(settings: Settings) -> dict[str, Any]:
    """Return the settings that the functions here change, for `Postprocessor.update`."""
    names = ['score_threshold', 'class_score_threshold', 'class_nms_threshold']
    if isinstance(settings, LidarSettings):
        names += ['distance_bins', 'distance_score_thresholds', 'class_distance_score_thresholds']
    return {name: getattr(settings, name) for name in names}


def takes_class_thresholds(settings: Settings) -> bool:
    """A head that assigns its classes after NMS takes none."""
    try:
        settings.changed({f'class_score_threshold.{settings.class_names[0]}': 1})
    except SettingsError:
        return False
    return True


def with_shared_threshold(settings: Settings, score: float, classes: Collection[str]) -> Settings:
    """Make one score threshold hold at any distance, and in place of these classes' own."""
    changes: dict[str, Any] = {'score_threshold': score}
    changes |= {
        f'class_score_threshold.{name}': None
        for name in classes
        if name in settings.class_score_threshold
    }
    if isinstance(settings, LidarSettings):
        # A parameter file cannot hold an empty list, so one that is there is switched off.
        changes['distance_score_thresholds'] = [INHERIT] * len(settings.distance_score_thresholds)
        changes['class_distance_score_thresholds'] = {
            name: [INHERIT] * len(own) if name in classes else own
            for name, own in settings.class_distance_score_thresholds.items()
        }
    return settings.changed(changes)


def with_thresholds(
    settings: Settings, classes: Mapping[str, Thresholds], edges: tuple[float, ...] = ()
) -> Settings:
    """Give some classes thresholds of their own. `edges` serve if the settings have no bins."""
    changes: dict[str, Any] = {}
    for name, own in classes.items():
        if own.score != settings.score_threshold or name in settings.class_score_threshold:
            changes[f'class_score_threshold.{name}'] = own.score
        if own.nms != settings.class_nms_threshold.get(name, settings.nms_threshold):
            changes[f'class_nms_threshold.{name}'] = own.nms
    if not isinstance(settings, LidarSettings):
        return settings.changed(changes)

    general, by_class = settings.distance_score_thresholds, settings.class_distance_score_thresholds
    if not settings.distance_bins and any(own.by_distance for own in classes.values()):
        # Without bins, a list's one value is for all distances.
        bins = len(edges) + 1
        general, by_class = general * bins, {name: one * bins for name, one in by_class.items()}
        changes |= {'distance_bins': edges, 'distance_score_thresholds': general}
    by_class = dict(by_class)
    for name, own in classes.items():
        # A threshold by distance would otherwise overrule a lower one for the class.
        lists = [one for one in (general, by_class.get(name, ())) if set(one) - {INHERIT}]
        if own.by_distance or lists:
            by_class[name] = own.by_distance or (own.score,) * len(lists[0])
    return settings.changed(changes | {'class_distance_score_thresholds': by_class})


def loosened(settings: Settings, lowest_score: float) -> Settings:
    """Let every score from `lowest_score` up pass, and all that passed before."""
    lower = {
        name: Thresholds(min(own.score, lowest_score), own.nms)
        for name, own in thresholds_of(settings).items()
    }
    shared = settings.changed({'score_threshold': min(settings.score_threshold, lowest_score)})
    return with_thresholds(shared, lower)


def with_scales(settings: Settings, quantisation: Mapping[str, Mapping[str, float]]) -> Settings:
    """Take the scales and zero points that `pack` found beside 8-bit tensors."""
    known = [quantisation.get(name, {}) for name in settings.tensor_names]
    if len(known) == len(quantisation) == 1:  # a lone tensor may have any name
        known = list(quantisation.values())
    if not any(known):
        return settings
    scales = settings.tensor_scales or [1.0] * len(known)
    zero_points = settings.tensor_zero_points or [0] * len(known)
    scales = [one.get('scale', scale) for one, scale in zip(known, scales)]
    zero_points = [int(one.get('zero_point', zero)) for one, zero in zip(known, zero_points)]
    needed = any(zero_points) or settings.tensor_zero_points
    return settings.changed(
        {'tensor_scales': scales, 'tensor_zero_points': zero_points if needed else ()}
    )
