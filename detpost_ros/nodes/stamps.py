"""What the stamps of a stream of frames tell: frames that went missing, and a clock that stands."""

import statistics
from collections import deque

# A step of this many usual periods has lost a frame; anything less is taken for jitter.
GAP = 1.75
_STEPS_TO_JUDGE_BY = 3
_REPEATS_TO_FREEZE = 3


class Stamps:
    """The stamps of one sensor."""

    def __init__(self) -> None:
        self._last: int | None = None
        self._steps: deque[int] = deque(maxlen=15)
        self._repeats = 0

    @property
    def are_frozen(self) -> bool:
        return self._repeats >= _REPEATS_TO_FREEZE

    def add(self, stamp: int | None) -> int:
        """Take the next frame's, if it has a readable one; return how many were lost before it."""
        last, self._last = self._last, stamp
        self._repeats = self._repeats + 1 if stamp is not None and stamp == last else 0
        if last is None or stamp is None or stamp <= last:  # a looping bag loses nothing
            return 0
        earlier = list(self._steps)
        self._steps.append(stamp - last)
        if len(earlier) < _STEPS_TO_JUDGE_BY:
            return 0
        period = statistics.median(earlier)
        if stamp - last < GAP * period:
            return 0
        # A sensor that has no steady rate can lose nothing that its stamps would show.
        steady = sum(abs(step - period) < period / 4 for step in earlier)
        is_whole = all(abs(step / period - max(round(step / period), 1)) < 0.3 for step in earlier)
        return round((stamp - last) / period) - 1 if is_whole and 2 * steady > len(earlier) else 0
