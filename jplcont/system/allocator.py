"""A setting of the C allocator that CPU training depends on for its speed."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_LARGEST = 2**31 - 1


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks of up to 2 GiB. Call it before any library starts threads.

    XLA's CPU backend allocates a step's scratch space anew each time. By default glibc hands it
    back to the kernel, and every step then pays a page fault for each 4 KiB of it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST)
        libc.mallopt(_TRIM_THRESHOLD, _LARGEST)
        libc.mallopt(_ARENA_MAX, 1)  # other arenas cannot hold a block over 64 MiB
