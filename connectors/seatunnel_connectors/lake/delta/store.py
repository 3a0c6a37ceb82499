"""Finds and creates Delta tables."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from deltalake.exceptions import DeltaError, TableNotFoundError

from seatunnel_connectors.lake.columns import Shape
from seatunnel_connectors.lake.delta.committing import create_table
from seatunnel_connectors.lake.delta.layout import FEED, DeltaLayout, check_names
from seatunnel_connectors.lake.delta.log import Log
from seatunnel_connectors.lake.delta.options import access_to, translated_errors
from seatunnel_connectors.lake.delta.table import DeltaTable
from seatunnel_connectors.lake.paths import local_path
from seatunnel_connectors.lake.table import Definition, Lake
from seatunnel_connectors.lake.types import LakeTypes
from seatunnel_core.api import ConfigError, TableId


class DeltaStore(Lake):
    """Tables by their locations, which are the names in their ids."""

    types = LakeTypes("Delta Lake", least_integer_bits=8, has_time=False)

    def __init__(self, storage: Mapping[str, str], for_new_tables: Mapping[str, str] | None = None) -> None:
        self._storage = dict(storage)
        if any(value.startswith("http://") for value in storage.values()):
            self._storage.setdefault("allow_http", "true")
        self._for_new_tables = for_new_tables or {}

    def load(self, table: TableId) -> DeltaTable | None:
        if (folder := local_path(table.name)) and not (folder / "_delta_log").exists():
            return None  # deltalake would create the folder
        with translated_errors:
            try:
                return DeltaTable(Log(table.name, self._storage))
            except TableNotFoundError:
                return None
            except DeltaError as error:
                # A missing folder lists as empty, so it is the bucket that was not found.
                if folder or not re.search(r"File not found: \S*_delta_log/\s*$", str(error)):
                    raise
        message = f"there is no bucket or container for {table.name}. Create it, or correct its name."
        raise ConfigError(message, option="path")

    def plan_new(self, table: TableId, shape: Shape, definition: Definition) -> DeltaLayout:
        folder = local_path(table.name)
        names = os.listdir(folder) if folder and folder.exists() else []
        if "_delta_log" not in names and any(not name.startswith((".", "_")) for name in names):
            raise ConfigError(
                f"{folder} holds files, but no Delta table. A VACUUM would delete them, so choose an empty "
                "folder.",
                option="path",
            )
        check_names(shape, has_feed=self._for_new_tables.get(FEED) == "true")
        return DeltaLayout(shape, None, definition)

    def create(self, table: TableId, shape: Shape, definition: Definition) -> None:
        layout = self.plan_new(table, shape, definition)
        with translated_errors:
            create_table(table.name, layout, self._for_new_tables, access_to(table.name, self._storage))
