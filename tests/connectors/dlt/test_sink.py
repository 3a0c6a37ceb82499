"""The Dlt sink as its users meet it: names, settings, secrets, mirrors, lineage and errors."""

import multiprocessing
import os
import socket
import subprocess
import sys

import dagster as dg
import duckdb
import pytest

from seatunnel_dagster import build_definitions
from tests.connectors.dlt.places import need_dlt
from tests.core.verify import verifying
from tests.support.project import fixed_rows, paths_under
from tests.support.stores import check_table_mode_mirror, copy_on_workers

need_dlt()

ONE_ROW = fixed_rows("id = bigint", "1")
ONCE = "job.retry.times = 0"
SHOP = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true }'


@pytest.mark.parametrize(
    ("destination", "options", "guarantee"),
    [
        *((name, "", "exactly once") for name in ("Snowflake", "bigquery", "redshift", "mssql", "duckdb")),
        ("databricks", "", "at least once"),
        ("databricks", "primary_keys = [id]", "repeat-safe by key"),
        ("athena", "", "at least once"),
    ],
)
def test_the_guarantee_needs_neither_a_driver_nor_credentials(project, destination, options, guarantee):
    [sink] = project.plan(ONE_ROW, f"Dlt {{ destination = {destination}, dataset = raw, {options} }}").sinks
    assert sink.plugin.get_capabilities().guarantee.value == guarantee


def test_check_prints_the_guarantee_and_creates_nothing(project, duck):
    done = project.cli("check", "--connect", "-c", project.job(ONE_ROW, duck.block()))
    assert "sink Dlt <- FakeSource: exactly once" in done.stdout
    assert f"to duckdb://{duck.path}/raw/t" in done.stdout
    assert project.tree() == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("destination = snowflak", "dlt has no destination 'snowflak'. Did you mean 'snowflake'?"),
        ("destination = oracle", "The destinations are: athena, bigquery,"),
        ("destination = snowflake, settings { stage_nam = a }", "Did you mean 'stage_name'?"),
        ("destination = snowflake, schema_save_mode = RECREATE_SCHEMA", "RECREATE_SCHEMA"),
        ("destination = sqlalchemy", "Use the Jdbc sink"),
        ("destination = filesystem, primary_keys = [id]", "can only be added or overwritten"),
        ("destination = filesystem", "dlt needs bucket_url for filesystem"),
        ("destination = duckdb, staging { bucket_url = b }", "duckdb takes no `staging`"),
        ("destination = duckdb", "DuckDB needs a file"),
        ('destination = duckdb, credentials = ":memory:"', "would lose the rows"),
        ("destination = duckdb, credentials { database = raw.db }", "cannot tell the dataset 'raw' from"),
        ("destination = duckdb, table = _dlt_loads", "cannot be named '_dlt_loads'"),
        ('destination = duckdb, table = " "', "cannot be named ' '"),
    ],
)
def test_a_wrong_option_is_one_error_at_its_line(project, options, message):
    error = project.error(ONE_ROW, f"Dlt {{ dataset = raw, {options} }}")
    assert "job.conf:4: sink Dlt" in error and message in error and "\n" not in error


@pytest.mark.parametrize(
    ("module", "advice"),
    [("dlt", 'pip install "seatunnel-dagster[dlt]"'), ("psycopg2", 'pip install "dlt[postgres]"')],
)
def test_a_missing_package_is_named(project, module, advice):
    with socket.create_server(("127.0.0.1", 0)) as held:
        url = f"postgresql://a:long-secret@127.0.0.1:{held.getsockname()[1]}/d"
        job = project.job(ONE_ROW, f'Dlt {{ destination = postgres, dataset = raw, credentials = "{url}" }}')
        code = f"import sys; sys.modules['{module}'] = None; from seatunnel_core.cli import main; main()"
        done = subprocess.run([sys.executable, "-c", code, "run", "-c", job], capture_output=True, text=True)
    assert done.returncode == 1 and advice in done.stderr and "Traceback" not in done.stderr


def test_two_columns_or_tables_never_become_one(project, duck):
    error = project.error(fixed_rows("userId = int, user_id = int", "1, 2"), duck.block())
    assert "both 'userId' and 'user_id'" in error and "FieldRename" in error
    project.sql("CREATE TABLE OrderItems (id INTEGER); CREATE TABLE order_items (id INTEGER)")
    assert "to the table 'order_items'. Rename one" in project.error(SHOP, duck.block(""))
    assert not duck.path.exists()


