"""Run us and our peers on the same inputs: compare the answers, then the times."""

import contextlib
import dataclasses
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.options import Options, remark
from benchmarks.peers.nms import libraries
from benchmarks.peers.toolkit import Toolkit
from benchmarks.table import Goal, Row
from benchmarks.timing import race

# A few IoUs in a thousand lie within rounding of the threshold, and may fall on either side.
SAME_ANSWER = 0.99
CHECKED_INPUTS = 12
FLOOR = 'floor'


def unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Rival:
    """Only `call` is timed."""

    name: str
    call: Callable[[Any], Any]
    # From an input to what `call` takes, in the rival's own types.
    prepare: Callable[[Any], Any] = unchanged
    # From what `call` gives to indices [K] or rows [K, D], in any order; None: not comparable.
    answer: Callable[[Any], np.ndarray] | None = unchanged
    # `call` with equal scores in our order.
    stable_call: Callable[[Any], Any] | None = None


def contest(
    what: str,
    ours: Rival,
    peers: Sequence[Rival],
    inputs: Sequence[Any],
    options: Options,
    floor: Callable[[Any], Any] | None = None,
) -> Row:
    """A row without goals. A peer whose answer differs is named as such."""
    working = [peer for peer in peers if _works(peer, inputs)]
    entrants = [ours, *(_compared(what, ours, peer, inputs) for peer in working)]
    if floor:
        entrants.append(Rival(FLOOR, floor))
    calls = {rival.name: _by_number(rival, inputs) for rival in entrants}
    timings = race(calls, range(len(inputs)), options.seconds)
    own = timings.pop(ours.name)
    medians = {name: timing.median for name, timing in timings.items()}
    floor_ms = medians.pop(FLOOR, None)
    what += _failures({peer.name for peer in peers} - {peer.name for peer in working})
    return Row(what, own.median, own.p99, medians, floor_ms)


def with_goals(row: Row, *goals: Goal) -> Row:
    return dataclasses.replace(row, goals=goals)


def tuned_numpy(
    build: Callable[[Toolkit], Callable[[Any], Any]],
    inputs: Sequence[Any],
    answer: Callable[[Any], np.ndarray] = unchanged,
    rotated: bool = False,
) -> Iterator[Rival]:
    """The NumPy peer with the NMS library, and the use of it, that are fastest on these inputs."""
    kits = [Toolkit(library, each) for library in libraries(rotated) for each in (False, True)]
    times = {kit: _audition(build(kit), inputs) for kit in kits}
    failed = {kit.library.name for kit in kits if times[kit] == math.inf}
    for kit in sorted(kits, key=times.__getitem__):
        name = f'NumPy + {kit.library.name}' + _failures(failed - {kit.library.name})
        stable = build(dataclasses.replace(kit, stable=True))
        rival = Rival(name, build(kit), answer=answer, stable_call=stable)
        if _works(rival, inputs):
            yield rival
            return
        failed.add(kit.library.name)


def share_alike(ours: np.ndarray, theirs: np.ndarray) -> tuple[int, int]:
    """How many of our indices or rows they have too, and of how many."""
    total = max(len(ours), len(theirs))
    if ours.ndim == 1:
        return len(np.intersect1d(ours, theirs)), total
    tolerance = 1e-3 + 1e-4 * np.abs(ours)
    if ours.shape == theirs.shape and (np.abs(ours - theirs) <= tolerance).all():
        return total, total
    found = ((np.abs(theirs - row) <= slack).all(1).any() for row, slack in zip(ours, tolerance))
    return sum(found), total


@contextlib.contextmanager
def _surviving_panics() -> Iterator[None]:
    """powerboxes 0.3.1 panics on some rotated boxes, which must not end the run."""
    try:
        yield
    except BaseException as error:
        # PyO3 exports no class for it, and does not derive it from Exception.
        if type(error).__name__ != 'PanicException':
            raise
        remark(f'Leaving out a use of powerboxes that fails on the next row: {error}')


def _failures(names: set[str]) -> str:
    """A peer that fails might have been the fastest, so the table says so."""
    return f' ({" and ".join(sorted(names))} failed)' if names else ''


def _works(peer: Rival, inputs: Sequence[Any]) -> bool:
    if 'powerboxes' not in peer.name:
        return True
    with _surviving_panics():
        for given, call in itertools.product(inputs, {peer.call, peer.stable_call or peer.call}):
            call(peer.prepare(given))
        return True
    return False


def _compared(what: str, ours: Rival, peer: Rival, inputs: Sequence[Any]) -> Rival:
    if peer.answer is None:
        return peer
    pairs = [share_alike(_answer(ours, x), _answer(peer, x)) for x in inputs[:CHECKED_INPUTS]]
    alike, total = np.sum(pairs, axis=0)
    if alike < total:
        remark(f'{what}: {peer.name} has {alike} of the same {total} rows')
    if alike >= SAME_ANSWER * total:
        return peer
    return dataclasses.replace(peer, name=f'{peer.name} ({alike * 100 // total}% same rows)')


def _answer(rival: Rival, given: Any) -> np.ndarray:
    assert rival.answer is not None
    return np.asarray(rival.answer((rival.stable_call or rival.call)(rival.prepare(given))))


def _by_number(rival: Rival, inputs: Sequence[Any]) -> Callable[[int], Any]:
    call, prepared = rival.call, [rival.prepare(given) for given in inputs]
    return lambda number: call(prepared[number])


def _audition(call: Callable[[Any], Any], inputs: Sequence[Any], seconds: float = 0.02) -> float:
    """The median over whole passes through the inputs, or the one call of a slow entrant."""
    taken: list[float] = []
    with _surviving_panics():
        for given in itertools.cycle(inputs):
            start = time.perf_counter()
            call(given)
            taken.append(time.perf_counter() - start)
            is_whole_pass = len(taken) % len(inputs) == 0
            if taken[0] > 5 * seconds or (is_whole_pass and sum(taken[1:]) > seconds):
                return statistics.median(taken)
    return math.inf


def read_once(arrays: Sequence[np.ndarray]) -> None:
    """The floor: one vectorised pass over the bytes of contiguous arrays."""
    for array in arrays:
        np.maximum.reduce(array.view(np.uint8), axis=None)
