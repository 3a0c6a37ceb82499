"""A DuckDB database for set operations on more rows than fit in memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

_MEMORY_LIMIT = "256MB"


@contextmanager
def scratch_database(spill: Path) -> Iterator[Any]:
    """A connection that works in UTC and in bounded memory, spills to a folder, and loads no extension."""
    import duckdb

    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "preserve_insertion_order": False,
        "memory_limit": _MEMORY_LIMIT,
        "threads": 2,  # each needs a share of the memory
        "temp_directory": str(spill),
    }
    with closing(duckdb.connect(config=config)) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection
