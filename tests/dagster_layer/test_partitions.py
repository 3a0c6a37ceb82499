import datetime as dt

import dagster as dg
import pyarrow as pa
import pytest

from seatunnel_core import SeaTunnelError, run_job
from seatunnel_dagster import build_definitions
from tests.dagster_layer.reading import counts, execute
from tests.support.project import fixed_rows, parquet_sink, sqlite_sink

DAILY = 'dagster.partitions { every = day, start = "2026-03-01", column = placed }'
WINDOW = 'where_condition = "where placed >= :partition_start and placed < :partition_end"'
ROWS = "(1, '2026-03-01 00:00:00'), (2, '2026-03-01 23:59:59'), (3, '2026-03-02 00:00:00'), (4, '2026-03-03 12:00:00')"


def orders(db):
    db.sql(
        f"CREATE TABLE orders (id INTEGER, placed {'DATETIME' if db.kind in ('mysql', 'mariadb') else 'TIMESTAMP'}); INSERT INTO orders VALUES {ROWS}"
    )


def test_a_partition_replaces_only_its_own_slice(project, db):
    orders(db)
    project.job(
        db.jdbc(f"table_path = orders, {WINDOW}"),
        f"{db.jdbc('table = t')}, {parquet_sink('out/day=${partition_key}')}",
        env=DAILY,
    )
    assert list(counts(execute(project, partition_key="2026-03-01")).values()) == [2, 2]
    assert execute(project, partition_key="2026-03-02").success
    db.sql("DELETE FROM orders WHERE id IN (1, 3)")
    assert execute(project, partition_key="2026-03-01").success
    assert db.rows(columns="id") == [(2,), (3,)]
    assert [(n, str(day)) for n, day in project.parquet(columns="id, day")] == [
        (2, "2026-03-01"),
        (3, "2026-03-02"),
    ]
    assert execute(project, partition_key="2026-03-02").success
    assert (db.rows(columns="id"), project.parquet(columns="id")) == ([(2,)], [(2,)])


def test_backfills_run_side_by_side_and_leave_the_cursor(project, db):
    orders(db)
    project.job(
        db.jdbc("table_path = orders, cursor_column = placed"),
        db.jdbc("table = t, primary_keys = [id]"),
        env=DAILY,
    )
    runs = [project.start("run", "-c", "job.conf", "--partition", f"2026-03-0{day}") for day in (1, 2, 3)]
    for run in runs:
        _, errors = run.communicate()
        assert run.returncode == 0, errors
    assert db.rows(columns="id") == [(1,), (2,), (3,), (4,)]
    assert run_job(project / "job.conf").read == {"orders": 4}
    db.sql("INSERT INTO orders VALUES (5, '2026-03-04 01:00:00')")
    assert run_job(project / "job.conf", partition="2026-03-01").read == {"orders": 2}
    assert run_job(project / "job.conf").read == {"orders": 1}
    assert db.rows(columns="id") == [(1,), (2,), (3,), (4,), (5,)]


def test_the_window_reaches_paths_and_queries_and_a_downstream_asset_gets_its_slice(project):
    for day in ("01", "02"):
        project.write(f"in/2026/03/{day}/a.csv", f"n\n{day[1]}\n")
    source = 'LocalFile { path = "in/${partition_year}/${partition_month}/${partition_day}", file_format_type = csv }'
    query = """Sql { query = "select n, cast('${partition_start}' as timestamp) as placed from t" }"""
    project.job(source, f"{parquet_sink('out/${partition_key}')}, {sqlite_sink()}", query, env=DAILY)
    definitions = build_definitions(project.folder)
    assets = definitions.resolve_asset_graph()
    assert {key.to_user_string() for key in assets.get_all_asset_keys()} == {"in_", "out", "shop/t"}

    @dg.asset(
        partitions_def=assets.get(dg.AssetKey("out")).partitions_def, ins={"t": dg.AssetIn(["shop", "t"])}
    )
    def slices(out: pa.Table, t: pa.Table):
        assert out.to_pylist() == t.to_pylist()
        return out.to_pylist()

    @dg.asset
    def whole(out: pa.Table):
        return out["n"].to_pylist()

    for day in (1, 2):
        result = dg.materialize([*definitions.assets, slices], partition_key=f"2026-03-0{day}")
        assert result.output_for_node("slices") == [{"n": day, "placed": dt.datetime(2026, 3, day)}]
    assert dg.materialize([*definitions.assets, whole], selection=[whole]).output_for_node("whole") == [1, 2]


