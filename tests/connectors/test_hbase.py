"""The Hbase source and sink, on HBase and its REST gateway."""

import itertools
import json
import struct
import threading
import uuid

import psutil
import pytest

from seatunnel_connectors.hbase.client import Client
from seatunnel_core.testing import ConformanceSuite, Subject
from tests.releases.stored import ReleasedPositions
from tests.servers.stores.hbase import Hbase
from tests.support.certificates import write_certificates
from tests.support.project import fixed_rows
from tests.support.proxy import proxy_to
from tests.support.stores import Increments, check_emptied_mirror, copy_on_workers

pytestmark = pytest.mark.server
ONCE = "job.retry.times = 0"
RETRIED = "job.retry.times = 1, job.retry.interval.seconds = 0"
WRITTEN = "rowkey_column = [id], family_name { all_columns = f }"
READ = 'schema { fields { rowkey = int, "f:name" = string } }'


def named(*rows):
    return fixed_rows("id = int, name = string", *rows)


class HbaseTable(Subject):
    secret = Hbase.password
    starts_missing = True

    def __init__(self, server):
        self.server, self.name = server, f"t{uuid.uuid4().hex}"
        self.login = {"url": server.url, "table": self.name, "username": "default", "password": self.secret}
        self.login["retry_backoff_multiplier_ms"] = 0

    def sink(self, table):
        keyed = {"rowkey_column": ["id"], "keep_rowkey_columns": True}
        return {"plugin_name": "Hbase", **self.login, **keyed, "family_name": {"all_columns": "f"}}

    def source(self, table):
        return {
            "plugin_name": "Hbase",
            **self.login,
            "schema": self.schema(table),
            "family_name": "f",
            "caching": 70,
        }

    keyed_sink = sink

    def sink_of_many(self):
        return self.sink(None) | {"table": self.name + "_${table_name}"}

    def ids_of(self, table):
        return [int(key) for key in self.server.cells(f"{self.name}_{table.id.name}")]

    def ids(self):
        return [struct.unpack(">q", cells["f:id"])[0] for cells in self.cells().values()]

    def cells(self):
        tables = json.loads(self.server.call("GET", "/"))["table"]
        return self.server.cells(self.name) if {"name": self.name} in tables else {}

    def block(self, options=WRITTEN, **login):
        return f"Hbase {{ {json.dumps(self.login | login)[1:-1]}, {options} }}"


