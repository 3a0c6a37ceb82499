"""Runs the real command with a fault at one step of the protocol.

    python -m faults POINT ACTION run -c job.conf

POINT is `before:NAME` or `after:NAME`, with an optional `:N` for the Nth call. The fault leaves a file
named `fired` in the working folder, so that a test can prove that it happened.
"""

import importlib
import itertools
import os
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from seatunnel_core.state.sqlite import SqliteStore

STEPS = {
    "begin": "seatunnel_core.runtime.protocol:JobRun.begin",
    "write": "seatunnel_core.runtime.chain:Chain.push",
    "prepare": "seatunnel_core.runtime.chain:Chain.prepare",
    "gate": "seatunnel_core.runtime.publish:combine",
    "decide": "seatunnel_core.state.ledger:Ledger.decide",
    "rename": "os:replace",
    "database_commit": "seatunnel_connectors.jdbc.commit:commit",
    "database_create": "seatunnel_connectors.jdbc.commit:_create",
    "kafka_send": "seatunnel_connectors.kafka.sender:Sender.send",
    "kafka_commit": "seatunnel_connectors.kafka.sender:Sender.commit",
    "group_commit": "seatunnel_connectors.kafka.cluster:Cluster.set_group_offsets",
    "complete": "seatunnel_core.state.ledger:Ledger.complete",
}


def lose_reply():
    raise ConnectionResetError("the reply was lost")


def pause():
    with store_in_use:
        os.kill(os.getpid(), signal.SIGSTOP)


# A process stopped inside a transaction of the store would lock every other out, and prove nothing.
store_in_use = threading.RLock()
unguarded_transaction = SqliteStore.transaction


@contextmanager
def guarded_transaction(*arguments, **keywords):
    with store_in_use, unguarded_transaction(*arguments, **keywords) as texts:
        yield texts


ACTIONS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "pause": pause,
    "interrupt": lambda: signal.raise_signal(signal.SIGINT),
    "lose_reply": lose_reply,
}


def inject(point, action, marker=Path("fired")):
    when, step, *nth = point.split(":")
    module, path = STEPS[step].split(":")
    *owners, name = path.split(".")
    owner = importlib.import_module(module)
    for attribute in owners:
        owner = getattr(owner, attribute)
    original, calls = getattr(owner, name), itertools.count(1)

    def fire():
        marker.write_text(point)
        ACTIONS[action]()

    def faulty(*arguments, **keywords):
        due = next(calls) == int(nth[0] if nth else 1)
        if due and when == "before":
            fire()
        result = original(*arguments, **keywords)
        if due and when == "after":
            fire()
        return result

    setattr(owner, name, faulty)


if __name__ == "__main__":
    from seatunnel_core.cli import main

    SqliteStore.transaction = guarded_transaction
    inject(sys.argv.pop(1), sys.argv.pop(1))
    main()
