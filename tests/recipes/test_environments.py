"""Follows the recipe for environments and secrets."""

import hashlib

import pytest

from seatunnel_dagster import build_definitions
from tests.test_tutorial import blocks_of, follow


@pytest.mark.slow
def test_the_recipe(project, monkeypatch):
    shop = follow(project, blocks_of("recipes/environments.md"))
    for database, salt in [("data/dev.db", "only-for-development"), ("live/warehouse.db", "a-real-secret")]:
        spain = hashlib.sha256(f"{salt}ES".encode()).hexdigest()
        assert project.sql("SELECT country FROM paid WHERE order_id = 4", f"shop/{database}") == [(spain,)]

    monkeypatch.setenv("PROD_SALT", "a-real-secret")
    monkeypatch.setenv("LAKE_PATH", "/srv/lake")
    monkeypatch.setenv("WAREHOUSE_URL", "jdbc:postgresql://warehouse.invalid/live")
    for environment, place in [("dev", "data/dev.db"), ("prod", "warehouse.invalid")]:
        monkeypatch.setenv("SEATUNNEL_ENV", environment)
        # From the project's own folder, where the connections would be taken for a job if they ever were.
        specs = build_definitions(shop, strict=True).resolve_all_asset_specs()
        by_key = {spec.key.to_user_string(): spec for spec in specs}
        assert by_key.keys() == {"data/incoming", "lake/paid_orders", "warehouse/paid"}
        paid = by_key["warehouse/paid"]
        assert [dep.asset_key.to_user_string() for dep in paid.deps] == ["lake/paid_orders"]
        assert place in paid.metadata["dagster/uri"]
