"""Verifies the job that a test has written last, and sums up what was found."""

from seatunnel_core.service import plan_job, verify_job

TABLE = "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(9), n INTEGER)"
ROWS = "INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, '', 3), (4, NULL, 4)"
SPOIL = "DELETE FROM t WHERE id = 1; UPDATE t SET v = 'B' WHERE id = 2; INSERT INTO t (id, v, n) VALUES (9, 'x', 0)"


def outcomes(project, *tables, repair=False):
    return verify_job(plan_job(project / "job.conf"), tables, repair=repair)


def outcome(project, **options):
    [only] = outcomes(project, **options)
    return only


def found(project, **options):
    """By kind and cause, the keys that do not match, or their count if they are not shown."""
    only = outcome(project, **options)
    assert not only.skipped and only.is_equal == (not only.counts), only.describe()
    return {
        f"{kind} {cause.name}": only.keys.get((kind, cause), n) for (kind, cause), n in only.counts.items()
    }


def spoiled(cause):
    return {f"missing {cause}": ["id = 1"], f"extra {cause}": ["id = 9"], f"differing {cause}": ["id = 2"]}
