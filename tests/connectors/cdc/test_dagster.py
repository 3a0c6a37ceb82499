"""What Dagster shows of a capture."""

import dagster as dg
import pytest

from seatunnel_core.plan.building.planner import plan_job
from seatunnel_dagster import build_definitions
from seatunnel_dagster.assets import discovery
from seatunnel_dagster.execution.history import check_history
from tests.connectors.cdc.mirror import ALL, STREAM, TABLE
from tests.connectors.cdc.test_operation import confirmed, left_behind
from tests.dagster_layer.reading import checks, counts, execute, metadata, values

pytestmark = pytest.mark.server


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        yield instance


def is_due(mirror, instance):
    definitions = build_definitions(mirror.project.folder)
    context = dg.build_sensor_context(instance=instance, definitions=definitions)
    return bool(definitions.resolve_sensor_def(f"{mirror.name}_sensor").evaluate_tick(context).run_requests)


def test_the_sensor_sees_changes_and_the_asset_their_drift(pg, instance):
    def run(**options):
        result = execute(pg.project, pg.name, instance=instance, **options)
        assert result.success
        return result

    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    pg.job(env=STREAM)
    assert is_due(pg, instance) and left_behind(pg) == []
    ((key, first),) = metadata(run()).items()
    assert first["rows_written"].value == 1 and not is_due(pg, instance)
    pg.sql("ALTER TABLE t ADD n int; INSERT INTO t VALUES (2, 'b', 3)")
    before = confirmed(pg)
    assert is_due(pg, instance) and confirmed(pg) == before
    second = run()
    shown = metadata(second)[key]["dagster/column_schema"].value
    assert [column.name for column in shown.columns] == ["id", "v", "n"]
    assert not checks(second)[key, "no_schema_drift"]
    pg.target.sql("DELETE FROM t")
    third = run(run_config={"resources": {"micro_batch": {"config": {"full_refresh": True}}}})
    assert counts(third) == {key: 2} and checks(third)[key, "no_schema_drift"]
    pg.assert_equal()


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_pattern_is_one_asset_and_discovery_creates_nothing(new_mirror, kind, instance):
    mirror = new_mirror(kind)
    mirror.sql(f"{TABLE}; CREATE TABLE u (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1, 'a')")
    job = mirror.job(tables=ALL, env=STREAM)
    (found,) = discovery.loads(discovery.dumps({"job": discovery.discover(plan_job(job))}))["job"].values()
    assert [(table.id.name, table.names) for table in found] == [("t", ["id", "v"]), ("u", ["id"])]
    assert not mirror.is_postgres or left_behind(mirror) == []
    assert [*counts(execute(mirror.project, mirror.name, instance=instance)).values()] == [1]
    mirror.sql("CREATE TABLE later (id INTEGER PRIMARY KEY); INSERT INTO later VALUES (1), (2)")
    assert is_due(mirror, instance)
    assert [*counts(execute(mirror.project, mirror.name, instance=instance)).values()] == [2]
    mirror.assert_equal("t", "later")


def test_changes_are_counted_by_kind_and_a_dropped_target_shows_with_the_lag(pg, instance):
    def run():
        return execute(
            pg.project, pg.name, instance=instance, tags={"dagster/sensor_name": f"{pg.name}_sensor"}
        )

    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    pg.job(env=STREAM)
    run()
    pg.sql(
        "INSERT INTO t VALUES (3, 'c'), (4, 'd'); UPDATE t SET v = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2"
    )
    assert not is_due(pg, instance)  # too soon after that run
    ((key, entries),) = metadata(run()).items()
    assert [values(entries)[f"rows_{kind}"] for kind in ("inserted", "updated", "deleted")] == [2, 1, 1]
    pg.target.sql("DROP TABLE t")
    pg.sql("INSERT INTO t VALUES (5, 'e')")
    assert not run().success
    shown = check_history(instance, dg.AssetKey.from_user_string(key), "sync_is_healthy").result
    assert "--full-refresh" in shown.description and shown.metadata["lag"].value > 0
