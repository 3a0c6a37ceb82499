"""A refused row is named by a place that a person can find."""

import gzip
import json
import zipfile
from dataclasses import replace

import probes
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from seatunnel_connectors.formats.files import lines
from seatunnel_core.api import BadValueError
from seatunnel_core.kit import Places
from tests.support.project import file_input

SCHEMA = "schema { fields { n = bigint, s = string } }"
SHOP = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t }'


@pytest.fixture
def places(project, monkeypatch):
    """Runs a job whose sink refuses each row with a negative `n`, and gives their places by `n`."""

    def refuse(batch):
        if (index := pc.less(batch.data["n"], 0).index(True).as_py()) >= 0:
            raise BadValueError(str(batch.data["n"][index]), index)

    monkeypatch.setattr(probes.Calling, "on_batch", refuse)

    def run(source, transform="", env=""):
        project.run(source, "Calling {}", transform, env=f"bad_rows.path = bad, {env}".rstrip(", "))
        texts = (path.read_text() for path in (project / "bad").glob("*.json"))
        rows = [json.loads(line) for text in texts for line in text.splitlines()]
        own = (row for row in rows if row["step"] == "sink Calling")
        return {int(row["reason"]): row["origin"].replace(f"{project / 'in'}/", "") for row in own}

    return run


def files(kind, options=SCHEMA):
    return f"LocalFile {{ path = in, file_format_type = {kind}, {options} }}"


@pytest.mark.parametrize(
    ("kind", "options", "text"),
    [
        (
            "csv",
            "skip_header_row_number = 1, csv_use_header_line = true",
            'x\nn,s\n1,"a\nb"\n-5,a\n\nbad,a\n1\n-9,a',
        ),
        ("csv", "", '1,"a\r\nb"\r\n-3,a\r\n\r\n-5,"a\r\nb"\r\n'),
        ("text", 'field_delimiter = ",", skip_header_row_number = 1', "n,s\n-2,a\n\nbad,a\n-5,a\n"),
        ("json", "", '{"n": 1}\n\n{"n": -3}\n  \n{"n": -5}\n'),
        ("json", "", '{"n": 1}\n{"n": "bad"}\n\n{"n": -4}\n'),
        ("json", "", '[\n{"n": 1,\n "s": "a"},\n{"n": -4},\n{\n"n": -5}]'),
    ],
)
def test_a_text_file_gives_the_line_on_which_the_row_starts(project, places, kind, options, text):
    project.write("in/a", text)
    found = places(files(kind, f"{SCHEMA}, {options}".rstrip(", ")))
    assert len(found) == text.count("-")
    assert found == {n: f"a line {-n}" for n in found}


def test_objects_that_share_a_line_get_no_wrong_one(project, places):
    project.write("in/a", '{"n": 1}\n{"n": 1} {"n": -1}\n{"n": 1,\n"s": "a"}\n')
    assert places(files("json")) == {-1: "object 3 counted from a line 1"}


def test_rows_with_no_values_that_are_skipped_move_no_line(project, places):
    project.write("in/a.csv", "n,s\n1,a\n,\n-4,b\n")
    assert places("LocalFile { path = in, file_format_type = csv }") == {-4: "a.csv line 4"}


def test_lines_hold_across_blocks_readers_and_packed_files(project, places, monkeypatch):
    monkeypatch.setattr("seatunnel_connectors.formats.files.csv.blocks.BLOCK_BYTES", 500)
    monkeypatch.setattr("seatunnel_connectors.file.source.plugin.PIECE_BYTES", 2000)

    def text(base):
        rows = (f"{-(base + line) if line % 150 == 0 else line},abc\r\n" for line in range(1, 1000))
        return "".join(rows).encode()

    project.write("in/a.csv", text(1000))
    project.write("in/b.csv.gz", gzip.compress(text(2000)))
    with zipfile.ZipFile(project / "in/c.zip", "w") as archive:
        archive.writestr("x.csv", text(3000))
        archive.writestr("y.csv", text(4000))
    names = {1000: "a.csv", 2000: "b.csv.gz", 3000: "c.zip:x.csv", 4000: "c.zip:y.csv"}
    assert places(files("csv"), env="parallelism = 3") == {
        -(base + line): f"{name} line {line}"
        for base, name in names.items()
        for line in range(150, 1000, 150)
    }


def test_a_file_that_has_gone_gives_no_wrong_line(project):
    path = project.write("a", "a\nb\nc\n")
    with lines.open_lines(file_input(path), None) as reader:
        reader.skip_lines(1)
        where = reader.mark()
    path.unlink()
    assert where(1) == f"{path}, line 2 counted from byte 2"


@pytest.mark.parametrize(
    "transform",
    [
        'Sql { query = "select n * 2 / 2 as n from t where n < 0" }',
        'Sql { query = "select unnest([n * n, n]) as n from t", engine = duckdb }',
        "Filter { include_fields = [n] }",
        "TableRename { prefix = x }",
    ],
)
def test_a_place_survives_a_transform(project, places, transform):
    (project / "in").mkdir()
    pq.write_table(pa.table({"n": [1, 2, -3, 4, -5], "s": list("abcde")}), project / "in/a", row_group_size=2)
    assert places("LocalFile { path = in, file_format_type = parquet }", transform) == {
        -3: "a row 3",
        -5: "a row 5",
    }


def test_rows_with_no_place_say_what_their_number_counts(project, places):
    project.write("in/a", "-1,a\n2,a\n")
    found = places(files("csv"), 'Sql { query = "select n from t order by n desc" }')
    assert found == {-1: "row 2 of those that reached sink Calling"}


def test_a_batch_that_is_rebuilt_loses_its_places():
    batch = probes.numbers([2, 1]).placed(Places(str, range(2)))
    assert batch.take(pa.array([1])).places.of(0) == "1"
    assert replace(batch, data=batch.data.sort_by("n")).places is None


@pytest.fixture
def shop(project):
    project.sql(
        "CREATE TABLE t (id INTEGER, email TEXT, n INTEGER, PRIMARY KEY (id, email));"
        "INSERT INTO t VALUES (7, 'ann@example.com', 1), (8, 'bob@example.com', -1)"
    )


def test_a_table_gives_its_key_even_where_that_is_dropped(shop, places):
    found = places(SHOP, 'Sql { query = "select n from t" }')
    assert found == {-1: 'the row with id = 8 and email = "bob@example.com"'}


def test_a_key_that_was_not_fetched_is_not_shown_as_null(project, shop, places):
    message = project.error(SHOP, "Calling {}", 'Sql { query = "select n from t" }')
    assert "row 2 of those that reached transform Sql: " in message


def test_a_masked_key_is_not_shown_after_the_mask(shop, places):
    mask = 'Mask { hash = [email], salt = "0123456789abcdef0123456789abcdef" }'
    assert places(SHOP, mask) == {-1: "a row whose key is not shown"}


def test_a_masked_folder_is_not_shown_after_the_mask(project, places):
    project.write("in/owner=ann/a", "-1,a\n")
    assert places(files("csv"), "Mask { redact = [owner] }") == {-1: "owner=<masked>/a line 1"}
