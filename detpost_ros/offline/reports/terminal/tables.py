"""Tables and paragraphs of plain text."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from detpost_ros.core import BoxFormat
from detpost_ros.offline.geometry.formats import FORMATS, Format
from detpost_ros.offline.metrics.figures import Figures

RATE_TITLES = {'precision': 'Precision', 'recall': 'Recall', 'f1': 'F1'}
_WIDTH = 100


class Table(NamedTuple):
    titles: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.titles, *([printable(cell) for cell in row] for row in self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*lines))
        return '\n'.join(
            '  '.join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
            for name, *cells in lines
        )


def printable(text: str) -> str:
    """Keep a name from a user's file from steering the terminal."""
    return ''.join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def figure(value: float | None) -> str:
    return '-' if value is None else f'{value:.3f}' if isinstance(value, float) else str(value)


def format_in(result: Figures) -> Format:
    return FORMATS[BoxFormat[result['box_format']]]


def paths_of(source: Figures) -> list[str]:
    """Return the bags behind a result; each camera has an entry for each."""
    return list(dict.fromkeys(bag['path'] for bag in source['bags']))


def table_of(title: str, rows: Sequence[tuple[str, Figures]], columns: dict[str, str]) -> Table:
    """Make a row of each name and its figures; `columns` are their keys, with titles."""
    cells = [[name, *(figure(row[key]) for key in columns)] for name, row in rows]
    return Table([title, *columns.values()], cells)


def paragraphs(texts: Sequence[str]) -> str:
    options: dict[str, Any] = {'break_long_words': False, 'break_on_hyphens': False}
    return '\n'.join(textwrap.fill(printable(text), _WIDTH, **options) for text in texts)


def blocks(*parts: object) -> str:
    return '\n\n'.join(filter(None, map(str, parts)))


def split_notes(notes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the warnings, which belong in front of the figures, and the other notes."""
    warnings = [note for note in notes if note.startswith('WARNING')]
    return warnings, [note for note in notes if note not in warnings]
