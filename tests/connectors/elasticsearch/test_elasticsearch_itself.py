"""What OpenSearch lacks, or does in another way."""

import datetime as dt

import pytest

from tests.connectors.elasticsearch.indexes import KEYED, Index, check_reading_and_overwriting, named
from tests.servers.stores.elasticsearch import Elasticsearch
from tests.support.project import fixed_rows
from tests.support.stores import Increments, check_restored_and_lost_state

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("elasticsearch")]


class TestElasticsearchItself:
    @pytest.fixture(scope="class")
    @staticmethod
    def server():
        with Elasticsearch().running() as server:
            yield server

    @pytest.fixture
    def index(self, server):
        return Index(server)

    def test_vectors_are_read_and_copied(self, index, project, rows):
        vector = {"type": "dense_vector", "dims": 3}
        index.create(
            {"v": vector, "o": {"properties": {"v": vector}}}, {"v": [0.5, 1, 6], "o": {"v": [1, 2, 3]}}
        )
        expected = [{"v": "[0.5,1.0,6.0]", "o": '{"v":[1.0,2.0,3.0]}'}]
        assert rows(index.block()) == rows(index.block("source = [v, o]")) == expected
        assert rows(index.block('schema.fields { v = "array<float>" }')) == [{"v": [0.5, 1, 6]}]
        project.run(index.block(), index.block("data_save_mode = DROP_DATA", index=f"copy_{index.name}"))
        assert rows(index.block(index=f"copy_{index.name}")) == expected

    def test_runtime_fields_are_read_from_the_document(self, index, rows):
        index.create({}, {"n": 1, "at": "2024-01-02", "user": {"name": "a"}}, mappings={"dynamic": "runtime"})
        assert rows(index.block()) == [{"n": 1, "at": dt.datetime(2024, 1, 2), "user": '{"name":"a"}'}]

    def test_a_row_that_goes_to_the_failure_store_is_a_bad_row(self, index, project):
        index.make_stream(
            mappings={"properties": {"id": {"type": "long"}}},
            data_stream_options={"failure_store": {"enabled": True}},
        )
        source = fixed_rows('"@timestamp" = date, id = string', *(f'"2024-01-01", "{n}"' for n in "1x3"))
        assert "Remove primary_keys" in project.error(source, index.block(KEYED))
        result = project.run(source, index.block(), env="bad_rows { path = rejected }")
        assert (sum(result.written.values()), sorted(index.ids())) == (2, ["1", "3"])
        assert "row 2: the data stream refuses it" in project.error(source, index.block())

    def test_a_time_series_takes_each_row_once_and_drops_none_unnoticed(self, index, server, project):
        times = {"start_time": "2020-01-01T00:00:00Z", "end_time": "2030-01-01T00:00:00Z"}
        index.make_stream(
            settings={"mode": "time_series", "routing_path": ["host"], "time_series": times},
            mappings={"properties": {"host": {"type": "keyword", "time_series_dimension": True}}},
        )

        def measured(*rows):
            return fixed_rows(
                '"@timestamp" = date, host = string, id = int', *(f'"2024-01-01", {r}' for r in rows)
            )

        for _ in range(2):
            project.run(measured("a, 1", "b, 2"), index.block())
        assert "row 2: the time series has another row" in project.error(
            measured("c, 3", "c, 4"), index.block()
        )
        server.rest("POST", f"/{index.name}/_refresh")
        assert sorted(index.ids()) == [1, 2, 3]

    def test_a_job_that_reads_and_overwrites_an_index_keeps_a_rivals_rows(self, index, server, project):
        check_reading_and_overwriting(index, server, project)

    def test_a_restored_or_lost_state_is_refused(self, index, project):
        check_restored_and_lost_state(project, index.block(), index.ids)

    def test_a_user_with_few_rights_can_add_rows_and_is_told_what_an_overwrite_needs(self, index, project):
        job = Increments(project, index.block(KEYED, username="loader"))
        job.run()
        job.run()
        sink = index.block("data_save_mode = DROP_DATA", username="loader")
        assert "cluster privilege `monitor`" in project.error(named("1, a"), sink, name="other")
