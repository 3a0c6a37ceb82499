"""Lets one load at a time empty a table and fill it again. Two at once would leave the rows of both.

The claim is an empty table, whose comment names the holder's stage. It outlasts a crash, as the commit does.
"""

from __future__ import annotations

import hashlib
import time

from seatunnel_connectors.clickhouse.client import Client, literal, quoted
from seatunnel_connectors.clickhouse.target import STAGING, find
from seatunnel_core.api import TransientError

PREFIX = f"{STAGING}replacing_"
_WAIT_SECONDS = 30


def take(client: Client, database: str, table: str, stage: str) -> None:
    """Claim a table for the load in this stage. Waits a while if another load has it."""
    name, deadline = _name(table), time.monotonic() + min(_WAIT_SECONDS, client.timeout_seconds)
    while not (claim := find(client, database, name)) or claim.comment != stage:
        if time.monotonic() > deadline and claim:
            raise TransientError(
                f"another job is replacing the rows of {database}.{table}, from {claim.comment}. If it has "
                "died, run it again or run its `seatunnel state recover`. If its state is lost, run "
                f"DROP TABLE {quoted(database, name)}."
            )
        if claim:
            time.sleep(0.2)
        else:
            shape = f"(n UInt8) ENGINE = Null COMMENT {literal(stage)}"
            client.run(f"CREATE TABLE IF NOT EXISTS {quoted(database, name)} {shape}")


def release(client: Client, database: str, table: str, stage: str) -> None:
    """Give up the claim, if the load in this stage has it."""
    if (claim := find(client, database, _name(table))) and claim.comment == stage:
        client.run(f"DROP TABLE IF EXISTS {quoted(database, _name(table))}")


def _name(table: str) -> str:
    return PREFIX + hashlib.sha256(table.encode()).hexdigest()[:16]
