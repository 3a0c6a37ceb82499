"""A seeded year of changes, DDL and kills. At its end each mirror must equal the source."""

import datetime as dt
import json
import random
from collections import Counter
from decimal import Decimal

import pytest

from seatunnel_core import run_job

pytestmark = [pytest.mark.server("postgres", "mariadb"), pytest.mark.timeout(400)]

SCHEMA = """
    CREATE SEQUENCE clock;
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.tick = nextval('clock'); RETURN NEW; END $$;
    CREATE TYPE rating AS ENUM ('G', 'PG');
    CREATE DOMAIN year AS int CHECK (VALUE > 1900);
    CREATE TABLE language (id int PRIMARY KEY, name varchar(9) NOT NULL);
    CREATE TABLE film (id int PRIMARY KEY, language int REFERENCES language, rating rating, released year,
        features text[], rate numeric(4,2) NOT NULL, legacy int, tick bigint);
    CREATE TABLE customer (id int PRIMARY KEY, email varchar(20) UNIQUE, friend int REFERENCES customer ON DELETE SET NULL,
        tick bigint);
    CREATE TABLE payment (id int, paid date, customer int REFERENCES customer ON DELETE CASCADE, amount numeric(5,2),
        tick bigint, PRIMARY KEY (id, paid)) PARTITION BY RANGE (paid);
    CREATE TABLE payment_1 PARTITION OF payment FOR VALUES FROM ('2026-01-01') TO ('2026-07-01');
    CREATE VIEW film_list AS SELECT id, rating FROM film;
    CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON film FOR EACH ROW EXECUTE FUNCTION touch();
    CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON customer FOR EACH ROW EXECUTE FUNCTION touch();
    CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON payment FOR EACH ROW EXECUTE FUNCTION touch();
    INSERT INTO language VALUES (1, 'English')"""
DDL = {
    2: ["ALTER TYPE rating ADD VALUE 'R'", "UPDATE film SET rating = 'R' WHERE id % 2 = 0"],
    3: ["ALTER TABLE customer ALTER email TYPE text", "UPDATE customer SET email = email || repeat('x', 30)"],
    4: ["ALTER TABLE film ADD stars int", "UPDATE film SET stars = id % 5 WHERE id % 3 = 0"],
    5: ["ALTER TABLE film ALTER rate DROP NOT NULL", "UPDATE film SET rate = NULL WHERE id % 2 = 1"],
    6: ["CREATE TABLE payment_2 PARTITION OF payment FOR VALUES FROM ('2026-07-01') TO ('2027-01-01')"],
    7: ["ALTER TABLE film DROP legacy"],
    8: ["CREATE TABLE store (id int PRIMARY KEY, tick bigint)", "INSERT INTO store VALUES (1, 1)"],
    9: ["ALTER TABLE payment ALTER amount TYPE numeric(9,2)", "UPDATE payment SET amount = amount + 100000"],
    10: [
        "ALTER TABLE customer DROP CONSTRAINT customer_email_key",
        "UPDATE customer SET email = 'all@x' WHERE id % 2 = 0",
    ],
    11: [
        "INSERT INTO language VALUES (2, 'Welsh')",
        "UPDATE film SET language = 2",
        "DELETE FROM language WHERE id = 1",
    ],
}
KILLS = ["after:write", "before:decide", "after:decide", "after:database_commit"]
TABLES = ["language", "film", "customer", "payment", "store"]


