"""`detpost pack`."""

import argparse
from pathlib import Path

from detpost_ros.core import BoxFormat, Settings
from detpost_ros.core.camera import check_part_name
from detpost_ros.core.files import check_outputs

from ..bags.bag import write_bag
from ..configs import load_config
from ..errors import InputError, listing
from ..geometry.formats import FORMATS, format_of
from ..ground_truth import read_truth
from ..packing.dumps import Dumps
from ..packing.pack import Extras, pack
from ..reports.terminal.tables import paragraphs
from .options import add_names, add_output_bag, inputs_of
from .truth_options import add_truth_resize
from .values import number, numbers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('folder', type=Path, metavar='FOLDER', help='one .npz file for each frame')
    add_output_bag(parser)
    parser.add_argument('--compress', action='store_true', help='with zstd, for MCAP')
    add = parser.add_argument_group('tensors').add_mutually_exclusive_group().add_argument
    add(
        '--tensors',
        metavar='NAME,NAME',
        help='the arrays to pack (default: those with three axes or more, and their rows)',
    )
    add('--config', metavar='PRESET_OR_FILE', help='pack the arrays in its tensor_names')
    add = parser.add_argument_group('beside the tensors, matched by file name').add_argument
    add(
        '--truth',
        type=Path,
        metavar='PATH',
        help='COCO, KITTI, YOLO or OpenPCDet labels (default: gt_boxes and gt_names in the dumps)',
    )
    add_truth_resize(add)
    add('--images', type=Path, metavar='FOLDER', help='.jpg or .png files, for the report')
    add('--scans', type=Path, metavar='FOLDER', help='.bin, .npy or .npz files, for the report')
    add(
        '--image-size',
        type=numbers(1, 2**16, int),
        metavar='HEIGHT,WIDTH',
        help='of all source images (default: image_hw in the dumps)',
    )
    add_names(parser, 'the camera that the frames are from; topics go under its name')
    add = parser.add_argument_group('headers').add_argument
    add('--frame-id', help='default: camera or lidar, or the NAME')
    add(
        '--rate',
        type=number(1e-3, 1e4),
        default=10.0,
        metavar='HZ',
        help='frames a second (default: 10)',
    )


def run(args: argparse.Namespace) -> int:
    if name := args.camera or args.name:
        check_part_name('the name', name)
    config = load_config(args.config, name=args.name) if args.config else None
    if config and config.cameras and name and name not in config.cameras:
        raise InputError(f'there is no camera {name!r}; the cameras are {listing(config.cameras)}')
    settings = config.cameras.get(name, config.settings) if config else None
    folders = filter(None, (args.folder, args.images, args.scans))
    check_outputs([args.output], [*folders, *inputs_of(args, config)], force=args.force)
    if args.image_size is not None and len(args.image_size) != 2:
        raise InputError(f'--image-size takes a height and a width; got {list(args.image_size)}')
    names = [one.strip() for one in args.tensors.split(',')] if args.tensors else ()
    dumps = Dumps(args.folder, settings.tensor_names if settings else names)

    box_format = _box_format(dumps, settings, args)
    truth = read_truth(args.truth, in_3d=box_format.is_3d) if args.truth else None
    if truth and settings:
        truth.compared_as(box_format)
    box_format = truth.box_format if truth else box_format
    extras = Extras(box_format, truth, args.images, args.scans, args.image_size, args.truth_resize)
    sensor = FORMATS[box_format].sensor
    with write_bag(
        args.output, force=args.force, storage=args.storage, compress=args.compress
    ) as output:
        pack(dumps, extras, output, name, frame_id=args.frame_id or name or sensor, rate=args.rate)

    topics = (
        f'{topic} ({count})' for topic, count in output.counts.items() if '/detpost/' not in topic
    )
    lines = [
        f'Packed {len(dumps.files)} {sensor} frames into {args.output}: {listing(topics)}.',
        f'Tensors: {listing(dumps.tensor_names, 64)}.',
    ]
    remarks = {
        'With their 8-bit scales': list(dumps.quantisations),
        'As float32, since their scales vary': dumps.widened,
        'Arrays left out (--tensors chooses)': dumps.left_out,
        'Files that are not frames': dumps.skipped,
    }
    lines += [f'{remark}: {listing(items, 6)}.' for remark, items in remarks.items() if items]
    print(paragraphs(lines + (truth.notes if truth else [])))
    return 0


def _box_format(dumps: Dumps, settings: Settings | None, args: argparse.Namespace) -> BoxFormat:
    """Go by the dumps' own labels, or the config, or else by what comes with the dumps."""
    if (own := dumps.box_format()) is not None and not (args.truth and settings):
        return own
    if settings:
        return format_of(settings)
    has_images = dumps.has_image_sizes or args.image_size or (args.images and not args.scans)
    return BoxFormat.UPRIGHT_2D if has_images else BoxFormat.CUBOID
