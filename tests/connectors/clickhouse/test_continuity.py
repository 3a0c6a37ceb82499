"""Targets and states that were emptied, restored or lost."""

import pytest

from tests.support.stores import (
    Increments,
    check_emptied_landing,
    check_emptied_mirror,
    check_restored_and_lost_state,
    check_table_mode_mirror,
)

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("clickhouse")]


def test_a_restored_or_lost_state_is_refused(db, project):
    check_restored_and_lost_state(project, db.block(), db.ids)


def test_a_landing_table_may_be_emptied(db, project, caplog):
    empty, drop = (lambda: db.sql("TRUNCATE TABLE $.t")), (lambda: db.sql("DROP TABLE $.t"))
    check_emptied_landing(project, db.block(), db.ids, empty, drop, caplog)


def test_a_mirror_may_not_be_emptied(db, project, monkeypatch):
    sink = db.block("table = t, primary_key = n")
    check_emptied_mirror(project, monkeypatch, sink, lambda: db.sql("TRUNCATE TABLE $.t"))


def test_a_mirror_follows_whole_reads_and_cursors(db, project):
    check_table_mode_mirror(project, db.block("table = t, table_mode = mirror"), db.ids)


def test_a_restored_or_dropped_table_is_refused(db, project):
    def copy(table, old, new):
        db.sql(f"DROP TABLE IF EXISTS $.{new}{table}", f"CREATE TABLE $.{new}{table} CLONE AS $.{old}{table}")

    job = Increments(project, db.block("table = t, primary_key = id, support_upsert = true"))
    job.run()
    for table in ("t", "_seatunnel_commits"):
        copy(table, "", "old")
    job.run()
    copy("t", "old", "")
    job.is_refused("has no marker")
    copy("_seatunnel_commits", "old", "")
    job.is_refused("target was restored")
    db.sql("DROP TABLE $.t")
    job.is_refused("is gone")


def test_a_user_who_may_not_keep_markers_goes_without(db, server, project, caplog):
    def deny(request):
        if request.body.startswith(b"CHECK GRANT"):
            return 200, b"[0]\n", {}
        if b"`_seatunnel_commits`" in request.body:
            return (
                500,
                b"Code: 497. DB::Exception: Not enough privileges.",
                {"X-ClickHouse-Exception-Code": "497"},
            )
        return server.send(request)

    with server.behind(deny) as url:
        job = Increments(project, db.block("table = t, primary_key = id, support_upsert = true", host=url))
        job.run()
        job.run()
    assert (sorted(db.ids()), db.tables()) == ([0, 1], ["t"])
