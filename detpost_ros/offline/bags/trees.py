"""The coordinate frames that a recording and its companions know."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from ..ground_truth.transforms import TF, TF_MESSAGE, Tree, are_joined, moving_links
from ..progress import progress
from .opening import open_bag
from .recording import Recording


class Trees:
    """`/tf` is long, so it is read only where `/tf_static` is not enough."""

    def __init__(self, recordings: Sequence[Recording], companions: Sequence[Recording]) -> None:
        self._companions = companions
        everything = [*recordings, *companions]
        self._static = {child: link for one in everything for child, link in one.transforms.items()}
        self._moving: dict[tuple[Path, ...], Tree] = {}

    def joining(self, one: str, other: str, recording: Recording) -> Tree:
        """Return a tree for a recording's frames that joins two of them, if any does."""
        tree = self._static | recording.transforms
        if are_joined(one, other, tree):
            return tree
        bags = [*self._companions, recording]
        paths = tuple(bag.path for bag in bags if bag.types.get(TF) == TF_MESSAGE)
        if paths not in self._moving:
            try:
                self._moving[paths] = moving_links(_tf_messages(paths))
            except ValueError as error:
                raise InputError(f'{TF} cannot be read: {error}') from None
        return self._moving[paths] | tree


def _tf_messages(paths: Sequence[Path]) -> Iterator[bytes]:
    for path in paths:
        with open_bag(path, salvage=True) as bag:
            yield from (one.raw for one in progress(bag.messages([TF]), TF, bag.count([TF])))
