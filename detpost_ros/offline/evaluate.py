"""An evaluation as one document of plain values, which the JSON, table and report all show."""

import math
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import numpy as np

from detpost_ros.core import Detections

from .datasets.dataset import Dataset
from .ground_truth.coco import coco_box
from .metrics.confusion import confusion
from .metrics.figures import Figures, figures
from .metrics.kitti import USUAL_IMAGE_SIZE, kitti_table
from .metrics.protocol import Protocol
from .metrics.scorer import Matched, Scorer, flattened

FORMAT_VERSION = 1


def evaluate(
    dataset: Dataset, *, with_kitti: bool = False
) -> tuple[Figures, Scorer, list[Matched]]:
    """Score the frames' detections; also return what a report needs of the matching."""
    scorer = dataset.scorer()
    matched = scorer.match(dataset.found)
    result = figures(scorer, matched)
    document = describe(dataset, 'evaluation') | result
    document['notes'] += doubts(result) if dataset.counts['likely_offset'] is None else []
    document |= camera_figures(dataset, lambda part: part.found)
    document['confusion'] = confusion(scorer, matched)
    if with_kitti:
        frames = [pair.labels for pair in dataset.pairs]
        document['kitti'] = kitti_table(frames, dataset.found, dataset.classes, dataset.protocol)
        if dataset.protocol.box_format.is_3d and not all(frame.image_size for frame in frames):
            document['notes'].append(
                f"Without image_2, KITTI's table takes a (height, width) of {USUAL_IMAGE_SIZE}."
            )
    return document, scorer, matched


def camera_figures(dataset: Dataset, found: Callable[[Dataset], list[Detections]]) -> Figures:
    """Return each camera's figures under the key `cameras`, if several are read together."""
    cameras = {}
    for camera, own in dataset.by_camera().items():
        scorer = own.scorer()
        cameras[camera] = figures(scorer, scorer.match(found(own)))
    return {'cameras': cameras} if cameras else {}


def describe(dataset: Dataset, kind: str) -> Figures:
    """Return what a result was made from, and how."""
    protocol, names = dataset.protocol, dataset.classes.names
    rules: dict[str, Any] = {
        'text': protocol.describe(names),
        'iou': {name: protocol.iou(name) for name in names},
    }
    if protocol.box_format.is_3d:
        rules |= {'match': protocol.measure_name, 'field_of_view': protocol.field_of_view}
        rules['max_range'] = protocol.max_range if protocol.max_range < math.inf else None
    detected = np.concatenate([frame.labels for frame in dataset.found])
    counts = np.bincount(detected, minlength=len(dataset.detector.class_names)).tolist()
    rows = zip(dataset.detector.class_names, counts, dataset.classes.of_detector)
    unscored = {name: count for name, count, index in rows if count and index < 0}
    return heading(kind, protocol) | {
        'bags': dataset.detector.sources,
        'truth': dataset.truth.source,
        'frames': dataset.counts,
        'unscored_detections': unscored,
        'protocol': rules,
        'notes': list(dataset.notes),
        'config': dataset.detector.parameters(),
    }


def heading(kind: str, protocol: Protocol) -> Figures:
    """Return the keys that every JSON result begins with."""
    return {
        'format': f'detpost {kind}',
        'format_version': FORMAT_VERSION,
        'detpost_ros': _version(),
        'sensor': protocol.format.sensor,
        'box_format': protocol.box_format.name,
    }


def doubts(result: Figures) -> list[str]:
    """Point out figures that are more likely a mismatch than a bad detector."""
    if not result['labels']:
        return ['WARNING: these frames have no label of a scored class.']
    if not result['hits'] + result['false_alarms']:
        return ['WARNING: nothing was detected. Check the score threshold and the class names.']
    if not result['hits']:
        return [
            'WARNING: no detection hit a label. Check that both have the same coordinate frame, '
            'image size and order of classes, and that the config fits the model.'
        ]
    suspects = [
        name
        for name, own in result['classes'].items()
        if not own['hits'] and min(own['labels'], own['false_alarms']) >= 10
    ]
    if suspects:
        return [f'WARNING: no hit for {", ".join(suspects)}. Check the order of the classes.']
    if (result.get('heading_error') or 0) > math.pi / 2:
        return [
            f'WARNING: headings are {result["heading_error"]:.2f} rad off on average, so most '
            "boxes face backwards. Check the config's direction settings."
        ]
    return []


def coco_results(dataset: Dataset) -> Sequence[dict[str, Any]]:
    """Return the scored detections in COCO's results format, under the truth's own ids."""
    classes, known = dataset.classes, dataset.truth.category_ids
    categories: dict[int, int | str] = dict(enumerate(classes.names))
    categories |= {
        index: known[name] for name, index in reversed(classes.required.items()) if name in known
    }
    image_ids = [
        pair.name if pair.labels.image_id is None else pair.labels.image_id
        for pair in dataset.pairs
    ]
    box_format = dataset.protocol.box_format
    frames, boxes, scores, labels = flattened(dataset.found, box_format)
    rows = zip(*(one.tolist() for one in (frames, classes.of_detector[labels], boxes, scores)))
    return [
        {'image_id': image_ids[frame], 'category_id': categories[index]}
        | coco_box(box, box_format)
        | {'score': score}
        for frame, index, box, score in rows
        if index >= 0
    ]


def _version() -> str | None:
    try:
        return metadata.version('detpost_ros')
    except metadata.PackageNotFoundError:  # run from a checkout
        return None
