import dagster as dg
import pytest

from seatunnel_dagster import build_definitions
from tests.connectors.kafka.jobs import numbered, numbers_in, sink, source
from tests.dagster_layer.driving import Driver
from tests.support.project import parquet_sink

pytestmark = pytest.mark.server


def test_the_sensor_runs_micro_batches_until_there_is_no_lag(kafka, project):
    origin, target = kafka.topic(2), kafka.topic()
    kafka.send(origin, numbered(-5, 0))
    env = "job.mode = STREAMING, dagster { max_rows = 100 }"
    job = project.job(
        source(kafka.servers, origin, "start_mode = latest"), sink(kafka.servers, target), env=env
    )
    definitions = build_definitions(job)

    def runs_until_idle():
        with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
            for runs in range(10):
                context = dg.build_sensor_context(instance=instance, definitions=definitions)
                if not definitions.resolve_sensor_def("job_sensor").evaluate_tick(context).run_requests:
                    return runs
                definitions.resolve_job_def("job").execute_in_process(instance=instance)
        return None

    assert runs_until_idle() == 1
    kafka.send(origin, numbered(150), 0)
    kafka.send(origin, numbered(150, 250), 1)
    assert runs_until_idle() == 3
    assert numbers_in(kafka.read(target)) == list(range(250))


def test_the_commit_op_of_a_fan_out_moves_the_group(kafka, topic, project):
    kafka.send(topic, numbered(3))
    reading = source(kafka.servers, topic, f"consumer.group = {topic}")
    project.job(reading, parquet_sink(), env="dagster.fan_out = true")
    assert build_definitions(project.folder).resolve_job_def("job").execute_in_process().success
    assert kafka.group_offsets(topic) == {(topic, 0): 3}


def test_a_bad_message_shows_on_the_asset_with_the_lag_behind_it(kafka, topic, project):
    kafka.send(topic, [b'{"n":"seven"}'])
    env = "job.mode = STREAMING, job.retry.interval.seconds = 0"
    project.job(source(kafka.servers, topic), parquet_sink(), env=env)
    with dg.DagsterInstance.ephemeral() as instance:
        driver = Driver(project, instance)
        assert not driver.run(tags={"dagster/sensor_name": "job_sensor"}).success
        kafka.send(topic, numbered(4))
        assert "min_interval_seconds" in driver.tick()
        shown = driver.check().description
    for words in ("Failing since", "partition 0 offset 0", "The lag is 5 messages"):
        assert words in shown
