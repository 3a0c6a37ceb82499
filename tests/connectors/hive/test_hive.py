"""The Hive source and sink, on a real metastore."""

import datetime as dt
import gzip
import json
import re
import socket
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from docs.generate import DOCS
from seatunnel_core import SeaTunnelError, run_job
from seatunnel_core.testing import ConformanceSuite
from seatunnel_core.testing.subject import SAMPLES
from tests.connectors.hive.tables import Database, template
from tests.servers.files.azurite import azurite  # noqa: F401
from tests.servers.files.gcs import gcs  # noqa: F401
from tests.support.project import FAILING_ASSERT, fixed_rows, numbered, parquet_sink

pytestmark = pytest.mark.server("hive_metastore")
exhaustive = pytest.mark.exhaustive
BY_K = f"save_mode_create_template = {template('PARTITIONED BY (k string) STORED AS ORC')}"


@pytest.fixture
def db(hive_metastore):
    return Database(hive_metastore)


def keyed(*pairs):
    return fixed_rows("id = int, K = string", *(f"{n}, {json.dumps(key)}" for n, key in pairs))


def pairs_in(db):
    return sorted((int(row["id"]), row["k"]) for row in db.rows())


@exhaustive
class TestConformance(ConformanceSuite):
    @pytest.fixture(params=["parquet", "orc", "text"])
    def subject(self, request, hive_metastore):
        text = r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\001' ESCAPED BY '\\' TBLPROPERTIES ('serialization.escape.crlf' = 'true')"
        return Database(
            hive_metastore, {"parquet": None, "orc": "STORED AS ORC", "text": text}[request.param]
        )

    def test_every_type_is_written_and_read_back(self, subject, bench, request, monkeypatch):
        if request.node.callspec.params["subject"] == "orc":
            # Java cannot read the fraction before 1970, whose refusal has a test of its own.
            early, *others = SAMPLES["timestamp"]
            halves = [early.replace(microsecond=0), early.replace(year=1970)]
            monkeypatch.setitem(SAMPLES, "timestamp", halves + others)
        super().test_every_type_is_written_and_read_back(subject, bench)


def test_the_pages_examples_run(project, db):
    def example(number):
        text = re.findall(r"(?s)```hocon\n(.*?)```", (DOCS / "connectors/hive.md").read_text())[number]
        return project.write(
            f"{number}.conf",
            text.replace("thrift://metastore:9083", db.uri).replace("shop.orders", f"{db.name}.t"),
        )

    project.write("drops/a.csv", "id,day\n1,2027-01-01\n2,2027-01-02\n")
    run_job(example(0))
    assert [(row["id"], row["day"]) for row in db.rows()] == [(1, "2027-01-01"), (2, "2027-01-02")]
    run_job(example(1))
    assert project.parquet() == [(2, "2027-01-02")]


def test_partitions_get_hives_names_and_an_overwrite_replaces_only_the_written(project, db, rows):
    project.run(keyed((1, "a/b:c"), (2, None), (3, "é <x>%41")), db.block(BY_K))
    names = ["k=__HIVE_DEFAULT_PARTITION__", "k=a%2Fb%3Ac", "k=é <x>%2541"]
    assert sorted(db.server.call("get_partition_names", db.name, "t", -1)) == names
    assert sorted(folder.name for folder in (db.folder / "t").iterdir()) == names
    assert "MAX_ROW" in project.error(keyed((4, "new")), f"{db.block('overwrite = true')}, {FAILING_ASSERT}")
    project.run(keyed((5, "a/b:c")), db.block("overwrite = true"))
    assert sorted(tuple(row.values()) for row in rows(db.block())) == [
        (2, None),
        (3, "é <x>%41"),
        (5, "a/b:c"),
    ]
    run_job(project.job(keyed((6, "z")), db.block()), full_refresh=True)
    assert pairs_in(db) == [(6, "z")]
    assert re.search(
        "column 'k'.*row 2: Hive has no partition", project.error(keyed((7, "a"), (8, "")), db.block())
    )


