"""The JSON of steps, reports and commit infos, which stored commits hold and which must not change."""

import pytest

from seatunnel_connectors.jdbc.sink import steps
from seatunnel_connectors.jdbc.sink.commit import CommitInfo
from seatunnel_connectors.jdbc.sink.staged import WriterReport

T = ["t", "shop", None]
SQL = {"sql": "s", "of": T}
NEW_COLUMN = {"create": ["c"], "table": T, "types": [["a", "text"]], "column": "a", "of": T}
VERSION_1 = {
    "url": "jdbc:mysql://localhost:3306/shop",
    "markers": ["_seatunnel_commits", "shop", None],
    "staging": None,
    "stages": [["_seatunnel_x", "shop", None]],
    "alters": [SQL | {"table": T, "while": ["a", True]}],
    "statements": [SQL],
    "renames": [{"from": ["_seatunnel_y", "shop", None], "to": T, "replaces": False, "otherwise": [SQL]}],
}


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        (steps.Execute, SQL),
        (steps.Execute, SQL | {"repeat": True}),
        (steps.ApplyStage, SQL | {"count": 0}),
        (steps.ApplyStage, SQL | {"count": 2, "rows": "q"}),
        (steps.ExpectNothing, SQL | {"problem": "p"}),
        (steps.ExpectBaseline, SQL | {"was": "1 2"}),
        (steps.DeleteAtMost, SQL | {"deletes": 0}),
        (steps.Lock, {"lock": "q", "table": T, "of": T}),
        (steps.Create, {"create": ["c"], "table": T, "types": [["b", "text"], ["a", "int"]], "of": T}),
        (steps.Create, NEW_COLUMN),
        (steps.Alter, NEW_COLUMN | {"while": ["a", False]}),
        (steps.Alter, SQL | {"table": T, "while": ["a", True]}),
        (steps.Branch, {"if": "q", "then": [{"sql": "s", "count": 1}], "otherwise": [], "of": T}),
        (steps.Attempt, {"shortcut": [SQL], "otherwise": [NEW_COLUMN]}),
        (steps.Guarded, {"guards": [SQL | {"problem": "p"}], "steps": [SQL]}),
    ],
)
def test_a_step_is_stored_as_it_was_read(kind, stored):
    step = steps.step_from_json(stored)
    assert (type(step), step.to_json()) == (kind, stored)


def test_a_commit_info_of_version_1_has_no_lineage_and_no_closing_steps():
    added = {"lineage": None, "lineage_markers": [], "closing": []}
    assert CommitInfo.from_json(VERSION_1).to_json() == VERSION_1 | added


def test_a_commit_info_is_stored_as_it_was_read():
    stored = VERSION_1 | {"lineage": "l", "lineage_markers": [T], "closing": [SQL], "follows": 0}
    assert CommitInfo.from_json(stored).to_json() == stored


def test_a_report_is_stored_as_it_was_read():
    stage = {"id": T, "name": "x", "columns": ["a", None], "types": ["int", "text"], "keys": [0]}
    stage |= {"flags": [[1, 2]], "count": 3, "has_changes": True, "has_removals": False}
    column = {"name": "c", "native": "text", "required": False, "comment": None}
    alterations = [{"old": "b", "new": None}, {"old": None, "new": column}]
    table = {
        "of": T,
        "types": ["int", "text"],
        "stages": [stage],
        "truncated": True,
        "alterations": alterations,
    }
    stored = {"staging": "/staged", "tables": [table]}
    assert WriterReport.from_json(stored).to_json() == stored
