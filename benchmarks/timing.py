"""Time rivals side by side, so that a drifting machine slows all of them alike."""

import gc
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

ROUNDS = 5


@dataclass(frozen=True)
class Timing:
    """Milliseconds a call."""

    median: float
    p99: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> 'Timing':
        median, p99 = np.percentile(seconds, [50, 99]) * 1e3
        return cls(float(median), float(p99))


def race(
    rivals: Mapping[str, Callable[[Any], object]], inputs: Sequence[Any], seconds: float = 0.25
) -> dict[str, Timing]:
    """Time each rival for about `seconds`, in turns, on the same inputs in rotation.

    Repeating one input would train the branch predictor and keep the input in cache. Each turn
    starts with an untimed call, so that no rival pays for what the one before it evicted.
    """
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    rotations = {name: itertools.cycle(inputs) for name in rivals}
    gc.collect()
    for round_number in range(ROUNDS):
        for name, rival in rivals.items():
            taken, rotation = samples[name], rotations[name]
            if round_number == 0 or min(taken) < seconds / ROUNDS:
                rival(next(rotation))
            deadline = time.perf_counter() + seconds / ROUNDS
            end = 0.0
            while end < deadline:
                argument = next(rotation)
                start = time.perf_counter()
                rival(argument)
                end = time.perf_counter()
                taken.append(end - start)
    return {name: Timing.of(taken) for name, taken in samples.items()}