def test_each_partition_has_its_own_place_format_and_columns(project, db, rows):
    from hive_metastore.ttypes import FieldSchema

    folder = db.create({"id": "int"}, keys={"k": "string"}, serde={"field.delim": ","})
    (db.add_partition(["a"], folder / "k=a") / "0.gz").write_bytes(gzip.compress(b"1,dropped\n"))
    (folder / "k=a/_SUCCESS").write_text("9\n")
    project.write("unregistered", "9\n").rename(folder / "stray")
    orc.write_table(pa.table({"_col0": [2]}), db.add_partition(["b"], project / "b", "orc") / "0")
    (record := db.record()).sd.cols.append(FieldSchema("s", "struct<x:int>"))
    db.server.call("alter_table", db.name, "t", record)
    counted = {
        "numRows": "1",
        "COLUMN_STATS_ACCURATE": '{"BASIC_STATS":"true"}',
        "DO_NOT_UPDATE_STATS": "true",
    }
    pq.write_table(
        pa.table({"S": [{"X": 7}], "ID": [3]}),
        db.add_partition(["c"], project / "c", "parquet", counted) / "0",
    )
    assert [tuple(row.values()) for row in rows(db.block())] == [
        (1, None, "a"),
        (2, None, "b"),
        (3, {"x": 7}, "c"),
    ]
    assert rows(db.block('read_columns = [S], read_partitions = ["k=b"]')) == [{"s": None, "k": "b"}]

    assert "CASCADE" in project.error(keyed((4, "a")), db.block())
    assert db.partitions()[2].parameters["numRows"] == "1"
    project.run(keyed((4, "c")), db.block())
    assert (
        len(list((project / "c").glob("*.parquet"))) == 1 and "numRows" not in db.partitions()[2].parameters
    )


@exhaustive
@pytest.mark.parametrize("mode", ["APPEND_DATA", "DROP_DATA"])
def test_a_kill_anywhere_in_the_commit_leaves_each_partition_registered_once(project, db, mode, tmp_path):
    from seatunnel_core.testing.bench import Bench

    def load(number):
        return project.job(keyed((number, f"k{number}")), db.block(f"{BY_K}, data_save_mode = {mode}"))

    run_job(load(0))
    count = (bench := Bench(tmp_path)).count_commit_lines(load(1))
    for number in range(2, 9):
        job = load(number)
        assert bench.try_to_kill(job, f"line:{count * (number - 1) // 8}")
        bench.recover(job)
        assert pairs_in(db) == [(n, f"k{n}") for n in range(number + 1)]


@exhaustive
def test_a_table_is_verified(project, db):
    creating = f"save_mode_create_template = {template('PARTITIONED BY (id int) STORED AS PARQUET')}"
    project.run(keyed((1, "a"), (2, "b")), db.block(f"{creating}, overwrite = true"))
    assert (done := project.cli("verify", "-c", "job.conf")).returncode == 0, done.stdout + done.stderr
    next(db.folder.glob("t/id=2/*")).unlink()
    assert project.cli("verify", "-c", "job.conf").returncode == 1


def test_files_whose_partition_was_never_registered_get_it_from_the_next_run(project, db, monkeypatch):
    from seatunnel_connectors.hive.metastore import Metastore

    with monkeypatch.context() as patch:
        patch.setattr(Metastore, "add_partitions", lambda *_: 1 / 0)
        project.error(keyed((1, "a")), db.block(BY_K), env="job.retry.times = 0")
    assert len(list(db.folder.glob("t/k=a/*"))) == 1 and db.rows() == []
    assert project.cli("state", "recover", "-c", "job.conf").returncode == 0
    assert pairs_in(db) == [(1, "a")]


