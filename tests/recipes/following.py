"""What the tests of recipes share."""

import runpy

from tests.test_tutorial import blocks_of

SHOP = """CREATE TABLE payment (id INTEGER PRIMARY KEY, amount INTEGER, updated_at TEXT);
CREATE TABLE staff (id INTEGER PRIMARY KEY, amount INTEGER, updated_at TEXT);
INSERT INTO payment VALUES (1, 1, '2026-11-15'), (2, 1, '2026-12-15'), (3, 1, '2027-01-15');
INSERT INTO staff SELECT * FROM payment"""


def save_files(project, page):
    for file, _, text in blocks_of(page):
        if file:
            project.write(file, text)


def definitions_of(project):
    return runpy.run_path(str(project / "definitions.py"))["defs"]


def correct_behind_the_cursor(project, amount):
    for table in ("payment", "staff"):
        project.sql(f"UPDATE {table} SET amount = {amount} WHERE id < 3")


def copied_amounts(project, table):
    return [amount for (amount,) in project.sql(f"SELECT amount FROM {table} ORDER BY id", "copy.db")]
