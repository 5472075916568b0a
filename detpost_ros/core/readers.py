"""What is prepared once for each layout of tensors, or for each model's candidates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import candidates
from .backends.cpu import CpuPipeline
from .backends.cuda import CudaBackend
from .backends.protocol import Backend, Pipeline
from .backends.tensors import Array
from .planning import plan_for, plan_for_candidates
from .self_check import SelfCheck
from .settings import Settings, Window
from .validation.checks import Checks
from .views import views_of


class Reader(NamedTuple):
    """What reads one layout of tensors."""

    pipeline: Pipeline
    checks: Checks
    model: np.ndarray  # `candidates_model`


def build_tensor_reader(
    settings: Settings,
    self_check: SelfCheck,
    arrays: Sequence[Array],
    backend: Backend,
    picture: Window | None,
) -> Reader:
    """Plan the layout of `arrays` for `backend`. A GPU must pass `self_check` on that layout."""
    plan = plan_for(settings, views_of(arrays), picture)
    pipeline = backend.prepare(plan, arrays)
    if isinstance(backend, CudaBackend):
        self_check.verify_layout(backend, plan, arrays, picture)
    model = candidates.model_array(settings.head_name, [array.shape for array in arrays])
    return Reader(pipeline, Checks(settings, plan), model)


def build_candidate_reader(
    settings: Settings, _: Sequence[Array], model: bytes, picture: Window | None
) -> tuple[CpuPipeline, Checks]:
    """Plan the candidates whose `candidates_model` is `model`."""
    plan = plan_for_candidates(settings, *candidates.model_of(model), picture)
    return CpuPipeline(plan, is_listed=True), Checks(settings, plan)
