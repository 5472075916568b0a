"""The parameter files of Autoware's CenterPoint: the model's, and the node's with it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from detpost_ros.core.autoware_labels import Label, label_of
from detpost_ros.core.settings.parameter_file import read_parameters

from .draft import Draft

_GROUPS = ('model_params', 'post_process_params')  # older files have no groups
# Where each generation of files has its distances, and its thresholds for them.
_BY_DISTANCE = (
    (
        'detection_score_thresholds.distance_bin_upper_limits',
        'detection_score_thresholds.min_confidence_scores',
    ),
    ('score_thresholds.upper_bounds', 'score_thresholds.thresholds'),
)
_NOTHING_PASSES = 1.0


def read(draft: Draft, *paths: Path) -> None:
    values: dict[str, Any] = {}
    for path in paths:
        for name, value in read_parameters(path, None, (*_GROUPS, 'class_names')).items():
            group, _, rest = name.partition('.')
            values[rest if group in _GROUPS else name] = value
    if 'class_names' not in values:
        raise ValueError("it does not describe the model; give the model's ml_package file with it")
    if str(values.get('has_variance')).lower() == 'true':
        raise ValueError('the maps of a model with has_variance cannot be read')
    classes = values['class_names']
    draft.start(
        'centerpoint_autoware',
        "Autoware's CenterPoint",
        classes_per_task=[len(classes)],
        point_cloud_range=values['point_cloud_range'],
        voxel_size=values['voxel_size'],
        output_stride=values['downsample_factor'],
    )
    draft.name_classes(len(classes), classes)
    draft.assume('convention', "the model was exported for Autoware's own node")
    _take_scores(draft, values)

    if 'iou_nms_threshold' in values:
        draft.values['nms_threshold'] = values['iou_nms_threshold']
    else:
        draft.assume('nms_threshold', "it is in the node's parameter file, which can be given too")
    walkers = [name for name in classes if label_of(name) is Label.PEDESTRIAN]
    if walkers != ['PEDESTRIAN']:  # the preset's
        draft.values['class_nms_group'] = dict.fromkeys(walkers, 1)
    if 'circle_nms_dist_threshold' in values:
        draft.values['nms_distance'] = values['circle_nms_dist_threshold']
    if 'yaw_norm_thresholds' in values:
        draft.values['class_yaw_norm_threshold'] = _by_class(draft, values, 'yaw_norm_thresholds')


def _by_class(draft: Draft, values: Mapping[str, Any], key: str) -> dict[str, Any]:
    names = draft.values['class_names']
    if not isinstance(values[key], list) or len(values[key]) != len(names):
        raise ValueError(
            f'{key} is {values[key]}; it needs a value for each of {len(names)} classes'
        )
    return dict(zip(names, values[key]))


def _take_scores(draft: Draft, values: Mapping[str, Any]) -> None:
    classes = values['class_names']
    for limits, key in _BY_DISTANCE:
        if limits in values:
            if key in values:  # one flat list, bin by bin
                rows = [values[key][label :: len(classes)] for label in range(len(classes))]
            else:
                rows = [values[f'{key}.{name}'] for name in classes]
            if {*map(len, rows)} != {len(values[limits])}:
                raise ValueError(f'{key} needs a value for each class and each of {limits}')
            _take_by_distance(draft, [*map(float, values[limits])], rows)
            return
    if 'score_thresholds' in values:
        draft.values['class_score_threshold'] = _by_class(draft, values, 'score_thresholds')
    elif 'score_threshold' in values:
        draft.values['score_threshold'] = values['score_threshold']
    else:
        draft.assume('score_threshold', 'the files give none')


def _take_by_distance(draft: Draft, limits: list[float], given: Sequence[Sequence[str]]) -> None:
    rows = [[*map(float, row)] for row in given]
    x1, y1, _, x2, y2, _ = (abs(float(side)) for side in draft.values['point_cloud_range'])
    if limits[-1] > math.hypot(max(x1, x2), max(y1, y2)):
        limits = limits[:-1]
    else:  # Autoware drops what lies beyond its last limit
        rows = [[*row, _NOTHING_PASSES] for row in rows]
    if len({threshold for row in rows for threshold in row}) == 1:
        draft.values['score_threshold'] = rows[0][0]
    else:
        by_class = dict(zip(draft.values['class_names'], rows))
        draft.values |= {'distance_bins': limits, 'class_distance_score_thresholds': by_class}
