"""Reads one slice of a search to its end, and proves that it was the end."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from seatunnel_connectors.elasticsearch.client import Client, parsed, path, tolerating
from seatunnel_connectors.elasticsearch.hits import Layout
from seatunnel_core.api import BadRow, Batch, DataError, SeaTunnelError, TransientError

_HITS = b'"hits":['


def scroll(
    client: Client, index: str, search: Mapping[str, Any], keep: str, layout: Layout
) -> Iterator[Iterable[Batch | BadRow]]:
    """Yield the rows of each page. Raises unless they are exactly as many as the search has hits."""
    params = {"scroll": keep}  # with a filter_path the server would pass each number through a double
    head, page = _split(client.send("POST", path(index, "_search"), json.dumps(search).encode(), params))
    total, read = head.get("hits", {}).get("total", 0), 0
    total = total["value"] if isinstance(total, dict) else total
    try:
        while True:
            _check_shards(head, index)
            count, rows = layout.rows(page) if page else (0, ())
            read += count
            if read > total:
                raise DataError(
                    f"the search of {index} goes on past its {total} hits. Check what is in `hosts`."
                )
            if read < total and not count:
                raise TransientError(
                    f"the search of {index} ended after {read} of {total} hits. Check the cluster."
                )
            yield rows
            if read == total:
                return
            reply, body = None, json.dumps({"scroll_id": head["_scroll_id"]}).encode()
            with tolerating(404):
                reply = client.send("POST", "/_search/scroll", body, params, once=True)
            if reply is None:
                raise TransientError(f"the cluster has forgotten the search of {index}. Raise scroll_time.")
            head, page = _split(reply)
    finally:
        if scroll_id := head.get("_scroll_id"):
            with suppress(SeaTunnelError):  # it runs out by itself
                client.send(
                    "DELETE", "/_search/scroll", json.dumps({"scroll_id": scroll_id}).encode(), {}, once=True
                )


def _split(reply: bytes) -> tuple[dict[str, Any], bytes]:
    """What is said about the page, and the page. The hits come last, and are left for Arrow to parse."""
    before, found, hits = reply.partition(_HITS)
    return (
        (parsed(before + _HITS + b"]}}"), b"{" + _HITS + hits.rstrip()[:-1])
        if found
        else (parsed(reply), b"")
    )


def _check_shards(head: Mapping[str, Any], index: str) -> None:
    shards = head.get("_shards", {})
    if not shards:
        raise DataError(f"the answer for {index} is not a search result. Check `hosts`.")
    if head.get("timed_out") or shards["failed"] or shards["successful"] < shards["total"]:
        causes = {failure["reason"]["type"] for failure in shards.get("failures", ())}
        why = ", ".join(sorted(causes)) or ("a timeout" if head.get("timed_out") else "no copy answered")
        raise TransientError(
            f"some shards of {index} failed ({why}), so rows would be missing. Check the cluster."
        )
