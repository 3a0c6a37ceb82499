"""Spares the C allocator from giving each block's memory back to the system and faulting it in again."""

from functools import cache

_ABOVE_A_BLOCK = 16 << 20


@cache
def reuse_freed_blocks() -> None:
    """Once glibc has freed an allocation of some size, it keeps smaller ones for reuse: see mallopt(3).

    That saves a tenth of a text file's time. The pages are never touched, and other allocators ignore it.
    """
    bytes(_ABOVE_A_BLOCK)