def test_names_follow_dlts_convention_and_verify_maps_them_back(project, place):
    long = "a" * 70
    columns = f'"Order Id" INTEGER PRIMARY KEY, "x\'%s--" TEXT, _dlt_id TEXT, {long}1 TEXT, {long}2 TEXT'
    project.sql(
        f"CREATE TABLE OrderItems ({columns}); INSERT INTO OrderItems VALUES (1, 'a', NULL, 'b', 'c')"
    )
    project.run(SHOP, place.block("table_mode = mirror"))
    assert place.columns("order_items")[:3] == ["order_id", "x_sxx", "_dlt_id"]
    assert place.rows("order_items") == [(1, "a", None, "b", "c")]
    place.sql("UPDATE raw.order_items SET x_sxx = 'spoiled'")
    assert list(verifying.found(project, repair=False)) == ["differing unknown"]


def test_a_new_column_is_added_unless_the_schema_must_exist(project, duck):
    duck.create("id INTEGER, own VARCHAR DEFAULT 'mine'")
    wider = fixed_rows("id = bigint, moreText = string", "2, b")
    strict = duck.block("table = t, schema_save_mode = ERROR_WHEN_SCHEMA_NOT_EXIST")
    assert "raw.t has no column 'more_text'" in project.error(wider, strict)
    project.run(wider, duck.block())
    assert duck.rows() == [(2, "mine", "b")]


@pytest.mark.exhaustive
def test_a_mirror_follows_whole_reads_and_cursors(project, place):
    check_table_mode_mirror(project, place.block("table = t, table_mode = mirror"), place.ids)


@pytest.mark.exhaustive
def test_a_large_load_goes_in_several_files(project, place, monkeypatch):
    monkeypatch.setattr("seatunnel_connectors.dlt.handover._FILE_BYTES", 1)
    monkeypatch.setattr("seatunnel_connectors.dlt.handover._ROW_GROUP_BYTES", 1)
    for start in (0, 10, 20):
        project.drop(f"{start}.csv", range(start, start + 10))
    project.run(
        "LocalFile { path = in, file_format_type = csv, schema.fields { id = bigint } }", place.block()
    )
    assert place.ids() == list(range(30))


def test_a_downstream_asset_loads_the_table(project, duck):
    job = project.job(
        fixed_rows('id = int, userName = string, tags = "array<int>"', "1, a, [2, 3]"), duck.block()
    )
    loaded = []

    @dg.asset(ins={"rows": dg.AssetIn(["warehouse", "raw", "t"])})
    def report(rows):
        loaded.append(rows.to_pylist())

    definitions = dg.Definitions.merge(build_definitions(job), dg.Definitions([report]))
    assert definitions.resolve_implicit_global_asset_job_def().execute_in_process().success
    assert loaded == [[{"id": 1, "userName": "a", "tags": [2, 3]}]]


def test_a_postgres_table_is_the_dataset_that_jdbc_reads(project):
    source = 'Jdbc { url = "jdbc:postgresql://127.0.0.1/shop", table_path = raw.t }'
    sink = (
        'Dlt { destination = postgres, dataset = Raw, credentials = "postgresql://a:p/w?d@127.0.0.1/shop" }'
    )
    plan = project.plan(source, sink)
    [table] = plan.sources[0].output_tables
    [read], [written] = (step.plugin.get_datasets(table) for step in (*plan.sources, *plan.sinks))
    assert (written.uri, written.key) == (read.uri, read.key)


def test_tables_that_are_not_yet_known_stand_for_the_whole_dataset(project, duck):
    plan = project.plan(SHOP, duck.block(""))
    [dataset] = plan.sinks[0].plugin.get_datasets(*plan.sources[0].output_tables)
    assert dataset.key == ("warehouse", "raw")


@pytest.mark.exhaustive
@pytest.mark.server
def test_writers_may_run_in_other_processes(project, pg, on_workers):
    source = (
        f'Jdbc {{ url = "{pg.url}", user = {pg.server.user}, password = "{pg.secret}", table_path = raw.t }}'
    )
    copy_on_workers(project, on_workers, pg.block(), source)


