"""`detpost compare`."""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

from detpost_ros.core import SettingsError
from detpost_ros.core.config import config_path
from detpost_ros.core.files import add_force_option, check_outputs, write_json, write_text

from ..bags.bag import absolute
from ..compare import compare
from ..configs import Config, config_paths
from ..datasets.comparison import load_comparison
from ..errors import InputError
from ..reports import comparison_page
from ..reports.terminal.comparison import comparison_text
from .jobs import Changes, cameras_of, config_of, jobs_of, refuse_idle_settings
from .options import (
    add_bags,
    add_report,
    add_setting,
    bag_paths,
    workers_of,
)
from .truth_options import add_pairing, add_ranges, protocol_of, truth_options
from .values import number


class _Side(NamedTuple):
    config: Config | None
    detections: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group('the two sides').add_argument
    add('--old', required=True, metavar='CONFIG_OR_TOPIC', help='a preset, a file or a topic')
    add(
        '--new',
        required=True,
        metavar='CONFIG_OR_TOPIC',
        help='if the same as --old, give two bags, the old one first',
    )
    add_setting(add, '--set', 'change a setting of both configs')
    add_setting(add, '--set-new', 'change a setting of the new config')
    add_bags(parser)
    add = parser.add_argument_group('pairing, with the old detections as the labels').add_argument
    add_pairing(add)
    add(
        '--iou',
        dest='unchanged_iou',
        type=number(0.01, 0.999),
        default=0.9,
        metavar='IOU',
        help='under which a box has moved (default: %(default)s)',
    )
    add_ranges(add)
    add = parser.add_argument_group('output').add_argument
    add('--json', type=Path, metavar='FILE', help='all counts, with both configs')
    add_report(add, 'tables, and the frames that differ most')
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    sides = _side(args, args.old, args.set), _side(args, args.new, args.set + args.set_new)
    if sides[1].detections:
        refuse_idle_settings(args.set_new + args.set * bool(sides[0].detections), ())
    # A side that knows no cameras, such as a preset, takes the other's.
    cameras = max((cameras_of(args, *side) for side in sides), key=len)
    old, new = (
        jobs_of(args, config, tuple(config.cameras if config else ()) or cameras, detections)
        for config, detections in sides
    )
    named = zip((args.old, args.new), sides)
    configs = [path for name, (one, _) in named if one for path in config_paths(name, one)]
    check_outputs([args.json, args.report], [*bag_paths(args), *configs], force=args.force)

    protocol_for = partial(protocol_of, args, new[0].settings or old[0].settings)
    comparison = load_comparison(
        args.bags, (old, new), truth_options(args), protocol_for, workers_of(args)
    )
    result, found = compare(comparison, args.unchanged_iou)
    changes = ''.join(f', {name}={value}' for name, value in args.set_new)
    for side, name in (('old', args.old), ('new', args.new + changes)):
        result['sources'][side]['name'] = name
    if args.report:
        page = comparison_page(result, comparison, found, args.worst, args.background)
        write_text(args.report, page, force=args.force)
    if args.json:
        write_json(args.json, result, force=args.force)
    print(comparison_text(result))
    return 0


def _side(args: argparse.Namespace, source: str, changes: Changes) -> _Side:
    try:
        config_path(source)
    except SettingsError as error:
        # A topic begins with a slash, and has no suffix.
        if not source.startswith('/') or '.' in source:
            raise InputError(f'{error}. A topic begins with /') from None
        return _Side(None, absolute(source))
    return _Side(config_of(args, source, changes), None)
