"""The steps between messages and batches that every queue takes, whatever its client."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from seatunnel_connectors.formats.messages.base import MessageOptions, message_format
from seatunnel_connectors.formats.messages.framing import FRAMED, looks_framed
from seatunnel_core.api import BadRow, BadValueError, Batch, Table, TableId, sift
from seatunnel_core.kit import Places

FIRST_BATCH = 16
"""How many messages to ask for until their size is known."""
_BATCH_ROWS = 20_000
_BATCH_BYTES = 4 << 20


def messages_per_batch(values: Sequence[bytes | None]) -> int:
    """How many messages to ask for at once, if they are like these."""
    that_fit = _BATCH_BYTES * len(values) // (1 + sum(map(len, filter(None, values))))
    return max(1, min(_BATCH_ROWS, that_fit))


def sift_messages(
    table: TableId,
    values: Sequence[bytes | None],
    decode: Callable[[int, int], Batch],
    where: Callable[[int], str],
    *,
    skip: bool,
    may_be_framed: bool = False,
) -> Iterator[Batch | BadRow]:
    """The rows of these messages, each with its place, and a BadRow for each malformed message, in order.

    `decode(start, stop)` reads a run of them, and `where` puts a message's index in words.
    """

    def attempt(start: int, stop: int) -> Batch:
        batch = decode(start, stop)
        if batch.places:
            return batch.placed(Places(lambda index: where(start + index), batch.places.numbers))
        return batch.placed(Places(where, range(start, stop))) if len(batch) == stop - start else batch

    def refuse(index: int, error: BadValueError) -> BadRow:
        reason, value = error.message, values[index] or b""
        if may_be_framed and looks_framed(value) and not error.column and FRAMED not in reason:
            reason += f" Note that {FRAMED}"
        if not skip:
            reason += " To pass over such messages, set format_error_handle_way = skip."
        raw = value.decode(errors="backslashreplace")
        return BadRow(table, where(index), reason, error.column, raw, skip)

    return sift(len(values), attempt, refuse)


def encoder_for(name: str, options: MessageOptions, table: Table) -> Callable[[Batch], pa.BinaryArray]:
    """A function that writes the columns of `table` in the named format. Raises ConfigError if it cannot."""
    form = message_format(name, options, table)
    form.check_writable()
    return lambda batch: form.encode(narrowed(batch, table))


def narrowed(batch: Batch, table: Table) -> Batch:
    """The batch with only the columns of `table`."""
    if batch.table.names == table.names:
        return batch
    return Batch(table, batch.data.select(table.names), batch.kinds)
