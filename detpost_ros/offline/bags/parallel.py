"""Several bags at once, on this machine's cores or on a Dask cluster."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..errors import InputError
from ..progress import progress

Result = TypeVar('Result')

# Starting a worker takes about as long as reading this much.
_WORTH_A_WORKER = 2**29
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None  # None: as many as pay off
    scheduler: str | None = None

    def map(self, read: Callable[[Path, bool], Result], bags: Sequence[Path]) -> Iterator[Result]:
        """Yield `read(bag, show_progress)` for each bag, in order."""
        if self.scheduler:
            results = _on_cluster(read, bags, self.scheduler)
        elif (jobs := min(self.jobs or _useful_jobs(bags), len(bags))) > 1:
            results = _on_cores(read, bags, jobs)
        else:
            return (read(bag, True) for bag in bags)
        return iter(progress(results, 'bags', len(bags), delay=0))


def _useful_jobs(bags: Sequence[Path]) -> int:
    files = [file for bag in bags for file in (bag.iterdir() if bag.is_dir() else [bag])]
    size = sum(file.stat().st_size for file in files if file.is_file())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count()
    return min(cores or 1, size // _WORTH_A_WORKER)


def _on_cores(
    read: Callable[[Path, bool], Result], bags: Sequence[Path], jobs: int
) -> Iterator[Result]:
    # A forked child could not use CUDA.
    context, others = multiprocessing.get_context('spawn'), multiprocessing.active_children()
    with ProcessPoolExecutor(jobs, context) as pool:
        try:
            with _interrupts_held():
                results = pool.map(read, bags, [False] * len(bags))
            yield from results
        except BaseException as error:
            # Leaving the pool waits for every bag that has begun, which can take minutes.
            for worker in set(multiprocessing.active_children()) - set(others):
                worker.terminate()
            if isinstance(error, BrokenExecutor):
                raise InputError(
                    'a worker died, perhaps for lack of memory; try --jobs 1'
                ) from None
            raise


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers that start meanwhile inherit the mask, and so leave Ctrl-C to this process."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _on_cluster(
    read: Callable[[Path, bool], Result], bags: Sequence[Path], address: str
) -> Iterator[Result]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    with Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        # Workers have a working folder of their own.
        futures = [client.submit(read, bag.resolve(), False, pure=False) for bag in bags]
        while futures:
            try:
                result = futures.pop(0).result()
            except InputError:
                raise
            except Exception as error:  # whatever a worker, or the way to it, can raise
                raise InputError(
                    f'the cluster at {address} failed: {error!r}. Its workers need this version '
                    'of detpost_ros, and the bags at the same paths'
                ) from error
            yield result
