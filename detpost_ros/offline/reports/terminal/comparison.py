"""A comparison in words and tables."""

from detpost_ros.offline.errors import listing
from detpost_ros.offline.metrics.figures import Figures

from .tables import Table, blocks, format_in, paragraphs, paths_of, split_notes, table_of

CHANGE_TITLES = {key: key.title() for key in ('added', 'lost', 'moved', 'relabelled', 'unchanged')}
COLUMNS = {'old': 'Old', 'new': 'New', **CHANGE_TITLES}


def comparison_text(result: Figures) -> str:
    warnings, notes = split_notes(result['notes'])
    return blocks(
        paragraphs([frames_sentence(result), *warnings]),
        class_table(result),
        camera_table(result) if 'cameras' in result else '',
        band_table(result),
        paragraphs([*details(result), result['protocol']['text'], *notes]),
    )


def frames_sentence(result: Figures) -> str:
    frames, sources = result['frames'], result['sources']
    old, new = (
        f'{sources[side]["name"]} in {listing(paths_of(sources[side]), 3)}'
        for side in ('old', 'new')
    )
    return f'Old: {old}. New: {new}. Of {frames["compared"]} frames, {frames["different"]} differ.'


def class_table(result: Figures) -> Table:
    return table_of('Class', [*result['classes'].items(), ('All', result)], COLUMNS)


def camera_table(result: Figures) -> Table:
    return table_of('Camera', list(result['cameras'].items()), COLUMNS)


def band_table(result: Figures) -> Table:
    kind = format_in(result)
    return table_of(kind.band.title(), list(result[kind.bands_key].items()), COLUMNS)


def details(result: Figures) -> list[str]:
    changes = [f'{one["old"]} to {one["new"]} ({one["count"]})' for one in result['relabellings']]
    frames = [
        f'{one["frame"]} ({one["differences"]})' for one in result['frames']['most_different']
    ]
    lists = {'Relabelled': changes, 'Frames that differ most': frames[:5]}
    return [f'{title}: {listing(items)}.' for title, items in lists.items() if items]
