"""One pass over a bag, for any number of cameras."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

from detpost_ros.core import BackendError
from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.memory import keep_freed_pages

from ..errors import InputError
from ..progress import progress
from .bag import Bag, Handlers, Message
from .collector import Collector
from .info import FRAME_INFO
from .opening import open_bag
from .recording import Job, Recording
from .stretch import widened
from .wanted import leaping

MAX_CANDIDATE_BYTES = 2 * 10**9  # in one bag, for a search
_RUN_UP = 5 * 10**9  # nanoseconds round a stretch, for what comes with its frames


def read_bag(jobs: Sequence[Job], path: Path, show_progress: bool = False) -> list[Recording]:
    """Read one bag, here or in a worker, and return a recording for each job."""
    with collecting(jobs, path) as collectors:
        return collect(collectors, {}, show_progress)


@contextmanager
def collecting(jobs: Sequence[Job], path: Path) -> Iterator[list[Collector]]:
    keep_freed_pages()
    try:
        with open_bag(path, salvage=jobs[0].salvage) as bag:
            yield [Collector(bag, job) for job in jobs]
    except BackendError as error:
        raise InputError(f'{path}: {error}') from None


def collect(
    collectors: Sequence[Collector], others: Handlers, show_progress: bool
) -> list[Recording]:
    """Give each message to the collectors that want it, and to any other handler."""
    bag = collectors[0].bag
    takers: dict[str, list[Callable[[Message], None]]] = defaultdict(list)
    for collector in collectors:
        for topic in collector.handlers:
            takers[topic].append(collector.take)
    for topic, handler in others.items():
        takers[topic].append(handler)
    total = None if collectors[0].job.stretch else bag.count(takers)
    messages = _messages(bag, collectors, takers)
    for message in progress(messages, bag.path.name, total, shown=show_progress):
        for take in takers[message.topic]:
            take(message)
        if sum(one.candidate_bytes for one in collectors) > MAX_CANDIDATE_BYTES:
            raise InputError(
                f'{bag.path} has over {MAX_CANDIDATE_BYTES / 1e9:g} GB of candidates in its '
                'labelled frames, too many to keep; raise --min-score, or give --start and --end'
            )
    return [collector.finish() for collector in collectors]


def _messages(
    bag: Bag, collectors: Sequence[Collector], topics: Collection[str]
) -> Iterator[Message]:
    """Yield the topics' messages, without most of those that belong to unwanted frames."""
    active = [one for one in collectors if one.frame_topics]
    if not active:
        return bag.messages(topics)
    frames, has_truth = min(one.total for one in active), any(one.truth for one in collectors)
    beside = [*bag.topics_of(CAMERA_INFO), *[FRAME_INFO] * (not has_truth)]
    stream = {topic for topic in beside if topic in topics and 2 * bag.count([topic]) >= frames}
    stream.update(topic for one in active for topic in one.frame_topics)
    wanted = [one.wanted for one in active if one.wanted]
    everyones = wanted[0].joined(wanted[1:]) if len(wanted) == len(active) else None
    size = sum(len(bag.first(topic).raw) for topic in stream) if everyones else 0

    if active[0].job.stretch:
        times = widened(active[0].times, _RUN_UP)
        chosen = bag.messages(stream, max(times.start, 0), max(times.stop, 1))
    # Names come with each frame, so a bag that has them is read through.
    elif everyones and everyones.is_sparse(frames, size) and FRAME_INFO not in bag.types:
        chosen = leaping(bag, stream, everyones)
    else:
        return bag.messages(topics)
    others = bag.messages([topic for topic in topics if topic not in stream])
    return heapq.merge(others, chosen, key=attrgetter('time'))
