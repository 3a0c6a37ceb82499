import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.project import fixed_rows, sqlite_sink

pytestmark = pytest.mark.server("mongodb")

PARQUET = "LocalFile { path = in.parquet, file_format_type = parquet }"
SHOP = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t }'
KEYED = "primary-key = [id], upsert-enable = true"


def load(project, **columns):
    pq.write_table(pa.table(columns), project / "in.parquet")
    return PARQUET


def test_values_get_their_bson_types_and_verify_reads_them_back(mongo, project):
    from bson import Decimal128, Int64

    when = dt.datetime(1969, 12, 31, 23, 59, 59, 1000)
    given = {
        "small": (pa.array([1], pa.int32()), 1),
        "big": ([1], Int64(1)),
        "unsigned": (pa.array([2**64 - 1], pa.uint64()), Decimal128(str(2**64 - 1))),
        "float": (pa.array([0.1], pa.float32()), 0.1),
        "decimal": (pa.array([Decimal("1.50")], pa.decimal128(38, 2)), Decimal128("1.50")),
        "day": ([when.date()], dt.datetime(1969, 12, 31)),
        "time": ([dt.time(1, 2)], "01:02:00"),
        "local": ([when], when),
        "instant": (pa.array([when], pa.timestamp("us", "Asia/Tokyo")), when),
        "a.$b": ([[{"at": when}, None]], [{"at": when}, None]),
    }
    project.run(load(project, **{name: array for name, (array, _) in given.items()}), mongo.sink())
    assert repr(mongo.documents(hide=["_id"])) == repr([{name: held for name, (_, held) in given.items()}])
    assert "equal, 1 row" in project.cli("verify", "-c", "job.conf").stdout


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([None, dt.datetime(2026, 1, 1, 0, 0, 0, 1)], "cut_to_milliseconds"),
        ([None, Decimal("1" * 35)], "34 digits"),
        (["", "x" * (16 << 20)], "16 MB"),
        (pa.array([[], [("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())), "one key twice"),
    ],
    ids=["time", "decimal", "size", "map"],
)
def test_a_value_that_would_change_is_refused_with_its_row(mongo, project, values, words):
    error = project.error(load(project, v=values), mongo.sink())
    assert words in error and "row 2" in error
    assert mongo.db.list_collection_names() == []


def test_times_can_be_cut_and_nulls_left_out(mongo, project):
    source = load(project, at=[dt.datetime(1960, 1, 1, 0, 0, 0, 1999), None])
    project.run(source, mongo.sink("cut_to_milliseconds = true, write_nulls = false"))
    assert mongo.documents(hide=["_id"]) == [{"at": dt.datetime(1960, 1, 1, 0, 0, 0, 1000)}, {}]


def test_an_upsert_keeps_other_fields_and_a_key_alone_adds_every_insert(mongo, project):
    mongo.db.copy.insert_one({"_id": "mine", "id": 1, "v": "old", "note": "kept"})
    changes = [("UPDATE_BEFORE", "1, old"), ("UPDATE_AFTER", "1, new"), "2, a", "3, b", ("DELETE", "3, b")]
    project.run(fixed_rows("id = int, v = string", *changes), mongo.sink(KEYED))
    assert mongo.documents(by="id")[0] == {"_id": "mine", "id": 1, "v": "new", "note": "kept"}
    project.run(load(project, id=[2, 2]), mongo.sink("primary-key = [id]"), name="other")
    assert [one["id"] for one in mongo.documents(by="id")] == [1, 2, 2, 2]


def test_an_overwrite_keeps_the_indexes_and_the_validator(mongo, project):
    mongo.db.create_collection("copy", validator={"id": {"$gt": 0}}).create_index(
        "id", unique=True, name="mine"
    )
    mongo.db.copy.insert_one({"id": 9})
    sink = mongo.sink("data_save_mode = DROP_DATA")
    assert "row 2 of the load breaks the collection's validator" in project.error(
        load(project, id=[1, 0]), sink
    )
    assert "has the same 'id'" in project.error(load(project, id=[1, 1]), sink)
    assert mongo.documents(hide=["_id"]) == [{"id": 9}]
    project.run(load(project, id=[1]), sink)
    assert mongo.documents(hide=["_id"]) == [{"id": 1}]
    assert mongo.db.copy.index_information()["mine"]["unique"] and mongo.db.copy.options()["validator"]
    assert sorted(mongo.db.list_collection_names()) == ["_seatunnel_commits", "copy"]


@pytest.mark.parametrize("ids", [[5, 1], [5, 5]], ids=["with the collection", "with each other"])
def test_ids_that_clash_are_refused_before_anything_is_written(any_mongo, project, ids):
    any_mongo.db.copy.insert_one({"_id": 1})
    assert "row 2 of the load has the same '_id'" in project.error(load(project, _id=ids), any_mongo.sink())
    assert any_mongo.documents() == [{"_id": 1}]
    project.run(load(project, _id=[5]), any_mongo.sink())
    assert any_mongo.documents() == [{"_id": 1}, {"_id": 5}]


def test_a_commit_that_breaks_between_its_pieces_is_finished_once(any_mongo, project, monkeypatch):
    from seatunnel_connectors.mongodb.sink import writes

    def failing_once(collection, orders, start, *rest, **named):
        apply(collection, orders, start, *rest, **named)
        if start == 10_000:
            raise KeyboardInterrupt

    any_mongo.db.copy.insert_one({"id": -1})
    apply = writes.apply
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writes, "apply", failing_once)
        project.run(load(project, id=range(21_000)), any_mongo.sink())
    assert project.cli("state", "recover", "-c", "job.conf").returncode == 0
    assert sorted(one["id"] for one in any_mongo.db.copy.find()) == list(range(-1, 21_000))


def test_each_table_mode_follows_a_table_that_is_read_whole(mongo, project):
    modes = ("mirror", "soft_delete", "history")
    sinks = "\n".join(mongo.sink(f"table_mode = {mode}", mode) for mode in modes)
    project.sql(
        "CREATE TABLE t (id integer PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')"
    )
    project.run(SHOP, sinks)
    project.sql("UPDATE t SET v = 'new' WHERE id = 1; DELETE FROM t WHERE id = 2")
    project.run(SHOP, sinks)
    assert mongo.documents("mirror", "id", ["_id"]) == [{"id": 1, "v": "new"}, {"id": 3, "v": "c"}]
    soft = [(one["v"], bool(one["_deleted_at"])) for one in mongo.documents("soft_delete", "id")]
    assert soft == [("new", False), ("b", True), ("c", False)]
    versions = mongo.documents("history", "id _valid_from")
    assert [(one["v"], bool(one["_valid_to"])) for one in versions] == [
        ("a", True),
        ("new", False),
        ("b", True),
        ("c", False),
    ]
    assert versions[0]["_valid_to"] == versions[1]["_valid_from"]

    assert project.cli("verify", "-c", "job.conf").returncode == 0
    for mode in modes:
        mongo.db[mode].update_many({"id": 3}, {"$set": {"v": "damaged"}})
    assert project.cli("verify", "-c", "job.conf").stdout.count("1 differing, of 2 rows") == 3
    repaired = project.cli("verify", "--repair", "-c", "job.conf")
    assert repaired.returncode == 0, repaired.stdout + repaired.stderr


def test_a_source_that_is_emptied_ends_every_row(mongo, project):
    sinks = mongo.sink("table_mode = soft_delete", "soft") + "\n" + mongo.sink("table_mode = mirror")
    mongo.db.t.insert_one({"_id": 1})
    project.run(mongo.source(), sinks)
    mongo.db.t.delete_many({})
    project.run(mongo.source(), sinks)
    assert mongo.documents() == [] and mongo.documents("soft")[0]["_deleted_at"]


def test_a_field_of_mixed_types_keeps_them_or_is_refused(mongo, project):
    mongo.db.t.insert_many([{"_id": 1, "v": 5}, {"_id": "1", "v": "5"}])
    assert "Set mixed_types = json" in project.error(mongo.source(), mongo.sink())
    project.run(mongo.source("mixed_types = json"), mongo.sink())
    assert mongo.documents() == mongo.documents("t")
    project.run(mongo.source(), sqlite_sink())
    assert project.sql("SELECT * FROM t ORDER BY 1") == [('"1"', "5"), ("1", "5")]


@pytest.mark.parametrize("options", ["table_mode = mirror, primary_keys = [id]", KEYED])
def test_a_value_of_a_unique_index_may_pass_to_another_document(mongo, project, options):
    mongo.db.copy.create_index("v", unique=True)
    mongo.db.copy.insert_many([{"id": 1, "v": "a"}, {"id": 2, "v": "b"}])
    changes = [("UPDATE_AFTER", row) for row in ("1, z, 0", "2, a, 0", "1, b, 1")]
    project.run(fixed_rows("id = int, v = string, seen = int", *changes), mongo.sink(options))
    assert [one["v"] for one in mongo.documents(by="id")] == ["b", "a"]


def test_a_key_that_is_deleted_and_inserted_gets_a_new_document(mongo, project):
    mongo.db.copy.insert_many([{"id": 1, "note": "old"}, {"id": 1}])
    project.run(fixed_rows("id = int", ("DELETE", "1"), "1"), mongo.sink(KEYED))
    assert mongo.documents(hide=["_id"]) == [{"id": 1}]


@pytest.mark.parametrize("name", ["", "a.b", "$a"])
def test_a_name_that_an_update_would_misread_is_refused(mongo, project, name):
    mongo.db.t.insert_one({"_id": 1, name: 1})
    assert "cannot be updated by that name" in project.error(
        mongo.source(), mongo.sink("primary-key = [_id]")
    )
