import duckdb
import pytest

from seatunnel_core.testing import ConformanceSuite, Subject
from tests.releases.stored import ReleasedOverwrites, ReleasedPositions


class Folder(Subject):
    starts_missing = True

    def __init__(self, path, kind):
        self.path, self.kind = path, kind

    def sink(self, table):
        return {"plugin_name": "LocalFile", "path": str(self.path), "file_format_type": self.kind}

    def source(self, table):
        return self.sink(table) | {"schema": self.schema(table), "settle_seconds": 0}

    stream = source

    def sink_of_many(self):
        return Folder(self.path / "${table_name}", self.kind).sink(None)

    def ids_of(self, table):
        return Folder(self.path / table.id.name, self.kind).ids()

    def ids(self):
        files = [str(file) for file in self.path.glob(f"*.{self.kind}")]
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            return (
                [n for (n,) in connection.execute(f"SELECT id FROM read_{self.kind}(?)", [files]).fetchall()]
                if files
                else []
            )


class TestConformance(ConformanceSuite, ReleasedOverwrites, ReleasedPositions):
    @pytest.fixture(params=["parquet", "json"])
    def subject(self, request, tmp_path):
        return Folder(tmp_path / "files", request.param)
