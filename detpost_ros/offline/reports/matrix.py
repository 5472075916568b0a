"""The confusion matrix, as a shaded table."""

from collections.abc import Sequence

import numpy as np

from .markup import Markup, tag

_MOST_CLASSES = 24


def confusion_matrix(classes: Sequence[str], counts: Sequence[Sequence[int]]) -> Markup:
    """Shade each cell by its share of its row; the last row, by that of its column."""
    names, cells = _most_common(list(classes), np.array(counts))
    shares = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
    shares[-1] = cells[-1] / np.maximum(cells.sum(axis=0), 1)
    head = tag(
        'tr',
        tag('th', 'Labelled ↓, detected →'),
        *(tag('th', tag('span', name)) for name in [*names, 'missed']),
    )
    rows = []
    for row, name in enumerate([*names, 'false alarm']):
        own = [
            tag(
                'td',
                str(count or ''),
                css='right' if row == column else 'wrong',
                style=f'--share:{share:.2f}',
            )
            for column, (count, share) in enumerate(zip(cells[row], shares[row]))
        ]
        rows.append(tag('tr', tag('th', name), *own))
    css = 'matrix crowded' if len(names) > 8 else 'matrix'
    return tag('div', tag('table', tag('thead', head), tag('tbody', *rows), css=css), css='scrolls')


def _most_common(names: list[str], cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Merge the rarest classes, if there are too many to read."""
    if len(names) <= _MOST_CLASSES:
        return names, cells
    totals = (cells.sum(axis=0) + cells.sum(axis=1))[:-1]
    kept = np.sort(np.argsort(-totals, kind='stable')[: _MOST_CLASSES - 1])
    places = np.full(len(cells), len(kept))
    places[kept], places[-1] = range(len(kept)), len(kept) + 1
    merged = np.zeros((len(kept) + 2,) * 2, int)
    np.add.at(merged, (places[:, None], places), cells)
    return [*(names[index] for index in kept), f'{len(names) - len(kept)} others'], merged
