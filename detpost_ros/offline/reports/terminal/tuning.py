"""The outcome of `tune` in words and tables."""

from detpost_ros.offline.errors import listing
from detpost_ros.offline.metrics.figures import Figures

from .evaluation import frames_sentence
from .tables import RATE_TITLES, Table, blocks, figure, paragraphs, split_notes

_MOMENTS = {'before': 'old config', 'shared': 'one threshold', 'after': 'tuned'}
_RATES = {'precision': 'precision', 'recall': 'recall', 'f1': 'F1'}


def tuning_text(result: Figures) -> str:
    parts, (warnings, notes) = result['parts'], split_notes(result['notes'])
    opening = f'Searched {parts["fit"]["frames"]["scored"]} frames for {result["objective"]}.'
    if held_out := parts.get('held-out'):
        frames = held_out['frames']
        opening += f' Held out: the last {frames["scored"]}, from {frames["first"]}.'
    shared = f'The best threshold for all classes at once is {result["shared_threshold"]:g}.'
    return blocks(
        paragraphs([frames_sentence(result), f'{opening} {shared}', *warnings]),
        _class_table(result),
        _part_table(parts),
        _camera_table(parts) if 'cameras' in parts['fit']['after'] else '',
        _held_out_table(held_out) if held_out else '',
        paragraphs(notes),
    )


def outcome(result: Figures) -> str:
    """Say in one line what came of it."""
    if short := result['out_of_reach']:
        return f'OUT OF REACH for {listing(short)}; these values come nearest'
    if not (held_out := result['parts'].get('held-out')):
        return 'no frames were held out'
    rates = (f'{title} {_with_interval(held_out, "after", key)}' for key, title in _RATES.items())
    return f'held out, {", ".join(rates)}'


def origin(result: Figures, now: str) -> dict[str, str]:
    """Return what a tuned file says about itself."""
    sources = listing({f'{bag["path"]} ({bag["topic"]})': None for bag in result['bags']})
    frames = result['parts']['fit']['frames']['scored']
    return {
        'for': result['objective'],
        'on': f'{frames} frames of {sources}, against {result["truth"]}',
        'when': now,
        'result': outcome(result),
    }


def _class_table(result: Figures) -> Table:
    edges = ', '.join(f'{edge:g}' for edge in result['distance_bins'])
    score_title = 'Score threshold' + f' (bins at {edges} m)' * bool(edges)
    held_out = result['parts'].get('held-out')
    titles = ['Class', 'Labels', score_title, 'NMS', 'Shared, since']
    rows = []
    for name, own in result['classes'].items():
        changes = (
            f'{_threshold(own["before"], key)} -> {_threshold(own["after"], key)}'
            for key in ('score', 'nms')
        )
        rows.append([name, str(own['labels_to_fit']), *changes, own['shared_because'] or '-'])
        if held_out:
            f1s = (
                held_out[when]['classes'].get(name, {}).get('f1') for when in ('before', 'after')
            )
            rows[-1].append(' -> '.join(f'{figure(f1):>5}' for f1 in f1s))
    return Table(titles + ['Held-out F1'] * bool(held_out), rows)


def _part_table(parts: Figures) -> Table:
    names = ('fit', 'held-out', 'all') if 'held-out' in parts else ('fit',)
    return _change_table('Part', {n: (parts[n]['before'], parts[n]['after']) for n in names})


def _camera_table(parts: Figures) -> Table:
    part = 'held-out' if 'held-out' in parts else 'fit'
    before, after = (parts[part][moment]['cameras'] for moment in ('before', 'after'))
    return _change_table(f'Camera, {part}', {name: (before[name], after[name]) for name in after})


def _change_table(title: str, changes: dict[str, tuple[Figures, Figures]]) -> Table:
    rows = []
    for name, (before, after) in changes.items():
        rates = (f'{figure(before[key]):>5} -> {figure(after[key]):>5}' for key in RATE_TITLES)
        rows.append([name, str(before['labels']), *rates])
    return Table([title, 'Labels', *RATE_TITLES.values()], rows)


def _held_out_table(held_out: Figures) -> Table:
    rows = [
        [title, *(_with_interval(held_out, moment, key) for key in RATE_TITLES)]
        for moment, title in _MOMENTS.items()
    ]
    return Table(['Held out (95% interval)', *RATE_TITLES.values()], rows)


def _with_interval(part: Figures, moment: str, key: str) -> str:
    interval = part['intervals'][moment][key]
    return figure(part[moment][key]) + (' ({:.2f}-{:.2f})'.format(*interval) if interval else '')


def _threshold(thresholds: Figures, key: str) -> str:
    values = thresholds['by_distance'] if key == 'score' else ()
    return ' / '.join(f'{value:g}' for value in values or [thresholds[key]])
