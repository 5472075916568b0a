"""The CPU back end: vectorised Numba on one thread."""

from collections.abc import Sequence

import numpy as np

from detpost_ros.core.plan import Plan, Survivors

from ..protocol import Task
from .pipeline import CpuPipeline


class CpuBackend:
    name = 'cpu'

    def prepare(self, plan: Plan, tensors: Sequence[np.ndarray]) -> CpuPipeline:
        return CpuPipeline(plan)

    def run_batch(self, tasks: Sequence[Task]) -> list[Survivors]:
        return [pipeline(tensors, rules) for pipeline, tensors, rules in tasks]
