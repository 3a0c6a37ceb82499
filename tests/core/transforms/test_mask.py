import hashlib
import json
from decimal import Decimal

import pyarrow as pa
import pytest

from seatunnel_core.api import Batch, Column, ConfigError, Key, SchemaChange, Table, TableId
from seatunnel_core.plan.lineage import feeding_columns
from tests.support.project import fixed_rows, parquet_sink, sqlite_sink

SALT = "pepper-7f3a"
SHOP = """
CREATE TABLE staff (id INTEGER PRIMARY KEY, Email TEXT, password TEXT, home_phone TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, staff_id INTEGER, email TEXT);
INSERT INTO staff VALUES (1, 'ann@x.org', 'hunter2', '555-0100'), (2, NULL, NULL, NULL);
INSERT INTO orders VALUES (7, 1, 'ann@x.org')"""
EVERY_TABLE = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true }'
COPY = sqlite_sink("generate_sink_sql = true", "copy.db")


def mask(options):
    return f"Mask {{ {options}, salt = {SALT} }}"


def hashed(value):
    data = value if isinstance(value, bytes) else str(value).encode()
    return hashlib.sha256(SALT.encode() + data).hexdigest()


def table_of(*names):
    return Table(TableId("t"), tuple(Column(name, pa.string()) for name in names))


def planned(project, options, *names):
    fields = ", ".join(f"{name} = string" for name in names)
    source = f"FakeSource {{ schema {{ table = t, fields {{ {fields} }} }} }}"
    return project.plan(source, "Console {}", mask(options)).steps[1]


def test_it_masks_every_table_and_joins_still_work(project):
    project.sql(SHOP)
    rules = 'hash = [email, main.STAFF.id, staff_id], redact = ["*_phone"], drop = [password]'
    project.run(EVERY_TABLE, COPY, mask(rules))
    assert set(project.sql("SELECT * FROM staff", "copy.db")) == {
        (hashed(1), hashed("ann@x.org"), "***"),
        (hashed(2), None, None),
    }
    joined = "SELECT o.id FROM orders o JOIN staff s ON s.id = o.staff_id AND s.email = o.email"
    assert project.sql(joined, "copy.db") == [(7,)]
    assert project.sql("SELECT name FROM pragma_table_info('staff') WHERE pk", "copy.db") == [("id",)]


def test_equal_values_have_one_hash_whatever_their_type(project):
    plugin = planned(project, "hash = [v]", "v").plugin
    for value, kind, spelled in [
        (420, pa.int16(), "420"),
        (420, pa.uint64(), "420"),
        (420, pa.float32(), "420"),
        (Decimal(420), pa.decimal128(20, 9), "420"),
        (Decimal("4.20"), pa.decimal128(5, 2), "4.2"),
        (0, pa.timestamp("ms"), "1970-01-01 00:00:00"),
        (0, pa.timestamp("ns"), "1970-01-01 00:00:00"),
        ("é.0", pa.large_string(), "é.0"),
        ("", pa.string(), ""),
        (b"\xff\0", pa.binary(), b"\xff\0"),
        ([1, None], pa.list_(pa.int8()), "[1,null]"),
    ]:
        table = Table(TableId("t"), (Column("v", kind),))
        batch = Batch(table, pa.record_batch([pa.array([None, value, None], kind)], table.arrow_schema))
        assert plugin.transform(batch.slice(1, 2)).data["v"].to_pylist() == [hashed(spelled), None], kind


def test_a_masked_column_keeps_only_what_is_still_true(project):
    step = planned(project, "hash = [a], redact = [b], drop = [c]", "a", "b", "c")
    rich = {"nullable": False, "length": 2, "default": 1, "native_type": ("mysql", "int"), "comment": "kept"}
    keys = tuple(Key(name, (name,), "UNIQUE_KEY") for name in "abc")
    table = Table(TableId("t"), tuple(Column(name, pa.int32(), **rich) for name in "abc"), keys)
    output = step.plugin.get_output_table(table)
    assert output.columns == (
        Column("a", pa.string(), nullable=False, length=64, comment="kept"),
        Column("b", pa.int32(), comment="kept"),
    )
    assert output.keys == keys[:1]
    assert feeding_columns(step, table.id) == {"a": ["a"], "b": ["b"]}
    assert step.plugin.get_needed_columns(table) == {"a", "b"}


def test_the_closest_entry_wins_and_then_the_strictest(project):
    rules = 'hash = [a_x, t.b, "c*"], redact = ["*_x"], drop = [b, "*_y"]'
    plugin = planned(project, rules, "a_x", "b", "c_x", "c_y").plugin
    table = table_of("a_x", "b", "c_x", "c_y")
    batch = Batch(table, pa.record_batch([["v"]] * 4, table.arrow_schema))
    assert plugin.transform(batch).data.to_pylist() == [{"a_x": hashed("v"), "b": hashed("v"), "c_x": "***"}]