@pytest.mark.parametrize(
    ("made", "is_readable", "words"),
    [
        (
            {"kind": "orc", "properties": {"transactional": "true"}, "numBuckets": 2, "bucketCols": ["n"]},
            False,
            "is transactional (ACID)",
        ),
        ({"numBuckets": 2, "bucketCols": ["n"]}, True, "is bucketed"),
        ({"kind": "csv"}, False, "OpenCSVSerde"),
        ({"properties": {"table_type": "ICEBERG"}}, False, "is an Iceberg table"),
        ({"properties": {"skip.header.line.count": "1"}}, True, "skips the first lines"),
        ({"properties": {"skip.footer.line.count": "1"}}, False, "skip.footer.line.count"),
    ],
)
def test_tables_that_would_go_wrong_are_refused_by_name(project, db, made, is_readable, words):
    db.create({"n": "bigint"}, **{**made, "properties": {}})
    (record := db.record()).parameters |= made.get("properties", {})
    if "transactional" in record.parameters:
        record.sd.outputFormat = "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat"
    db.server.call("alter_table", db.name, "t", record)
    assert f"{db.name}.t " in (error := project.error("Numbers {}", db.block())) and words in error
    if is_readable:
        project.run(db.block(), "Console {}")
    else:
        assert words in project.error(db.block(), "Console {}")


def test_bad_values_and_columns_are_named(project, db):
    folder = db.create({"id": "tinyint", "k": "varchar(2)"}, serde={"field.delim": ","})
    for row, words in [
        ((300, "a"), "column 'id'"),
        ((1, "abc"), "cut the value"),
        ((1, "a,"), "holds a delimiter"),
    ]:
        assert words in (error := project.error(keyed((0, "ok"), row), db.block())) and "row 2" in error
    assert "no column of its own for 'n'" in project.error("Numbers {}", db.block())
    (folder / "0").write_text("1,a\nx,b\n")
    assert re.search("column 'id', .*/0 line 2", project.error(db.block(), "Console {}"))
    assert "there is no Hive table" in project.error(db.block(table="absent"), "Console {}")


@exhaustive
def test_compressed_text_is_read_and_written(project, db):
    folder = db.create({"n": "bigint"})
    project.run("Numbers { rows = 2 }", db.block("compress_codec = gzip"))
    assert [gzip.decompress(file.read_bytes()) for file in folder.glob("*.txt.gz")] == [b"0\n1\n"]
    lines = [f"{n}\n".encode() for n in range(2, 400_000)]
    packed = zlib.compress(b"".join(lines[:-1])) + zlib.compress(lines[-1])
    (folder / "0.deflate").write_bytes(packed)
    project.run(db.block(), parquet_sink())
    assert project.parquet() == numbered(400_000)
    (folder / "0.deflate").write_bytes(packed[:-2])
    assert "not a whole zlib file" in project.error(db.block(), parquet_sink())


@exhaustive
def test_a_table_that_is_altered_after_the_decision_gets_no_wrong_rows(project, db):
    db.create({"n": "bigint", "s": "string"})
    job = project.job("Numbers { rows = 2 }", db.block())
    assert project.cli("run", "-c", job, fault=("after:decide", "kill")).returncode
    (record := db.record()).sd.serdeInfo.parameters["field.delim"] = ","
    db.server.call("alter_table", db.name, "t", record)
    assert "dropped or altered" in project.cli("state", "recover", "-c", job).stderr and db.rows() == []


@exhaustive
def test_workers_in_other_processes_write_and_read(project, db, on_workers):
    project.run(keyed((1, "a"), (2, "b")), db.block(BY_K), env=f"{on_workers}, parallelism = 2")
    project.run(db.block(), parquet_sink(), env=f"{on_workers}, parallelism = 2", name="back")
    assert project.parquet() == pairs_in(db) == [(1, "a"), (1, "a"), (2, "b"), (2, "b")]  # from each subtask


def test_a_second_metastore_takes_over_and_none_is_one_error(project, db):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        dead = f"thrift://127.0.0.1:{held.getsockname()[1]}"
        project.run(keyed((1, "a")), db.block().replace(db.uri, f"{dead}, {db.uri}"))
        project.job(
            keyed((1, "a")),
            db.block().replace(db.uri, dead),
            env="job.retry.times = 1, job.retry.interval.seconds = 0",
        )
        done = project.cli("run", "-c", "job.conf")
    assert pairs_in(db) == [(1, "a")]
    assert done.returncode == 1 and "Check metastore_uri" in done.stderr and "Traceback" not in done.stderr


