"""`detpost tune`."""

import argparse
from datetime import datetime
from pathlib import Path

from detpost_ros.core.files import add_force_option, check_outputs, write_json

from ..datasets.loading import offset_advice
from ..errors import InputError
from ..reports.terminal.tables import paragraphs
from ..reports.terminal.tuning import origin, outcome, tuning_text
from ..tuning.objective import Objective
from ..tuning.tune import tune
from ..tuning.tuned_file import TunedFile
from ..tuning.tuner import Search
from .jobs import detector_jobs
from .options import UNMET, add_inputs, inputs_of
from .truth_options import add_truth, dataset_of
from .values import number, numbers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_truth(parser)
    group = parser.add_argument_group('search (default: for the best F1)')
    add = group.add_mutually_exclusive_group().add_argument
    add(
        '--precision',
        type=number(0, 1),
        metavar='P',
        help='the best recall at this precision or above',
    )
    add(
        '--recall',
        type=number(0, 1),
        metavar='R',
        help='the best precision at this recall or above',
    )
    add = group.add_argument
    add(
        '--min-labels',
        type=number(1, 1e9, int),
        default=Search.min_labels,
        metavar='N',
        help='that a class or a distance bin needs for a value of its own (default: %(default)s)',
    )
    add(
        '--min-score',
        type=number(0, 1),
        default=Search.lowest_score,
        metavar='SCORE',
        help="the lowest score threshold to try (default: %(default)s, or the candidates' floor)",
    )
    add(
        '--nms-thresholds',
        type=numbers(0, 1),
        metavar='IOU,IOU',
        help="the values to try beside the config's",
    )
    add = parser.add_argument_group('output').add_argument
    add('-o', '--output', type=Path, required=True, metavar='FILE.yaml', help='the parameter file')
    add('--json', type=Path, metavar='FILE', help='all figures, before and after')
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    objective = Objective(args.precision, args.recall)
    search = Search(objective, args.holdout, args.min_labels, args.min_score, args.nms_thresholds)
    config, jobs = detector_jobs(args, search_floor=search.lowest_score)
    assert config is not None
    *inputs, config_file = inputs_of(args, config)
    check_outputs([args.json], [*inputs, config_file], force=args.force)
    check_outputs([args.output, args.json], inputs, force=args.force)  # the config may be updated
    tuned_file = TunedFile(args.output, args.config, config, jobs[0].name * jobs[0].is_alone)
    tuned_file.refuse_to_erase_others()
    dataset = dataset_of(args, jobs)
    if args.offset is None and (likely := dataset.counts['likely_offset']) is not None:
        advice = offset_advice(round(likely * 1e9))
        raise InputError(f'other frames fit the labels better. {advice}, or --offset 0')
    tuned, result = tune(dataset, search, config)

    now = datetime.now().astimezone().isoformat(' ', 'seconds')
    tuned_file.write(tuned, origin(result, now), force=args.force)
    if args.json:
        write_json(args.json, result, force=args.force)
    closing = f'Wrote {args.output}' + f': {outcome(result)}' * bool(result['out_of_reach']) + '.'
    print(f'{tuning_text(result)}\n{paragraphs([closing])}')
    return UNMET if result['out_of_reach'] else 0
