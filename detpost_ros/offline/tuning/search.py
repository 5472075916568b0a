"""The best score thresholds for one class, given what each of its detections turned out to be."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..metrics.cuts import Cuts

Merit = Callable[[Any, Any], Any]  # of hits and false alarms, or arrays of them

# With a price on each detection, every distance bin has its best cut by itself.
_PRICES = np.linspace(0.02, 0.98, 25)


def best_threshold(scores: np.ndarray, outcomes: np.ndarray, merit: Merit, lowest: float) -> float:
    """Return a threshold from `lowest` up that gives the best merit."""
    cuts = Cuts.of(scores, outcomes)
    return cuts.threshold(int(merit(cuts.hits, cuts.false_alarms).argmax()), lowest)


def best_by_bin(
    scores: np.ndarray,
    outcomes: np.ndarray,
    bins: np.ndarray,
    free: Sequence[bool],
    merit: Merit,
    lowest: float,
    overall: float,
) -> tuple[float, ...]:
    """Return the best threshold found for each bin; one that is not `free` gets `overall`."""
    cuts = [Cuts.of(scores[bins == index], outcomes[bins == index]) for index in range(len(free))]
    start = [int(np.count_nonzero(one.scores > overall)) for one in cuts]

    def merit_of(chosen: Sequence[int | slice]) -> Any:
        hits = sum(one.hits[cut] for one, cut in zip(cuts, chosen))
        false_alarms = sum(one.false_alarms[cut] for one, cut in zip(cuts, chosen))
        return merit(hits, false_alarms)

    def at_price(price: float) -> list[int]:
        gains = [(1 - price) * one.hits - price * one.false_alarms for one in cuts]
        return [int(g.argmax()) if is_free else cut for g, is_free, cut in zip(gains, free, start)]

    # Prices find the corners of the trade-off, and moving one bin at a time what lies between.
    chosen, previous = max([start, *map(at_price, _PRICES)], key=merit_of).copy(), -1.0
    while (best := float(merit_of(chosen))) > previous:
        previous = best
        for index in np.flatnonzero(free):
            merits = merit_of([*chosen[:index], slice(None), *chosen[index + 1 :]])
            if merits.max() > merits[chosen[index]]:
                chosen[index] = int(merits.argmax())
    return tuple(
        overall if cut == first else one.threshold(cut, lowest)
        for one, cut, first in zip(cuts, chosen, start)
    )
