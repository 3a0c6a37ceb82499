import pytest

from seatunnel_core.kit.sql.row_filters import sql_filter


@pytest.mark.parametrize(
    ("sql", "equalities"),
    [
        ("where region = 'EU '", {"region": "eu"}),
        ("WHERE \"Region\"='it''s' and (a = 1 or b = 2) AND n = 007.50", {"region": "it''s", "n": "7.5"}),
        ("select a, 'x' = b from t where t.day = '2026-01-02' order by a", {"t.day": "2026-1-2"}),
        ("where region = 'eu' -- or more\n and id > 5", {"region": "eu"}),
        ("where region = 'eu' or urgent = 1", {}),
        ("where not region = 'eu'", {}),
        ("where region >= 'eu'", {}),
        ("where region in ('eu')", {}),
        ("where region = 'e' || 'u'", {}),
        ("where id in (select id from tags where tag = 'a')", {}),
        ("select * from a left join (select * from b where region = 'eu') b using (id)", {}),
        ("select * from a where region = 'eu' union all select * from b", {}),
    ],
)
def test_only_a_condition_that_every_row_meets_is_an_equality(sql, equalities):
    assert sql_filter(sql).equalities == equalities


def test_a_filter_is_all_from_the_tables_on():
    assert sql_filter("select 'where' as a, extract(day from b), 5 from t").text == "t"
    assert (
        sql_filter("select * from a join b on b.x = 1").text
        != sql_filter("select * from a join b on b.x = 2").text
    )
    assert sql_filter("select 1 from t where a > 1").text == sql_filter("select 2 from t\nWHERE a>1").text
    assert sql_filter("where a > 'x'").text != sql_filter("where a > 'X'").text
