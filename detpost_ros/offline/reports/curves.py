"""One class's precision and recall: against each other, and against the score threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..metrics.cuts import Cuts
from ..metrics.figures import Figures
from ..metrics.scorer import Matched
from .markup import Markup, points, tag
from .terminal.tables import figure

# Curves go on down to this score, to show what a lower threshold would give.
CURVE_FLOOR = 0.05

_LEFT, _TOP, _WIDTH, _HEIGHT = 42, 10, 226, 170
_MOST_POINTS = 300
_MARKED_SCORES = (0.1, 0.3, 0.5, 0.7, 0.9)


class Rates(NamedTuple):
    """What each threshold gives, from the highest score down."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def of(cls, matched: Matched) -> 'Rates':
        cuts = Cuts.of(matched.detections.scores, matched.outcomes[:, 0])
        hits, found = cuts.hits[1:], (cuts.hits + cuts.false_alarms)[1:]
        return cls(cuts.scores, hits / found, hits / matched.label_counts[0])


def recall_curve(name: str, rates: Rates, figures: Figures) -> Markup:
    """Draw precision against recall, with a dot for those in `figures`."""
    line = np.column_stack(_place(rates.recall, rates.precision))
    start = [(_LEFT, y) for _, y in line[:1]]
    parts = _axes('recall', 'precision')
    parts.append(tag('polyline', points=points([*start, *_thinned(line)]), css='curve'))

    last = np.array([np.inf, np.inf])
    for score in _MARKED_SCORES:
        cut = np.count_nonzero(rates.scores >= score)
        if cut and np.abs(line[cut - 1] - last).max() > 28:
            x, y = last = line[cut - 1]
            parts.append(tag('circle', cx=x, cy=y, r=2, css='mark'))
            place = {'x': max(x - 4, _LEFT + 20), 'y': min(y + 13, _TOP + _HEIGHT - 3)}
            parts.append(tag('text', f'{score:g}', css='score', **place))
    if figures['precision'] is not None:
        x, y = _place(figures['recall'], figures['precision'])
        title = f'precision {figure(figures["precision"])}, recall {figure(figures["recall"])}'
        parts.append(tag('circle', tag('title', title), cx=x, cy=y, r=5, css='operating'))
    return _chart(name, f'labels {figures["labels"]}, F1 {figure(figures["f1"])}', rates, parts)


def threshold_curves(name: str, rates: Rates, in_force: Sequence[float]) -> Markup:
    """Draw precision and recall against the threshold, with a line at each that is `in_force`."""
    parts = _axes('score threshold', '')
    for score in in_force:
        x, _ = _place(score, 0)
        title = tag('title', f'threshold {score:g}')
        parts.append(tag('path', title, d=f'M{x:.1f} {_TOP}v{_HEIGHT}', css='in-force'))
    lowest, _ = _place(CURVE_FLOOR if in_force else 1, 0)  # recorded scores end where they end
    for css in ('precision', 'recall'):
        line = _thinned(np.column_stack(_place(rates.scores.clip(0, 1), getattr(rates, css))))
        # A value holds from its score down to the next.
        ends = np.r_[line[:, 0], np.minimum(line[-1:, 0], lowest)]
        steps = np.column_stack([ends.repeat(2)[1:-1], line[:, 1].repeat(2)])
        parts.append(tag('polyline', tag('title', css), points=points(steps), css=f'rate {css}'))
    about = ''
    if len(rates.scores):
        f1 = 2 * rates.precision * rates.recall / np.maximum(rates.precision + rates.recall, 1e-12)
        about = f'best F1 {f1.max():.3f}, at {rates.scores[f1.argmax()]:.2f}'
    return _chart(name, about, rates, parts)


def _chart(name: str, about: str, rates: Rates, parts: list[Markup]) -> Markup:
    if not len(rates.scores):
        x, y = _place(0.5, 0.6)
        parts.append(tag('text', 'never detected', x=x, y=y, text_anchor='middle'))
    chart = tag('svg', *parts, viewBox='0 0 280 216', role='img', aria_label=f'{name}: {about}')
    return tag('figure', tag('figcaption', tag('b', name), f' {about}'), chart)


def _thinned(line: np.ndarray) -> np.ndarray:
    return line[np.unique(np.linspace(0, len(line) - 1, min(len(line), _MOST_POINTS)).astype(int))]


def _place(across: np.ndarray | float, up: np.ndarray | float) -> tuple:
    return _LEFT + across * _WIDTH, _TOP + (1 - up) * _HEIGHT


def _axes(across: str, up: str) -> list[Markup]:
    parts, bottom = [], _TOP + _HEIGHT
    for value in (0, 0.25, 0.5, 0.75, 1):
        x, y = _place(value, value)
        parts.append(tag('path', d=f'M{x} {_TOP}V{bottom}M{_LEFT} {y}h{_WIDTH}', css='grid'))
        if value in (0, 0.5, 1):
            parts.append(tag('text', f'{value:g}', x=x, y=bottom + 15, text_anchor='middle'))
            parts.append(tag('text', f'{value:g}', x=_LEFT - 7, y=y + 4, text_anchor='end'))
    x, y = _place(0.5, 0.5)
    parts.append(tag('text', across, x=x, y=bottom + 31, text_anchor='middle'))
    turn = f'translate(11 {y}) rotate(-90)'
    return [*parts, tag('text', up, transform=turn, text_anchor='middle')]
