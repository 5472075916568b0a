"""Output files and directories: whether `--force` may replace them, and writing them atomically."""

import argparse
import errno
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_CHECKSUM_FILE = '.detpost-checksum'
_NO_SPACE_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def add_force_option(parser: argparse.ArgumentParser) -> None:
    """Add `--force` to a command."""
    parser.add_argument('--force', action='store_true', help='replace existing output')


def check_outputs(paths: Iterable[Path | None], inputs: Iterable[Path], *, force: bool) -> None:
    """Raise `ValueError` if one of `paths` would replace another, an input, or existing output.

    A command calls this before its work. Entries that are None are ignored.
    """
    sources = [path.resolve() for path in inputs if path.exists()]
    targets = set()
    for path in filter(None, paths):
        target = path.resolve()
        if target in targets:
            raise ValueError(f'{path} is given for two outputs')
        targets.add(target)
        for source in sources:
            is_inside = path.exists() and (target.is_relative_to(source) or path.samefile(source))
            if is_inside or source.is_relative_to(target):
                raise ValueError(f'{path} holds input of this command; choose another output')
        _check_replaceable(path, force)


@contextmanager
def stage_output(path: Path, *, force: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, and rename it to `path` on success.

    A full disk or an interrupt therefore leaves any earlier output intact. Raises `ValueError` if
    `path` exists and `force` is false, or if replacing it would lose the user's work.
    """
    _check_replaceable(path, force)
    path = Path(os.path.abspath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='.detpost-partial-', dir=path.parent) as directory:
        temporary_path = Path(directory, 'new', path.name)
        temporary_path.parent.mkdir()
        try:
            yield temporary_path
        except OSError as error:
            if error.errno not in _NO_SPACE_ERRORS:
                raise
            raise OSError(f'{path} cannot be written: {error.strerror}') from None
        _check_replaceable(path, force)
        if path.is_dir() and not temporary_path.is_dir():
            raise ValueError(f'{path} is a directory, which a file does not replace')
        # One rename cannot replace a directory, or replace a file with one.
        if temporary_path.is_dir() and os.path.lexists(path):
            path.rename(Path(directory, 'old'))
        temporary_path.replace(path)


def write_bytes(path: Path, data: bytes, *, force: bool) -> None:
    """Write `data` to `path` through `stage_output`."""
    with stage_output(path, force=force) as temporary_path:
        temporary_path.write_bytes(data)


def write_text(path: Path, text: str, *, force: bool) -> None:
    """Write `text` to `path` in UTF-8, through `stage_output`."""
    write_bytes(path, text.encode(), force=force)


def write_json(path: Path, document: Any, *, force: bool, indent: int | None = 1) -> None:
    """Write `document` to `path` as JSON without NaN, through `stage_output`."""
    write_text(path, json.dumps(document, indent=indent, allow_nan=False) + '\n', force=force)


def write_checksum(directory: Path) -> None:
    """Record a checksum of `directory` in it, so that `--force` can detect later edits."""
    (directory / _CHECKSUM_FILE).write_text(_compute_checksum(directory), encoding='ascii')


def _compute_checksum(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(directory.rglob('*')):
        if path.is_file() and path.name != _CHECKSUM_FILE:
            digest.update(os.fsencode(path.relative_to(directory)))
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _check_replaceable(path: Path, force: bool) -> None:
    if not os.path.lexists(path):
        return
    if not force:
        raise ValueError(f'{path} exists; give --force to replace it')
    if path.is_file():
        return
    if not path.is_dir():
        problem = 'is not a regular file'
    elif (path / _CHECKSUM_FILE).is_file():
        is_edited = (path / _CHECKSUM_FILE).read_bytes() != _compute_checksum(path).encode()
        problem = 'was edited since it was written' if is_edited else ''
    elif any(path.iterdir()) and not (path / 'metadata.yaml').exists():
        problem = 'is not a bag'
    else:
        others = [entry.name for entry in sorted(path.iterdir()) if not _is_bag_file(entry)]
        problem = f'contains {others[0]}, which is not part of a bag' if others else ''
    if problem:
        raise ValueError(f'{path} {problem}, so --force does not replace it')


def _is_bag_file(path: Path) -> bool:
    return path.name == 'metadata.yaml' or path.suffix in ('.mcap', '.db3', '.zstd')
