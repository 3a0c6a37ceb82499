"""A soak's source and sink in any object store. The store's other client writes, reads back and restores."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests.soak.sources import SCHEMA, Source


def _block(store, path, more):
    return f"{store.plugin} {{ {json.dumps(store.options() | {'path': path})[1:-1]}, {more} }}"


class Drops(Source):
    def __init__(self, world, store, *, can_crash):
        super().__init__(world)
        self.store, self.path, self.server = store, store.new_folder(), store if can_crash else None

    def block(self):
        return _block(self.store, self.path, f"file_format_type = json, incremental = true, {SCHEMA}")

    def work(self):
        lines = "".join(json.dumps(row) + "\n" for row in self._new_rows())
        self.store.put(f"{self.path}/{self._version}.json", lines.encode())


class Prefix:
    def __init__(self, store, options, *, can_crash):
        self.store, self.path, self.server = store, store.new_folder(), store if can_crash else None
        self.options, self._copies = options, {}

    def block(self):
        return _block(self.store, self.path, f"file_format_type = parquet, {self.options}")

    def rows(self):
        files = [data for name, data in self.store.read(self.path).items() if not name.startswith(".")]
        return [row for data in files for row in pq.read_table(pa.BufferReader(data)).to_pylist()]

    def back_up(self, name):
        self._copies[name] = self.store.objects(self.path)

    def restore(self, name):
        self.drop()
        for key, content in self._copies[name].items():
            self.store.put_object(key, content)

    def drop(self):
        for key in self.store.objects(self.path):
            self.store.delete_object(key)
