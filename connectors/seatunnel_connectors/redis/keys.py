"""Reads the keys that match a pattern, a page at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

from redis import RedisCluster
from redis.exceptions import ResponseError

from seatunnel_core.api import ConfigError

Item: TypeAlias = tuple[bytes, Any]
"""A key, and one value or the fields of a hash."""

_SEARCHED_PAGES = 20
_SEARCHED_PAGE_SIZE = 1000
_SIZE_COMMANDS = {"list": "llen", "set": "scard", "zset": "zcard"}
_READ_COMMANDS = {"list": "lrange", "set": "smembers", "zset": "zrange"}
_MOST_MEMBERS_OF_SMALL_KEY = 100


def matching(client: Any, pattern: str, kind: str, page_size: int) -> Iterator[list[bytes]]:
    """The keys of this kind that match a pattern, in pages.

    A pattern with no wildcards is one key, and raises ConfigError if that holds another kind.
    """
    has_wildcards = any(character in pattern for character in "*?[\\")
    if not has_wildcards:
        found = client.type(pattern).decode()
        if found == kind:
            yield [pattern.encode()]
        elif found != "none":
            raise ConfigError(f"the key {pattern} holds a {found}. Correct data_type.", option="data_type")
        return
    keys = _distinct(client.scan_iter(match=pattern, count=page_size, _type=kind))
    while page := list(islice(keys, page_size)):
        yield page


def has_none(client: Any, texts: Sequence[str]) -> bool:
    """Whether it is certain that no key is made of these texts, in order, with anything between them.

    The search is a short one, so in a large database the answer is False.
    """
    pattern = "*".join(re.sub(r"[*?\[\\]", r"\\\g<0>", text) for text in texts)
    nodes = [client]
    if isinstance(client, RedisCluster):
        nodes = [client.get_redis_connection(node) for node in client.get_primaries()]  # type: ignore[no-untyped-call]
    try:
        if len(texts) == 1:
            return not client.exists(texts[0])
        return all(_lacks(node, pattern) for node in nodes)
    except ResponseError:  # the user may not look, or a proxy has no such command
        return False


def _lacks(node: Any, pattern: str) -> bool:
    """Whether a short scan gets through all of a node's keys, and finds no match."""
    cursor = 0
    for _ in range(_SEARCHED_PAGES):
        cursor, found = node.scan(cursor, pattern, _SEARCHED_PAGE_SIZE)
        if found or not cursor:
            return not found
    return False


def items(client: Any, keys: list[bytes], kind: str, page_size: int) -> Iterator[Item]:
    """Read these keys: one item for a string or a hash, and one for each member of any other kind.

    A key that has gone since it was listed gives none.
    """
    if kind in ("string", "hash"):
        values = _for_each(client, "get" if kind == "string" else "hgetall", keys)
        yield from ((key, value) for key, value in zip(keys, values, strict=True) if value not in (None, {}))
        return
    sizes = dict(zip(keys, _for_each(client, _SIZE_COMMANDS[kind], keys), strict=True))
    small = [key for key in keys if sizes[key] <= _MOST_MEMBERS_OF_SMALL_KEY]
    large = [key for key in keys if sizes[key] > _MOST_MEMBERS_OF_SMALL_KEY]
    # Small keys share a round trip. The limit on each keeps the reply small.
    bounds = () if kind == "set" else (0, -1)
    for key, members in zip(small, _for_each(client, _READ_COMMANDS[kind], small, *bounds), strict=True):
        yield from ((key, member) for member in members)
    for key in large:
        yield from ((key, member) for member in _members(client, key, kind, page_size))


def _members(client: Any, key: bytes, kind: str, page_size: int) -> Iterable[bytes]:
    """The members of one large list, set or sorted set."""
    if kind == "list":  # in pages, a push or a pop meanwhile would shift the rest
        return list(client.lrange(key, 0, -1))
    if kind == "set":
        return _distinct(client.sscan_iter(key, count=page_size))
    return _distinct(member for member, _ in client.zscan_iter(key, count=page_size))


def _for_each(client: Any, command: str, keys: list[bytes], *arguments: int) -> list[Any]:
    """Run a command on each key in one round trip, and return the replies."""
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        getattr(pipeline, command)(key, *arguments)
    return list(pipeline.execute())


def _distinct(scanned: Iterable[bytes]) -> Iterator[bytes]:
    """The elements of a scan, each once. Redis may give one twice."""
    seen: set[bytes] = set()
    for element in scanned:
        if element not in seen:
            seen.add(element)
            yield element
