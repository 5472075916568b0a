"""The part of a bag between --start and --end."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import seconds
from .bag import Bag
from .info import BAG_INFO

# All in nanoseconds. From the year 2001 on, a time is a date and no duration.
_DATES = 10**18
_JITTER = 5 * 10**8  # of the delay between a frame's stamp and its recording


class Stretch(NamedTuple):
    """Times of recording, from each bag's start or as dates. The end is not in it."""

    start: int | None = None
    end: int | None = None

    def __bool__(self) -> bool:
        return self != (None, None)

    def __str__(self) -> str:
        bounds = zip(('--start', '--end'), self)
        return ' '.join(f'{flag} {seconds(time)}' for flag, time in bounds if time is not None)

    def times(self, bag: Bag) -> range:
        # Our own bags may hold copies from a recording on another clock.
        origin = bag.first(BAG_INFO).time if BAG_INFO in bag.types else bag.times.start
        start, end = (
            usual if time is None else time + origin * (time < _DATES)
            for time, usual in zip(self, (origin, bag.times.stop))
        )
        return range(max(start, origin), min(end, bag.times.stop))


def stamps_within(times: range, stamps: Sequence[int], first_time: int, last_time: int) -> range:
    """Return the stamps that belong to some times, given those of the frames recorded in them.

    They reach past the frames only where the detector was surely silent.
    """
    before, after = first_time - times.start, times.stop - last_time
    return range(min(stamps) - max(before - _JITTER, 0), max(stamps) + max(after - _JITTER, 0) + 1)


def widened(span: range, margin: int) -> range:
    return range(span.start - margin, span.stop + margin)
