"""What compiled writers share: a CDR stream as four-byte words."""

from collections.abc import Iterable

import numpy as np

from detpost_ros.core.jit.compiler import jit
from detpost_ros.messages.cdr import ENCAPSULATION, pack_string

_ENCAPSULATION_WORD = int.from_bytes(ENCAPSULATION, 'little')


def string_table(texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return serialised strings end to end, and where each starts and the last ends."""
    packed = [*map(pack_string, texts)]
    starts = np.cumsum([0] + [len(text) // 4 for text in packed])
    return np.frombuffer(b''.join(packed), np.uint32), starts


@jit
def new_stream(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return room for a message's words, and the same memory as doubles.

    The message starts at word 1 and its fields at word 2, which aligns its doubles in memory.
    """
    values = np.zeros(size // 2 + 2, np.float64)
    words = values.view(np.uint32)
    words[1] = _ENCAPSULATION_WORD
    return words, values


@jit
def put(words: np.ndarray, at: int, source: np.ndarray) -> int:
    """Copy words in, and return where they end."""
    for i in range(len(source)):
        words[at + i] = source[i]
    return at + len(source)