def test_dagster_is_told_no_secret(project):
    credentials = 'credentials { host = acme, database = dwh, private_key_passphrase = "hunter22" }'
    staging = 'staging { bucket_url = "s3://loads", credentials { aws_secret_access_key = "hunter22" } }'
    sink = f"Dlt {{ destination = snowflake, dataset = raw, table = t, {credentials}, {staging} }}"
    [spec] = build_definitions(project.job(ONE_ROW, sink)).resolve_all_asset_specs()
    assert spec.key.path == ["dwh", "raw", "t"] and "hunter22" not in repr(spec)
    assert project.plan(ONE_ROW, sink).secrets.mask("hunter22") == "******"


def test_dlts_own_configuration_is_used_with_no_telemetry_and_no_downloads(project, duck, monkeypatch):
    from dlt.common.runtime import anon_tracker
    from dlt.destinations.impl.duckdb.duck import DuckDbCopyJob

    seen, copy = [], DuckDbCopyJob.run

    def look(job):
        query = "SELECT current_setting('autoinstall_known_extensions')"
        seen.append((job._job_client.sql_client.execute_sql(query), anon_tracker._ANON_TRACKER_ENDPOINT))
        copy(job)

    monkeypatch.setattr(DuckDbCopyJob, "run", look)
    monkeypatch.setenv("DESTINATION__DWH__DESTINATION_TYPE", "duckdb")
    monkeypatch.setenv("DESTINATION__DWH__CREDENTIALS", str(duck.path))
    with socket.create_server(("127.0.0.1", 0)) as held:
        monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY_ENDPOINT", f"http://127.0.0.1:{held.getsockname()[1]}")
        monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "true")
        project.run(ONE_ROW, "Dlt { destination = dwh, dataset = raw, table = t }")
    assert duck.ids() == [1] and seen == [([(False,)], None)]
    assert os.environ["RUNTIME__DLTHUB_TELEMETRY"] == "false"


def test_a_variable_that_is_not_meant_for_dlt_starts_no_processes(project, duck, monkeypatch):
    monkeypatch.setenv("WORKERS", "3")
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)  # as Celery's are
    project.run("FakeSource { schema.fields { id = int } }", duck.block())
    assert len(duck.rows()) == 5


def test_a_chosen_type_is_one_of_a_jobs(project, duck):
    chosen = 'DefineSinkType { columns = [{ column = id, type = "%s" }] }'
    assert "name one of a job's" in project.error(ONE_ROW, duck.block(), chosen % "NVARCHAR(9)")
    project.run(ONE_ROW, duck.block(), chosen % "string")
    assert duck.ids() == ["1"]


@pytest.mark.exhaustive
def test_a_reader_that_holds_duckdbs_file_is_a_fault_that_passes(project, duck):
    job = project.job(ONE_ROW, duck.block(), env="job.retry.times = 1, job.retry.interval.seconds = 0")
    with duckdb.connect(duck.path):
        refused = project.cli("run", "-c", job)
    assert refused.returncode == 1 and refused.stderr.count("another process has the file") == 2
    assert project.cli("run", "-c", job).returncode == 0 and duck.ids() == [1]


def test_a_state_folder_that_dlt_would_not_quote_is_refused(project, duck, monkeypatch):
    monkeypatch.setenv("SEATUNNEL_STATE_DIR", str(project / "it's"))
    assert "whose path has a ' in it" in project.error(ONE_ROW, duck.block())


