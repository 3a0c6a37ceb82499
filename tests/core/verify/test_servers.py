"""Between databases of one kind, the servers compare, and only the ranges that differ are fetched."""

import pytest

from seatunnel_core.verify.pairing import Pairing
from tests.connectors.jdbc.databases import values
from tests.core.verify.verifying import TABLE, found, outcome


@pytest.fixture
def fetched(monkeypatch):
    """The sizes of the source's batches that reach this process."""
    sizes, take = [], Pairing.take

    def count_and_take(pairing, target, batch):
        sizes.append(len(batch))
        take(pairing, target, batch)

    monkeypatch.setattr(Pairing, "take", count_and_take)
    return sizes


@pytest.mark.parametrize("key", [pytest.param("", marks=pytest.mark.exhaustive), "primary_keys = [v, n]"])
def test_only_the_ranges_that_differ_are_fetched(project, served, new_database, fetched, key):
    copy = new_database(served.kind)
    table = TABLE.replace(" PRIMARY KEY", "")
    served.sql(f"{table}; INSERT INTO t VALUES {values((n, f'v{n}', n) for n in range(2000))}")
    project.run(served.jdbc("table_path = t"), copy.jdbc(f"table = t, {key}"))
    only = outcome(project)
    assert (only.is_equal, only.rows, fetched) == (True, 2000, [])

    copy.sql("UPDATE t SET v = 'V7' WHERE id = 7; UPDATE t SET id = NULL WHERE id = 0")
    only = outcome(project)
    assert (only.counts.total(), only.rows) == (3 if key else 4, 2000)
    assert 0 < sum(fetched) < 50


@pytest.mark.parametrize(
    "spoiled", ["v = NULL", "v = ' '", "v = '-'", "w = 'A'", "v = ',', w = 'a'", "v = 'a', w = ''"]
)
@pytest.mark.exhaustive
def test_no_collation_or_separator_hides_a_difference(project, served, new_database, spoiled):
    copy = new_database(served.kind)
    served.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT, w TEXT); INSERT INTO t VALUES (1, '', 'a')")
    project.run(served.jdbc("table_path = t"), copy.jdbc("table = t"))
    copy.sql(f"UPDATE t SET {spoiled}")
    assert found(project) == {"differing unknown": ["id = 1"]}


@pytest.mark.exhaustive
def test_values_beyond_arrows_types(project, pg, new_database):
    copy = new_database("postgres")
    pg.sql("""CREATE TABLE t (id INTEGER PRIMARY KEY, at TIMESTAMPTZ, price NUMERIC(5, 2));
        INSERT INTO t VALUES (1, 'infinity', 'NaN'), (2, '2024-01-02 03:04+05', 1), (3, 'infinity', 1)""")
    project.run(pg.jdbc("table_path = t, text_columns = []"), copy.jdbc("table = t"))
    copy.sql("UPDATE t SET at = '-infinity' WHERE id = 3")
    assert found(project) == {"differing unknown": ["id = 3"]}
    assert found(project, repair=True) == {}


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_one_spoiled_cell_in_two_million_rows(project, pg, new_database, kind):
    copy = new_database(kind)
    pg.sql(f"{TABLE}; INSERT INTO t SELECT i, 'v' || i, i FROM generate_series(1, 2000000) i")
    project.run(pg.jdbc("table_path = t, cursor_column = n"), copy.jdbc("table = t"))
    copy.sql("UPDATE t SET v = 'V1234567' WHERE id = 1234567")
    assert found(project) == {"differing damage": ["id = 1234567"]}
