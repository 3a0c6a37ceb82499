import pytest

from seatunnel_core.plan.lineage import origins
from tests.support.project import fixed_rows, parquet_sink


def sql(query="select * from t", wiring=""):
    return f'Sql {{ query = "{query}", {wiring} }}\n'


def edges(plan):
    return {step.id: [other.id for other in step.inputs] for step in plan.steps if step.inputs}


def test_unnamed_steps_are_chained_in_order(project):
    plan = project.plan("numbers {}", "Console {}, console {}", sql() + sql())
    assert edges(plan) == {"Sql": ["Numbers"], "Sql#2": ["Sql"], "Console": ["Sql#2"], "Console#2": ["Sql#2"]}


def test_old_and_new_names_wire_steps_in_any_order(project):
    transforms = sql(wiring="source_table_name = b, plugin_output = c") + sql(
        wiring="plugin_input = a, result_table_name = b"
    )
    plan = project.plan("Numbers { plugin_output = a }", "Console { plugin_input = [c, a] }", transforms)
    assert edges(plan) == {"Sql": ["Sql#2"], "Sql#2": ["Numbers"], "Console": ["Sql", "Numbers"]}


def test_fan_in_fan_out_and_separate_pipelines_all_get_their_rows(project):
    sources = "Numbers { rows = 2, plugin_output = a }, Numbers { rows = 3, plugin_output = b }\n"
    sinks = [
        parquet_sink(name, f"plugin_input = {read}")
        for name, read in (("ab", "[a, b]"), ("b", "b"), ("c", "c"))
    ]
    parts = (sources + fixed_rows("s = string", "x", options="plugin_output = c"), ", ".join(sinks))
    result = project.run(*parts)
    assert project.parquet("ab") == [(0,), (0,), (1,), (1,), (2,)]
    assert (project.parquet("b"), project.parquet("c")) == ([(0,), (1,), (2,)], [("x",)])
    assert (result.read, result.written) == ({"numbers": 5, "c": 1}, {"numbers": 8, "c": 1})
    assert [len(pipeline) for pipeline in project.plan(*parts).pipelines()] == [4, 2]


def test_a_sink_knows_the_datasets_behind_it(project):
    sources = "Numbers { plugin_output = a, dataset = x }, Numbers { plugin_output = b, dataset = y }"
    [sink] = project.plan(sources, "Console {}", sql(wiring="plugin_input = [a, b]")).sinks
    assert [dataset.uri for dataset in origins(sink, sink.input_tables[0].id)] == ["test://x", "test://y"]


def test_a_small_job_only_warns_of_a_wrong_name(project):
    plan = project.plan("Numbers { plugin_output = a }", "Console { plugin_input = typo }", sql())
    assert edges(plan)["Console"] == ["Sql"]
    assert "job.conf:5: sink Console: no step has the output 'typo'" in plan.warnings[0]


def test_a_small_jobs_sink_may_bypass_its_transform(project):
    plan = project.plan("Numbers { plugin_output = a }", "Console { plugin_input = a }", sql())
    assert edges(plan) == {"Console": ["Numbers"]}


def test_unknown_options_warn_with_their_line(project):
    plan = project.plan("Numbers {\n rowz = 1 }", "Console {}", env="spark.master = x, paralelism = 2")
    assert [warning.split("job.conf")[1] for warning in plan.warnings] == [
        ":1: env: unknown option 'paralelism'. Did you mean 'parallelism'?",
        ":3: source Numbers: unknown option 'rowz'. Did you mean 'rows'?",
    ]


TWO = "Numbers { plugin_output = a }, Numbers { plugin_output = b }"
CYCLE = sql(wiring="plugin_input = [a, y], plugin_output = x") + sql(
    wiring="plugin_input = x, plugin_output = y"
)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (("FakeSorce {}", "Console {}"), ":2: there is no source named 'FakeSorce'. Did you mean 'FakeSource'?"),
        (("Console {}", "Console {}"), "It is a sink: move it"),
        (("Driverless {}", "Console {}"), ':2: Driverless needs the module no_such_driver. Install it: pip install "test-plugins[warehouse]"'),
        (("Numbers {}", ""), ":4: the job has no sink. Add one"),
        (("Numbers {}", "LocalFile { pth = x }"), ":4: sink LocalFile: the option 'path' is required. Add it."),
        (("Numbers {\n\n rows = many }", "Console {}"), ":4: source Numbers: the option 'rows' is wrong: it must be a valid integer."),
        (("FakeSource { schema { fields {\n a = integer } } }", "Console {}"), ":3: source FakeSource: the option 'schema.fields.a' is wrong: unknown type 'integer'. Did you mean 'int'?"),
        ((TWO, "Console { plugin_input = [a, bb] }"), ":4: sink Console: no step has the output 'bb'. The outputs are: a, b."),
        ((TWO, "Console {}"), ":4: sink Console: the job has several sources"),
        ((TWO, "Console { plugin_input = a }"), ":2: source Numbers: nothing reads its output"),
        ((TWO.replace("= b", "= a"), "Console {}"), "another step already has the output 'a'"),
        (("Numbers { plugin_output = a }", "Console {}", CYCLE), "form a cycle: x -> y -> x"),
        (("Numbers {}", "Console {}", sql("select m from t")), ":3: transform Sql: table numbers has no column 'm'. The columns are: n."),
        (("Numbers { plugin_output = a }, " + fixed_rows("n = int", "1", options="plugin_output = b"), "Console { plugin_input = [a, b] }"), "must have the same columns, but numbers has (n bigint) and b has (n int)"),
        (("Numbers { endless = true }", "Console {}"), ":2: source Numbers: it never ends"),
        (("Numbers {}", "Console { data_save_mode = DROP_DATA }"), "it has no save mode DROP_DATA"),
        (("Scripted {}", "Recorder { inserts_only = true }"), "cannot write the UPDATE_BEFORE, UPDATE_AFTER, DELETE rows"),
        (("Numbers {}", parquet_sink(options="data_save_mode = DROP_DATA") + "," + parquet_sink()), "which sink LocalFile#2 writes too"),
        (("Numbers {}", "Console {}", "", "parallelism = 0"), ":1: env: the option 'parallelism' is wrong"),
        (("Numbers {}", "Console {}", "", "dagster.schedule = hourly"), "a cron expression of five fields"),
        (("Numbers {}", "Console {}", "", "dagster { timezone = Paris }"), "no such time zone"),
    ],
)  # fmt: skip
def test_a_bad_job_is_refused_before_anything_is_touched(project, parts, message):
    assert message in project.error(*parts)
    assert [path.name for path in project.folder.iterdir()] == ["job.conf"]
