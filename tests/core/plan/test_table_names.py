"""A table is named by the ending of its id, in every option that names one."""

import pytest

from seatunnel_core import SeaTunnelError
from seatunnel_core.api import TableId
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.plan.settings import Settings
from seatunnel_core.service import run_to_end
from seatunnel_dagster import build_definitions
from tests.support.project import parquet_sink

SPELLINGS = ["staff", "public.staff", "shop.public.staff"]


def tables(*ids):
    fields = "fields { id = int, password = string }"
    blocks = [f'{{ row.num = 1, schema {{ table = "{table}", {fields} }} }}' for table in ids]
    return f"FakeSource {{ tables_configs = [{', '.join(blocks)}] }}"


def hiding(*paths):
    blocks = [f'{{ table_path = "{path}", exclude_fields = [password] }}' for path in paths]
    return f"Filter {{ table_transform = [{', '.join(blocks)}] }}"


def with_passwords(batches):
    return sorted(str(batch.table.id) for batch in batches if "password" in batch.data.schema.names)


@pytest.mark.parametrize("table", SPELLINGS)
@pytest.mark.parametrize("path", SPELLINGS)
def test_each_spelling_of_a_rule_fits_each_spelling_of_the_id(project, received, caplog, table, path):
    project.run(tables(table, "shop.public.old_staff"), "Calling {}", hiding(path))
    assert with_passwords(received) == ["shop.public.old_staff"] and "matches no table" not in caplog.text


@pytest.mark.server
@pytest.mark.parametrize("path", SPELLINGS)
@pytest.mark.parametrize("found_by", ['"public.staff"', '"public[.].*", use_regex = true'])
def test_a_rule_applies_however_the_source_found_the_table(project, rows, pg, path, found_by):
    pg.sql("CREATE TABLE staff (id int, password text); INSERT INTO staff VALUES (1, 'x')")
    rule = hiding(path.replace("shop", pg.name))
    assert rows(pg.jdbc(f"table_path = {found_by}"), rule, env="strict = true") == [{"id": 1}]


def test_an_exact_id_wins(project, received):
    project.run(tables("staff", "audit.staff"), "Calling {}", hiding("staff"))
    assert with_passwords(received) == ["audit.staff"]


def test_a_name_means_the_same_when_its_table_is_left_out(project, received):
    project.sql("CREATE TABLE staff (id int, password text); INSERT INTO staff VALUES (1, 'x')")
    listed = "{ table_path = staff }, { table_path = main.staff }"
    source = f'Jdbc {{ url = "jdbc:sqlite:shop.db", table_list = [{listed}] }}'
    transforms = f"TableRename {{ prefix = new_ }}, {hiding('new_staff')}"
    plan = project.plan(source, "Calling {}", transforms, env="strict = true")
    plan.sources[0].plugin.left_out = frozenset({TableId("staff")})
    run_to_end(plan, lambda progress: None, None)
    assert with_passwords(received) == ["main.new_staff"]


def test_an_ambiguous_name_is_an_error(project):
    message = project.error(tables("a.staff", "b.staff"), "Console {}", hiding("staff"))
    assert "job.conf:3: transform Filter: 'staff' could be any of the tables a.staff, b.staff" in message


def test_two_blocks_for_one_table(project):
    source = tables("shop.public.staff")
    assert "are both for the table" in project.error(source, "Console {}", hiding("staff", "public.staff"))
    [warning] = project.plan(source, "Console {}", hiding("public.staff", "shop.public.staff")).warnings
    assert "are both for the table" in warning


@pytest.mark.server
@pytest.mark.parametrize("other", ["hr.staff", "elsewhere.public.staff"])
def test_a_rule_for_another_schema_or_database_does_not_fit_a_short_id(project, rows, pg, caplog, other):
    pg.sql("CREATE TABLE staff (id int, password text); INSERT INTO staff VALUES (1, 'x')")
    source, showing = (
        pg.jdbc("table_path = staff"),
        f'{{ table_path = "{other}", include_fields = [password] }}',
    )
    assert rows(source, f"Filter {{ exclude_fields = [password], table_transform = [{showing}] }}") == [
        {"id": 1}
    ]
    assert f"'{other}' matches no table" in caplog.text
    for rule in (f'catalog_table_rule.table_identifier_rule.table = "{other}"', f'table-names = ["{other}"]'):
        assert other in project.error(source, f"Assert {{ rules {{ {rule} }} }}")


def test_one_table_is_not_two_of_an_asserts_tables(project):
    sink = 'Assert { rules { table-names = ["eu.staff", "us.staff"] } }'
    assert "the tables with rows are staff, but should be " in project.error(tables("staff"), sink)


IDS = ["shop.public.staff", "shop.public.tests", "test.public.pay"]


