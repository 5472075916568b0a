"""Compiled code on disk, for both back ends. A file that is missing or damaged is compiled anew."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ..files import write_bytes

_CORE = Path(__file__).parents[1]
# These are compiled into functions of other files.
_INLINED_SOURCES = (
    'backends/*.py',
    'backends/cpu/*.py',
    'formulas/*.py',
    'jit/*.py',
    'box_format.py',
    'plan.py',
    'views.py',
    'errors.py',
    'validation/faults.py',
    'source_mapping.py',
)
_DIGEST_SIZE = hashlib.sha256().digest_size
# Beside the code, and so as trustworthy, and there for every user of an image.
_INSTALLED = _CORE / '__pycache__' / 'compiled'

_installing: Path | None = None


@cache
def _version() -> str:
    paths = sorted(path for pattern in _INLINED_SOURCES for path in _CORE.glob(pattern))
    return hashlib.sha256(b''.join(path.read_bytes() for path in paths)).hexdigest()[:16]


@cache
def cache_folder() -> Path | None:
    """Return a writable folder for this version's compiled code, if there is one."""
    for root in _user_roots():
        with contextlib.suppress(OSError):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_own(root) and os.access(root, os.W_OK):
                (root / _version()).mkdir(exist_ok=True)
                return root / _version()
    return None


def _user_roots() -> Iterator[Path]:
    home_cache = os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')
    yield Path(os.environ.get('NUMBA_CACHE_DIR') or home_cache, 'detpost_ros')
    with contextlib.suppress(FileNotFoundError):
        yield Path(tempfile.gettempdir(), f'detpost_ros-{os.getuid()}')


def _is_own(root: Path) -> bool:
    """The cache holds code, so a folder that another user prepared is not to be trusted."""
    return root.stat().st_uid in (os.getuid(), 0)


def install() -> Path:
    """From now on, put all code that is loaded or saved where a read-only image keeps it."""
    global _installing
    is_chosen = os.environ.get('NUMBA_CACHE_DIR') or not os.access(_CORE, os.W_OK)
    _installing = (next(_user_roots()) if is_chosen else _INSTALLED) / _version()
    _installing.mkdir(parents=True, exist_ok=True)
    return _installing


def load(key: str) -> bytes | None:
    """Return the code that was saved under a key, if all of it is still there."""
    for root in (*_user_roots(), _INSTALLED):
        with contextlib.suppress(OSError):
            stored = (root / _version() / _name_of(key)).read_bytes()
            digest, code = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
            if hashlib.sha256(code).digest() == digest and (root is _INSTALLED or _is_own(root)):
                break
    else:
        return None
    if _installing:
        save(key, code)
    return code


def save(key: str, code: bytes) -> None:
    """Keep code for later starts. On a full disk, they compile it again."""
    if _installing:
        _write(_installing, key, code)
    elif folder := cache_folder():
        with contextlib.suppress(OSError, ValueError):
            _write(folder, key, code)


@contextlib.contextmanager
def alone(name: str) -> Iterator[None]:
    """Wait for any other process that is compiling this, so that its code can be loaded."""
    with contextlib.ExitStack() as stack:
        if folder := cache_folder():
            with contextlib.suppress(OSError):
                lock = stack.enter_context((folder / f'{_name_of(name)}.lock').open('ab'))
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _write(folder: Path, key: str, code: bytes) -> None:
    write_bytes(folder / _name_of(key), hashlib.sha256(code).digest() + code, force=True)


def _name_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]