@pytest.mark.parametrize(
    ("every", "start", "tick", "key"),
    [
        ("hour", "2026-03-01", "2026-03-05 07:00", "2026-03-05-06:00"),
        ("day", "2026-03-01", "2026-03-05 00:00", "2026-03-04"),
        ("week", "2026-03-02", "2026-03-16 00:00", "2026-03-09"),
        ("month", "2026-01-01", "2026-03-01 00:00", "2026-02-01"),
    ],
)
def test_the_schedule_loads_the_partition_that_has_just_ended(project, every, start, tick, key):
    project.job(
        "Numbers { rows = 1 }",
        parquet_sink("out/${partition_key}"),
        env=f'dagster.partitions {{ every = {every}, start = "{start}" }}',
    )
    definitions = build_definitions(project.folder)
    schedule = definitions.resolve_schedule_def("job_schedule")
    at = dt.datetime.fromisoformat(tick).replace(tzinfo=dt.UTC)
    context = dg.build_schedule_context(
        scheduled_execution_time=at, repository_def=definitions.get_repository_def()
    )
    assert (
        schedule.default_status.name,
        [r.partition_key for r in schedule.evaluate_tick(context).run_requests],
    ) == ("RUNNING", [key])
    assert execute(project, partition_key=key).success
    assert project.parquet(f"out/{key}") == [(0,)]


def test_a_day_in_a_time_zone(project):
    source = fixed_rows("placed = timestamp_tz", '"2026-03-28T23:00:00Z"', '"2026-03-29T21:59:00Z"')
    project.job(source, sqlite_sink(), env=f"{DAILY}, dagster.timezone = Europe/Paris")
    for _ in range(2):
        run_job(project / "job.conf", partition="2026-03-29")
    assert project.sql("SELECT count(*) FROM t") == [(2,)]
    with pytest.raises(
        SeaTunnelError, match="column 'placed', row 1: the row is not in the partition 2026-03-28"
    ):
        run_job(project / "job.conf", partition="2026-03-28")


@pytest.mark.parametrize(
    ("source", "sink", "env", "partition", "message"),
    [
        ("Numbers {}", parquet_sink("out/${partition_day}"), DAILY, "2026-03-01", "a folder of its own"),
        (
            "Numbers {}",
            sqlite_sink(),
            DAILY.replace(", column = placed", ""),
            "2026-03-01",
            "Set env.dagster.partitions.column",
        ),
        (
            "Numbers {}",
            sqlite_sink(),
            DAILY.replace("placed", "n"),
            "2026-03-01",
            "need a date or a timestamp",
        ),
        (
            "Numbers { incremental = true }",
            "Console {}",
            DAILY,
            "2026-03-01",
            "cannot read one partition again",
        ),
        ("Numbers {}", "Console {}", DAILY, "2026-02-28", "The first is 2026-03-01"),
        ("Numbers {}", "Console {}", DAILY, None, "Name one: --partition 2026-03-01"),
        ("Numbers { incremental = true }", sqlite_sink(), DAILY, None, "would repeat the rows"),
        ("Numbers {}", "Console {}", "", "2026-03-01", "has no partitions"),
        (
            "Numbers {}",
            "Console {}",
            f"{DAILY}, job.mode = STREAMING",
            None,
            "a stream cannot have partitions",
        ),
    ],
)
def test_what_would_lose_or_repeat_rows_is_refused(project, source, sink, env, partition, message):
    with pytest.raises(SeaTunnelError, match=message):
        run_job(project.job(source, sink, env=env), partition=partition)
