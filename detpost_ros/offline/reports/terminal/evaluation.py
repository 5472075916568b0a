"""An evaluation in words and tables."""

from collections.abc import Sequence

from detpost_ros.offline.errors import listing
from detpost_ros.offline.geometry.formats import Format
from detpost_ros.offline.metrics.figures import Figures
from detpost_ros.offline.metrics.kitti import DIFFICULTIES

from .tables import RATE_TITLES, Table, blocks, figure, format_in, paragraphs, split_notes, table_of

_COUNT_TITLES = {'hits': 'Hits', 'misses': 'Misses', 'false_alarms': 'False alarms'}
_KITTI_TITLES = {'2d': '2D', 'bev': "bird's-eye", '3d': '3D', 'aos': 'orientation'}


def evaluation_text(result: Figures) -> str:
    warnings, notes = split_notes(result['notes'])
    return blocks(
        paragraphs([headline(result), frames_sentence(result), *warnings]),
        class_table(result),
        camera_table(result) if 'cameras' in result else '',
        band_table(result),
        error_table(result) if result['hits'] else '',
        kitti_table(result) if 'kitti' in result else '',
        paragraphs([result['protocol']['text'], *notes]),
        paragraphs(verdicts(result)),
    )


def headline(result: Figures) -> str:
    left_out = {key: f' ({text})' for key, text in omissions(result).items()}
    precision, recall, f1 = (figure(result[key]) + left_out.get(key, '') for key in RATE_TITLES)
    return f'Precision {precision}, recall {recall}, F1 {f1}.'


def omissions(result: Figures) -> dict[str, str]:
    """Say what precision and recall do not show."""
    texts, frames = {}, result['frames']
    if unscored := sum(result['unscored_detections'].values()):
        texts['precision'] = f'without {unscored} detections of classes that the labels lack'
    if unanswered := frames['labels_without_frames']:
        is_counted = frames['unanswered_counted']
        total = frames['labelled'] + unanswered * (not is_counted)
        fate = 'counted as misses' if is_counted else '--count-unanswered counts them'
        texts['recall'] = f'{unanswered} of {total} labelled frames had no answer; {fate}'
    return texts


def frames_sentence(result: Figures) -> str:
    frames = result['frames']
    rule = 'name' if frames['joined_by'] == 'name' else f'stamp within {frames["tolerance"]:g} s'
    part = (
        '' if frames['part'] == 'all' else f' (the {frames["part"]} part of {frames["labelled"]})'
    )
    topics = listing(dict.fromkeys(bag['topic'] for bag in result['bags']))
    return (
        f'Scored {frames["scored"]} frames{part} of {topics} against {result["truth"]}, joined by '
        f'{rule}. Without a partner: {frames["frames_without_labels"]} frames, '
        f'{frames["labels_without_frames"]} sets of labels.'
    )


def verdicts(result: Figures) -> list[str]:
    return [
        f'{"Met" if check["met"] else "FAILED"}: {check["requirement"]}; it is '
        + ('undefined.' if check['value'] is None else f'{check["value"]:g}.')
        for check in result['requirements']
    ]


def ap_titles(kind: Format) -> dict[str, str]:
    return {key: average.title for key, average in kind.averages.items() if average.title}


def figure_table(title: str, rows: Sequence[tuple[str, Figures]], kind: Format) -> Table:
    return table_of(
        title, rows, {'labels': 'Labels'} | ap_titles(kind) | RATE_TITLES | _COUNT_TITLES
    )


def class_table(result: Figures) -> Table:
    rows = [row for row in result['classes'].items() if row[1]['labels'] + row[1]['false_alarms']]
    return figure_table('Class', [*rows, ('All', result)], format_in(result))


def camera_table(result: Figures) -> Table:
    return figure_table('Camera', list(result['cameras'].items()), format_in(result))


def band_table(result: Figures) -> Table:
    kind = format_in(result)
    return figure_table(kind.band.title(), list(result[kind.bands_key].items()), kind)


def error_table(result: Figures) -> Table:
    titles = format_in(result).error_titles
    columns = {key: title for key, title in titles.items() if result[key] is not None}
    rows = [row for row in result['classes'].items() if row[1]['hits']]
    return table_of('Mean error of hits', [*rows, ('All', result)], columns)


def kitti_table(result: Figures) -> Table:
    rows = [
        [f'{name}, {_KITTI_TITLES[measure]}', *(f'{100 * value:.2f}' for value in values)]
        for name, own in result['kitti'].items()
        for measure, values in own.items()
        if values
    ]
    return Table(["KITTI's AP at 40 points, %", *map(str.title, DIFFICULTIES)], rows)
