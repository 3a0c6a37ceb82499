"""The format `seatunnel`."""

from __future__ import annotations

import os

from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from seatunnel_core.api import ConfigError
from seatunnel_core.spark.reader import FrameReader
from seatunnel_core.spark.writer import FrameWriter


class SeaTunnelDataSource(DataSource):  # type: ignore[misc]
    """The option `source` or `sink` is one block of a job file, such as `LocalFile { path = out }`.

    A read also takes `parallelism`, and `table` to choose among several. A write takes `table`, its name.
    """

    @classmethod
    def name(cls) -> str:
        return "seatunnel"

    def schema(self) -> StructType:
        return self.reader(None).schema

    def reader(self, schema: StructType | None) -> FrameReader:
        parallelism = int(self.options.get("parallelism", 1))
        return FrameReader(self._block("source"), os.getcwd(), parallelism, self.options.get("table"), schema)

    def writer(self, schema: StructType, overwrite: bool) -> FrameWriter:
        table = self.options.get("table", "dataframe")
        return FrameWriter(self._block("sink"), os.getcwd(), table, schema, overwrite)

    def _block(self, role: str) -> str:
        if role not in self.options:
            raise ConfigError(f'the option {role!r} is required. Add .option("{role}", "Jdbc {{ ... }}").')
        return str(self.options[role])
