"""Pauses Python's garbage collector while definitions load."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """Collect no garbage in the block.

    Loading keeps nearly all it makes, and would spend a fifth on looking.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves what was made to the oldest generation, or the two younger ones would search it next.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
