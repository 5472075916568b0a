"""AP, precision, recall, F1 and errors, as the plain values of the JSON, table and report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..geometry.deviations import known_turns
from ..geometry.geometry import ground_distances
from . import kernels
from .scorer import Matched, Scorer

Figures = dict[str, Any]
# A figure for each band as [2, bands]: a sum, and how many terms it has. Classes add up.
Sums = dict[str, np.ndarray]


def rates(hits: int, false_alarms: int, labels: int) -> Figures:
    """Return the counts with precision, recall and F1, which are None where undefined."""
    hits, false_alarms, labels = int(hits), int(false_alarms), int(labels)
    found = hits + false_alarms
    return {
        'labels': labels,
        'hits': hits,
        'misses': labels - hits,
        'false_alarms': false_alarms,
        'precision': hits / found if found else None,
        'recall': hits / labels if labels else None,
        'f1': 2 * hits / (found + labels) if found + labels else None,
    }


def figures(scorer: Scorer, matched: Sequence[Matched]) -> Figures:
    """Return the figures overall, with those of each class and of each size or range.

    AP is a mean over the classes that have labels. The other figures pool all classes.
    """
    kind, band_names = scorer.protocol.format, list(scorer.protocol.bands())[1:]
    keys = [*kind.averages, *kind.error_titles]
    sums = np.zeros((len(matched), len(keys), 2, len(scorer.bands)))
    for index, one in enumerate(matched):
        own = _averages(scorer, index, one) | _errors(scorer, one) if one.label_counts[0] else {}
        sums[index] = [own.get(key, sums[index, 0]) for key in keys]
    counts = np.array([one.counts() for one in matched])

    def mean(key: str, total: float, terms: float) -> float | None:
        if not terms:
            return None
        # Errors are rounded, since a box's way through a message changes its last bits.
        return round(total / terms, 9) if key in kind.error_titles else total / terms

    def entry(summed: np.ndarray, counted: np.ndarray) -> Figures:
        overall, *bands = (
            {key: mean(key, *pair) for key, pair in zip(keys, means)} | rates(*band_counts)
            for means, band_counts in zip(summed.transpose(2, 0, 1).tolist(), counted.T.tolist())
        )
        return overall | {kind.bands_key: dict(zip(band_names, bands))}

    classes = dict(zip(scorer.classes.names, map(entry, sums, counts)))
    return entry(sums.sum(axis=0), counts.sum(axis=0)) | {'classes': classes}


def _averages(scorer: Scorer, index: int, matched: Matched) -> Sums:
    kind, found = scorer.protocol.format, matched.detections
    own_iou = (scorer.protocol.iou(scorer.classes.names[index]),)
    order = np.argsort(-found.scores, kind='stable')
    ranks = (np.arange(len(order)) - np.searchsorted(found.frames, found.frames))[order]
    outcomes, curves, sums = {}, {}, {}
    for key, average in kind.averages.items():
        rule = average.measure, average.thresholds or own_iou
        if rule not in outcomes:
            outcomes[rule] = scorer.outcomes(index, found, rule[0], np.array(rule[1]))[0]
        if (rule, average.most) not in curves:
            curves[rule, average.most] = kernels.average_precision(
                outcomes[rule], order[ranks < average.most], matched.label_counts, kind.recalls
            )
        values = curves[rule, average.most][average.of_recall][:, average.steps]
        sums[key] = np.array([values.sum(axis=1) / values.shape[1], matched.label_counts > 0])
    return sums


def _errors(scorer: Scorer, matched: Matched) -> Sums:
    found, labels = matched.detections, matched.labels
    hits = np.flatnonzero(matched.outcomes[:, 0] == kernels.HIT)
    partners = matched.partners[hits]
    errors = scorer.protocol.format.deviations(found.boxes[hits], labels.boxes[partners])
    if 'heading_error' in errors:
        periods = found.heading_periods[hits], labels.heading_periods[partners]
        errors['heading_error'] = known_turns(errors['heading_error'], *periods)
    errors['velocity_error'] = ground_distances(
        found.velocities[hits] - labels.velocities[partners]
    )
    inside = scorer.in_bands(labels.sizes[partners]).astype(float)
    return {
        key: np.array([np.where(known := np.isfinite(values), values, 0), known]) @ inside
        for key, values in errors.items()
    }
