"""What a search is after."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# Any step towards a stated precision or recall outweighs all that the other figure can gain.
_PRIORITY = 1e4


class Counts(NamedTuple):
    """Numbers, or arrays with one for each choice of thresholds."""

    hits: Any = 0
    false_alarms: Any = 0
    labels: int = 0

    def plus(self, other: 'Counts') -> 'Counts':
        return Counts(*(one + two for one, two in zip(self, other)))

    @property
    def precision(self) -> Any:
        return self.hits / np.maximum(self.hits + self.false_alarms, 1)

    @property
    def recall(self) -> Any:
        return self.hits / max(self.labels, 1)

    @property
    def f1(self) -> Any:
        return 2 * self.hits / np.maximum(self.hits + self.false_alarms + self.labels, 1)


NOTHING = Counts()


@dataclass(frozen=True)
class Objective:
    """The best F1, or the best recall at a precision, or the best precision at a recall.

    All three are of all classes together. A stated figure must also hold for the class at hand.
    """

    precision: float | None = None
    recall: float | None = None

    def __str__(self) -> str:
        if self.precision is not None:
            return f'the best recall at a precision of {self.precision:g}'
        if self.recall is not None:
            return f'the best precision at a recall of {self.recall:g}'
        return 'the best F1'

    @property
    def stated(self) -> tuple[str, float] | None:
        """The figure that must be reached, and its value."""
        if self.precision is not None:
            return 'precision', self.precision
        return None if self.recall is None else ('recall', self.recall)

    def is_met(self, counts: Counts) -> bool:
        return self.stated is None or bool(getattr(counts, self.stated[0]) >= self.stated[1])

    def attainment(self, own: Counts, rest: Counts = NOTHING) -> Any:
        """Rate how near one class, and all together with the `rest`, come to the stated figure."""
        if self.stated is None:
            return 0.0
        name, goal = self.stated
        values = (getattr(counts, name) for counts in (own, own.plus(rest)))
        return sum(np.where(value >= goal, 2.0, value) for value in values)

    def merit(self, own: Counts, rest: Counts = NOTHING) -> Any:
        """Rate one class's counts beside those of the `rest`; higher is better."""
        every = own.plus(rest)
        if self.stated is None:
            return every.f1
        gained = every.precision if self.precision is None else every.recall
        tie_break = 1e-9 * getattr(every, self.stated[0])
        return _PRIORITY * self.attainment(own, rest) + gained + tie_break

    def price(self, every: Counts) -> float:
        """Return the share of hits above which further detections raise the merit."""
        if self.stated is None:
            return float(every.f1) / 2
        return float(every.precision) if self.precision is None else 0.0
