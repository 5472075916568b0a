"""Timing whole bag commands."""

import contextlib
import io
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from rosbags.rosbag2 import Reader

from detpost_ros.cli import main
from detpost_ros.messages.memory import keep_freed_pages

ROUNDS = 3


def in_process(words: list[str]) -> Callable[[], None]:
    """Time a whole command but for Python's start and its imports."""

    def run() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            if main(words):
                raise RuntimeError(f'detpost {words[0]} failed')

    return run


def milliseconds(rivals: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Return medians of runs in turn, after one that compiles and fills the page cache."""
    taken: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(1 + ROUNDS):
        for name, rival in rivals.items():
            start = time.perf_counter()
            rival()
            taken[name].append(1e3 * (time.perf_counter() - start))
    return {name: statistics.median(times[1:]) for name, times in taken.items()}


def read_bag(bag: Path) -> None:
    """The floor of every command."""
    keep_freed_pages()  # as the commands do
    with Reader(bag) as reader:
        for _ in reader.messages():
            pass