ROUTED = (
    "DataValidator { error_handle_way = ROUTE_TO_TABLE, error_table = bad, "
    "field_rules = [{ field_name = id, rule_type = NOT_NULL }] }"
)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (mask("hash = [emial]"), "no table has a column that 'emial' matches. Did you mean"),
        (mask("drop = [orders.password]"), "'orders.password' matches"),
        (mask("drop = [stuff.password]"), "The tables are: "),
        (mask('drop = ["*_fax"]'), "'*_fax' matches"),
        (mask("drop = [email], table_match_regex = stuff"), "'email' matches"),
        (mask("drop = [id]"), "primary key"),
        (mask("redact = [staff.id]"), "Put it in hash"),
        (mask("hash = [email], drop = [EMAIL]"), "in both hash and drop"),
        ("Mask {}", "masks nothing"),
        ("Mask { hash = [email] }", "needs a salt"),
        ('Mask { hash = [email], salt = "" }', "needs a salt"),
        ('Mask { hash = [email], salt = "${UNSET_SALT}" }', "has no value"),
        (f"{ROUTED}, {mask('hash = [email]')}", "add original_data to drop"),
    ],
)
def test_it_fails_closed(project, transform, message):
    project.sql(SHOP)
    error = project.error(EVERY_TABLE, COPY, transform)
    assert "job.conf:3" in error and message in error and SALT not in error
    assert not (project / "copy.db").exists()


@pytest.mark.parametrize(
    ("names", "renamed", "outcome"),
    [
        (["id", "a_tel", "b_tel"], {}, ["id"]),
        (["id", "b_tel"], {"a_tel": "b_tel"}, ["id"]),
        (["id"], {}, ["id"]),
        (["id", "number"], {"a_tel": "number"}, "not masked alike"),
        (["a_tel", "b_tel", "n"], {"id": "b_tel"}, "not masked alike"),
        (["id", "number"], {}, "may now be in 'number'"),
    ],
)
def test_a_schema_change_unmasks_nothing(project, names, renamed, outcome):
    plugin = planned(project, 'drop = ["*_tel"]', "id", "a_tel").plugin
    change = SchemaChange(table_of(*names), renamed)
    if isinstance(outcome, str):
        with pytest.raises(ConfigError, match=outcome):
            plugin.apply_event(change)
    else:
        assert [event.table.names for event in plugin.apply_event(change)] == [outcome]


def test_a_sample_hides_masked_columns_and_what_they_are_made_from(project):
    source = fixed_rows("city = string, mail = string, pin = string", '"Oslo", "ann@x.org", "pin-4711"')
    renamed = "FieldMapper { field_mapper { city = city, mail = email, pin = pin } }"
    project.job(source, "Console {}", f"{renamed}, {mask('hash = [email], drop = [pin]')}")
    printed = project.cli("check", "-c", "job.conf", "--connect").stdout
    assert "Oslo  <masked>  <masked>" in printed
    assert not any(secret in printed for secret in ("ann@", "4711", SALT))


def test_rows_that_are_refused_before_the_mask_are_not_kept(project, caplog):
    project.write("in.csv", "x,ann@x.org\n1,bob@x.org\n2,cy@x.org\n3,di@x.org\n")
    source = "LocalFile { path = in.csv, file_format_type = csv, schema.fields { n = int, email = string } }"
    before, after = (
        f"DataValidator {{ field_rules = [{{ field_name = n, rule_type = RANGE, min_value = {n} }}] }}"
        for n in (2, 3)
    )
    steps = f"{before}, {mask('hash = [email]')}, {after}"
    project.run(source, parquet_sink(), steps, "bad_rows.path = rejected")
    text = "".join(path.read_text() for path in (project / "rejected").rglob("*.json*"))
    assert {row["step"]: row["raw"] for row in map(json.loads, text.splitlines())} == {
        "source LocalFile": None,
        "transform DataValidator": None,
        "transform DataValidator#2": json.dumps({"n": 2, "email": hashed("cy@x.org")}),
    }
    assert "x.org" not in text + caplog.text and "line 1" in text


def test_an_error_names_no_row_by_a_masked_key(project):
    project.sql(
        "CREATE TABLE t (ssn INTEGER PRIMARY KEY, day INTEGER); INSERT INTO t VALUES (987654, 'never')"
    )
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t }'
    assert "987654" in project.error(source, COPY, mask("hash = [day]"))
    assert "a row whose key is not shown" in project.error(source, COPY, mask("hash = [ssn]"))
    checked = project.cli("check", "-c", "job.conf", "--connect")
    assert checked.returncode and "987654" not in checked.stdout + checked.stderr