@pytest.mark.server
class TestPostgres:
    def test_an_unreachable_server_is_one_error(self, project, pg):
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))
            error = project.error(
                ONE_ROW, pg.block(credentials=pg.credentials_at(held.getsockname()[1])), env=ONCE
            )
        assert "cannot connect to postgres" in error and "refused" in error
        assert pg.secret not in error and "\n" not in error

    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda url, secret: url.replace(secret, f"{secret}x"), "password authentication failed"),
            (lambda url, secret: url.replace("://", ":"), "dlt cannot use the credentials"),
        ],
        ids=["wrong", "malformed"],
    )
    def test_bad_credentials_are_not_shown(self, project, pg, spoil, message):
        error = project.error(ONE_ROW, pg.block(credentials=spoil(pg.access["credentials"], pg.secret)))
        assert message in error and pg.secret not in error

    @pytest.mark.exhaustive
    def test_a_secret_from_dlts_configuration_reaches_no_file_and_no_output(
        self, project, pg, monkeypatch, capfd
    ):
        from dlt.destinations.impl.postgres.postgres import PostgresCsvCopyJob
        from dlt.pipeline import Pipeline

        files, deactivate = [], Pipeline.deactivate

        def keep_files(pipeline):
            files.extend(path.read_bytes() for path in paths_under(project / ".seatunnel") if path.is_file())
            deactivate(pipeline)

        def quote_the_secret(job):
            raise ValueError(f"no COPY with '{pg.secret}'")

        monkeypatch.setenv("DESTINATION__POSTGRES__CREDENTIALS", pg.access["credentials"])
        monkeypatch.setattr(Pipeline, "deactivate", keep_files)
        sink = "Dlt { destination = postgres, dataset = raw, table = t }"
        project.run(ONE_ROW, sink)
        assert any(b"_seatunnel_column_0" in file for file in files), "dlt's own files were not among them"
        assert not [file for file in files if pg.secret.encode() in file]
        monkeypatch.setattr(PostgresCsvCopyJob, "run", quote_the_secret)
        assert "no COPY with '******'" in project.error(ONE_ROW, sink, env=ONCE)
        assert pg.secret not in "".join(capfd.readouterr())

    def test_a_constraint_is_one_error_and_its_commit_waits(self, project, pg):
        pg.create("id bigint CHECK (id > 1)")
        block = {
            "host": pg.server.host,
            "port": pg.server.port,
            "database": pg.name,
            "username": pg.server.user,
        }
        sink = pg.block(credentials=block | {"password": pg.secret})
        assert "postgres has refused: new row for relation" in project.error(ONE_ROW, sink)
        pg.create("id bigint")
        project.run(fixed_rows("id = bigint", "2"), sink)
        assert pg.ids() == [1, 2] and pg.leftovers() == []


@pytest.mark.parametrize(
    "target",
    [
        "CREATE VIEW raw.t AS SELECT 1::bigint AS id",
        pytest.param(
            "CREATE TABLE raw.t (n bigint, id bigint GENERATED ALWAYS AS (n + 1) @)",
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_a_target_that_takes_no_rows_is_refused_before_the_decision(project, place, target):
    place.sql(f"CREATE SCHEMA raw; {target.replace('@', 'STORED' if place.kind == 'postgres' else '')}")
    message = project.error(ONE_ROW, place.block(), env=ONCE)
    assert "raw.t cannot be loaded" in message and "decided" not in message
    assert place.tables() == {"t"}


@pytest.mark.server
@pytest.mark.parametrize(
    ("column", "before", "options", "expected"),
    [
        ("xmin", "", "", "conflicts with a system column"),
        ("id", 'CREATE TABLE raw.t ("ID" bigint)', "", '"id" of relation "t" does not exist'),
        ("id", "CREATE TABLE raw.t (id bigint GENERATED ALWAYS AS IDENTITY)", "", "non-DEFAULT value"),
        (
            "id",
            "CREATE TABLE raw.t (id bigint); CREATE VIEW raw.v AS TABLE raw.t",
            "schema_save_mode = RECREATE_SCHEMA",
            "other objects depend on it",
        ),
    ],
)
def test_what_postgres_would_refuse_is_named_before_the_decision(
    project, pg, column, before, options, expected
):
    pg.sql(f"CREATE SCHEMA raw; {before}")
    tables = pg.tables()
    message = project.error(
        fixed_rows(f"{column} = bigint", "1"), pg.block(f"table = t, {options}"), env=ONCE
    )
    assert expected in message and "decided" not in message and pg.tables() == tables
    assert not pg.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'raw_staging'")


@pytest.mark.exhaustive
def test_a_table_is_found_in_any_case_where_names_have_none(project, duck):
    duck.sql('CREATE SCHEMA raw; CREATE TABLE raw."T" AS SELECT 7::BIGINT AS id')
    project.run(ONE_ROW, duck.block(), env=ONCE)
    assert duck.sql("FROM raw.t ORDER BY id") == [(1,), (7,)]