def month_of_changes(chance, month):
    for number in range(month * 100, month * 100 + 6):
        some = f"(SELECT id FROM customer ORDER BY md5(id::text || '{chance.random()}') LIMIT 1)"
        yield f"INSERT INTO customer (id, email, friend) VALUES ({number}, 'c{number}@x', {some})"
        yield (
            "INSERT INTO film (id, language, rating, released, features, rate) VALUES "
            f"({number}, (SELECT max(id) FROM language), 'G', {chance.randrange(1950, 2026)}, ARRAY['a,\"b', NULL, 'é'], 0.99)"
        )
        yield f"INSERT INTO payment VALUES ({number}, '2026-{month:02}-09', {some}, {chance.randrange(999) / 100})"
        yield chance.choice(
            [
                f"DELETE FROM customer WHERE id = {some}",
                f"DELETE FROM film WHERE id = {some}",
                f"UPDATE payment SET paid = '2026-01-01' WHERE id = {some}",
                f"UPDATE film SET id = -id WHERE id = {some}",
                # A new customer takes over an old one's address.
                f"""CREATE TEMP TABLE old AS SELECT id, email FROM customer WHERE id = {some};
                UPDATE customer SET email = NULL WHERE id = (SELECT id FROM old);
                UPDATE customer SET email = (SELECT email FROM old) WHERE id = {number}; DROP TABLE old""",
            ]
        )


def plain(cell):
    """A value in one form, whichever database has kept it."""
    if isinstance(cell, str) and cell.startswith("["):
        cell = json.loads(cell)
    if isinstance(cell, list):
        return tuple(cell)
    if isinstance(cell, Decimal):
        return float(cell)
    return str(cell) if isinstance(cell, dt.date) else cell


def content(db, table):
    if db.kind == "sqlite":
        names = sorted(name for (name,) in db.sql(f"SELECT name FROM pragma_table_info('{table}')"))
    else:
        names = sorted(column[0] for column in db.columns(table))
    return names, Counter(
        tuple(map(plain, row)) for row in db.rows(table, ", ".join(f'"{name}"' for name in names))
    )


def cursors(origin):
    return origin.jdbc("""table_path = "public[.].*", use_regex = true, cursor_column = tick, detect_deletes = true,
        per_table = [{ table = language, cursor_column = null }]""")


def change_stream(origin):
    block = origin.jdbc(f'table-pattern = "{origin.name}[.]public[.].*", stop.mode = latest')
    return block.replace("Jdbc", "Postgres-CDC", 1)


@pytest.mark.parametrize("source", [pytest.param(cursors, marks=pytest.mark.exhaustive), change_stream])
@pytest.mark.parametrize(
    ("seed", "my_kind", "file_kind"),
    [
        (1, "mariadb", "sqlite"),
        pytest.param(2, "mysql", "sqlite", marks=pytest.mark.exhaustive),
        pytest.param(3, "mariadb", "duckdb", marks=pytest.mark.exhaustive),
    ],
)
def test_three_mirrors_equal_their_source_after_a_year(
    project, new_database, source, seed, my_kind, file_kind
):
    chance = random.Random(seed)
    origin = new_database("postgres")
    targets = [new_database(kind) for kind in ("postgres", my_kind, file_kind)]
    origin.sql(SCHEMA)
    sinks = "\n".join(target.jdbc("table_mode = mirror") for target in targets)
    job = project.job(source(origin), sinks, env=f"job.name = year_{origin.name}")
    for month in range(1, 13):
        origin.sql("; ".join(month_of_changes(chance, month)))
        for statement in DDL.get(month, ()):
            origin.sql(statement)
        if month % 3 == 0:
            killed = project.cli("run", "-c", "job.conf", fault=(KILLS[month // 3 - 1], "kill"))
            assert killed.returncode == -9, killed.stderr
        run_job(job)
        if month == 1:
            for target in targets:
                target.sql(
                    "CREATE VIEW spending AS SELECT email, amount FROM customer c JOIN payment p ON p.customer = c.id"
                )
    for target in targets:
        for table in TABLES:
            assert content(target, table) == content(origin, table), (target.kind, table)
        assert len(target.rows("spending")) == len(origin.rows("payment")) > 0
    verified = project.cli("verify", "-c", "job.conf")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    targets[1].sql("UPDATE payment SET amount = amount + 0.01 ORDER BY id LIMIT 1")
    assert project.cli("verify", "-c", "job.conf", "--table", "payment").returncode == 1
