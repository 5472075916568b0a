"""`detpost init`: write the config for a model, from the files that describe it."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from detpost_ros.core import Settings, TensorError, load_settings
from detpost_ros.core.camera import CameraSettings
from detpost_ros.core.config import dump_values, stated_values
from detpost_ros.core.files import add_force_option, check_outputs, write_text
from detpost_ros.core.model_files import kind_of
from detpost_ros.core.planning import plan_for
from detpost_ros.core.settings.arguments import assignment, text_or_list
from detpost_ros.core.synthetic import blank_frame
from detpost_ros.core.texts import read_names
from detpost_ros.core.views import packed_view

from . import autoware, darknet, engine, onnx_file, openpcdet, tflite, ultralytics
from .draft import Draft
from .network import Network

_IMPORTERS: dict[str, Callable[..., Network | None]] = {
    'autoware': autoware.read,
    'darknet': darknet.read,
    'engine': engine.read,
    'onnx': onnx_file.read,
    'openpcdet': openpcdet.read,
    'tflite': tflite.read,
    'ultralytics': ultralytics.read,
}
_REFUSALS = {
    'checkpoint': 'a checkpoint is a pickle, which is never loaded. Export it, and give the '
    'result: for Ultralytics, `yolo export model={path} format=onnx`. For OpenPCDet, give its YAML',
    'python': 'a Python config is a program, which is never run. Export the model, and give the '
    'result: with mmdeploy, `python tools/deploy.py DEPLOY_CONFIG {path} CHECKPOINT SAMPLE`',
    'compiled': 'it does not describe the model; give the ONNX file or the .cfg that it was made '
    'from, or the metadata.yaml beside it',
    'names': 'it only names the classes; give the model too',
    None: "it is not ONNX, TFLite, an engine or a metadata.yaml of Ultralytics', a Darknet .cfg, "
    "an OpenPCDet YAML, or a parameter file of Autoware's CenterPoint",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('files', type=Path, nargs='+', metavar='FILE', help="the model's file; for Autoware, both")
    add('-o', '--output', type=Path, required=True, metavar='CONFIG', help='the file to write')
    add_force_option(parser)
    add('--names', type=Path, metavar='FILE', help="a class a line, or a data set's YAML")
    add(
        '--as',
        dest='choices',
        action='append',
        default=[],
        metavar='READING',
        help='where a file fits several, the one to take; the message lists them',
    )
    add(
        '--set',
        action='append',
        default=[],
        type=assignment,
        metavar='NAME=VALUE',
        help='give a setting; a list is [1,2]',
    )


def run(args: argparse.Namespace) -> int:
    given = [path / 'metadata.yaml' if path.is_dir() else path for path in args.files]
    lists = [*filter(None, [args.names]), *(path for path in given if kind_of(path) == 'names')]
    files = [path for path in given if path not in lists] or given
    for path in *files, *lists:
        if not path.is_file():
            raise ValueError(f'{path} is not a file')
    check_outputs([args.output], [*files, *lists], force=args.force)
    stated = {name: text_or_list(name, text) for name, text in args.set}
    if {'preset', 'config', 'head'} & stated.keys():
        raise ValueError('the preset follows from the file; --as chooses among its readings')
    draft = Draft(read_names(lists[0]) if lists else None, args.choices, stated)
    settings = _settings(draft, files)
    text = dump_values({'preset': draft.preset, **_changes(draft.preset, settings)})
    write_text(args.output, text, force=args.force)
    print(_report(draft, settings, args.output))
    return 0


def _settings(draft: Draft, files: Sequence[Path]) -> Settings:
    kinds = [*map(kind_of, files)]
    if len(files) > 1 and ('autoware' not in kinds or {*kinds} - {'autoware', None}):
        raise ValueError("give one model's file; only Autoware's come in several")
    kind = 'autoware' if len(files) > 1 else kinds[0]
    try:
        if kind not in _IMPORTERS:
            raise ValueError(_REFUSALS[kind].format(path=shlex.quote(str(files[0]))))
        network = _IMPORTERS[kind](draft, *files)
        for choice in set(draft.choices) - draft.offered:
            raise ValueError(f'--as {choice} is no reading of it')
        settings = load_settings(draft.preset, **draft.values | dict(draft.stated))
        _check_fit(settings, network)
    except KeyError as missing:
        raise ValueError(f'{files[0]}: it has no {missing.args[0]}') from None
    except (TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f'{files[0]}: a value is not of its usual form ({error})') from None
    except ValueError as error:
        is_named = any(str(error).startswith(str(path)) for path in files)
        raise ValueError(f'{files[0]}: ' * (not is_named) + str(error)) from None
    return settings


def _check_fit(settings: Settings, network: Network | None) -> None:
    """Plan a frame, as a node will: of the network's own outputs, where it declares them."""
    blank_frame(settings)
    outputs = {tensor.name: tensor for tensor in network.frame()} if network else {}
    if not outputs.keys() >= {*settings.tensor_names}:
        return
    tensors = [outputs[name] for name in settings.tensor_names]
    shapes = [(1, *tensor.shape) for tensor in tensors]
    if not all(map(all, shapes)) or max(map(len, shapes)) == 1:
        shapes = list(settings.tensor_shapes().values())
    views = [
        replace(packed_view(position, shape), dtype=tensor.dtype)
        for position, (tensor, shape) in enumerate(zip(tensors, shapes))
    ]
    picture = settings.image_transform().picture if isinstance(settings, CameraSettings) else None
    try:
        plan_for(settings, views, picture)
    except TensorError as error:
        raise ValueError(str(error).partition('. `detpost init')[0]) from None


def _changes(preset: str, settings: Settings) -> dict[str, Any]:
    usual, stated = load_settings(preset).flat(), stated_values(settings)
    return {
        name: value
        for name, value in settings.flat().items()
        if (value != usual[name] if name in usual else name in stated)
    }


def _report(draft: Draft, settings: Settings, output: Path) -> str:
    if settings.sensor == 'camera' and 'resize' not in draft.values | draft.assumed:
        draft.assume('resize', "as upstream's preprocessing does; yours must match")
    values = settings.flat()
    assumed = {name: why for name, why in draft.assumed.items() if name not in draft.stated}
    read = [
        name for name in values if name.partition('.')[0] in draft.values.keys() - assumed.keys()
    ]
    config = shlex.quote(str(output.resolve()))
    return '\n'.join(
        [
            f'Read {draft.model}, for the preset {draft.preset}:',
            *(f'  {name}: {_brief(values[name])}' for name in read),
            *['Assumed, and changed by --set:'] * bool(assumed),
            *(f'  {name}: {_brief(values[name])} ({why})' for name, why in assumed.items()),
            f'Wrote {output}. Next:',
            f'  ros2 launch detpost_ros {settings.sensor}.launch.py config:={config}',
        ]
    )


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f'{value:g}'
    if not isinstance(value, list):
        return str(value).lower() if isinstance(value, bool) else str(value)
    more = f', ... {len(value)} in all' * (len(value) > 6)
    return f'[{", ".join(map(_brief, value[:6]))}{more}]'
