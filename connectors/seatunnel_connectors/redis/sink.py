"""The Redis sink."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.redis.client import RedisOptions, explained, open_client
from seatunnel_connectors.redis.keys import has_none
from seatunnel_core import api
from seatunnel_core.api import Batch, RowKind, Table, option
from seatunnel_core.kit.continuity import Contents, TargetStatus, inspect_each
from seatunnel_core.kit.json_text import render_json, render_rows
from seatunnel_core.kit.text import concat, render_text

_REMOVALS = (RowKind.UPDATE_BEFORE, RowKind.DELETE)
_LOGS = ("list", "stream")
_PLACE = re.compile(r"\$?\{([^{}]+)\}")


class RedisSinkOptions(RedisOptions):
    unsupported: ClassVar = {**RedisOptions.unsupported, "format": "json"}

    key: str = option(min_length=1, doc="A column whose value is the key, or else the key itself.")
    support_custom_key: bool = option(False, doc="`key` is text with `{column}` or `${column}` in it.")
    value_field: str | None = option(None, doc="Write this column, not the row as JSON.")
    hash_key_field: str | None = option(None, doc="hash: write one field, named by this column's value.")
    hash_value_field: str | None = option(
        None, doc="hash: that field's value. The default is the row as JSON."
    )
    expire: int = option(-1, doc="Seconds that a key lives after it is written, if above 0.")


class RedisSink(api.Sink[RedisSinkOptions]):
    """Writes rows to Redis keys, in pipelines."""

    def get_capabilities(self) -> api.Capabilities:
        is_log = self.options.kind in _LOGS
        return api.Capabilities(api.Guarantee.AT_LEAST_ONCE if is_log else api.Guarantee.REPEAT_SAFE)

    def get_datasets(self, table: Table) -> Sequence[api.Dataset]:
        return [self.options.dataset(self.options_for(table).key)]

    def check_table(self, table: Table) -> None:
        options = self.options_for(table)
        for name in _key_parts(options, table)[1::2]:
            table.column(name, "key")
        named = [name for name in _PLACE.findall(options.key) if name in table.names]
        if named and "support_custom_key" not in self.options.model_fields_set:
            raise api.ConfigError(
                f"every row would go to the one key {options.key}. Set support_custom_key = true "
                f"to fill in the column {named[0]!r}, or false to keep the braces.",
                option="key",
            )
        for key in ("value_field", "hash_key_field", "hash_value_field"):
            if name := getattr(options, key):
                table.column(name, key)

    def prepare(self) -> None:
        with open_client(self.options, self.job) as client, explained(self.options):
            client.ping()

    def inspect_targets(self, transaction: api.Transaction) -> dict[api.TableId, TargetStatus]:
        return inspect_each(self, transaction, self._inspect)

    def _inspect(self, table: Table, transaction: api.Transaction) -> TargetStatus | None:
        options = self.options_for(table)
        if options.kind in _LOGS or options.expire > 0 or not table.columns:
            return None  # such keys are meant to go, and without columns the key is not known
        with open_client(options, self.job) as client, explained(options):
            is_empty = has_none(client, _key_parts(options, table)[::2])
        return TargetStatus(
            f"the key {options.key}", Contents.EMPTY if is_empty else Contents.ROWS, is_keyed=True
        )

    def create_writer(self, context: api.WriterContext) -> api.SinkWriter:
        return _Writer(self)


class _Writer(api.SinkWriter):
    def __init__(self, sink: RedisSink) -> None:
        self._sink = sink
        self._client = open_client(sink.options, sink.job)

    def write(self, batch: Batch) -> None:
        options = self._sink.options_for(batch.table)
        commands = list(_commands(options, batch))  # all are checked before any is sent
        with explained(options):
            for start in range(0, len(commands), options.page_size):
                pipeline = self._client.pipeline(transaction=False)
                for command in commands[start : start + options.page_size]:
                    pipeline.execute_command(*command)
                pipeline.execute()

    def apply_event(self, event: api.Event) -> None:
        if not isinstance(event, api.SchemaChange):
            super().apply_event(event)
        self._sink.check_table(event.table)

    def close(self) -> None:
        self._client.close()


def _key_parts(options: RedisSinkOptions, table: Table) -> list[str]:
    """Text and column names, in turn."""
    if options.support_custom_key:
        return _PLACE.split(options.key)
    return ["", options.key, ""] if options.key in table.names else [options.key]


def _text(batch: Batch, name: str) -> pa.Array:
    array = batch.data[name]
    if pa.types.is_nested(array.type):
        return pc.if_else(array.is_valid(), render_json(array), None)
    return array if pa.types.is_binary(array.type) else render_text(array)


def _required(batch: Batch, name: str, rows: pa.BooleanArray | None = None) -> pa.Array:
    """Every row must have a value, or every one of `rows`."""
    batch.refuse_unchanged([name], rows)
    lacking = batch.data[name].is_null() if rows is None else pc.and_(batch.data[name].is_null(), rows)
    if lacking.true_count:
        reason = "the value is NULL, which Redis cannot hold here. Filter such rows out, or use COALESCE."
        raise api.BadValueError(reason, lacking.index(True).as_py(), name)
    return _text(batch, name)


def _commands(options: RedisSinkOptions, batch: Batch) -> Iterator[Sequence[Any]]:
    parts = [
        api.convert(_required(batch, part), api.Column(part, pa.string())) if number % 2 else part
        for number, part in enumerate(_key_parts(options, batch.table))
    ]
    keys = concat(*parts).to_pylist() if parts[1:] else [parts[0]] * len(batch)
    is_plain = batch.kinds is None or options.kind in _LOGS
    removals = repeat(False) if is_plain else (kind in _REMOVALS for kind in batch.kinds.to_pylist())  # type: ignore[union-attr]
    for key, removes, value in zip(keys, removals, _values(options, batch), strict=False):
        yield from _row_commands(options, key, value, removes=removes)
        if options.expire > 0 and options.kind != "string" and not removes:
            yield "EXPIRE", key, options.expire


def _values(options: RedisSinkOptions, batch: Batch) -> list[Any]:
    """For each row its value, or for a hash or a stream its fields."""
    if options.kind == "stream" or (options.kind == "hash" and not options.hash_key_field):
        rows = zip(*(_text(batch, name).to_pylist() for name in batch.table.names), strict=True)
        fields = [dict(zip(batch.table.names, row, strict=True)) for row in rows]
        empty = next((n for n, row in enumerate(fields) if all(v is None for v in row.values())), None)
        if empty is not None:
            raise api.BadValueError("every value is NULL, so Redis has no field to keep.", empty)
        return fields
    chosen = (options.kind == "hash" and options.hash_value_field) or options.value_field
    if not chosen and options.kind in ("set", "zset"):  # a member is removed by its whole value
        batch.refuse_unchanged(batch.table.names)
    removes_by_key = batch.kinds is not None and options.kind in ("string", "hash")
    kept = pc.invert(batch.removals()) if removes_by_key else None
    values: list[Any] = (_required(batch, chosen, kept) if chosen else render_rows(batch.data)).to_pylist()
    if options.kind == "hash" and options.hash_key_field:
        names = _required(batch, options.hash_key_field).to_pylist()
        return [{name: value} for name, value in zip(names, values, strict=True)]
    return values


def _row_commands(options: RedisSinkOptions, key: str, value: Any, *, removes: bool) -> list[Sequence[Any]]:
    if isinstance(value, dict):
        pairs = [part for pair in value.items() if pair[1] is not None for part in pair]
        if options.kind == "stream":
            return [("XADD", key, "*", *pairs)]
        absent = [name for name, cell in value.items() if cell is None or removes]
        return [("HSET", key, *pairs)] * (not removes) + [("HDEL", key, *absent)] * bool(absent)
    match options.kind, removes:
        case "string", False:
            return [("SET", key, value, *(("EX", options.expire) if options.expire > 0 else ()))]
        case "string", True:
            return [("DEL", key)]
        case "zset", False:
            return [("ZADD", key, 1, value)]
    return [
        ({"list": "LPUSH", "set": "SREM" if removes else "SADD", "zset": "ZREM"}[options.kind], key, value)
    ]
