"""Draw the manual's chart: `python -m benchmarks.chart RESULTS.json PICTURE.svg`."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

# Each preset's ordinary frame: float32 at deployment thresholds.
ORDINARY = re.compile(r'`(\w+)`, (real|simulated)')
OURS, PEER, INK = '#1a66c2', '#a3a9b1', '#24292f'


def draw(rows: list[dict[str, Any]]) -> Figure:
    chosen = [(m, row) for row in rows if row['peers'] and (m := ORDINARY.fullmatch(row['what']))]
    if not chosen:
        raise SystemExit('These results have no rows of the core section with a peer.')
    chosen.sort(key=lambda pair: -pair[1]['ours'])
    ours = [row['ours'] for _, row in chosen]
    peers = [min(row['peers'].values()) for _, row in chosen]
    places = range(len(chosen))

    figure = Figure(figsize=(8.5, 1.3 + 0.29 * len(chosen)), layout='constrained')
    axes = figure.add_subplot()
    axes.hlines(places, ours, peers, color=PEER, linewidth=1.5, zorder=2)
    axes.scatter(ours, places, color=OURS, label='detpost_ros', zorder=4)
    axes.scatter(peers, places, color=PEER, marker='s', label='fastest peer', zorder=3)
    for place, own, peer in zip(places, ours, peers):
        where = (max(own, peer), place)
        text = f'{peer / own:.1f}x'
        axes.annotate(text, where, (8, 0), textcoords='offset points', va='center', color=INK)
    axes.set_yticks(places, [m[1] + ('' if m[2] == 'real' else ' *') for m, _ in chosen])
    axes.set_xscale('log')
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter('{x:g}')
    axes.set_xlabel('Median milliseconds a frame on one CPU core (* simulated frames)')
    axes.grid(axis='x', color='#e6e8eb')
    axes.tick_params(axis='y', length=0)
    axes.spines[['top', 'right', 'left']].set_visible(False)
    axes.legend(loc='upper right', frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('results', type=Path, help='as saved by `python -m benchmarks --json`')
    parser.add_argument('picture', type=Path, help='.svg or .png')
    args = parser.parse_args()
    # With a fixed salt and no date, equal results give an equal file.
    with rc_context({'svg.hashsalt': 'detpost_ros'}):
        figure = draw(json.loads(args.results.read_text()))
        figure.savefig(args.picture, dpi=150, metadata={'Date': None})


if __name__ == '__main__':
    main()
