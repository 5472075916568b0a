"""The options for bags, configs and output, which several commands share."""

import argparse
import glob
from collections.abc import Callable
from pathlib import Path

from detpost_ros.core.files import add_force_option
from detpost_ros.core.settings.arguments import assignment

from ..bags.bag import STORAGES, absolute
from ..bags.namespaces import PLACEHOLDER
from ..bags.parallel import Workers
from ..configs import Config, config_paths
from ..ground_truth.files import truth_paths
from .values import moment, number

Add = Callable[..., object]  # `add_argument` of a parser or of one of its groups

UNMET = 3  # the exit status where a figure is not what the user asks for


def add_output_bag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '-o',
        '--output',
        type=Path,
        required=True,
        metavar='BAG',
        help='the new bag: a folder, or one .mcap or .db3 file',
    )
    parser.add_argument(
        '--storage', choices=STORAGES, default='mcap', help="a folder's format (default: mcap)"
    )
    add_force_option(parser)


def add_inputs(parser: argparse.ArgumentParser, *, config_required: bool = True) -> None:
    add = parser.add_argument_group('model').add_argument
    add('--config', required=config_required, metavar='PRESET_OR_FILE', help="the model's settings")
    add_setting(add, '--set', 'change a setting; a list is [1,2]')
    add_bags(parser)


def add_setting(add: Add, flag: str, text: str) -> None:
    add(flag, action='append', default=[], type=assignment, metavar='NAME=VALUE', help=text)


def add_names(parser: argparse.ArgumentParser, camera_text: str) -> None:
    add = parser.add_argument_group('one of several').add_mutually_exclusive_group().add_argument
    add('--camera', default='', metavar='NAME', help=camera_text)
    add('--name', default='', help='of the DetectionPublisher whose settings and topics to use')


def add_bags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'bags', nargs='+', type=Path, metavar='BAG', help="a bag's folder, or a .mcap or .db3 file"
    )
    add = parser.add_argument_group('frames').add_argument
    add('--topic', help='of tensors or candidates, if several fit')
    add('--camera-info', metavar='TOPIC', help='the one to take, if several fit')
    for flag, text in (('--start', 'take frames recorded from'), ('--end', 'and before')):
        add(
            flag,
            type=moment,
            metavar='SECONDS',
            help=f"{text} this time, counted from each bag's start or since 1970",
        )
    add('--skip-bad-frames', action='store_true', help='count them and go on, as a node does')
    add('--salvage', action='store_true', help='use what is whole of a bag that was cut short')
    add_names(parser, "read only this one of the config's cameras (default: all together)")
    add = parser.add_argument_group('several bags').add_mutually_exclusive_group().add_argument
    add(
        '-j',
        '--jobs',
        type=number(1, 1024, int),
        metavar='N',
        help='bags to read at once (default: by size and cores)',
    )
    add('--scheduler', metavar='ADDRESS', help='read them on this Dask cluster')


def add_detections(add: Add, text: str) -> None:
    add('--detections', type=absolute, metavar='TOPIC', help=text)


def add_background(add: Add, text: str) -> None:
    add('--background', type=absolute, metavar='TOPIC', help=text)


def add_report(add: Add, text: str) -> None:
    add('--report', type=Path, metavar='FILE.html', help=text)
    add(
        '--worst',
        type=number(0, 200, int),
        default=8,
        metavar='N',
        help='frames that the report draws (default: 8)',
    )
    add_background(add, 'the scans or images to draw them on, if several fit')


def bag_paths(args: argparse.Namespace) -> list[Path]:
    return [
        bag.parent if bag.name == 'metadata.yaml' else bag for bag in vars(args).get('bags', ())
    ]


def inputs_of(args: argparse.Namespace, config: Config | None) -> list[Path]:
    """Return what a command reads, which no output may replace. A config's own file is last."""
    parts = str(vars(args).get('truth') or '').split(PLACEHOLDER)
    sources = glob.glob('*'.join(map(glob.escape, parts)))
    truth = [path for source in sources for path in truth_paths(Path(source))]
    return [*bag_paths(args), *truth, *(config_paths(args.config, config) if config else ())]


def workers_of(args: argparse.Namespace) -> Workers:
    return Workers(args.jobs, args.scheduler)
