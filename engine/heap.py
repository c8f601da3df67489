"""Settings of glibc's allocator. With another C library, each does nothing."""

import ctypes
import mmap
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the system, only to fault it in again for the next frame."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def grow_on_huge_pages(size: int) -> None:
    """After `keep_freed_memory`, the heap's next so many bytes. Linux hands out such pages five times as fast."""
    if platform.libc_ver()[0] == "glibc":
        libc, length = ctypes.CDLL(None), ctypes.c_size_t(size)
        libc.valloc.restype = ctypes.c_void_p
        if block := ctypes.c_void_p(libc.valloc(length)):
            libc.madvise(block, length, mmap.MADV_HUGEPAGE)
            libc.free(block)


def share_one_heap() -> None:
    """glibc would give each thread a heap of its own, and what one has freed would be of no use to the others."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Hand back what glibc holds in the gaps of its heaps. No setting changes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
