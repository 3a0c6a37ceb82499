import pytest

from tests.support.values import FLAT, NESTED


def test_row_num_is_for_each_subtask(project):
    source = "FakeSource { row.num = 10, split.num = 3, schema { fields { a = int } }, plugin_output = t }"
    assert project.run(source, "Calling {}", env="parallelism = 2").read == {"t": 20}


def test_fixed_rows_come_once_for_each_split(rows):
    assert (
        rows("FakeSource { split.num = 2, schema { fields { a = int } }, rows = [{ fields = [7] }] }")
        == [{"a": 7}] * 2
    )


def test_every_type_gets_valid_varied_values(rows, received):
    fields = ", ".join(f'c{n} = "{kind}"' for n, kind in enumerate(FLAT | NESTED))
    rows(f"FakeSource {{ row.num = 200, schema {{ fields {{ {fields} }} }} }}")
    received[0].data.validate(full=True)
    for column in received[0].data.columns:
        assert column.null_count == 0 and len(set(map(str, column.to_pylist()))) > 1


def test_ranges_templates_and_defaults(rows):
    columns = "{ name = i, type = int }, { name = s, type = string }, { name = d, type = date }, { name = k, type = bigint, defaultValue = 4 }"
    options = "int.min = -2, int { max = 1 }, string.template = [a, b], date.year.template = [1999]"
    found = rows(f"FakeSource {{ row.num = 500, {options}, schema {{ columns = [{columns}] }} }}")
    assert {(row["i"], row["s"], row["d"].year, row["k"]) for row in found} == {
        (i, s, 1999, 4) for i in (-2, -1, 0) for s in "ab"
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("rows = [{ fields = [1] }, { fields = [300] }]", "column 'a', row 2"),
        ("rows = [{ fields = [1, 2] }]", "row 1 has 2 fields"),
        ("tinyint.template = [300]", "does not fit tinyint"),
    ],
)
def test_values_that_do_not_fit_are_refused(project, options, message):
    assert message in project.error(
        f"FakeSource {{ schema {{ fields {{ a = tinyint }} }}, {options} }}", "Calling {}"
    )
