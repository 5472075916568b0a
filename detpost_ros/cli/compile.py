"""`detpost compile`: all that a node would compile at its first start, ahead of time."""

import argparse

from detpost_ros.core import BackendError, Detections, Postprocessor, Settings, load_settings
from detpost_ros.core.config import presets
from detpost_ros.core.jit import code_cache
from detpost_ros.core.synthetic import blank_frame
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.outputs import outputs_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'configs', nargs='*', metavar='PRESET_OR_FILE', help='the models (default: every preset)'
    )


def run(args: argparse.Namespace) -> int:
    models = [load_settings(config) for config in args.configs or presets()]
    folder = code_cache.install()
    for settings in models:
        _compile(settings.changed({'backend': 'cpu'}))
    try:
        for settings in models:
            _compile(settings.changed({'backend': 'cuda'}))
        print(f'Compiled for this CPU and GPU, into {folder}.')
    except BackendError as error:
        print(f'Compiled for this CPU, into {folder}. Not for CUDA: {error}')
    return 0


def _compile(settings: Settings) -> None:
    post = Postprocessor(settings)
    post.warm_up(blank_frame(settings)[0], candidates=True)
    for output in outputs_of(settings, post.box_format).values():
        output.write(Header(0, 0, ''), Detections.empty(post.box_format))