def test_a_pattern_copies_a_database(project, db):
    for name in ("a1", "a2", "b"):
        project.run(keyed((1, name)), db.block(table=name))
    copy = Database(db.server)
    project.run(db.block("use_regex = true", r"a\\.*"), copy.block(table="${table_name}"))
    assert [copy.rows(name) for name in ("a1", "a2", "b")] == [
        [{"id": 1, "k": "a1"}],
        [{"id": 1, "k": "a2"}],
        [],
    ]


@exhaustive
@pytest.mark.parametrize("store", ["minio", "oss", "azurite", "gcs", "hdfs"])
def test_a_table_is_on_the_filesystem_that_its_location_names(project, db, request, store):
    server = request.getfixturevalue("minio" if store == "oss" else store)
    root, settings = {
        "minio": lambda: ("s3a://lake", {"fs.s3a.endpoint": server.url, "fs.s3a.access.key": server.user, "fs.s3a.secret.key": server.password, "fs.s3a.endpoint.region": "us-east-1"}),
        "oss": lambda: ("oss://lake", {"fs.oss.endpoint": server.url, "fs.oss.accessKeyId": server.user, "fs.oss.accessKeySecret": server.password}),
        "azurite": lambda: (server.root, {"endpoint": server.url, "fs.azure.account.key.tester.dfs.core.windows.net": server.password}),
        "gcs": lambda: (server.root, {"fs.gs.storage.root.url": server.front_url, "fs.gs.auth.service.account.json.keyfile": str(server.key_file)}),
        "hdfs": lambda: (server.options()["fs.defaultFS"], {}),
    }[store]()  # fmt: skip
    folder, conf = server.new_folder(), f"hive.hadoop.conf = {json.dumps(settings)}"
    conf += f", remote_user = {server.options()['remote_user']}" if "remote_user" in server.options() else ""
    creating = template(f"PARTITIONED BY (k string) STORED AS PARQUET LOCATION '{root}{folder}'")
    for number in (0, 1):
        project.run(
            keyed((number, "a")),
            db.block(f"{conf}, overwrite = true, save_mode_create_template = {creating}"),
        )
    project.run(db.block(conf), parquet_sink(), name="back")
    [name] = (name for name in server.read(folder) if not name.startswith("."))
    assert name.startswith("k=a/") and project.parquet() == [(1, "a")]
    assert store == "hdfs" or server.password.encode() not in (project / ".seatunnel/state.db").read_bytes()


@exhaustive
def test_a_large_text_file_is_shared_among_readers(project, db, monkeypatch):
    monkeypatch.setattr("seatunnel_connectors.hive.reading.PIECE_BYTES", 1000)
    folder = db.create({"n": "int"}, properties={"skip.header.line.count": "1"})
    (folder / "0").write_text("n\n" + "".join(f"{n}\n" for n in range(3000)))
    source = project.plan(db.block(), "Console {}", env="parallelism = 2").sources[0].plugin
    assert len(source.divide(*source.list_splits())) == 8
    project.run(db.block(), parquet_sink(), env="parallelism = 2")
    assert project.parquet() == numbered(3000)


def from_file(project, **columns):
    pq.write_table(pa.table(columns), project / "in.parquet")
    return "LocalFile { path = in.parquet, file_format_type = parquet }"


