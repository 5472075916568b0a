"""`detpost extract`."""

import argparse
from pathlib import Path

from detpost_ros.core.files import add_force_option, check_outputs, stage_output, write_checksum

from ..bags.arrays import ARRAY_FORMATS
from ..bags.bag import namespace
from ..bags.bag_set import BagSet
from ..bags.namespaces import owner
from ..bags.opening import topic_types
from ..bags.sensor_messages import SCAN_FORMATS
from ..datasets.autoware_classes import AutowareClasses
from ..datasets.detector import detector_of
from ..datasets.loading import nanoseconds
from ..datasets.sensor_frames import sensor_frames
from ..errors import InputError, listing
from ..extract import Extraction, extract
from ..reports.terminal.tables import paragraphs
from .jobs import detector_jobs
from .options import (
    add_background,
    add_detections,
    add_inputs,
    inputs_of,
    workers_of,
)
from .truth_options import add_stamps
from .values import number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, config_required=False)
    add = parser.add_argument
    add_detections(add, 'take the first labels from this topic (default: one named `detections`)')
    add_background(add, 'the scans or images to write, if several fit')
    add_stamps(add, 'its scan or image')
    add('-o', '--output', type=Path, required=True, metavar='FOLDER', help='the new data set')
    add(
        '--frames',
        type=number(1, 1e9, int),
        default=100,
        metavar='N',
        help='how many for each sensor, spread evenly (default: %(default)s)',
    )
    add('--scan-format', choices=SCAN_FORMATS, default='bin', help="default: KITTI's bin")
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    if not (args.config or args.detections):
        args.detections = _recorded_detections(args)
    config, jobs = detector_jobs(args)
    check_outputs([args.output], inputs_of(args, config), force=args.force)
    topic = args.background
    if with_labels := bool(args.config or args.detections):
        bags = BagSet(args.bags, jobs, workers_of(args))
        detector = detector_of([*bags.recordings(), *bags.companions], jobs, ())
        detector = AutowareClasses(detector.autoware_labels, {}).detector(detector)
        detector = detector.earlier_by(nanoseconds(args.offset or 0))
    else:
        detector, topic = sensor_frames(args.bags, topic, jobs[0])

    extraction = Extraction(
        args.frames, nanoseconds(args.tolerance), topic, args.scan_format, with_labels
    )
    with stage_output(args.output, force=args.force) as draft:
        done = extract(detector, extraction, draft)
        write_checksum(draft)
    labels = (
        f"with {done.labels} detections as first labels. They are the model's own: correct them, "
        f'then give --truth {args.output}'
        if with_labels
        else 'without labels; --config or --detections gives first ones'
    )
    print(
        paragraphs(
            [
                f'Wrote {done.frames} frames to {args.output}, {labels}.',
                *done.notes,
                *detector.notes,
            ]
        )
    )
    return 0


def _recorded_detections(args: argparse.Namespace) -> str | None:
    types, name = topic_types(args.bags, salvage=args.salvage), args.camera or args.name
    topics = [one for one in sorted(types) if types[one] in ARRAY_FORMATS]
    topics = [
        one for one in topics if one.endswith('/detections') and (not name or owner(one, [name]))
    ]
    if len(topics) < 2:
        return next(iter(topics), None)
    nodes = {namespace(namespace(one)) for one in topics}
    if (
        len(nodes) > 1
        or '/detections' in topics
        or any(ARRAY_FORMATS[types[t]].is_3d for t in topics)
    ):
        raise InputError(f'choose one of {listing(topics)} with --detections')
    return f'{nodes.pop()}/detections'  # of each camera of that node
