"""The parts that every report is made of."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from detpost_ros.core.config import dump_config

from ..bags.recording import Recording
from ..datasets.detector import Detector
from ..datasets.pairing import Pair
from .backgrounds import backgrounds
from .drawings import VIEWS, Mark
from .markup import Markup, tag
from .terminal.tables import Table

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Scene(NamedTuple):
    pair: Pair
    marks: list[Mark]
    caption: str


def page(title: str, *body: Markup) -> str:
    head = tag(
        'head',
        tag('meta', charset='utf-8'),
        tag('meta', http_equiv='Content-Security-Policy', content=_POLICY),
        tag('meta', name='viewport', content='width=device-width, initial-scale=1'),
        tag('title', title),
        tag('style', Markup(Path(__file__).with_name('style.css').read_text(encoding='utf-8'))),
    )
    return (
        f'<!DOCTYPE html>\n{tag("html", head, tag("body", tag("h1", title), *body), lang="en")}\n'
    )


def tiles(figures: Sequence[tuple[str, str, str]]) -> Markup:
    """Show each title, value and remark."""
    cells = (
        tag('div', tag('b', value), title, tag('small', remark)) for title, value, remark in figures
    )
    return tag('div', *cells, css='tiles')


def remarks(notes: Sequence[str]) -> list[Markup]:
    return [
        tag('p', note, css='warning' if note.startswith(('WARNING', 'FAILED')) else 'note')
        for note in notes
    ]


def table(content: Table, css: str = '') -> Markup:
    head = tag('thead', tag('tr', *(tag('th', title) for title in content.titles)))
    rows = (
        tag('tr', tag('th', name), *(tag('td', cell) for cell in cells))
        for name, *cells in content.rows
    )
    return tag('div', tag('table', head, tag('tbody', *rows), css=css), css='scrolls')


def folded(summary: str, *content: Markup) -> Markup:
    return tag('details', tag('summary', summary), *content)


def config(summary: str, detector: Detector) -> list[Markup]:
    return [
        folded(summary + f' of {camera}' * bool(camera), tag('pre', dump_config(settings)))
        for camera, settings in sorted(detector.settings_by_camera.items())
    ]


def gallery(
    scenes: Sequence[Scene],
    legend: Mapping[str, str],
    view: str,
    companions: Sequence[Recording],
    topic: str | None,
) -> list[Markup]:
    """Draw frames on their scans or images, under a legend of the marks' kinds."""
    pictures, notes = backgrounds([scene.pair for scene in scenes], companions, view, topic)
    figures = []
    for (pair, marks, caption), picture in zip(scenes, pictures):
        title = tag('figcaption', tag('b', pair.title), f' {caption}')
        figures.append(tag('figure', title, VIEWS[view](pair, marks, picture), tabindex=0))
    keys = []
    for kind, text in legend.items():
        sample = tag('rect', x=2, y=2, width=22, height=11, css=f'box {kind}')
        keys.append(tag('span', tag('svg', sample, width=26, height=15), text))
    return [
        tag('p', *keys, tag('i', 'Click a frame to enlarge it.'), css='legend'),
        *remarks(notes),
        tag('div', *figures, css='frames'),
    ]