@exhaustive
@pytest.mark.parametrize(
    ("kind", "spelled", "good", "bad", "words"),
    [
        ("parquet", "date", dt.date(1582, 10, 15), dt.date(1582, 10, 14), "another day"),
        ("orc", "array<date>", [dt.date(1582, 10, 15)] * 3, [dt.date.min], "another day"),
        ("parquet", "timestamp", dt.datetime(1960, 1, 1, 0, 0, 0, 5), dt.datetime.min, "another day"),
        ("orc", "timestamp", dt.datetime(1960, 1, 1), dt.datetime(1960, 1, 1, 0, 0, 0, 5), "before 1970"),
        ("orc", "struct<a:string,b:array<char(2)>>", {"a": "long", "b": ["ab", "c"]}, {"b": ["abc"]}, "cut"),
    ],
)
def test_a_value_that_hive_would_change_or_choke_on_fails_its_row(
    project, db, kind, spelled, good, bad, words
):
    db.create({"v": spelled}, kind)
    assert re.search(
        f"column 'v', .* row 2: .*{words}", project.error(from_file(project, v=[good, bad]), db.block())
    )
    project.run(from_file(project, v=[good]), db.block())
    assert db.rows() == [{"v": good}]


@exhaustive
def test_nanoseconds_and_another_encoding_are_named(project, db):
    moments = pa.table({"at": pa.array([1000, 1001], pa.timestamp("ns"))})
    pq.write_table(
        moments, db.create({"at": "timestamp"}, "parquet") / "0", use_deprecated_int96_timestamps=True
    )
    assert re.search("column 'at', .*/0 row 2: .* nanoseconds", project.error(db.block(), "Console {}"))
    (db.create({"s": "string"}, table="u") / "0").write_bytes(b"\xe9\n")
    assert "serialization.encoding" in project.error(db.block(table="u"), "Console {}")


@exhaustive
def test_an_overwrite_replaces_a_partition_however_its_value_is_spelled(project, db):
    folder = db.create({"id": "int"}, keys={"k": "int"})
    for value in ("01", "001", "02", "junk"):
        (db.add_partition([value], folder / f"k={value}") / "0").write_text("0\n")
    project.run(keyed((1, "1"), (3, "3")), db.block("overwrite = true"))
    project.run(keyed((2, "2")), db.block())
    assert pairs_in(db) == [(0, "02"), (0, "junk"), (1, "01"), (2, "02"), (3, "3")]
    assert len(db.partitions()) == 5


@exhaustive
@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("LOCATION 'near/by'", "is relative"),
        ("PARTITIONED BY (k string, k string)", "'k' twice"),
        ("PARTITIONED BY (id int, k string, a string, b string, c string)", "every column"),
        ("PARTITIONED BY (k binary)", "has no text"),
        ("PARTITIONED BY (k string, a string, b string, c string)", "too long for a partition"),
    ],
)
def test_what_the_metastore_would_refuse_fails_before_the_commit(project, db, clauses, words):
    source = from_file(project, id=[1], **{name: ["x" * 200] for name in "kabc"})
    assert words in project.error(source, db.block(f"save_mode_create_template = {template(clauses)}"))
    project.run(source, db.block())
    assert db.ids() == [1]


@exhaustive
def test_a_long_comment_does_not_stop_the_table(project, db):
    creating = template("PARTITIONED BY (k string) STORED AS ORC").replace(
        "(${", f"(id int COMMENT '{'c' * 5000}', ${{"
    )
    project.run(keyed((1, "a")), db.block(f"save_mode_create_template = {creating}"))
    assert db.record().sd.cols[0].comment == "c" * 256


@exhaustive
def test_read_partitions_that_can_match_nothing_are_no_empty_table(project, db, rows, caplog):
    project.run(keyed((1, "A"), (2, "a")), db.block(BY_K))
    assert rows(db.block('read_partitions = ["K=A"]')) == [{"id": 1, "k": "A"}]
    for wrong in ("kk=a", "a"):
        assert "can be no partition" in project.error(
            db.block(f'read_partitions = ["{wrong}"]'), "Console {}"
        )
    assert rows(db.block('read_partitions = ["k=z"]')) == [] and "gives no rows" in caplog.text


def test_a_port_that_would_wrap_around_is_refused(project):
    with pytest.raises(SeaTunnelError, match="thrift://host:port"):
        project.plan("Numbers {}", 'Hive { metastore_uri = "thrift://127.0.0.1:99999", table_name = a.b }')
