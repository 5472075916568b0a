"""`detpost evaluate`."""

import argparse
from pathlib import Path

from detpost_ros.core.files import add_force_option, check_outputs, write_json, write_text

from ..datasets.dataset import PARTS
from ..errors import InputError
from ..evaluate import coco_results, evaluate
from ..metrics.requirements import Requirement, checked
from ..reports import CURVE_FLOOR, evaluation_page
from ..reports.terminal.evaluation import evaluation_text
from .jobs import detector_jobs
from .options import (
    UNMET,
    add_detections,
    add_inputs,
    add_report,
    inputs_of,
)
from .truth_options import add_truth, dataset_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, config_required=False)
    add_detections(parser.add_argument, 'score this recorded topic instead of decoding tensors')
    add_truth(parser)
    parser.add_argument(
        '--part', choices=PARTS, default='all', help='score one side of --holdout, as tune does'
    )
    parser.add_argument(
        '--count-unanswered',
        action='store_true',
        help='count the labels of frames that the detector gave no answer for as misses',
    )
    parser.add_argument('--protocol', choices=['kitti'], help="add that benchmark's own table")
    parser.add_argument(
        '--require',
        action='append',
        default=[],
        type=_requirement,
        metavar="'[CLASS.]FIGURE>=VALUE'",
        help=f'exit with status {UNMET} unless this holds; FIGURE is a key of the JSON',
    )
    add = parser.add_argument_group('output').add_argument
    add('--json', type=Path, metavar='FILE', help='all figures, with the effective config')
    add(
        '--coco-results',
        type=Path,
        metavar='FILE',
        help="2D: the detections in COCO's results format",
    )
    add_report(add, 'curves, tables and the worst frames')
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.config is None and args.detections is None:
        raise InputError('give --config to decode tensors, or --detections to score a topic')
    config, jobs = detector_jobs(args, curve_floor=CURVE_FLOOR if args.report else None)
    outputs = [args.json, args.coco_results, args.report]
    check_outputs(outputs, inputs_of(args, config), force=args.force)
    if args.coco_results and len(jobs) > 1:
        raise InputError("--coco-results go by one label file's ids; choose one with --camera")
    dataset = dataset_of(args, jobs).part(args.part, args.holdout)
    if args.coco_results and dataset.protocol.box_format.is_3d:
        raise InputError('--coco-results is a format for 2D boxes, and these are 3D')

    result, scorer, matched = evaluate(dataset, with_kitti=args.protocol == 'kitti')
    result['requirements'] = checked(args.require, result)
    if args.report:
        page = evaluation_page(result, dataset, scorer, matched, args.worst, args.background)
        write_text(args.report, page, force=args.force)
    if args.json:
        write_json(args.json, result, force=args.force)
    if args.coco_results:
        write_json(args.coco_results, coco_results(dataset), force=args.force, indent=None)
    print(evaluation_text(result))
    return 0 if all(check['met'] for check in result['requirements']) else UNMET


def _requirement(text: str) -> Requirement:
    try:
        return Requirement.parse(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not like 'Car.recall>=0.9'; the shell needs the quotes"
        ) from None
