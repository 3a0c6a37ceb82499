"""Changes to tables that have foreign keys."""

import json

import pytest

SHOP = """
    CREATE TABLE users (id int PRIMARY KEY, ref int UNIQUE);
    CREATE TABLE orders (id int PRIMARY KEY, ref int, FOREIGN KEY (ref) REFERENCES users (id) {action});
    CREATE TABLE items (id int PRIMARY KEY, ref int, FOREIGN KEY (ref) REFERENCES orders (id) {action});
    INSERT INTO users VALUES (1, 71), (2, 72); INSERT INTO orders VALUES (10, 1), (11, 1);
    INSERT INTO items VALUES (100, 10), (110, 11)"""
SINK = 'table = "${table_name}", primary_keys = [id]'


def changes(**tables):
    """A source with (kind, id, ref) rows for each table."""
    configs = [
        {
            "schema": {"table": name, "fields": {"id": "int", "ref": "int"}},
            "rows": [{"kind": kind, "fields": fields} for kind, *fields in rows],
        }
        for name, rows in tables.items()
    ]
    return f"FakeSource {{ tables_configs = {json.dumps(configs)} }}"


@pytest.mark.parametrize("action", ["ON DELETE CASCADE", ""])
def test_a_parent_is_deleted_after_its_children_have_moved_or_gone(project, served, action):
    served.sql(SHOP.format(action=action))
    source = changes(
        users=[("DELETE", 1, 71)],
        orders=[("UPDATE_BEFORE", 10, 1), ("UPDATE_AFTER", 10, 2), ("DELETE", 11, 1)],
        items=[("DELETE", 110, 11)],
    )
    project.run(source, served.jdbc(SINK))
    assert [served.rows(table) for table in ("users", "orders", "items")] == [
        [(2, 72)],
        [(10, 2)],
        [(100, 10)],
    ]


def test_a_tree_keeps_a_branch_that_has_moved(project, served):
    served.sql("""CREATE TABLE t (id int PRIMARY KEY, ref int, FOREIGN KEY (ref) REFERENCES t (id) ON DELETE CASCADE);
        INSERT INTO t VALUES (1, NULL), (2, NULL), (3, 1), (4, 3)""")
    project.run(changes(t=[("UPDATE_AFTER", 3, 2), ("DELETE", 1, None)]), served.jdbc(SINK))
    assert served.rows() == [(2, None), (3, 2), (4, 3)]


def test_a_unique_value_of_a_deleted_parent_can_be_used_again(project, served):
    served.sql(SHOP.format(action="ON DELETE CASCADE"))
    source = changes(users=[("DELETE", 2, 72), ("INSERT", 3, 72)], orders=[("INSERT", 12, 3)])
    project.run(source, served.jdbc(SINK))
    assert served.rows("users") == [(1, 71), (3, 72)] and len(served.rows("orders")) == 3


def test_a_cascade_that_no_order_avoids_stops_the_job(project, served):
    served.sql(SHOP.format(action="ON DELETE CASCADE"))
    source = changes(
        users=[("DELETE", 1, 71), ("INSERT", 3, 71)],
        orders=[("UPDATE_AFTER", 10, 3), ("UPDATE_AFTER", 11, 3)],
        items=[("INSERT", 120, 10)],
    )
    assert "a delete would cascade to rows of" in project.error(source, served.jdbc(SINK))
    assert served.rows("items") == [(100, 10), (110, 11)]
