"""Makes a second SIGINT or SIGTERM end the command, whatever it is waiting for."""

from __future__ import annotations

import os
import signal
import socket
import threading
import time

from seatunnel_core.cli.terminal import say

_SECONDS_TO_CLEAN_UP = 3


def exit_on_second_signal() -> None:
    """Start a thread that ends the process soon after a second signal. Call it once, from the main thread.

    A Python handler cannot do this: it does not run while the main thread is stuck in a driver. The
    interpreter writes each signal to the wake-up socket at once, and the thread reads them there.
    """
    reading, writing = socket.socketpair()
    writing.setblocking(False)
    signal.set_wakeup_fd(writing.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=(reading,), daemon=True).start()


def _watch(signals: socket.socket) -> None:
    count = 0
    while count < 2:
        number = signals.recv(1)[0]
        if number in (signal.SIGINT, signal.SIGTERM):
            count += 1
    time.sleep(_SECONDS_TO_CLEAN_UP)
    say(
        "error: interrupted, and not cleaned up. If a commit was decided, its rows are published or "
        "the next run finishes it: `seatunnel state show` tells."
    )
    os._exit(1)
