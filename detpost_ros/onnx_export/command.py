"""`detpost export-onnx`: append candidates or multiclass NMS to a network, or write NMS alone."""

import argparse
import dataclasses
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

from detpost_ros import onnx_export
from detpost_ros.core import load_settings
from detpost_ros.core.config import config_path
from detpost_ros.core.files import add_force_option, check_outputs, write_bytes
from detpost_ros.onnx_export.settings import TARGETS, NmsSettings

if TYPE_CHECKING:
    import onnx

_TENSORRT_TOP_K = 3840
_NMS_DEFAULTS = {
    'target': 'onnx',
    'num_classes': None,
    'bboxes': 'bboxes',
    'scores': 'scores',
    'classes_last': False,
    **{
        field.name: None if field.default is dataclasses.MISSING else field.default
        for field in dataclasses.fields(NmsSettings)
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('-o', '--output', type=Path, required=True, metavar='FILE', help='the model to write')
    add_force_option(parser)
    add('--model', type=Path, metavar='FILE', help='the network; without it, NMS stands alone')

    add = parser.add_argument_group('candidates, which leave thresholds and NMS live').add_argument
    add('--candidates', type=int, metavar='K', help='the most that a frame gives, such as 1024')
    add('--config', metavar='PRESET_OR_FILE', help="the model's settings")

    add = parser.add_argument_group('NMS in the graph').add_argument
    add('--target', choices=TARGETS, help='what will run it (default: onnx)')
    add('--num-classes', type=int, metavar='C', help='needed unless --model declares it')
    add('--bboxes', metavar='NAME', help='the [N, M, 4] output of x1, y1, x2, y2')
    add('--scores', metavar='NAME', help='the [N, C, M] output')
    add('--classes-last', action='store_true', help='the scores are [N, M, C]')

    add = parser.add_argument_group('the settings of ops.multiclass_nms').add_argument
    add('--score-threshold', type=float, metavar='X', help='scores over it pass')
    add('--nms-top-k', type=int, metavar='K', help='candidates a class; -1: all')
    add('--keep-top-k', type=int, metavar='K', help='rows an image; -1: all')
    add(
        '--nms-threshold',
        type=float,
        metavar='X',
        help='IoU that suppresses (default: %(default)s)',
    )
    add('--nms-eta', type=float, metavar='X', help='decay of that IoU (default: %(default)s)')
    add(
        '--normalized',
        action=argparse.BooleanOptionalAction,
        help='--no-normalized adds one pixel to each width and height',
    )
    add(
        '--background-label',
        type=int,
        metavar='CLASS',
        help='a class to leave out; -1: none (default: %(default)s)',
    )
    parser.set_defaults(**_NMS_DEFAULTS)


def run(args: argparse.Namespace) -> int:
    if importlib.util.find_spec('onnx') is None:
        raise ValueError('the onnx package is missing; `pip install onnx` adds it')
    if args.output.exists():  # finding the inputs reads the model
        check_outputs([args.output], _inputs(args), force=args.force)
    has_nms = args.candidates is None and args.config is None
    model = _with_nms(args) if has_nms else _with_candidates(args)
    write_bytes(args.output, model.SerializeToString(), force=args.force)
    print(f'Wrote {args.output}, with the outputs {", ".join(o.name for o in model.graph.output)}.')
    if has_nms and args.background_label >= 0:
        print(
            f'Class {args.background_label} is left out; --background-label -1 keeps every class.'
        )
    if not has_nms and args.candidates > _TENSORRT_TOP_K:
        print(f'TensorRT builds it only with --candidates {_TENSORRT_TOP_K} or fewer.')
    return 0


def _with_candidates(args: argparse.Namespace) -> 'onnx.ModelProto':
    if None in (args.model, args.config, args.candidates):
        raise ValueError('candidates need all of --model, --config and --candidates')
    if given := [name for name, value in _NMS_DEFAULTS.items() if getattr(args, name) != value]:
        raise ValueError(f'{_flags(given)}: that is for NMS in the graph, not for --candidates')
    settings = load_settings(args.config)
    return onnx_export.append_candidates(_load(args.model), settings, args.candidates)


def _with_nms(args: argparse.Namespace) -> 'onnx.ModelProto':
    settings = {field.name: getattr(args, field.name) for field in dataclasses.fields(NmsSettings)}
    if missing := [name for name, value in settings.items() if value is None]:
        raise ValueError(f'give --candidates and --config, or for NMS {_flags(missing)}')
    if args.model is not None:
        return onnx_export.append_multiclass_nms(
            _load(args.model),
            bboxes=args.bboxes,
            scores=args.scores,
            classes_last=args.classes_last,
            num_classes=args.num_classes,
            target=args.target,
            **settings,
        )
    if args.classes_last or (args.bboxes, args.scores) != ('bboxes', 'scores'):
        raise ValueError('--bboxes, --scores and --classes-last describe a network: give --model')
    if args.num_classes is None:
        raise ValueError('give --num-classes, or a --model that declares it')
    return onnx_export.multiclass_nms(args.num_classes, target=args.target, **settings)


def _flags(names: list[str]) -> str:
    return ', '.join(f'--{name.replace("_", "-")}' for name in names)


def _inputs(args: argparse.Namespace) -> set[Path]:
    """Return the config, the model's file, and those beside it that hold its weights."""
    paths = [config_path(args.config)] if args.config else []
    if args.model:
        weights = _load(args.model, whole=False).graph.initializer
        entries = (entry for tensor in weights for entry in tensor.external_data)
        paths += [
            args.model,
            *(args.model.parent / e.value for e in entries if e.key == 'location'),
        ]
    return {path.resolve() for path in paths}


def _load(path: Path, *, whole: bool = True) -> 'onnx.ModelProto':
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load(path, format='protobuf', load_external_data=whole)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise ValueError(f'{path} is not a whole ONNX model: {error}') from error
