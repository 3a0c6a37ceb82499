"""How to select the columns whose values a driver would change. A cursor's description shows them."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa

_POSTGRES_PARSED = (114, 3802, 1186)
"""json and jsonb, whose numbers the drivers round, and interval, whose months they turn into days."""
_MYSQL_FLOAT, _MYSQL_TIME = 4, 11


@dataclass(frozen=True)
class Exact:
    """The way to read one column unchanged."""

    selected: str = "{}"
    type: pa.DataType | None = None
    """Its type in a query, where a sample would mislead."""
    restore: Callable[[Sequence[Any]], Sequence[Any]] = tuple
    """Turns what was selected into the column's values."""


def _shortest_singles(doubles: Sequence[Any]) -> Sequence[Any]:
    """Each with the fewest digits that tell it from other floats: 0.1, and not 0.10000000149."""
    return list(pa.array(doubles, pa.float32()).cast(pa.string()).cast(pa.float64()).to_pylist())


def _as_json(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_json, value))}]"
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False, default=str)


def _firebird(code: Any) -> Exact:
    if code is not list:
        return Exact()
    # Firebird cannot CAST an array.
    return Exact(type=pa.string(), restore=lambda arrays: [one and _as_json(one) for one in arrays])


def _postgres(code: Any) -> Exact:
    return Exact("CAST({} AS TEXT)", pa.string()) if code in _POSTGRES_PARSED else Exact()


def _mysql(code: Any) -> Exact:
    if code == _MYSQL_FLOAT:  # which the server would send with six digits
        return Exact("({} + 0e0)", restore=_shortest_singles)
    return Exact("CAST({} AS CHAR)", pa.string()) if code == _MYSQL_TIME else Exact()


def _oracle(code: Any) -> Exact:
    name = getattr(code, "name", "")
    if not name.startswith("DB_TYPE_TIMESTAMP") and name != "DB_TYPE_DATE":
        return Exact()
    return Exact("TO_CHAR({})", pa.timestamp("us", "UTC") if name == "DB_TYPE_TIMESTAMP_TZ" else None)


def _sql_server(code: Any) -> Exact:
    return Exact("CONVERT(VARCHAR(40), {}, 121)") if code in (dt.datetime, dt.time) else Exact()


BY_TYPE_CODE: Mapping[str, Callable[[Any], Exact]] = {
    "firebird": _firebird,
    "postgresql": _postgres,
    "mysql": _mysql,
    "mariadb": _mysql,
    "oracle": _oracle,
    "mssql": _sql_server,
}
"""By SQLAlchemy's name for a database. `Traits.fine_times` wins for a column that is read as a time."""
