"""How the process gets its memory."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, so each step would fault its arrays in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        release_freed_memory()  # what is free by now, such as after reading, may never be asked for again
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TOP_PAD, 64 << 20)  # or a thread's heaps, which are this large, would still be handed back


def release_freed_memory() -> None:
    """Between parts of a job. The next part's arrays may not fit the holes that the last one left."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
