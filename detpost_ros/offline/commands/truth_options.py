"""The options that say what detections are held against, and by which rules."""

import argparse
import math
from collections.abc import Sequence
from functools import partial

from detpost_ros.core import BoxFormat, Settings
from detpost_ros.core.settings.arguments import assignment

from ..bags.recording import Job
from ..datasets.dataset import Dataset
from ..datasets.loading import TruthOptions, load_dataset
from ..errors import InputError
from ..geometry.formats import FORMATS
from ..ground_truth.resizing import RESIZES
from ..metrics.classes import fold
from ..metrics.protocol import DEFAULT_RANGES, Protocol
from ..thresholds import distance_bins
from .options import Add, workers_of
from .values import number, numbers


def add_truth(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group('truth').add_argument
    add(
        '--truth',
        required=True,
        metavar='TOPIC_OR_PATH',
        help='a detection topic, a COCO JSON file, or a folder of KITTI, YOLO or OpenPCDet labels; '
        "{camera} stands for each camera's name",
    )
    add(
        '--truth-classes',
        type=lambda text: [name.strip() for name in text.split(',')],
        metavar='CLASS,CLASS',
        help='all that the labellers looked for, found or not (default: what the labels say)',
    )
    add_pairing(add)
    add(
        '--holdout',
        type=number(0, 1),
        default=0.3,
        metavar='SHARE',
        help='the last share of the labelled frames, which tune does not fit on (default: 0.3)',
    )
    add = parser.add_argument_group('protocol').add_argument
    add(
        '--iou',
        action='append',
        default=[],
        type=_class_iou,
        metavar='[CLASS=]IOU',
        help='for a hit (default: 0.5; vehicles in 3D, 0.7)',
    )
    add(
        '--match',
        choices=FORMATS[BoxFormat.CUBOID].measures,
        help='3D: what makes a hit for precision, recall and F1 (default: bev)',
    )
    add_ranges(add)
    add(
        '--max-range',
        type=number(0.1, 1e5),
        metavar='METRES',
        help='3D: score nothing farther away',
    )
    add(
        '--field-of-view',
        type=number(1, 360),
        metavar='DEGREES',
        help="3D: the labelled angle about +x (default: KITTI's camera, or 360)",
    )


def add_pairing(add: Add) -> None:
    add_stamps(add, 'its labels')
    add('--truth-frame', metavar='FRAME', help='the coordinate frame that the labels are in')
    add_truth_resize(add)
    add(
        '--class-map',
        action='append',
        default=[],
        type=assignment,
        metavar='FROM=TO',
        help='rename or merge classes, on either side',
    )


def add_stamps(add: Add, partner: str) -> None:
    add(
        '--tolerance',
        type=number(0, 10),
        default=0.01,
        metavar='SECONDS',
        help=f'between the stamps of a frame and {partner} (default: 0.01)',
    )
    add(
        '--offset',
        type=number(-4e9, 4e9),
        metavar='SECONDS',
        help=f'by which a frame is stamped later than {partner} (default: 0)',
    )


def add_truth_resize(add: Add) -> None:
    add(
        '--truth-resize',
        choices=RESIZES,
        help="how the labelled images were made from the camera's, if their shapes differ",
    )


def add_ranges(add: Add) -> None:
    add(
        '--ranges',
        type=numbers(0.1, 1e5),
        metavar='M,M',
        help="3D: where ranges meet (default: the config's distance_bins, or 30,50)",
    )


def truth_options(args: argparse.Namespace) -> TruthOptions:
    """Options that a command lacks keep their defaults."""
    given = vars(args)
    return TruthOptions(
        source=given.get('truth', ''),
        tolerance=args.tolerance,
        offset=args.offset or 0.0,
        frame_id=args.truth_frame,
        class_map=dict(args.class_map),
        classes=given.get('truth_classes'),
        resize=args.truth_resize,
        count_unanswered=given.get('count_unanswered', False),
    )


def protocol_of(
    args: argparse.Namespace, settings: Settings | None, box_format: BoxFormat
) -> Protocol:
    in_3d = {
        name: vars(args).get(name) for name in ('match', 'ranges', 'max_range', 'field_of_view')
    }
    for name, value in in_3d.items():
        if value is not None and not box_format.is_3d:
            raise InputError(f'--{name.replace("_", "-")} is for 3D boxes, and these are 2D')
    match, ranges, max_range, field_of_view = in_3d.values()
    if ranges is None:
        ranges = (settings and distance_bins(settings)) or DEFAULT_RANGES
    ious, edges = dict(vars(args).get('iou', ())), tuple(sorted(set(ranges)))
    return Protocol(box_format, match, ious, edges, max_range or math.inf, field_of_view)


def dataset_of(args: argparse.Namespace, jobs: Sequence[Job]) -> Dataset:
    protocol_for = partial(protocol_of, args, jobs[0].settings)
    return load_dataset(args.bags, jobs, truth_options(args), protocol_for, workers_of(args))


def _class_iou(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition('=')
    return fold(name), number(0.01, 0.99)(value)
