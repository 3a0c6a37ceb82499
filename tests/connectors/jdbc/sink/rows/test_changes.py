"""What the sink does with a change stream: unchanged cells, no key, truncates and schema changes."""

import random
from dataclasses import replace

import probes
import pyarrow as pa
import pytest

from seatunnel_core.api import Batch, Column, Key, RowKind, SchemaChange, Table, TableId, Truncate
from seatunnel_core.kit import ColumnChange

INSERT, BEFORE, AFTER, DELETE = RowKind
SAME = object()
KEYLESS = Table(TableId("t"), (Column("id", pa.int32()), Column("a", pa.string()), Column("b", pa.string())))
KEYED = replace(KEYLESS, keys=(Key("pk", ("id",)),))


def batch(table, *rows):
    kinds, *columns = zip(*rows, strict=True)
    data = {n: [None if v is SAME else v for v in c] for n, c in zip(table.names, columns, strict=True)}
    gaps = {
        n: pa.array([v is SAME for v in c]) for n, c in zip(table.names, columns, strict=True) if SAME in c
    }
    return Batch(table, pa.record_batch(data, schema=table.arrow_schema), pa.array(kinds, pa.int8()), gaps)


@pytest.fixture
def feed(project, db, monkeypatch):
    def run(table, *elements, options="", fails=False):
        monkeypatch.setattr(probes.Scripted, "get_tables", lambda self: [table])
        monkeypatch.setattr(probes.Scripted, "elements", elements)
        return (project.error if fails else project.run)("Scripted {}", db.jdbc(f"table = t, {options}"))

    return run


def test_unchanged_cells_follow_their_rows_through_key_changes(feed, db):
    chance, model, moves = random.Random(7), {}, 0
    for _ in range(4):
        batches = []
        for _ in range(3):
            rows = []
            for _ in range(40):
                key, other, text = chance.randrange(8), chance.randrange(8), str(chance.random())
                if key not in model:
                    model[key] = (text, text + "b")
                    rows.append((INSERT, key, *model[key]))
                elif chance.random() < 0.3:
                    del model[key]
                    rows.append((DELETE, key, None, None))
                else:
                    new_key, cells = (
                        key if other in model else other,
                        chance.choices([SAME, SAME, text, None], k=2),
                    )
                    model[new_key] = tuple(
                        o if c is SAME else c for o, c in zip(model.pop(key), cells, strict=True)
                    )
                    rows += [(BEFORE, key, None, None), (AFTER, new_key, *cells)]
                    moves += new_key != key and SAME in cells
            whole, cut = batch(KEYED, *rows), chance.randrange(1, len(rows))
            batches += [whole.slice(0, cut), whole.slice(cut, len(rows) - cut)]
        feed(KEYED, *batches)
        assert db.rows() == [(key, *cells) for key, cells in sorted(model.items())]
    assert moves > 20


def test_an_unchanged_cell_with_no_row_to_keep_it_from_fails(feed, db):
    update = batch(KEYED, (BEFORE, 1, None, None), (AFTER, 1, "x", SAME))
    assert "does not carry the value of 'b'" in feed(KEYED, update, fails=True)
    assert "no key to find it by" in feed(KEYED, update, options="primary_keys = []", fails=True)
    assert db.tables() == set()


@pytest.mark.parametrize("removal", [DELETE, BEFORE])
def test_an_unchanged_cell_is_not_kept_from_a_row_that_had_left(feed, db, removal):
    feed(KEYED, batch(KEYED, (INSERT, 1, "a", "stale")))
    back = batch(KEYED, (removal, 1, None, None), (BEFORE, 1, None, None), (AFTER, 1, "x", SAME))
    assert "does not carry the value of 'b'" in feed(KEYED, back, fails=True)


def test_with_no_key_a_removal_takes_one_equal_row(feed, db):
    feed(KEYLESS, batch(KEYLESS, *[(INSERT, 1, "x", None)] * 3, (INSERT, 2, "x", ""), (INSERT, 2, "X", "")))
    changes = [
        (DELETE, 1, "x", None),
        (BEFORE, 2, "x", ""),
        (AFTER, 3, "y", ""),
        (INSERT, 4, "", ""),
        (DELETE, 4, "", ""),
    ]
    feed(KEYLESS, batch(KEYLESS, *changes))
    expected = [(1, "x", None), (1, "x", None), (2, "X", ""), (3, "y", "")]
    assert db.rows() == expected
    assert "has no row equal to one" in feed(KEYLESS, batch(KEYLESS, (DELETE, 3, None, None)), fails=True)
    assert db.rows() == expected


def test_a_log_keeps_every_change_and_refuses_a_truncate(feed, db):
    feed(
        KEYED,
        batch(KEYED, (INSERT, 1, "x", ""), (BEFORE, 1, "x", ""), (AFTER, 1, "y", "")),
        options="primary_keys = []",
    )
    assert "makes its target a log" in feed(KEYED, Truncate(KEYED), options="primary_keys = []", fails=True)
    assert sorted(db.rows(columns="a")) == [("x",), ("x",), ("y",)]


@pytest.mark.parametrize("exists", [True, False])
def test_truncates_and_schema_changes_apply_in_order(feed, db, exists):
    swapped = KEYED.select(["id", "b", "a"])
    dropped = KEYED.select(["id", "b"])
    last = Table(KEYED.id, (Column("key", pa.int64()), *KEYED.columns[1:]), (Key("pk", ("key",)),))
    if exists:
        feed(KEYED, batch(KEYED, (INSERT, 0, "gone", "gone")))
    feed(
        KEYED,
        batch(KEYED, (INSERT, 1, "gone", "gone")),
        Truncate(KEYED),
        batch(KEYED, (INSERT, 2, "a2", "b2"), (INSERT, 3, "a3", "b3")),
        SchemaChange(swapped, {"a": "b", "b": "a"}),
        batch(swapped, (INSERT, 4, "a4", "b4")),
        SchemaChange(dropped),
        SchemaChange(last, {"id": "key"}),
        batch(last, (BEFORE, 3, None, None), (AFTER, 2**40, "new", SAME)),
    )
    assert db.rows(columns='"key", a, b') == [(2, None, "a2"), (4, None, "a4"), (2**40, "new", "a3")]
    assert db.tables() == {"t"}


def test_a_forbidden_schema_change_changes_nothing(feed, db):
    feed(KEYED, batch(KEYED, (INSERT, 1, "x", "y")))
    change = SchemaChange(KEYED.select(["id", "a"]))
    assert "forbids altering" in feed(KEYED, change, options="schema_save_mode = IGNORE", fails=True)
    assert db.rows() == [(1, "x", "y")]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ('url = "jdbc:sqlite:shop.db", table = t', set(ColumnChange)),
        ('url = "postgresql+psycopg://127.0.0.1/shop", table = t', {ColumnChange.ADD}),
        ('url = "jdbc:sqlite:shop.db", table = t, schema_save_mode = IGNORE', set()),
        ('url = "jdbc:sqlite:shop.db", query = "insert into t values (?)"', set()),
    ],
)
def test_it_declares_only_the_column_changes_that_it_applies(project, options, expected):
    [sink] = project.plan("Numbers {}", f"Jdbc {{ {options} }}").sinks
    assert sink.plugin.get_capabilities().column_changes == expected
