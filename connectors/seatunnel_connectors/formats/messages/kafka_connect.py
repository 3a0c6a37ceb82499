"""Kafka Connect's JSON, in which dates, times and decimals are numbers or bytes that a schema explains."""

from __future__ import annotations

import base64
import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from seatunnel_connectors.formats.messages.json import JsonFormat, parse_message
from seatunnel_core.api import BadValueError, Batch, Table
from seatunnel_core.kit import Places

_EPOCH = dt.datetime(1970, 1, 1)
_SECOND, _DAY = 10**9, 86_400 * 10**9
# By the last word of a logical type's name, which Connect and Debezium share.
_NANOSECONDS = {
    "Date": _DAY,
    **dict.fromkeys(("Time", "Timestamp"), 10**6),
    **dict.fromkeys(("MicroTime", "MicroTimestamp"), 10**3),
    **dict.fromkeys(("NanoTime", "NanoTimestamp"), 1),
}


class ConnectFormat(JsonFormat):
    """Kafka Connect's JSON messages. One with no payload gives no row."""

    def decode(self, messages: Sequence[bytes]) -> Batch:
        rows = []
        for index, message in enumerate(messages):
            payload, schema = unwrap(parse_message(message, index))
            if payload is not None:
                rows.append((index, plain_row(self._row(payload, index), schema, self.table, index)))
        return self._from_numbered(rows)

    def _from_numbered(self, rows: Sequence[tuple[int, dict[str, Any]]]) -> Batch:
        """For rows that each come with the index of their message."""
        places = Places(lambda index: f"message {index + 1}", pa.array([n for n, _ in rows], pa.int64()))
        try:
            return self._from_objects([row for _, row in rows]).placed(places)
        except BadValueError as error:
            raise BadValueError(error.message, rows[error.index][0], error.column) from None


def unwrap(message: Any) -> tuple[Any, Any]:
    """The payload, and its schema if the message has one."""
    if isinstance(message, dict) and message.keys() == {"schema", "payload"}:
        return message["payload"], message["schema"]
    return message, None


def field_schemas(schema: Any) -> dict[str, Any]:
    """The schemas of a Connect struct's fields, by name. Anything else has none."""
    fields = schema.get("fields") if isinstance(schema, dict) else None
    return {str(f.get("field")): f for f in fields if isinstance(f, dict)} if isinstance(fields, list) else {}


def plain_row(row: dict[str, Any], schema: Any, table: Table, index: int) -> dict[str, Any]:
    """The row with its values spelled as ordinary JSON would have them."""
    schemas, plain = field_schemas(schema), {}
    for column in table.columns:
        try:
            plain[column.name] = _plain(row.get(column.name), schemas.get(column.name) or {}, column.type)
        except _UnknownUnitError:
            reason = "the unit of this number is unknown. Send schemas in the messages, or read it as bigint."
            raise BadValueError(reason, index, column.name) from None
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
            reason = "the value does not fit the type in the message's schema. Correct its producer."
            raise BadValueError(reason, index, column.name) from None
    return plain


class _UnknownUnitError(Exception):
    """A number stands for a time, and nothing tells its unit."""


def _plain(value: Any, schema: dict[str, Any], target: pa.DataType) -> Any:
    logical = (schema.get("name") or "").rpartition(".")[2]
    if logical == "Decimal" and isinstance(value, str):
        return _decimal(value, schema["parameters"]["scale"])
    if logical == "VariableScaleDecimal" and isinstance(value, dict):
        return _decimal(value["value"], value["scale"])
    if isinstance(value, dict) and pa.types.is_struct(target):
        members = field_schemas(schema)
        return {f.name: _plain(value.get(f.name), members.get(f.name) or {}, f.type) for f in target}
    if isinstance(value, dict | list) and pa.types.is_map(target):
        # Connect writes a map whose keys are not text as a list of pairs.
        pairs = value.items() if isinstance(value, dict) else value
        keys, items = schema.get("keys") or {}, schema.get("values") or {}
        return {_plain(k, keys, target.key_type): _plain(v, items, target.item_type) for k, v in pairs}
    if isinstance(value, list) and pa.types.is_list(target):
        return [_plain(item, schema.get("items") or {}, target.value_type) for item in value]
    if type(value) is int and pa.types.is_temporal(target):
        return _temporal_text(value * (_NANOSECONDS.get(logical) or _guess_unit(value, target)), target)
    if isinstance(value, str) and pa.types.is_temporal(target) and not getattr(target, "tz", None):
        return value.removesuffix("Z")  # as SeaTunnel does: the time on the wall in UTC
    return value


def _decimal(encoded: str, scale: Any) -> Decimal:
    unscaled = int.from_bytes(base64.b64decode(encoded, validate=True), signed=True)
    return Decimal(f"{unscaled}E{-int(scale)}")


def _guess_unit(value: int, target: pa.DataType) -> int:
    """With no schema, only a number that is plausible in just one unit is read."""
    if pa.types.is_date(target) or not value:
        return _DAY
    if pa.types.is_time(target) and 86_400_000 <= value < 86_400_000_000:
        return 10**3
    if not pa.types.is_timestamp(target):
        raise _UnknownUnitError
    for unit in (10**6, 10**3, 1):
        if 10**17 <= abs(value) * unit < 10**19:  # from 1973 to 2286, or as long before 1970
            return unit
    raise _UnknownUnitError


def _temporal_text(nanoseconds: int, target: pa.DataType) -> str:
    seconds, fraction = divmod(nanoseconds, _SECOND)
    day, time = f"{(_EPOCH + dt.timedelta(seconds=seconds)).isoformat()}.{fraction:09}".split("T")
    if pa.types.is_date(target) and not nanoseconds % _DAY:
        return day
    if pa.types.is_time(target) and 0 <= nanoseconds < _DAY:
        return time
    return f"{day}T{time}{'Z' if getattr(target, 'tz', None) else ''}"
