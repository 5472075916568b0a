"""The report of `evaluate`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..datasets.dataset import Dataset
from ..errors import listing
from ..metrics.figures import Figures
from ..metrics.scorer import Matched, Scorer
from ..thresholds import thresholds_of
from . import page
from .curves import Rates, recall_curve, threshold_curves
from .frames import worst_frames
from .markup import Markup, tag
from .matrix import confusion_matrix
from .terminal import evaluation as text
from .terminal.tables import RATE_TITLES, figure, format_in, paths_of

_OPEN_CHARTS = 8  # those of rarer classes are folded away
_LEGEND = {
    'hit': 'hit',
    'found': 'its label',
    'miss': 'miss',
    'false-alarm': 'false alarm',
    'ignored': 'ignored',
}


def evaluation_page(
    result: Figures,
    dataset: Dataset,
    scorer: Scorer,
    matched: Sequence[Matched],
    worst: int,
    background: str | None,
) -> str:
    titles, omissions = text.ap_titles(format_in(result)) | RATE_TITLES, text.omissions(result)
    return page.page(
        f'Evaluation of {listing((Path(path).name for path in paths_of(result)), 3)}',
        tag('p', text.frames_sentence(result), css='lead'),
        page.tiles(
            [(title, figure(result[key]), omissions.get(key, '')) for key, title in titles.items()]
        ),
        *page.remarks([*text.verdicts(result), *result['notes']]),
        *_curves(result, dataset, scorer, matched),
        *_tables(result),
        tag('h2', 'Confusion'),
        tag(
            'p', 'A false alarm on a missed label of another class counts as a mix-up.', css='lead'
        ),
        confusion_matrix(**result['confusion']),
        *_frames(dataset, scorer, matched, worst, background),
        tag('h2', 'Protocol'),
        tag('p', result['protocol']['text']),
        *page.config('The effective config', dataset.detector),
    )


def _curves(
    result: Figures, dataset: Dataset, scorer: Scorer, matched: Sequence[Matched]
) -> list[Markup]:
    settings, names = dataset.detector.settings, scorer.classes.names
    in_force: dict[int, set[float]] = {}
    if settings:
        frames = [pair.frame for pair in dataset.pairs]
        loose = [frame.found if frame.loose is None else frame.loose for frame in frames]
        matched = scorer.match(loose)
    for each in dataset.detector.settings_by_camera.values():
        for index, own in zip(scorer.classes.of_detector, thresholds_of(each).values()):
            in_force.setdefault(index, set()).update(own.by_distance or [own.score])
    by_labels = sorted(enumerate(matched), key=lambda one: -one[1].label_counts[0])
    rates = {index: Rates.of(one) for index, one in by_labels if one.label_counts[0]}
    by_recall = [
        recall_curve(names[i], own, result['classes'][names[i]]) for i, own in rates.items()
    ]
    by_score = [
        threshold_curves(names[i], own, sorted(in_force.get(i, ()))) for i, own in rates.items()
    ]

    point = "the config's thresholds" if settings else 'all recorded detections'
    about = f'The large dot is the operating point, with {point}. Small ones mark score thresholds.'
    keys = {'precision': 'precision', 'recall': 'recall'} | (
        {'in-force': point} if settings else {}
    )
    return [
        tag('h2', 'Precision and recall'),
        tag('p', about, css='lead'),
        *_charts(by_recall),
        tag('h2', 'By score threshold'),
        tag(
            'p', *(tag('span', words, css=f'key {css}') for css, words in keys.items()), css='lead'
        ),
        *_charts(by_score),
    ]


def _charts(charts: list[Markup]) -> list[Markup]:
    shown, rarer = (
        tag('div', *part, css='curves') for part in (charts[:_OPEN_CHARTS], charts[_OPEN_CHARTS:])
    )
    more = len(charts) - _OPEN_CHARTS
    return [shown, page.folded(f'Rarer classes ({more})', rarer)] if more > 0 else [shown]


def _tables(result: Figures) -> list[Markup]:
    kind = format_in(result)
    both = [
        (f'{name}, {band}', figures)
        for name, own in result['classes'].items()
        for band, figures in own[kind.bands_key].items()
        if figures['labels'] + figures['false_alarms']
    ]
    detail = page.table(text.figure_table(f'Class and {kind.band}', both, kind))
    parts = [
        tag('h2', f'Results by class and {kind.band}'),
        page.table(text.class_table(result), 'totalled'),
        *([page.table(text.camera_table(result))] if 'cameras' in result else ()),
        page.table(text.band_table(result)),
        page.folded(f'Each class by {kind.band}', detail),
    ]
    if result['hits']:
        parts += [tag('h2', 'Errors'), page.table(text.error_table(result), 'narrow totalled')]
    if 'kitti' in result:
        parts += [tag('h2', "KITTI's protocol"), page.table(text.kitti_table(result), 'narrow')]
    return parts


def _frames(
    dataset: Dataset, scorer: Scorer, matched: Sequence[Matched], most: int, topic: str | None
) -> list[Markup]:
    heading, scenes = tag('h2', 'Frames with most errors'), []
    has_several = len({one.path for one in dataset.detector.recordings}) > 1
    for index, marks in worst_frames(scorer, matched, len(dataset.pairs), most).items():
        pair, counts = dataset.pairs[index], Counter(mark.kind for mark in marks)
        bag = f'in {pair.recording.path.name}: ' * has_several
        errors = f'misses {counts["miss"]}, false alarms {counts["false-alarm"]}'
        scenes.append(page.Scene(pair, marks, f'{bag}hits {counts["hit"]}, {errors}'))
    if not scenes:
        return [heading, tag('p', 'No frame has a miss or a false alarm.')] if most else []
    view, companions = dataset.protocol.format.view, dataset.detector.companions
    return [heading, *page.gallery(scenes, _LEGEND, view, companions, topic)]
