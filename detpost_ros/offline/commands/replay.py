"""`detpost replay`."""

import argparse

from detpost_ros.core.files import check_outputs

from ..bags.bag import absolute, write_bag
from ..bags.bag_set import BagSet
from ..bags.replay import VIEWS, replay
from ..bags.shrinking import shrink
from ..errors import InputError, listing
from ..reports.terminal.tables import paragraphs
from .jobs import detector_jobs
from .options import add_inputs, add_output_bag, inputs_of, workers_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_output_bag(parser)
    add = parser.add_argument
    add('--output-topic', metavar='TOPIC', help='default: /detections, or /NAME/detections')
    add('--markers', action='store_true', help='also write 3D markers, for RViz and Foxglove')
    add('--objects', action='store_true', help="also write Autoware's objects")
    add(
        '--candidates',
        action='store_true',
        help='write candidates and labels instead: a small bag that scores and tunes alike',
    )
    add(
        '--copy',
        action='append',
        default=[],
        type=absolute,
        metavar='TOPIC',
        help='also copy this topic, such as scans, images or labels',
    )


def run(args: argparse.Namespace) -> int:
    views = [view for view in VIEWS if vars(args)[view]]
    if args.candidates and views:
        raise InputError(f'--{views[0]} shows detections, and --candidates writes none')
    config, jobs = detector_jobs(args)
    check_outputs([args.output], inputs_of(args, config), force=args.force)
    with write_bag(args.output, force=args.force, storage=args.storage) as output:
        bags = BagSet(args.bags, jobs, workers_of(args))
        if args.candidates:
            done = shrink(bags, output, args.output_topic, args.copy)
        else:
            done = replay(bags, output, args.output_topic, views, args.copy)
    what = 'the candidates' if args.candidates else f'{done.detections} detections'
    summary = (
        f'Wrote {what} for {done.frames} frames of {listing(done.sources)} to '
        f'{listing(done.topics)} in {args.output}.'
    )
    print(paragraphs([summary, *done.notes]))
    return 0
