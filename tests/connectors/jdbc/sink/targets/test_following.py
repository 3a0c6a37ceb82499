"""A mirror's columns follow its source's, in batch jobs."""

import pytest

from tests.connectors.cdc.mirror import advice_in

MIRROR = "table_mode = mirror"


@pytest.fixture
def origin(new_database, postgres):
    return new_database("postgres")


def names(db):
    if db.kind == "sqlite":
        return {name for (name,) in db.sql("SELECT name FROM pragma_table_info('t')")}
    return {column[0] for column in db.columns("t")}


@pytest.mark.server("postgres")
def test_columns_are_added_widened_and_dropped_but_a_users_stay(project, origin, db):
    origin.sql("""CREATE TYPE mood AS ENUM ('sad');
        CREATE TABLE t (id int PRIMARY KEY, email varchar(3) UNIQUE, price numeric(3,1) NOT NULL, code int, m mood,
            old int, seen int, n int);
        CREATE INDEX ON t (old); INSERT INTO t VALUES (1, 'a', 1.5, 7, 'sad', 1, 1, 1)""")
    job = origin.jdbc("table_path = t, cursor_column = n"), db.jdbc(MIRROR)
    project.run(*job)
    db.sql("""ALTER TABLE t ADD note int; UPDATE t SET note = 5;
        CREATE VIEW v AS SELECT id, email, price, seen FROM t; CREATE VIEW w AS SELECT email FROM v""")
    origin.sql("ALTER TYPE mood ADD VALUE 'glad'")
    origin.sql("""ALTER TABLE t ALTER id TYPE bigint, ALTER email TYPE text, ALTER price TYPE numeric(9,3),
            ALTER price DROP NOT NULL, ALTER code TYPE text, DROP old, DROP seen, ADD extra int DEFAULT 9;
        INSERT INTO t VALUES (5000000000, 'a long one', 12345.125, 'x', 'glad', 2), (3, 'c', NULL, NULL, NULL, 3)""")
    project.run(*job)
    assert [
        (a, b, c and float(c), *rest)
        for a, b, c, *rest in db.rows("t", "id, email, price, code, m, extra, note")
    ] == [
        (1, "a", 1.5, "7", "sad", 9, 5),
        (3, "c", None, None, None, 9, None),
        (5000000000, "a long one", 12345.125, "x", "glad", 9, None),
    ]
    assert "old" not in names(db) and "seen" in names(db)
    assert db.rows("w") == [("a",), ("a long one",), ("c",)]


def test_a_view_that_is_made_again_keeps_its_privileges_options_and_comments(project, pg):
    pg.sql("CREATE TABLE s (id int PRIMARY KEY, v varchar(1))")
    job = pg.jdbc("table_path = s"), pg.jdbc(f"table = t, {MIRROR}")
    project.run(*job)
    pg.sql("""CREATE VIEW v WITH (security_barrier) AS SELECT * FROM t; GRANT SELECT ON v TO PUBLIC;
        GRANT UPDATE (v) ON v TO pg_monitor; COMMENT ON VIEW v IS 'it''s'; COMMENT ON COLUMN v.v IS 'mine';
        ALTER DEFAULT PRIVILEGES GRANT INSERT ON TABLES TO pg_monitor""")
    describe = """SELECT array(SELECT unnest(relacl)::text ORDER BY 1), reloptions, obj_description(oid),
        col_description(oid, 2), attacl::text FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE relname = 'v' AND attnum = 2"""
    before = pg.sql(describe)
    pg.sql("ALTER TABLE s ALTER v TYPE text; INSERT INTO s VALUES (1, 'long')")
    project.run(*job)
    assert pg.sql(describe) == before and pg.rows("v") == [(1, "long")]


def test_a_materialized_view_is_never_dropped(project, pg):
    pg.sql("CREATE TABLE s (id int PRIMARY KEY, v varchar(1)); INSERT INTO s VALUES (1, 'a')")
    job = pg.jdbc("table_path = s"), pg.jdbc(f"table = t, {MIRROR}")
    project.run(*job)
    pg.sql("CREATE MATERIALIZED VIEW kept AS SELECT v FROM t; ALTER TABLE s ALTER v TYPE text")
    message = project.error(*job)
    assert "kept uses it" in message and "TYPE text;" in message and pg.rows("kept") == [("a",)]


def test_a_not_null_goes_when_a_null_comes_and_the_default_stays(project, db):
    project.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, NULL)")
    db.sql("CREATE TABLE t (id bigint PRIMARY KEY, v varchar(9) NOT NULL DEFAULT 'it''s')")
    project.run('Jdbc { url = "jdbc:sqlite:shop.db", table_path = t }', db.jdbc(MIRROR))
    db.sql("INSERT INTO t (id) VALUES (2)")
    assert db.rows("t", "id, v") == [(1, None), (2, "it's")]


