"""Whether one class should leave the shared threshold, and for which values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..metrics.scorer import Matched
from ..thresholds import Thresholds
from . import evidence
from .objective import Counts, Objective
from .search import Merit, best_by_bin, best_threshold


class Trial(NamedTuple):
    """A class's detections under one NMS threshold, from the lowest score that is tried."""

    scores: np.ndarray
    outcomes: np.ndarray
    stretches: np.ndarray
    bins: np.ndarray  # of distance

    @classmethod
    def of(cls, matched: Matched, stretches: np.ndarray, edges: Sequence[float]) -> 'Trial':
        found = matched.detections
        bins = np.searchsorted(edges, found.sizes, 'right')
        return cls(found.scores, matched.outcomes[:, 0], stretches[found.frames], bins)

    def tally(self, choice: Thresholds) -> np.ndarray:
        lowest = np.take(choice.by_distance, self.bins) if choice.by_distance else choice.score
        kept = self.scores > lowest
        return evidence.tally(self.stretches[kept], self.outcomes[kept])


class ClassSearch:
    """Each step away from the shared threshold must gain more than noise would."""

    def __init__(
        self,
        trials: Mapping[float, Trial],
        labels: int,
        free_bins: Sequence[bool],
        objective: Objective,
        lowest: float,
    ) -> None:
        self._trials, self._labels, self._free_bins = trials, labels, list(free_bins)
        self._objective, self._lowest = objective, lowest

    def counts(self, choice: Thresholds) -> Counts:
        hits, false_alarms = self._tally(choice).sum(axis=1)
        return Counts(hits, false_alarms, self._labels)

    def run(self, start: Thresholds, rest: Counts) -> Thresholds:
        """Return the class's thresholds, given the counts of all other classes."""

        def merit(hits: np.ndarray, false_alarms: np.ndarray) -> np.ndarray:
            return self._objective.merit(Counts(hits, false_alarms, self._labels), rest)

        def at_best(nms: float) -> Thresholds:
            trial = self._trials[nms]
            return Thresholds(best_threshold(*trial[:2], merit, self._lowest), nms)

        def winner(holder: Thresholds, challengers: list[Thresholds]) -> Thresholds:
            proven = [one for one in challengers if self._beats(one, holder, rest)]
            return max(proven, key=lambda one: merit(*self.counts(one)[:2]), default=holder)

        choice = winner(start, [at_best(start.nms)])
        # Of equally good NMS thresholds, the one that changes least comes first.
        others = sorted(self._trials.keys() - {start.nms}, key=lambda nms: abs(nms - start.nms))
        choice = winner(
            choice, [*(choice._replace(nms=nms) for nms in others), *map(at_best, others)]
        )
        return winner(choice, [self._by_distance(choice, merit, rest)])

    def _by_distance(self, choice: Thresholds, merit: Merit, rest: Counts) -> Thresholds:
        """Let the bins go their own ways, then pin each whose freedom gains too little."""
        trial = self._trials[choice.nms]

        def best(free: list[bool]) -> Thresholds:
            if not any(free):
                return choice
            scores = best_by_bin(*trial[:2], trial.bins, free, merit, self._lowest, choice.score)
            return choice._replace(by_distance=scores)

        free = self._free_bins
        proposal = best(free)
        for index in reversed(np.flatnonzero(free)):
            fewer = [is_free and other != index for other, is_free in enumerate(free)]
            if not self._beats(proposal, pinned := best(fewer), rest):
                free, proposal = fewer, pinned
        return proposal

    def _beats(self, challenger: Thresholds, holder: Thresholds, rest: Counts) -> bool:
        objective, old = self._objective, self.counts(holder)
        if step := objective.attainment(self.counts(challenger), rest) - objective.attainment(
            old, rest
        ):
            return bool(step > 0)  # what the user asks for needs no evidence
        price = objective.price(old.plus(rest))
        hits, false_alarms = self._tally(challenger) - self._tally(holder)
        return evidence.is_convincing((1 - price) * hits - price * false_alarms)

    def _tally(self, choice: Thresholds) -> np.ndarray:
        return self._trials[choice.nms].tally(choice)
