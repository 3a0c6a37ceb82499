"""A table that the sink creates fits the target's limits on rows and keys."""

import random

import pytest


def columns(prefix, count, declared):
    return [f"{prefix}{number} {declared}" for number in range(count)]


@pytest.mark.parametrize(
    ("count", "length"), [(60, 50), pytest.param(90, 255, marks=pytest.mark.exhaustive)], ids=["page", "row"]
)
def test_a_wide_table_fits_mysql_and_can_grow(project, pg, my, count, length):
    pg.sql("CREATE TABLE s (id int PRIMARY KEY); INSERT INTO s VALUES (1)")
    for prefix, more in (("a", count), ("b", 30)):
        added = columns(prefix, more, f"varchar({length}) DEFAULT repeat('😀', {length})")
        pg.sql(f"ALTER TABLE s ADD {', ADD '.join(added)}")
        project.run(pg.jdbc("table_path = s"), my.jdbc("table = t"))
        assert my.rows() == pg.rows("s")
    assert my.columns("t")[1][1] == f"varchar({length})"


@pytest.mark.server("mariadb", "postgres")
def test_a_change_stream_adds_columns_that_fit(project, new_database):
    my = new_database("mariadb")
    pg = new_database("postgres")
    source = pg.jdbc(f"table-names = [s], stop.mode = latest, slot.name = {pg.name}").replace(
        "Jdbc", "Postgres-CDC"
    )
    pg.sql("CREATE TABLE s (id int PRIMARY KEY)")
    project.run(source, my.jdbc("table = t"))
    pg.sql(f"ALTER TABLE s ADD {', ADD '.join(columns('a', 45, 'varchar(50)'))}")
    pg.sql("INSERT INTO s (id, a44) VALUES (1, 'x')")
    project.run(source, my.jdbc("table = t"))
    assert my.rows() == pg.rows("s")


def test_a_wide_table_of_mysql_keeps_its_types(project, my):
    my.sql(f"CREATE TABLE s ({', '.join(columns('a', 39, 'varchar(50) CHARACTER SET utf8mb4'))})")
    project.run(my.jdbc("table_path = s"), my.jdbc("table = t"))
    assert my.columns("t") == my.columns("s")


def test_too_many_columns_for_innodb_are_explained(project, pg, my):
    pg.sql(f"CREATE TABLE s ({', '.join(columns('a', 450, 'text'))}); INSERT INTO s DEFAULT VALUES")
    assert "innodb_strict_mode = OFF" in project.error(pg.jdbc("table_path = s"), my.jdbc("table = t"))


@pytest.mark.differs_on_mysql
def test_long_keys_and_indexes_fit_mysql(project, pg, my):
    name = "n" * 63
    pg.sql(
        f"""CREATE TABLE s (id int, kind varchar(9), a varchar(900), b bytea, u text UNIQUE, {name} varchar(255),
            v varchar(255), w varchar(255), x varchar(255), PRIMARY KEY (id, kind, a, b));
        CREATE INDEX ON s ({name}, v, w, x); CREATE INDEX ON s ({name}, u, a);
        INSERT INTO s (id, kind, a, b, u) VALUES (1, 'k', repeat('😀', 370), 'b', repeat('u', 900) || '1'),
            (1, 'K', repeat('😀', 370), 'b', repeat('u', 900) || '2'), (1, 'k ', repeat('😀', 370), 'b', 'U')"""
    )
    job = pg.jdbc("table_path = s"), my.jdbc("table = t")
    for _ in ("create", "upsert"):
        project.run(*job)
        assert set(my.rows()) == set(pg.rows("s"))
    indexes = f"SELECT count(DISTINCT index_name) FROM information_schema.statistics WHERE table_schema = '{my.name}' AND table_name = 't'"
    assert my.sql(indexes) == [(4,)]
    pg.sql("INSERT INTO s (id, kind, a, b) VALUES (2, 'k', repeat('a', 900), 'b')")
    message = project.error(*job)
    assert "column 'a', the row with id = 2 and " in message and ": the text is longer" in message


@pytest.mark.server("mariadb")
def test_an_index_does_not_make_postgres_refuse_a_row(project, pg, new_database):
    my = new_database("mariadb")
    chance = random.Random(1)
    text = "".join(chr(chance.randrange(0x10000, 0x100000)) for _ in range(750))
    my.sql("CREATE TABLE s (n int, c varchar(750), INDEX (c), INDEX (n, c)) CHARACTER SET utf8mb4")
    my.sql(f"INSERT INTO s VALUES (1, '{text}')")
    project.run(my.jdbc("table_path = s"), pg.jdbc("table = t"))
    assert pg.rows() == [(1, text)]
    assert pg.sql("SELECT substring(indexdef, '\\(.*') FROM pg_indexes WHERE tablename = 't'") == [("(n)",)]
