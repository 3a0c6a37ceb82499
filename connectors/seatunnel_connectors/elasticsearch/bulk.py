"""Sends bulk requests, and sees to each item's outcome. Every item can be sent twice with no harm."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.elasticsearch import time_series
from seatunnel_connectors.elasticsearch.client import Client, parsed
from seatunnel_connectors.elasticsearch.options import ElasticsearchSinkOptions
from seatunnel_core.api import BadValueError, SeaTunnelError, TransientError
from seatunnel_core.kit.arrays import cut_by_bytes, row_numbers
from seatunnel_core.kit.http.attempts import warn_and_wait
from seatunnel_core.kit.text import text_bytes

_REQUEST_BYTES = 5 << 20
_MAY_PASS = {409, 429, 502, 503, 504}
_FIELD = re.compile(r"""(?:field|introduction of|mapping for|mapper) ?=?[\["]([^\]"]+)[\]"]""")
_OUTCOMES = "errors,items.*.status,items.*.error,items.*.failure_store"
# Faults that the cluster does not report as such.
_DIVERTED = {"type": "failure_store"}
_DISPLACED = {"type": "same_series_and_time"}
_OWN_REASONS = {
    "failure_store": "the data stream refuses it, and has put it in its failure store. See there for why.",
    "same_series_and_time": (
        "the time series has another row with these dimensions and this time. Add a dimension."
    ),
}


def send(
    client: Client,
    options: ElasticsearchSinkOptions,
    lines: pa.StringArray,
    addresses: pa.StringArray,
    *,
    has_ids: bool = True,
) -> int:
    """Send the lines of bulk requests, and return how many documents they are known to have added.

    `addresses` says which document each line is about. Raises BadValueError for the first that is refused.
    """
    added = 0
    for rows in _requests(lines, options.max_batch_size):
        attempt = 1
        while True:
            count, failures = _outcomes(client, lines.take(rows), has_ids=has_ids)
            added += count
            if not failures:
                break
            for position, (status, error) in failures.items():
                if status not in _MAY_PASS:
                    raise _refusal(status, error, rows[position].as_py())
            # Later changes to the same documents go again too, so that the last one still wins.
            about = addresses.take(rows)
            again = pc.is_in(about, about.take(list(failures)))
            again = pc.and_(again, pc.greater_equal(row_numbers(len(rows)), min(failures)))
            attempt = 1 if again.true_count < len(rows) else attempt  # only tries with no progress count
            fault = f"the cluster turned {len(failures)} row(s) away ({failures[min(failures)][1]['type']})"
            if attempt >= options.retry:
                raise TransientError(
                    f"{fault}. Lower max_batch_size or the parallelism, or raise max_retry_count."
                )
            warn_and_wait(fault, options.pause_after(attempt))
            rows, attempt = rows.filter(again), attempt + 1
    return added


def _requests(lines: pa.StringArray, most_rows: int) -> Iterator[pa.Array]:
    rows = row_numbers(len(lines))
    for first, last in cut_by_bytes(lines, _REQUEST_BYTES):
        for start in range(first, last, most_rows):
            yield rows[start : min(start + most_rows, last)]


def _outcomes(
    client: Client, lines: pa.StringArray, *, has_ids: bool
) -> tuple[int, dict[int, tuple[int, dict[str, Any]]]]:
    """The number of added documents, and by position the status and the error of each line that failed."""
    wanted = _OUTCOMES if has_ids else f"{_OUTCOMES},items.*._index,items.*._id"
    reply = client.send("POST", "/_bulk", text_bytes(lines).to_pybytes(), {"filter_path": wanted})
    is_plain = reply.startswith(b'{"errors":false') and b'"failure_store"' not in reply
    if is_plain and reply.count(b'"status":2') + reply.count(b'"status":404') == len(lines):
        return reply.count(b'"status":201'), {}
    items = parsed(reply).get("items", ())
    if len(items) != len(lines):
        raise TransientError(f"the cluster answered for {len(items)} of {len(lines)} rows. Check `hosts`.")
    added, failures, conflicts = 0, {}, {}
    for position, item in enumerate(items):
        [(action, outcome)] = item.items()
        status = outcome["status"]
        if outcome.get("failure_store") == "used":
            failures[position] = 400, _DIVERTED
        elif (action, status) == ("create", 409) and not has_ids:
            conflicts[position] = lines[position].as_py(), outcome
        elif status == 201 or (action, status) == ("create", 409):  # an earlier try has added it
            added += 1
        elif "error" in outcome and (action, status) != ("delete", 404):
            failures[position] = status, outcome["error"]
    if conflicts:
        failures |= dict.fromkeys(time_series.displaced(client, conflicts), (400, _DISPLACED))
    return added, dict(sorted(failures.items()))


def _refusal(status: int, error: dict[str, Any], row: int) -> SeaTunnelError:
    """The error for a refused line. The server's reason quotes the value, so only the field is taken."""
    kind, reason = error["type"], error.get("reason", "")
    if kind in _OWN_REASONS:
        return BadValueError(_OWN_REASONS[kind], row)
    field = _FIELD.search(reason)
    if status == 400 and (field or "pars" in kind or "mapp" in kind):
        message = f"the index's mapping refuses it ({kind}). Correct the value, or the mapping."
        return BadValueError(message, row, field[1] if field else None)
    return BadValueError(f"the cluster refuses: {reason} ({kind}). Check the index.", row, fatal=True)
