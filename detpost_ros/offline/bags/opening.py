"""Opening a bag to read it, whole or cut short."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rosbags.rosbag2.reader import DirectoryReader, Reader

from ..errors import InputError, listing
from ..folders import files_by_name
from .bag import FILE_STORAGES, Bag
from .mcap import Mcap


class _FolderReader(DirectoryReader):
    STORAGE_PLUGINS = {**DirectoryReader.STORAGE_PLUGINS, 'mcap': Mcap}  # noqa: RUF012


class _Reader(Reader):
    STORAGE_PLUGINS = {**Reader.STORAGE_PLUGINS, 'dir': _FolderReader, '.mcap': Mcap}  # noqa: RUF012


@contextmanager
def open_bag(path: Path, *, salvage: bool) -> Iterator[Bag]:
    """Open a bag's folder, or one .mcap or .db3 file. `salvage` accepts one that was cut short."""
    if path.name == 'metadata.yaml':
        path = path.parent
    if not path.exists():
        raise InputError(f'{path} does not exist')
    if path.is_file() and path.suffix not in FILE_STORAGES:
        raise InputError(f"{path} is not a ROS 2 bag: give a bag's folder, a .mcap or a .db3 file")
    is_finished = not path.is_dir() or (path / 'metadata.yaml').exists()
    parts = [path] if is_finished else list(files_by_name(path, tuple(FILE_STORAGES)).values())
    if not parts:
        raise InputError(f'{path} is not a bag: it has no metadata.yaml, .mcap or .db3 file')
    with ExitStack() as stack:
        try:
            readers = [stack.enter_context(_Reader(part)) for part in parts]
            bag = Bag(path, readers, is_finished=is_finished)
        except Exception as error:  # each storage and codec has exceptions of its own
            raise InputError(f'{path} is truncated, damaged or unreadable: {error}') from error
        if bag.is_cut and not (salvage and bag.types):
            fault = (
                'is truncated' if is_finished else 'is not a finished bag: it has no metadata.yaml'
            )
            whole = (f'{bag.count([topic])} on {topic}' for topic in sorted(bag.types))
            raise InputError(
                f'{path} {fault}, as after a power loss. Frames that are whole: {listing(whole)}'
                + '. --salvage uses them' * bool(bag.types)
            )
        yield bag


def topic_types(paths: Sequence[Path], *, salvage: bool) -> dict[str, str]:
    """Return the type of each topic in any of some bags."""
    types: dict[str, str] = {}
    for path in paths:
        with open_bag(path, salvage=salvage) as bag:
            types |= bag.types
    return types
