"""Reading only the frames that have labels."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from detpost_ros.messages.cdr import CDR_STARTS, Header, read_stamp
from detpost_ros.messages.tensors import MULTI_ARRAY

from ..ground_truth.names import name_key
from .bag import Bag, Message

# In nanoseconds: how much of a bag is read between two looks ahead, and how early a leap lands.
_WINDOW, _RUN_UP = 5 * 10**8, 4 * 10**8
# With fewer frames to a label, a leap costs more than it saves. Each look ahead reads a whole
# chunk, which holds many small frames.
_FRAMES_A_LEAP, _SMALL_FRAMES_A_LEAP, _SMALL_BYTES = 20, 100, 2**17


@dataclass(frozen=True)
class Wanted:
    """The frames that are stamped within `reach` of a label's stamp plus `offset`, or named."""

    reach: int
    offset: int = 0
    stamps: Sequence[int] = ()  # ascending
    names: Collection[str] = ()  # as `name_key` gives them
    loops: bool = False  # the stamps came in another order, so those of the frames may too

    def at(self, stamps: Sequence[int]) -> 'Wanted':
        ordered = sorted(stamps)
        return Wanted(self.reach, self.offset, ordered, self.names, ordered != list(stamps))

    def joined(self, others: Sequence['Wanted']) -> 'Wanted':
        every = [self, *others]
        stamps = sorted({stamp for one in every for stamp in one.stamps})
        return replace(self, stamps=stamps, loops=any(one.loops for one in every))

    def wait(self, stamp: int) -> float:
        """Return how long after a stamp the next frame is wanted; 0 if one with this stamp is."""
        index = bisect_left(self.stamps, stamp - self.offset - self.reach)
        if index == len(self.stamps):
            return float('inf')
        return max(self.stamps[index] + self.offset - self.reach - stamp, 0)

    def has(self, stamp: int, names: Sequence[str]) -> bool:
        return not self.wait(stamp) or any(name_key(name) in self.names for name in names)

    def is_sparse(self, frames: int, frame_bytes: int) -> bool:
        least = _SMALL_FRAMES_A_LEAP if frame_bytes < _SMALL_BYTES else _FRAMES_A_LEAP
        return not self.loops and len(self.stamps) * least < frames


def stamp_of(bag: Bag, message: Message) -> int | None:
    """Return the stamp in a message's header, unless that is damaged."""
    if bag.types[message.topic] == MULTI_ARRAY:
        return message.time
    if message.raw[:2] not in CDR_STARTS or len(message.raw) < 12:
        return None
    return Header(*read_stamp(message.raw), '').stamp


def leaping(bag: Bag, topics: Collection[str], wanted: Wanted) -> Iterator[Message]:
    """Yield some topics' messages, without most of the long stretches in which none is wanted.

    A bag's index knows when a message was recorded, not its stamp, so each leap is checked.
    """
    time = bag.times.start
    while (time := _next_time(bag, topics, time)) < bag.times.stop:
        stamps = []
        for message in bag.messages(topics, time, time + _WINDOW):
            stamps.append(stamp_of(bag, message) or 0)
            yield message
        time += _WINDOW
        time += _leap(bag, topics, wanted, time, min(stamps), max(stamps))


def _next_time(bag: Bag, topics: Collection[str], time: int) -> int:
    """Return when the next message was recorded. An open end would cost the whole index."""
    window = _WINDOW
    while time < bag.times.stop:
        if message := next(bag.messages(topics, time, min(time + window, bag.times.stop)), None):
            return message.time
        time, window = time + window, 2 * window
    return bag.times.stop


def _leap(
    bag: Bag, topics: Collection[str], wanted: Wanted, time: int, earliest: int, latest: int
) -> int:
    """Return how far to go on from `time`, after a window with these stamps."""
    limit = earliest + wanted.wait(earliest)
    length = int(min(limit - latest - _RUN_UP, bag.times.stop - time - _WINDOW))
    while length > _WINDOW:
        landing = next(bag.messages(topics, time + length, time + length + _WINDOW), None)
        if landing and latest < (stamp_of(bag, landing) or 0) < limit:
            return length
        length //= 2
    return 0
