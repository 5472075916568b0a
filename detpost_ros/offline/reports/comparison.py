"""The report of `compare`."""

from collections import Counter

import numpy as np

from ..compare import differences_by_frame, most_different
from ..datasets.comparison import Comparison
from ..metrics.differences import FATES, Differences
from ..metrics.figures import Figures
from . import page
from .drawings import Mark
from .markup import Markup, tag
from .terminal import comparison as text
from .terminal.tables import table_of

# In the order that they are drawn.
_LEGEND = {
    'unchanged': 'unchanged',
    'before': 'moved from',
    'moved': 'moved to',
    'relabelled': 'relabelled',
    'added': 'added',
    'lost': 'lost',
}


def comparison_page(
    result: Figures, comparison: Comparison, found: Differences, most: int, background: str | None
) -> str:
    kind = comparison.protocol.format
    both = [
        (f'{name}, {band}', counts)
        for name, own in result['classes'].items()
        for band, counts in own[kind.bands_key].items()
        if counts['old'] + counts['new']
    ]
    detail = page.table(table_of(f'Class and {kind.band}', both, text.COLUMNS))
    return page.page(
        'Comparison of old and new detections',
        tag('p', text.frames_sentence(result), css='lead'),
        page.tiles([(title, str(result[key]), '') for key, title in text.CHANGE_TITLES.items()]),
        *page.remarks([*result['notes'], *text.details(result)]),
        tag('h2', f'Changes by class and {kind.band}'),
        page.table(text.class_table(result), 'totalled'),
        *([page.table(text.camera_table(result))] if 'cameras' in result else ()),
        page.table(text.band_table(result)),
        page.folded(f'Each class by {kind.band}', detail),
        *_frames(comparison, found, most, background),
        tag('h2', 'Protocol'),
        tag('p', result['protocol']['text']),
        *page.config('The old config', comparison.old),
        *page.config('The new config', comparison.new),
    )


def _frames(
    comparison: Comparison, found: Differences, most: int, topic: str | None
) -> list[Markup]:
    heading, scenes = tag('h2', 'Frames that differ most'), []
    for index in most_different(differences_by_frame(found, len(comparison.pairs)), most):
        marks = _marks(comparison, found, index)
        counts = Counter(mark.kind for mark in marks)
        caption = ', '.join(f'{fate} {counts[fate]}' for fate in text.CHANGE_TITLES if counts[fate])
        scenes.append(page.Scene(comparison.pairs[index], marks, caption))
    if not scenes:
        return [heading, tag('p', 'No frame differs.')] if most else []
    new_paths = {one.path for one in comparison.new.recordings}
    others = [one for one in comparison.old.recordings if one.path not in new_paths]
    others += comparison.new.companions
    return [heading, *page.gallery(scenes, _LEGEND, comparison.protocol.format.view, others, topic)]


def _marks(comparison: Comparison, found: Differences, frame: int) -> list[Mark]:
    names, outlines = comparison.class_names, comparison.protocol.format.outlines
    old, new = found.old, found.new
    marks, former = [], {}
    for row in np.flatnonzero(old.frames == frame).tolist():
        fate, words = (
            FATES[found.old_fates[row]],
            f'{names[old.classes[row]]} {old.scores[row]:.2f}',
        )
        if fate in ('lost', 'moved'):
            outline = outlines(old.boxes[[row]])[0]
            marks.append(
                Mark('lost' if fate == 'lost' else 'before', outline, words, fate == 'lost')
            )
        elif fate == 'relabelled':
            former[found.pairs[1][found.pairs[0] == row].item()] = f'{names[old.classes[row]]} → '
    for row in np.flatnonzero(new.frames == frame).tolist():
        fate = FATES[found.new_fates[row]]
        words = f'{former.get(row, "")}{names[new.classes[row]]} {new.scores[row]:.2f}'
        marks.append(Mark(fate, outlines(new.boxes[[row]])[0], words, fate != 'unchanged'))
    return sorted(marks, key=lambda mark: list(_LEGEND).index(mark.kind))
