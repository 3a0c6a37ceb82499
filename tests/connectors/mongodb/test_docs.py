"""Runs the jobs of the two pages, with the test server's address and user in the place of theirs."""

import re

import pytest

from seatunnel_core import run_job
from tests.support.project import ROOT

pytestmark = pytest.mark.server


def test_the_examples_run(mongodb, project, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", mongodb.password)
    pages = "".join((ROOT / f"docs/connectors/{name}.md").read_text() for name in ("mongodb", "mongodb-cdc"))
    pages = re.sub(r"\b(reader|writer)\b", "tester", pages.replace("27017", str(mongodb.port)))
    reading, writing, capturing = (
        text for text in re.findall(r"```hocon\n(.*?)```", pages, re.DOTALL) if "sink" in text
    )
    shop = mongodb.client.shop
    shop.orders.insert_many([{"_id": 1, "status": "paid"}, {"_id": 2, "status": "open"}])
    shop.customer_eu.insert_one({"_id": "ada"})

    run_job(project.write("reading.conf", reading))
    assert project.sql("SELECT * FROM orders", "copy.db") == [(1, "paid")]
    project.sql(
        "CREATE TABLE customer (id integer PRIMARY KEY, name text); INSERT INTO customer VALUES (7, 'Ada')"
    )
    run_job(project.write("writing.conf", writing))
    assert list(mongodb.client.crm.customer.find({}, {"_id": 0})) == [{"id": 7, "name": "Ada"}]
    run_job(project.write("capturing.conf", capturing))
    assert project.sql("SELECT count(*) FROM orders UNION ALL SELECT * FROM customer_eu", "copy.db") == [
        (2,),
        ("ada",),
    ]
