"""Follows a Redis Stream. A position is the last id that was read, and how many entries that makes."""

from __future__ import annotations

from typing import Any

from redis import RedisCluster, ResponseError

from seatunnel_core.api import DataError, Json


def read_after(
    client: Any, key: bytes, at: Json, count: int
) -> tuple[list[tuple[bytes, dict[bytes, bytes]]], Json]:
    """The next entries, and the position after them. `at` is None at the start."""
    if isinstance(client, RedisCluster):  # its own transactions leave the replies unparsed
        client = client.get_redis_connection(client.get_node_from_key(key))  # type: ignore[no-untyped-call]
    pipeline = client.pipeline(transaction=True)
    pipeline.xinfo_stream(key)
    pipeline.xrange(key, f"({at['id']}" if at else "-", count=count)
    try:
        info, entries = pipeline.execute()
    except ResponseError as error:
        if "no such key" not in str(error):
            raise
        raise DataError(
            f"the stream {key.decode(errors='replace')} was deleted while it was read, perhaps with "
            "entries that were never read. To go on without it, run the job again."
        ) from None
    added, last = info.get("entries-added"), info["last-generated-id"].decode()
    # Before Redis 7 nothing counts the entries, and a trim cannot be noticed.
    removed = 0 if added is None else added - info["length"]
    done = at["count"] if at else removed
    went_back = at and _numbers(last) < _numbers(at["id"])
    if went_back or (added is not None and (removed > done or added < done)):
        raise DataError(
            f"the stream {key.decode(errors='replace')} was trimmed or made anew past {at['id']}, so "
            "some entries were never read. To go on with those that are left, run `seatunnel state reset`."
        )
    if len(entries) < count:
        return entries, {"id": last, "count": done + len(entries) if added is None else added}
    return entries, {"id": entries[-1][0].decode(), "count": done + len(entries)}


def lag(client: Any, key: bytes, at: Json) -> int:
    info = client.xinfo_stream(key)
    if at is None:
        return int(info["length"])
    return (
        0
        if info["last-generated-id"].decode() == at["id"]
        else max(1, info.get("entries-added", 0) - at["count"])
    )


def _numbers(entry_id: str) -> list[int]:
    return [int(part) for part in entry_id.split("-")]
