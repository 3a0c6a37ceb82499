"""Sends bulk requests, and sees to each item's outcome. Every item can be sent twice with no harm."""

from __future__ import annotations

import itertools
import logging
import re
import time
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.elasticsearch.cluster import Cluster, parsed
from seatunnel_connectors.elasticsearch.options import ElasticsearchSinkOptions
from seatunnel_core.api import BadValueError, SeaTunnelError, TransientError
from seatunnel_core.api.convert import row_numbers
from seatunnel_core.api.text import text_bytes

_REQUEST_BYTES = 5 << 20
_MAY_PASS = {409, 429, 502, 503, 504}
_FIELD = re.compile(r"""(?:field|introduction of|mapping for|mapper) ?=?[\["]([^\]"]+)[\]"]""")

log = logging.getLogger("seatunnel")


def send(
    cluster: Cluster, options: ElasticsearchSinkOptions, lines: pa.StringArray, places: pa.StringArray
) -> None:
    """`places` says which document each line is about. Raises BadValueError for the first that is refused."""
    for rows in _requests(lines, options.max_batch_size):
        attempt = 1
        while failures := _failures(cluster, lines.take(rows)):
            for position, (status, error) in failures.items():
                if status not in _MAY_PASS:
                    raise _refusal(status, error, rows[position].as_py())
            # Later changes to the same documents go again too, so that the last one still wins.
            about = places.take(rows)
            again = pc.is_in(about, about.take(list(failures)))
            again = pc.and_(again, pc.greater_equal(row_numbers(len(rows)), min(failures)))
            attempt = 1 if again.true_count < len(rows) else attempt  # only tries with no progress count
            fault = f"the cluster turned {len(failures)} row(s) away ({failures[min(failures)][1]['type']})"
            if attempt >= options.retry:
                raise TransientError(
                    f"{fault}. Lower max_batch_size or the parallelism, or raise max_retry_count."
                )
            log.warning("%s. Trying again in %.1f s", fault, options.pause_after(attempt))
            time.sleep(options.pause_after(attempt))
            rows, attempt = rows.filter(again), attempt + 1


def _requests(lines: pa.StringArray, most_rows: int) -> Iterator[pa.Array]:
    pieces = pc.divide(pc.cumulative_sum(pc.binary_length(lines)), _REQUEST_BYTES)
    ends, rows = pc.run_end_encode(pieces).run_ends.to_pylist(), row_numbers(len(lines))
    for first, last in itertools.pairwise([0, *ends]):
        for start in range(first, last, most_rows):
            yield rows[start : min(start + most_rows, last)]


def _failures(cluster: Cluster, lines: pa.StringArray) -> dict[int, tuple[int, dict[str, Any]]]:
    wanted = {"filter_path": "errors,items.*.status,items.*.error"}
    reply = cluster.send("POST", "/_bulk", text_bytes(lines).to_pybytes(), wanted)
    if reply.startswith(b'{"errors":false') and reply.count(b'"status"') == len(lines):
        return {}
    items = parsed(reply).get("items", ())
    if len(items) != len(lines):
        raise TransientError(f"the cluster answered for {len(items)} of {len(lines)} rows. Check `hosts`.")
    return {
        position: (outcome["status"], outcome["error"])
        for position, item in enumerate(items)
        for action, outcome in item.items()
        # The exceptions say that the document is as it should be.
        if "error" in outcome and (action, outcome["status"]) not in (("create", 409), ("delete", 404))
    }


def _refusal(status: int, error: dict[str, Any], row: int) -> SeaTunnelError:
    """The server's reason quotes the value, so only the field is taken from it."""
    kind, reason = error["type"], error.get("reason", "")
    field = _FIELD.search(reason)
    if status == 400 and (field or "pars" in kind or "mapp" in kind):
        message = f"the index's mapping refuses it ({kind}). Correct the value, or the mapping."
        return BadValueError(message, row, field[1] if field else None)
    return BadValueError(f"the cluster refuses: {reason} ({kind}). Check the index.", row, fatal=True)
