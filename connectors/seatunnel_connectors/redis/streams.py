"""Follows a Redis Stream. A position is the last id that was read, and how many entries that makes."""

from __future__ import annotations

from typing import Any

from redis import RedisCluster, ResponseError

from seatunnel_core.api import DataError, Json


def read_after(
    client: Any, key: bytes, position: Json, count: int
) -> tuple[list[tuple[bytes, dict[bytes, bytes]]], Json]:
    """Read up to `count` entries after `position`, and return them with the next position.

    `position` is None at the start. Raises DataError if entries were removed before they were read.
    """
    if isinstance(client, RedisCluster):  # its own transactions leave the replies unparsed
        client = client.get_redis_connection(client.get_node_from_key(key))  # type: ignore[no-untyped-call]
    pipeline = client.pipeline(transaction=True)
    pipeline.xinfo_stream(key)
    pipeline.xrange(key, f"({position['id']}" if position else "-", count=count)
    try:
        info, entries = pipeline.execute()
    except ResponseError as error:
        if "no such key" not in str(error):
            raise
        raise DataError(
            f"the stream {key.decode(errors='replace')} was deleted while it was read, perhaps with "
            "entries that were never read. To go on without it, run the job again."
        ) from None
    added = info.get("entries-added")
    last = info["last-generated-id"].decode()
    # Before Redis 7 nothing counts the entries, and a trim cannot be noticed.
    removed = 0 if added is None else added - info["length"]
    done = position["count"] if position else removed
    went_back = position and _numbers(last) < _numbers(position["id"])
    if went_back or (added is not None and (removed > done or added < done)):
        raise DataError(
            f"the stream {key.decode(errors='replace')} was trimmed or made anew past {position['id']}, so "
            "some entries were never read. To go on with those that are left, run `seatunnel state reset`."
        )
    if len(entries) < count:
        return entries, {"id": last, "count": done + len(entries) if added is None else added}
    return entries, {"id": entries[-1][0].decode(), "count": done + len(entries)}


def lag(client: Any, key: bytes, position: Json) -> int:
    """How many entries come after `position`. Before Redis 7, any number of new ones counts as 1."""
    info = client.xinfo_stream(key)
    if position is None:
        return int(info["length"])
    if info["last-generated-id"].decode() == position["id"]:
        return 0
    return int(max(1, info.get("entries-added", 0) - position["count"]))


def _numbers(entry_id: str) -> list[int]:
    """An entry's id in a form that sorts in the stream's order."""
    return [int(part) for part in entry_id.split("-")]
