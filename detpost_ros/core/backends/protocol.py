"""What the CPU and CUDA back ends have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from ..plan import Listing, Plan, Rules, Survivors
from .tensors import Array


class Pipeline(Protocol):
    plan: Plan

    def __call__(self, tensors: Sequence[Array], rules: Rules) -> Survivors:
        """Run a frame whose tensors have the layout that the plan was made for."""

    def select(self, tensors: Sequence[Array], rules: Rules) -> Listing:
        """Run the first stage only, under rules without caps."""


# One image of a batch: a pipeline of the back end, and the arguments for calling it.
Task = tuple[Any, Sequence[Array], Rules]


class Backend(Protocol):
    """Any method raises `BackendError` if the hardware or its driver fails."""

    name: str

    def prepare(self, plan: Plan, tensors: Sequence[Array]) -> Pipeline:
        """Compile a plan, for tensors with the layout of these."""

    def run_batch(self, tasks: Sequence[Task]) -> list[Survivors]:
        """Return the result of each task. Their plans, tensors and rules may all differ."""
