"""The `detpost` command."""

import _thread
import argparse
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence

import detpost_ros

# Each module has `add_arguments(parser)` and `run(args) -> int`. Only the chosen one is imported.
COMMANDS = {
    'init': ('importers.command', "write the config for a model, from the model's own file"),
    'pack': ('offline.commands.pack', 'turn a folder of .npz dumps into a bag'),
    'replay': ('offline.commands.replay', 'write the detections for recorded tensors to a new bag'),
    'evaluate': ('offline.commands.evaluate', 'score detections against ground truth'),
    'tune': ('offline.commands.tune', 'search thresholds and write them to a parameter file'),
    'export-onnx': (
        'onnx_export.command',
        'append the selection of candidates, or NMS, to an ONNX network',
    ),
    'compile': ('cli.compile', 'compile at install time, so that nodes start at once'),
    'load': ('cli.load', 'load a config file into a running node, all of it or nothing'),
    'compare': ('offline.commands.compare', 'show what differs between two configs or topics'),
    'extract': ('offline.commands.extract', 'write frames and first labels for a labelling tool'),
    'demo': ('demo.command', 'run both nodes on a simulated street scene'),
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand; bad input gives a message and status 1, an interrupt status 130."""
    argv = sys.argv[1:] if argv is None else argv
    chosen = argv[0] if argv else ''
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors='backslashreplace')  # a class's name in an ASCII locale
    with _Interrupts(f'detpost {chosen}: interrupted') as interrupts:
        try:
            args = _parser(chosen).parse_args(argv)
            interrupts.unwind = True
            return int(args.run(args))
        except BaseException as error:
            # On its way through compiled code, an interrupt can become any other exception.
            if interrupts.came or isinstance(error, KeyboardInterrupt):
                print(interrupts.message, file=sys.stderr)
                return INTERRUPTED
            if not isinstance(error, ValueError | OSError | MemoryError):
                raise
            cause = f'out of memory. {error}' if isinstance(error, MemoryError) else error
            print(f'detpost {chosen}: {cause}', file=sys.stderr)
            return 1


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog='detpost', description=detpost_ros.__doc__)
    subparsers = parser.add_subparsers(metavar='COMMAND', required=True)
    for name, (module_name, summary) in COMMANDS.items():
        description = f'{summary[0].upper()}{summary[1:]}.'
        subparser = subparsers.add_parser(name, help=summary, description=description)
        if name == chosen:
            module = importlib.import_module(f'detpost_ros.{module_name}')
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


class _Interrupts:
    """Ends the command at Ctrl-C or SIGTERM, whatever it is doing."""

    def __init__(self, message: str) -> None:
        self.message, self.came = message, False
        self.unwind = False  # raise, so that half-written output is removed; imports leave none
        self._retry: threading.Timer | None = None

    def __enter__(self) -> '_Interrupts':
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        self._handlers = {
            number: signal.signal(number, self._on_signal)
            for number in numbers
            if signal.getsignal(number) != signal.SIG_IGN
        }
        self._hook, sys.unraisablehook = sys.unraisablehook, self._on_unraisable
        return self

    def __exit__(self, *_: object) -> None:
        if self._retry:
            self._retry.cancel()
        sys.unraisablehook = self._hook
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _on_signal(self, *_: object) -> None:
        if not self.unwind:
            print(self.message, file=sys.stderr, flush=True)
            os._exit(INTERRUPTED)
        self.came = True
        raise KeyboardInterrupt

    def _on_unraisable(self, lost: 'sys.UnraisableHookArgs') -> None:
        """Python drops what a finaliser or one of the compiler's callbacks raises."""
        if not self.came:
            self._hook(lost)
        elif lost.exc_type is KeyboardInterrupt:
            self._retry = threading.Timer(0.05, _thread.interrupt_main, [signal.SIGTERM])
            self._retry.start()