@pytest.mark.parametrize(
    ("regex", "matched"),
    [
        ("public[.]staff", ["shop.public.staff"]),
        ("public[.].*", IDS),
        ("staff|.*[.]pay", ["shop.public.staff", "test.public.pay"]),
        ("test.*", ["test.public.pay"]),
        (".*[.]test.*", ["shop.public.tests"]),
        ("(?!shop[.]).*", ["test.public.pay"]),
        ("^staff", []),
    ],
)
def test_a_regex_matches_a_table_by_its_id_or_an_ending_whatever_the_other_tables(
    project, received, regex, matched
):
    transform = f'Filter {{ table_match_regex = "{regex}", exclude_fields = [password] }}'
    for ids in (IDS, *([table] for table in IDS)):
        received.clear()
        project.run(tables(*ids), "Calling {}", transform)
        assert with_passwords(received) == [table for table in ids if table not in matched]


def test_a_regex_that_may_be_for_a_database_or_a_table_is_a_warning(project):
    def warnings(regex):
        transform = f'Filter {{ table_match_regex = "{regex}", exclude_fields = [password] }}'
        return project.plan(tables(*IDS), "Console {}", transform).warnings

    [warning] = warnings("test.*")
    assert "is not applied to the table shop.public.tests" in warning and warnings("^test.*") == []


def test_a_table_filter_after_a_pattern(project, received):
    project.sql(
        "CREATE TABLE staff (id int, password text); INSERT INTO staff VALUES (1, 'x'); CREATE TABLE pay (n int)"
    )
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true }'
    transforms = f"TableFilter {{ table_pattern = staff }}, {hiding('staff')}"
    job = project.job(source, parquet_sink("out/${table_name}"), transforms, env="strict = true")
    assert build_definitions(job).resolve_job_def("job").execute_in_process().success
    assert project.parquet() == [(1,)]


@pytest.mark.parametrize(
    ("transform", "rule"),
    [
        (hiding("public.stuff"), "the table_path 'public.stuff'"),
        (hiding("other.staff"), "the table_path 'other.staff'"),
        (hiding("aff"), "the table_path 'aff'"),
        ("Filter { table_match_regex = stuff, exclude_fields = [id] }", "table_match_regex 'stuff'"),
        ("TableFilter { table_pattern = stuff, pattern_mode = EXCLUDE }", "table_pattern 'stuff'"),
    ],
)
def test_a_rule_that_matches_no_table_is_a_warning_that_lists_the_tables(project, caplog, transform, rule):
    project.run(tables("shop.public.staff", "shop.public.pay"), "Console {}", transform)
    [warning] = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "job.conf:3: transform " in warning
    assert warning.endswith(f"{rule} matches no table. The tables are: shop.public.pay, shop.public.staff.")


def test_a_rule_for_the_tables_of_a_pattern_is_judged_once_they_are_known(project, received, caplog):
    project.sql("CREATE TABLE staff (id int, password text); INSERT INTO staff VALUES (1, 'x')")
    parts = (
        'Jdbc { url = "jdbc:sqlite:shop.db", table_path = ".*", use_regex = true }',
        "Calling {}",
        hiding("stuff"),
    )
    assert project.plan(*parts, env="strict = true").warnings == []
    assert "'stuff' matches no table. The tables are: staff." in project.error(*parts, env="strict = true")
    assert received == []
    project.run(*parts)
    assert caplog.text.count("'stuff' matches no table") == 1
    assert "warning: job.conf:3: " in project.cli("check", "--connect", "-c", "job.conf").stderr


def test_a_job_that_is_only_described_may_get_its_tables_later(project):
    job = project.job(tables("${table:pay}"), "Console {}", hiding("staff"), env="strict = true")
    assert plan_job(job, settings=Settings(only_described=True)).warnings == []
    with pytest.raises(SeaTunnelError, match="matches no table"):
        plan_job(job)


@pytest.mark.parametrize("table", SPELLINGS)
@pytest.mark.parametrize("name", SPELLINGS)
def test_the_rules_of_an_assert(project, table, name):
    source = tables(table, "pay")
    identifier = f'catalog_table_rule {{ table_identifier_rule {{ table = "{name}" }} }}'

    def at_most(count):
        own = f'table_path = "{name}", {identifier}, row_rules = [{{ rule_type = MAX_ROW, rule_value = {count} }}]'
        return f'Assert {{ rules {{ table-names = ["{name}", pay], tables_configs = [{{ {own} }}] }} }}'

    project.run(source, at_most(1))
    assert f"table {table} has 1 row," in project.error(source, at_most(0))


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_tables_of_a_query(rows, name):
    query = f"select count(*) as n from {name} s cross join pay"
    assert rows(tables("public.staff", "pay"), f'Sql {{ query = "{query}" }}') == [{"n": 1}]


def test_a_query_prefers_the_table_whose_id_ends_with_its_name(rows, received):
    rows(tables("staff", "shop.hr.staff"), 'Sql { query = "select distinct id from hr.staff" }')
    assert [str(batch.table.id) for batch in received] == ["shop.hr.staff"]
