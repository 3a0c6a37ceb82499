"""Has dlt load some rows into one table, through a pipeline that is used once and never resumed.

A resumed pipeline runs again any job that it died in, though the destination may have committed it.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dlt
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from seatunnel_connectors.dlt.access import Access
from seatunnel_connectors.dlt.types import column_type
from seatunnel_core.api import DataError
from seatunnel_core.kit.arrays import join_batches
from seatunnel_core.kit.text import concat

_FILE_BYTES = 256 << 20
_ROW_GROUP_BYTES = 32 << 20


@dataclass(frozen=True)
class Handover:
    """One load by dlt."""

    access: Access
    folder: Path
    """An empty folder, for the files and for dlt's own work."""
    dataset: str
    table: str
    schema_name: str
    """The name under which dlt notes the load in its own tables."""
    types: Mapping[str, str]

    def run(self, batches: Iterable[list[pa.Array]], *, replaces: bool = False) -> int:
        """Load the rows, which have an array for each of `types`, and return how many they were."""
        files = dict(self._write_files(batches))
        # In the main thread dlt would take over SIGINT and SIGTERM, and become the user's active pipeline.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._load, files, replaces).result()
        return sum(files.values())

    def read_back(self, name: str, quoted: str) -> str:
        """The SQL for a column's values as they were before they were loaded."""
        is_guarded = self._is_csv and column_type(self.types[name]).kind == "text"
        return f"SUBSTRING({quoted} FROM 2)" if is_guarded else quoted

    @property
    def _is_csv(self) -> bool:
        return self.access.file_format == "csv"

    def _write_files(self, batches: Iterable[list[pa.Array]]) -> Iterator[tuple[Path, int]]:
        """Each file with its number of rows. There is at least one, since even none may replace a table."""
        names = list(self.types)
        empty = [pa.array([], column_type(native).arrow) for native in self.types.values()]
        encode = _as_csv if self._is_csv else list
        schema = pa.record_batch(encode(empty), names).schema
        groups = _row_groups(pa.record_batch(encode(arrays), schema) for arrays in batches)
        group, number = next(groups, None), 0
        while group is not None or number == 0:
            path = self.folder / f"{number}.{'csv' if self._is_csv else 'parquet'}"
            count = size = 0
            with (pyarrow.csv.CSVWriter if self._is_csv else pq.ParquetWriter)(path, schema) as writer:
                while group is not None and size < _FILE_BYTES:
                    writer.write_table(group)
                    count, size = count + len(group), size + group.nbytes
                    group = next(groups, None)
            number += 1
            yield path, count

    def _load(self, files: Mapping[Path, int], replaces: bool) -> None:
        def imports() -> Iterator[Any]:
            for path, count in files.items():
                yield dlt.mark.with_file_import(str(path), "csv" if self._is_csv else "parquet", count)

        columns: Any = {name: column_type(native).hints(name) for name, native in self.types.items()}
        disposition: Any = "replace" if replaces else "append"
        file_format: Any = self.access.file_format
        resource = dlt.resource(imports, name=self.table, columns=columns, write_disposition=disposition)
        destination, staging = self.access.factories()
        # Any other strategy goes through a table that all the loads of this target share.
        destination.config_params["replace_strategy"] = "truncate-and-insert"
        pipeline = dlt.pipeline(
            "seatunnel",
            pipelines_dir=str(self.folder),
            destination=destination,
            staging=staging,
            dataset_name=self.dataset,
        )
        try:
            pipeline.config.enable_runtime_trace = False  # a trace lists the settings that were resolved
            pipeline.config.restore_from_destination = False
            pipeline.config.use_single_dataset = True
            schema = self.access.new_schema(self.schema_name)
            pipeline.extract(resource, schema=schema, loader_file_format=file_format)
            # For this pipeline alone. A variable WORKERS beats an argument, and a daemon cannot fork any.
            os.environ["SEATUNNEL__NORMALIZE__WORKERS"] = "1"
            pipeline.normalize()
            outcome = pipeline.load(raise_on_failed_jobs=True)
            if outcome.has_failed_jobs or pipeline.has_pending_data:
                raise DataError(f"dlt has not loaded all of {self.table}. Check its `load` configuration.")
        finally:
            pipeline.deactivate()
            shutil.rmtree(pipeline.working_dir, ignore_errors=True)  # it has the full text of each failure


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The batches, joined so that a stream's small ones do not each become a row group."""
    return join_batches(batches, _ROW_GROUP_BYTES)


def _as_csv(arrays: Iterable[pa.Array]) -> list[pa.Array]:
    """The values for PostgreSQL's COPY. Text gets a first character, since dlt loads empty text as NULL."""
    encoded = []
    for array in arrays:
        if pa.types.is_string(array.type):
            array = concat(".", array)
        elif pa.types.is_binary(array.type):
            array = concat("\\x", _hex(array))
        encoded.append(array)
    return encoded


def _hex(values: pa.Array) -> pa.StringArray:
    lengths = pc.binary_length(values).fill_null(0).to_numpy()
    offsets = np.concatenate([[0], np.cumsum(lengths * 2)]).astype(np.int32)
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values.fill_null(b"")), b"")
    digits = pa.py_buffer(joined[0].as_py().hex().encode())
    texts = pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), digits)
    return pc.if_else(values.is_valid(), texts, None)
