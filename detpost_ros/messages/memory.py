"""malloc, tuned for messages of many megabytes."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_pages() -> None:
    """Let this process use one frame's memory for the next.

    Left alone, glibc maps fresh pages for every copy of a frame, and faulting them in takes longer
    than the copy.
    """
    if platform.libc_ver()[0] == 'glibc':
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
