import threading
import time
from types import SimpleNamespace

from seatunnel_core.runtime.threads import run_on_threads


def test_a_subtask_has_freed_what_its_thread_held_before_the_run_goes_on():
    """DuckDB aborts a process that exits while it frees a cursor."""
    freed, held = [], threading.local()

    class Cursor:
        def __del__(self):
            time.sleep(0.05)
            freed.append(True)

    def run(epoch):
        held.cursor = Cursor()

    run_on_threads([SimpleNamespace(run=run)], SimpleNamespace(results=[]), lambda: None)
    assert freed