def test_a_history_keeps_a_dropped_column(project, db):
    project.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT, old TEXT); INSERT INTO t VALUES (1, 'a', 'x')"
    )
    job = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t }', db.jdbc("table_mode = history")
    project.run(*job)
    project.sql("ALTER TABLE t DROP old; UPDATE t SET v = 'b'")
    project.run(*job)
    assert db.rows("t", "v, old") == [("a", "x"), ("b", None)]


def test_labels_follow_with_no_table_mode_and_in_their_order(project, pg, new_database):
    pg.sql("CREATE TYPE mood AS ENUM ('a', 'c'); CREATE TABLE t (id int PRIMARY KEY, m mood, every mood[])")
    target = new_database("postgres")
    job = pg.jdbc("table_path = t"), target.jdbc("table = t")
    project.run(*job)
    pg.sql("ALTER TYPE mood ADD VALUE 'it''s, \"b\"' BEFORE 'c'")
    pg.sql("INSERT INTO t VALUES (1, NULL, enum_range(NULL::mood) || NULL::mood)")
    refusal = project.error(job[0], target.jdbc("table = t, schema_save_mode = IGNORE"))
    assert "ADD VALUE" in refusal and "Correct" not in refusal
    project.run(*job)
    query = "SELECT every::text, enum_range(NULL::mood)::text FROM t"
    assert target.sql(query) == pg.sql(query)


def test_an_enum_gains_labels_in_mysql(project, my):
    my.sql("CREATE TABLE s (id int PRIMARY KEY, m enum('a', 'c')); INSERT INTO s VALUES (1, 'c')")
    job = my.jdbc("table_path = s, cursor_column = id"), my.jdbc("table = t")
    project.run(*job)
    my.sql("ALTER TABLE s MODIFY m enum('a', 'b', 'c'); INSERT INTO s VALUES (2, 'b')")
    project.run(*job)
    assert my.rows() == [(1, "c"), (2, "b")]


@pytest.mark.parametrize(
    "rule",
    [
        "v int NOT NULL",
        "v int, UNIQUE (w)",
        "v int, CONSTRAINT small CHECK (w < 5)",
        "v int, FOREIGN KEY (w) REFERENCES p (id)",
    ],
)
def test_a_refusal_of_a_databases_row_gives_the_statement_that_mends_it(project, served, rule):
    served.sql(f"""CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, w int, {rule});
        CREATE TABLE s (id int PRIMARY KEY, w int, v int); INSERT INTO s VALUES (1, 7, NULL), (2, 7, 1)""")
    job = served.jdbc("table_path = s"), served.jdbc("table = t")
    message = project.error(*job)
    assert "Correct the row" not in message
    [fix] = advice_in(message)
    served.sql(fix)
    project.run(*job)
    assert served.rows() == served.rows("s")


SHOP = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t, cursor_column = id }'


def test_a_column_that_takes_anothers_place_brings_its_own_values(project, db):
    project.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER, w TEXT); INSERT INTO t VALUES (1, 7, 'x'), (2, 7, 'y')"
    )
    project.run(SHOP, db.jdbc(MIRROR))
    project.sql("ALTER TABLE t DROP v; ALTER TABLE t RENAME w TO v")
    project.run(SHOP, db.jdbc(MIRROR))
    assert db.rows() == [(1, "x"), (2, "y")]


def test_soft_delete_shows_no_stale_value_and_gives_way_to_a_mirror(project, db):
    project.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'x'), (2, 'y')")
    source = SHOP.replace("= id ", "= id, detect_deletes = true ")
    for change in (
        "SELECT 1",
        "DELETE FROM t WHERE id = 1",
        "ALTER TABLE t DROP v",
        "ALTER TABLE t ADD v TEXT",
    ):
        project.sql(change)
        project.run(source, db.jdbc("table_mode = soft_delete"))
    assert db.rows("t", "id, v") == [(1, "x"), (2, None)]
    project.run(source, db.jdbc(MIRROR))
    assert db.rows() == [(2, None)]


def test_a_dropped_column_takes_its_unique_key_along(project, served):
    served.sql("""CREATE TABLE s (id int PRIMARY KEY, a int, b int); INSERT INTO s VALUES (1, 1, 1), (2, 1, 2);
        CREATE TABLE t (id int PRIMARY KEY, a int, b int, UNIQUE (a, b))""")
    job = served.jdbc("table_path = s"), served.jdbc(f"table = t, {MIRROR}")
    project.run(*job)
    served.sql("ALTER TABLE s DROP b")
    project.run(*job)
    assert served.rows() == [(1, 1), (2, 1)]


def test_what_keeps_a_column_from_widening_is_named(project, pg):
    pg.sql("""CREATE TABLE s (id int PRIMARY KEY, v bigint); CREATE TABLE t (id int PRIMARY KEY, v int);
        CREATE TRIGGER mine BEFORE UPDATE OF v ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""")
    message = project.error(pg.jdbc("table_path = s"), pg.jdbc(f"table = t, {MIRROR}"))
    assert "column 'v' of" in message and "trigger" in message and "TYPE bigint;" in message
