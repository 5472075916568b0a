"""One plan on the CPU."""

from collections.abc import Sequence

import numpy as np

from detpost_ros.core.bounded_cache import BoundedCache
from detpost_ros.core.jit.compiler import compiled_decoder, with_integers
from detpost_ros.core.plan import Listing, Plan, Rules, Survivors

from ..rows import Columns, sample_of
from ..tables import slots_of, tabulate
from .detect import detect, list_pairs
from .options import TABLES, options_of, place_of
from .scan import LOOPS, loops_of

_CACHE_SIZE = 4  # sets of rules


class CpuPipeline:
    """Reads a frame's tensors or, if it `is_listed`, the rows of their candidates."""

    def __init__(self, plan: Plan, *, is_listed: bool = False) -> None:
        self.plan = plan
        self._tables = tables = tabulate(plan)
        columns = Columns(tables)
        self.num_columns = columns.count
        self._arrays = (
            tables.views,
            tables.segments,
            columns.slots(tables) if is_listed else slots_of(tables),
            np.array([loops_of(segment) for segment in plan.segments], LOOPS),
            columns.views(tables),
            sample_of(plan),
        )
        self._fixed = {
            'decoder': compiled_decoder(plan.decoder).address,
            'is_listed': is_listed,
            'num_columns': columns.count,
            **dict(zip(TABLES, map(place_of, self._arrays))),
        }
        self._detect = with_integers(detect)
        self._constants = tables.constants
        self._options: BoundedCache[Rules, np.ndarray] = BoundedCache(_CACHE_SIZE)

    def __call__(self, tensors: Sequence[np.ndarray], rules: Rules) -> Survivors:
        arrays, options = (self._constants, *tensors), self._options_of(rules)
        return tuple.__new__(Survivors, self._detect(id(arrays), id(options), 0, 0))

    def select(self, tensors: Sequence[np.ndarray], rules: Rules) -> Listing:
        arrays, options = (self._constants, *tensors), self._options_of(rules)
        return tuple.__new__(Listing, list_pairs(id(arrays), id(options)))

    def resume(
        self, pairs: np.ndarray, rows: np.ndarray, first: int, stop: int, rules: Rules
    ) -> Survivors:
        """Run the contiguous rows from `first` to `stop`; those before them are the sample."""
        arrays, options = (self._constants, rows, pairs), self._options_of(rules)
        return tuple.__new__(Survivors, self._detect(id(arrays), id(options), first, stop))

    def _options_of(self, rules: Rules) -> np.ndarray:
        options = self._options.get(rules)
        if options is None:
            options = options_of(self.plan, self._tables, rules, self._fixed)
            self._options.store_entry(rules, options)
        return options