class TestHbase(ConformanceSuite, ReleasedPositions):
    @pytest.fixture(scope="class")
    @staticmethod
    def server():
        with Hbase().running() as server:
            yield server

    @pytest.fixture
    def subject(self, server):
        return HbaseTable(server)

    @pytest.fixture
    def table(self, subject):
        return subject

    def test_subtasks_in_other_processes_may_race_to_create_the_table(
        self, table, server, project, on_workers
    ):
        both = threading.Barrier(2, timeout=60)

        def create_together(request):
            if request.method == "POST" and request.path.endswith("/schema"):
                both.wait()
            return server.send(request)

        source = table.block("schema { fields { id = bigint } }, family_name = f")
        with server.behind(create_together) as url:
            sink = table.block(f"{WRITTEN}, keep_rowkey_columns = true", url=url)
            copy_on_workers(project, f"{on_workers}, {ONCE}", sink, source)

    def test_cells_are_as_java_writes_them(self, table, project):
        source = fixed_rows(
            "a = string, b = int, n = short, x = double, ok = boolean, no = string, v = bigint",
            "k, 1, -2, 0.5, true, null, 9",
            "k, 1, 7, 7, false, null, 8",
        )
        options = "rowkey_column = [a, b], family_name { all_columns = f, x = g }, version_column = v, null_mode = empty"
        assert "rowkey_delimiter" in project.error(source, table.block(options))
        project.run(source, table.block(f'{options}, rowkey_delimiter = "|"'))
        assert table.cells() == {
            b"k|1": {"f:n": b"\xff\xfe", "g:x": struct.pack(">d", 0.5), "f:ok": b"\xff", "f:no": b""}
        }

    def test_a_change_removes_the_cells_that_become_null(self, table, project):
        fields = "id = string, a = string, b = string"
        project.run(
            fixed_rows(fields, "k, x, x", "k, y, y", '"é/*", x, x', "m, x, x", "n, x, x"), table.block()
        )
        assert table.cells()[b"k"] == {"f:a": b"y", "f:b": b"y"}
        changes = [
            ("UPDATE_BEFORE", "k, y, y"),
            ("UPDATE_AFTER", "k, z, null"),
            ("DELETE", '"é/*", null, null'),
        ]
        changes += [
            ("UPDATE_BEFORE", "m, x, x"),
            ("UPDATE_AFTER", "p, m, null"),
            ("DELETE", "n, x, x"),
            "n, null, back",
        ]
        project.run(fixed_rows(fields, *changes), table.block())
        assert table.cells() == {b"k": {"f:a": b"z"}, b"p": {"f:a": b"m"}, b"n": {"f:b": b"back"}}
        assert "row 2: every value is NULL" in project.error(
            fixed_rows(fields, "q, x, x", "r, null, null"), table.block()
        )

    def test_binary_keys_are_paged_across_regions(self, table, server, project, rows):
        project.run(
            fixed_rows(
                "id = bytes, name = string",
                *(f'"{key}", a' for key in ("AA==", "AAA=", "XHg0MQ==", "/w==", "/wA=", "/yc=")),
            ),
            table.block(),
        )

        def in_three_regions(request):  # the gateway has no way to split a table, or to fail a region
            if request.method == "GET" and "/scanner/" in request.path and next(pages) == 1:
                return 204, b"", {}
            regions = json.dumps({"Region": [{"startKey": key} for key in ("", "AAA=", "/w==")]}).encode()
            return (200, regions, {}) if request.path.endswith("/regions") else server.send(request)

        pages = itertools.count()
        with server.behind(in_three_regions) as url:
            read = rows(table.block("schema { fields { rowkey = bytes } }, caching = 1", url=url))
        assert [row["rowkey"] for row in read] == [b"\0", b"\0\0", b"\\x41", b"\xff", b"\xff\0", b"\xff'"]

    def test_reads_keep_to_their_range_and_survive_faults(self, table, server, project, rows):
        project.run(named("1, a", "2, b", "3, c", "4, d"), table.block())
        bounds = "start_rowkey = 1, start_row_inclusive = false, end_rowkey = 3, end_row_inclusive = true"
        assert rows(table.block(f"{READ}, {bounds}")) == [
            {"rowkey": 2, "f:name": "b"},
            {"rowkey": 3, "f:name": "c"},
        ]
        assert "column 'f:name', row key '1'" in project.error(
            table.block(READ.replace("string", "int")), "Console {}"
        )
        faults = [(200, b'{"Row":[{"key":"Mw==","Cell":[]}', {}), (503, b"", {}), None]

        def faulty(request):
            return faults.pop() if "startrow=2" in request.path and faults else server.send(request)

        def stuck(request):
            request.path = request.path.replace("startrow", "unknown")
            return server.send(request)

        with server.behind(faulty) as url:
            project.run(
                table.block(f"{READ}, caching = 2", url=url),
                "LocalFile { path = out, file_format_type = parquet }",
                env=RETRIED,
            )
        assert (project.parquet(columns="rowkey"), faults) == ([(1,), (2,), (3,), (4,)], [])
        with server.behind(stuck) as url:
            assert "never end" in project.error(table.block(READ, url=url), "Console {}")

        assert "no column family 'g'" in project.error(
            named("1, a"), table.block(WRITTEN.replace("= f", "= g"))
        )
        assert "there is no table" in project.error(table.block(READ, table="nowhere"), "Console {}")
        authority, certificate = write_certificates(project.folder)
        with server.behind(certificate=certificate) as url:
            trusting = {"url": url, "tls_ca_path": str(authority)}
            assert "Check the credentials" in project.error(
                table.block(READ, **trusting, password="wrong"), "Console {}"
            )
            assert len(rows(table.block(READ, **trusting))) == 4
        with server.behind(lambda request: None) as url:
            assert "cannot reach" in project.error(named("1, a"), table.block(url=url), env=ONCE)

    def test_a_silent_connection_is_tried_again(self, table, server, project):
        with proxy_to(server) as proxy:
            proxy.silence_after = 1
            url = f"http://{server.host}:{proxy.port}"
            project.run(named("1, a"), table.block(url=url, socket_timeout_ms=3000), env=RETRIED)
        assert (len(table.cells()), proxy.silence_after) == (1, None)

    def test_a_mirror_may_not_be_emptied(self, table, server, project, monkeypatch):
        sink = table.block("rowkey_column = [n], keep_rowkey_columns = true, family_name { all_columns = f }")
        check_emptied_mirror(project, monkeypatch, sink, lambda: server.call("DELETE", f"/{table.name}/1"))

    def test_looking_at_many_tables_keeps_no_socket_for_each(self, table, project, monkeypatch):
        project.run(named("1, a"), table.block())
        counts, exists = [], Client.exists

        def counting(client):
            counts.append(psutil.Process().num_fds())
            return exists(client)

        monkeypatch.setattr(Client, "exists", counting)
        one = "{ schema { table = t%d, fields { id = int, name = string } }, row.num = 0 }"
        project.run(
            f"FakeSource {{ tables_configs = [{', '.join(one % n for n in range(30))}] }}", table.block()
        )
        assert len(counts) >= 30 and max(counts) - counts[0] < 15

    def test_a_dropped_table_is_refused(self, table, server, project):
        job = Increments(project, table.block(f"{WRITTEN}, keep_rowkey_columns = true"))
        job.run()
        server.call("DELETE", f"/{table.name}/schema")
        job.is_refused("is gone")
