"""Logins, faults of the job or the connection, and the jobs of old releases."""

from functools import partial

import pytest

from seatunnel_core import run_job
from tests.connectors.elasticsearch.indexes import RETRIED, named
from tests.support.certificates import write_certificates
from tests.support.proxy import proxy_to
from tests.support.stores import copy_on_workers

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("elasticsearch")]


def test_subtasks_may_run_in_other_processes(index, project, on_workers):
    index.create({}, {"id": -1}, settings={"number_of_shards": 3})
    sink = index.block("data_save_mode = DROP_DATA")
    copy_on_workers(project, on_workers, sink, index.block("scroll_size = 20"))


def test_an_api_key_logs_in_with_its_id_or_encoded(index, server, project, rows, monkeypatch):
    """Neither test server can issue a key, so a proxy checks it."""
    index.create({}, {"id": 1})
    encoded = "am9iOm9wZW4tc2VzYW1l"  # job:open-sesame
    monkeypatch.setattr("tests.servers.web.LOGIN", f"ApiKey {encoded}")
    with server.behind() as url:
        source = partial(index.block, hosts=[url], username=None, password=None)
        by_id = "auth_type = api_key, auth.api_key_id = job"
        assert rows(source(f"{by_id}, auth.api_key = open-sesame")) == [{"id": 1}]
        assert rows(source(f"auth.api_key_encoded = {encoded}")) == [{"id": 1}]
        refusal = project.error(source(f"{by_id}, auth.api_key = mistaken"), "Console {}")
        assert "401" in refusal and "mistaken" not in refusal
        assert "give both" in project.error(source(by_id), "Console {}")


def test_a_silent_connection_is_tried_again(index, server, project):
    with proxy_to(server) as proxy:
        proxy.silence_after = 1
        hosts = [f"{server.host}:{proxy.port}"]
        project.run(named("1, a"), index.block("socket_timeout_ms = 1000", hosts=hosts))
    assert (index.ids(), proxy.silence_after) == ([1], None)


def test_faults_of_the_job_say_what_to_change(index, server, project, rows):
    assert "no such index" in project.error(index.block(), "Console {}")
    index.create({}, {"id": 1})
    authority, certificate = write_certificates(project.folder)
    with server.behind(certificate=certificate) as url:
        assert "tls_ca_path" in project.error(index.block(hosts=[url]), "Console {}")
        trusting = {"hosts": [url], "tls_ca_path": str(authority)}
        assert "Check the credentials" in project.error(
            index.block(**trusting, password="wrong"), "Console {}"
        )
        assert rows(index.block(**trusting)) == [{"id": 1}]
    with server.behind(lambda request: None) as url:
        assert "cannot reach" in project.error(named("1, a"), index.block(hosts=[url]), env=RETRIED)
        assert rows(index.block(hosts=[url, server.url])) == [{"id": 1}]


def test_a_2_1_job_reads_the_fields_that_it_names(index, project, received):
    index.create({}, {"a": 1, "b": 2, "c": 3})
    source = index.block('es.read.field.include = "a, b", result_table_name = t').replace(
        "search", "Search", 1
    )
    project.run(source, "Calling {}", 'sql { sql = "select * from t" }', env="spark.app.name = old")
    assert received[0].data.to_pylist() == [{"a": 1, "b": 2}]


def test_a_1x_job_keeps_its_ids_and_its_dated_index(index, server, project):
    options = f'hosts = ["{server.host}:{server.port}"], index = "{index.name}-${{now}}", index_time_format = yyyy, es.mapping.id = raw_message'
    run_job(
        project.write(
            "old.conf",
            f"spark {{}}\ninput {{ fake {{}} }}\nfilter {{}}\noutput {{ elasticsearch {{ {options} }} }}",
        )
    )
    assert [key[:5] for key in server.documents(f"{index.name}-2*")] == ["Hello"] * 3
