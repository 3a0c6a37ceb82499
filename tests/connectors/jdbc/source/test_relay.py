"""Rows that are relayed as bytes end as they would by the general path, and only where that is safe."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seatunnel_connectors.jdbc.dialects.postgres import copy as postgres_copy
from seatunnel_connectors.jdbc.sink.plugin import JdbcSink
from seatunnel_connectors.jdbc.source import reads, relay
from seatunnel_core import SeaTunnelError
from tests.connectors.jdbc.dialects.test_types import POSTGRES, fill
from tests.support.project import parquet_sink

UUID = "00000000-0000-0000-0000-00000000000a"
_NOT_RELAYED = ("timetz", "interval", "mood", "mood[]", "money", "inet", "bit varying(5)", "int4range")
RELAYED = {native: cases for native, cases in POSTGRES.items() if native not in _NOT_RELAYED}
RELAYED |= {"boolean": ["t", "f"], "smallint": ["-32768"], "bigint": ["9223372036854775807"]}


@pytest.fixture
def relayed(monkeypatch):
    """The names of the tables that took the short way, once for each split."""
    names, read = [], relay.read

    def spy(dialect, connection, query, table):
        names.append(table.id.name)
        return read(dialect, connection, query, table)

    monkeypatch.setattr(relay, "read", spy)
    return names


def test_every_value_ends_as_by_the_general_path(project, pg, new_database, relayed):
    fill(pg, RELAYED, lambda text: f"$${text}$$")
    short, general = new_database("postgres"), new_database("postgres")
    for _ in ("create", "upsert"):
        project.run(pg.jdbc("table_path = t"), short.jdbc("table = t"))
        project.run(pg.jdbc("table_path = t"), f"{general.jdbc('table = t')}, Console {{}}")
        assert short.columns("t") == general.columns("t") == pg.columns("t")
        assert short.rows(columns="t::text") == general.rows(columns="t::text") == pg.rows(columns="t::text")
    assert relayed == ["t", "t"]


@pytest.mark.parametrize("count", [0, 1, 5000])
@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
def test_no_row_is_lost_between_batches(project, pg, relayed, monkeypatch, count, batch_bytes):
    monkeypatch.setattr(postgres_copy, "_RELAYED_BYTES", batch_bytes)
    pg.sql(f"CREATE TABLE s AS SELECT nullif(repeat('x', n % 99), '') FROM generate_series(1, {count}) n")
    result = project.run(pg.jdbc("table_path = s"), pg.jdbc("table = t"))
    assert pg.rows() == pg.rows("s")
    assert (relayed, sum(result.written.values())) == (["s"], count)


def test_the_last_row_of_a_key_wins_in_a_table_with_its_own_order(project, pg, relayed, monkeypatch):
    monkeypatch.setattr(postgres_copy, "_RELAYED_BYTES", 1)
    pg.sql(
        "CREATE TABLE s (k int NOT NULL, n int); INSERT INTO s SELECT n % 3, n FROM generate_series(1, 9000) n"
    )
    pg.sql("CREATE TABLE t (other text DEFAULT 'kept', n int, k int PRIMARY KEY)")
    project.run(pg.jdbc("table_path = s"), pg.jdbc("table = t, primary_keys = [k]"))
    assert pg.rows(columns="k, n, other") == [(0, 9000, "kept"), (1, 8998, "kept"), (2, 8999, "kept")]
    assert relayed == ["s"]


def test_each_table_takes_its_own_way(project, pg, new_database, relayed):
    target = new_database("postgres")
    for name, wanted in (("same", "bigint"), ("other", "numeric(30, 1)")):
        pg.sql(f"CREATE TABLE {name} (n bigint); INSERT INTO {name} VALUES (1)")
        target.sql(f"CREATE TABLE {name} (n {wanted})")
    tables = "table_list = [{ table_path = same }, { table_path = other }]"
    project.run(pg.jdbc(tables), target.jdbc("generate_sink_sql = true"))
    assert target.rows("same") == target.rows("other") == [(1,)]
    assert relayed == ["same"]


@pytest.mark.parametrize(("rule", "key"), [("NOT NULL", ""), ("UNIQUE", ", primary_keys = [n]")])
def test_a_null_is_still_refused_by_its_row(project, pg, rule, key):
    pg.sql(f"CREATE TABLE s (n int); INSERT INTO s VALUES (1), (NULL); CREATE TABLE t (n int {rule})")
    with pytest.raises(
        SeaTunnelError, match=r"column 'n', row 2 of those that reached sink Jdbc: the value is NULL"
    ):
        project.run(pg.jdbc("table_path = s"), pg.jdbc(f"table = t{key}"))
    assert pg.rows() == []


@pytest.mark.parametrize(
    ("key", "place"),
    [
        ("", "row 2 of those that reached sink Jdbc"),
        (", PRIMARY KEY (n, code, id)", f'the row with n = -2 and code = "é" and id = "{UUID}"'),
    ],
)
def test_a_row_that_the_server_refuses_is_named(project, pg, new_database, relayed, key, place):
    target = new_database("postgres")
    pg.server.sql(f"DROP DATABASE {target.name}")
    pg.server.sql(f"CREATE DATABASE {target.name} TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    pg.sql(
        f"CREATE TABLE s (note text, n int, word text, code varchar(9) DEFAULT 'é', id uuid DEFAULT '{UUID}'{key})"
    )
    pg.sql("INSERT INTO s (n, word) VALUES (1, 'é'), (-2, '😀'), (3, 'a')")
    with pytest.raises(SeaTunnelError, match=rf"column 'word', {place}: .*no equivalent"):
        project.run(pg.jdbc("table_path = s"), target.jdbc("table = t"))
    assert (relayed, target.tables()) == (["s"], set())


@pytest.mark.parametrize("spread", [False, True], ids=["threads", "workers"])
def test_a_value_beyond_arrow_needs_no_sample(project, pg, on_workers, spread):
    env = on_workers if spread else "engine = local"
    pg.sql(f"CREATE TABLE s AS SELECT date '2024-01-01' AS day FROM generate_series(1, {reads.SAMPLE_ROWS})")
    pg.sql("INSERT INTO s VALUES ('infinity')")
    assert "column 'day'" in project.error(pg.jdbc("table_path = s"), parquet_sink(), env=env)
    project.run(pg.jdbc("table_path = s"), pg.jdbc("table = t"), env=env)
    assert pg.rows(columns="day::text") == [("2024-01-01",)] * reads.SAMPLE_ROWS + [("infinity",)]


@pytest.mark.parametrize("altered", ["s", "t"])
def test_a_type_that_changes_during_the_run_is_not_misread(project, pg, monkeypatch, altered):
    """Both types take eight bytes, so the server would take one for the other."""
    pg.sql("CREATE TABLE s (n bigint); INSERT INTO s VALUES (1); CREATE TABLE t (n bigint)")
    accept = JdbcSink.accept_raw

    def accept_then_alter(sink, encoding, transaction):
        accepted = accept(sink, encoding, transaction)
        pg.sql(f"ALTER TABLE {altered} ALTER n TYPE float8")
        return accepted

    monkeypatch.setattr(JdbcSink, "accept_raw", accept_then_alter)
    job = (pg.jdbc("table_path = s"), pg.jdbc("table = t, schema_save_mode = IGNORE"))
    if altered == "t":
        with pytest.raises(SeaTunnelError, match="changed during the load"):
            project.run(*job)
        assert pg.rows() == []
    project.run(*job)
    assert pg.rows() == [(1,)]


def test_an_incremental_load_mixes_both_ways(project, pg, relayed):
    pg.sql("CREATE TABLE s (at int, n int); INSERT INTO s VALUES (1, 1), (2, 2)")
    for more in ("(2, 3), (3, 4)", "(3, 5)", "(4, 6)"):
        project.run(pg.jdbc("table_path = s, cursor_column = at"), pg.jdbc("table = t"))
        assert sorted(pg.rows()) == sorted(pg.rows("s"))
        pg.sql(f"INSERT INTO s VALUES {more}")
    assert relayed


def test_a_table_that_is_swapped_in_as_the_read_starts_is_not_misread(project, pg, monkeypatch):
    pg.sql("CREATE SCHEMA live; CREATE TABLE live.s (a bigint, b bigint)")
    pg.sql("CREATE SCHEMA next; CREATE TABLE next.s (b bigint, a float8); INSERT INTO next.s VALUES (2, 1)")
    read = relay.read

    def swap_then_read(*arguments):
        pg.sql("ALTER SCHEMA live RENAME TO old; ALTER SCHEMA next RENAME TO live")
        return read(*arguments)

    monkeypatch.setattr(relay, "read", swap_then_read)
    retry = "job.retry.times = 1, job.retry.interval.seconds = 0"
    project.run(pg.jdbc("table_path = live.s"), pg.jdbc("table = t"), env=retry)
    assert pg.rows(columns="a, b") == [(1, 2)]


def test_a_column_of_long_bytes_is_not_taken_for_whole_rows(project, pg):
    pq.write_table(pa.table({"row": pa.array([b"\0"], pa.large_binary())}), project.folder / "in.parquet")
    project.run("LocalFile { path = in.parquet, file_format_type = parquet }", pg.jdbc("table = t"))
    assert pg.rows() == [(b"\0",)]
