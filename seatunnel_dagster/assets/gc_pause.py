"""Nearly all that loading makes is kept, and searching it for garbage would take a fifth of the time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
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
