"""Run the benchmarks and print one Markdown table.

A section is a module of this package with `rows(options) -> Iterable[Row]`.
"""

import argparse
import dataclasses
import importlib
import json
import os
from pathlib import Path

DEFAULT_SECTIONS = [
    'core',
    'formats',
    'ops',
    'outputs',
    'interfaces',
    'nodes',
    'vehicle',
    'clouds',
    'bags',
    'soak',
]
SECTIONS = [*DEFAULT_SECTIONS, 'gpu', 'gpu_host']


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='python -m benchmarks', description=__doc__)
    parser.add_argument(
        'sections',
        nargs='*',
        metavar='SECTION',
        help=f'{", ".join(SECTIONS)} (default: all but the last two)',
    )
    parser.add_argument('--only', default='', metavar='REGEX', help='run the rows that match')
    parser.add_argument(
        '--held-out', action='store_true', help='use the inputs that are kept out of optimisation'
    )
    parser.add_argument('--seconds', type=float, default=0.25, help='time for each rival in a row')
    parser.add_argument('--json', type=Path, metavar='FILE', help='also save the rows')
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f'no section {", ".join(sorted(unknown))}; there are {", ".join(SECTIONS)}')
    return args


def main() -> None:
    args = parse_arguments()
    # One core for everyone. Libraries read these when they are first imported.
    for variable in ('OMP', 'OPENBLAS', 'MKL', 'RAYON'):
        os.environ[f'{variable}_NUM_THREADS'] = '1'
    from benchmarks.options import Options
    from benchmarks.table import HEADER

    options = Options(args.only, args.held_out, args.seconds)
    rows = []
    print(HEADER, flush=True)
    for section in args.sections or DEFAULT_SECTIONS:
        for row in importlib.import_module(f'benchmarks.{section}').rows(options):
            print(row.markdown(), flush=True)
            rows.append(row)
            if args.json:
                args.json.write_text(json.dumps([dataclasses.asdict(r) for r in rows], indent=1))
    print(f'\n{sum(bool(row.missed) for row in rows)} of {len(rows)} rows miss a goal.')


if __name__ == '__main__':
    main()