def test_a_function_before_the_mask_cannot_quote_a_value(project):
    project.write(
        "f.py", "def f(batch):\n    [int(v) for v in batch['email'].to_pylist()]\n    return batch\n"
    )
    steps = f'Python {{ function = "f.py:f" }}, {mask("hash = [email]")}'
    error = project.error(fixed_rows("email = string", '"ann@x.org"'), "Console {}", steps)
    assert "ValueError" in error and "ann@" not in error


@pytest.mark.parametrize(
    "cursors",
    [
        'table_path = ".*", use_regex = true, cursor_column = ID',
        "table_list = [{ table_path = staff, cursor_column = id }, { table_path = orders, cursor_column = staff_id }]",
    ],
)
def test_a_masked_cursor_is_refused(project, cursors):
    project.sql(SHOP)
    source = f'Jdbc {{ url = "jdbc:sqlite:shop.db", {cursors} }}'
    error = project.error(source, COPY, mask("hash = [staff.id]"))
    assert "job.conf:2" in error and "Choose another cursor" in error
    assert sum(project.run(source, COPY, mask("hash = [email]")).read.values()) == 3


@pytest.mark.parametrize(
    "option", ["cursor_column = staff_id, detect_deletes = true", "partition_column = ID"]
)
def test_an_option_that_would_store_a_masked_key_is_refused(project, option):
    project.sql(SHOP)
    source = f'Jdbc {{ url = "jdbc:sqlite:shop.db", table_path = orders, {option} }}'
    error = project.error(source, COPY, mask("hash = [id]"))
    assert "job.conf:2" in error and "is masked, but" in error
    assert sum(project.run(source, COPY, mask("hash = [email]")).read.values()) == 1


def test_no_split_is_bounded_by_a_masked_key(project):
    project.sql("CREATE TABLE t (ssn INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (987650, 1), (987651, 2)")
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t, partition_num = 2 }'
    for column, is_shown in (("v", True), ("ssn", False)):
        plan = project.plan(source, COPY, mask(f"hash = [{column}]"))
        plan.resolve_tables(connect=True)
        assert ("98765" in repr(plan.sources[0].plugin.list_splits())) == is_shown


def test_a_masked_value_in_a_path_is_neither_shown_nor_stored(project):
    project.write("in/email=ann@x.org/a.csv", "x\n")
    source = "LocalFile { path = in, file_format_type = csv, schema.fields { n = int }, settle_seconds = 0 }"
    step = mask("hash = [email]")
    assert "in/email=<masked>/a.csv line 1" in project.error(source, parquet_sink(), step)
    incremental = source.replace("path = in", "path = in, incremental = true")
    assert "stored as the job's position" in project.error(incremental, parquet_sink(), step)


REFUSING = """from seatunnel_core.api import BadValueError
def f(batch):
    if len(batch):
        raise BadValueError(f"bad {batch['email'][0]}", 0, "email")
    return batch
"""


@pytest.mark.parametrize(
    "step",
    [
        'Python { function = "f.py:f" }',
        """Sql { query = "select email, regexp_replace('a', email, 'b') as x from dual" }""",
        """Sql { engine = duckdb, query = "select email, strptime(email, '%Y') as x from dual" }""",
        'Sql { engine = duckdb, query = "select email, max(error(email)) as x from dual group by email" }',
        """Sql { query = "select email, max(regexp_replace('a', email, 'b')) as x from dual group by email" }""",
    ],
    ids=["python", "pattern", "duckdb", "duckdb aggregate", "aggregate"],
)
def test_an_error_before_the_mask_quotes_no_value(project, caplog, step):
    project.write("f.py", REFUSING)
    source = fixed_rows("email = string", """ "(o'hara@x.org" """)
    assert "hara@" in project.error(source, "Console {}", step)
    masked = f"{step}, {mask('hash = [email]')}"
    error = project.error(source, "Console {}", masked)
    assert "job.conf:3" in error and "hara@" not in error
    if "group by" not in step:
        project.run(source, "Console {}", masked, "bad_rows.path = rejected")
        [rejected] = (project / "rejected").rglob("*.json*")
        assert "row 1" in caplog.text and "hara@" not in caplog.text + rejected.read_text()


@pytest.mark.parametrize(
    "form", ["%s", "%s, table_match_regex = t", "table_transform = [{ table_path = t, %s }]"]
)
def test_a_mirror_is_read_again_with_a_new_salt(project, form):
    project.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, email TEXT); INSERT INTO t VALUES (1, 'a@x')")
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t, cursor_column = id }'
    for salt in ("an-older-salt", SALT):
        options = form % f'hash = [email], salt = "{salt}"'
        project.run(source, sqlite_sink("table_mode = mirror", "copy.db"), f"Mask {{ {options} }}")
    assert project.sql("SELECT email FROM t", "copy.db") == [(hashed("a@x"),)]
