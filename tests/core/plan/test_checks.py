import pytest

from seatunnel_core import SeaTunnelError, run_job
from tests.support.project import parquet_sink, sqlite_sink

OVERWRITE = parquet_sink("data", "data_save_mode = DROP_DATA")
UNSET = """Sql { query = "select n from t where n::string = '${day}'" }"""


@pytest.mark.parametrize(
    ("source", "other_sink"),
    [
        ("LocalFile { path = data/in.csv, file_format_type = csv }", ""),
        ("Numbers {}", parquet_sink("data/archive")),
        ("Numbers {}", sqlite_sink(database="data/shop.db")),
    ],
)
def test_an_overwrite_may_not_delete_another_dataset_of_the_job(project, source, other_sink):
    assert "would delete" in project.error(source, f"{OVERWRITE}\n{other_sink}")


def test_writing_into_a_sources_folder_is_a_warning(project):
    plan = project.plan("LocalFile { path = data, file_format_type = csv }", parquet_sink("data/out"))
    assert "its own output may come back as input" in plan.warnings[0]


def test_an_unset_variable_is_a_warning_and_before_an_overwrite_an_error(project):
    assert (
        "job.conf:3: transform Sql: ${day} has no value"
        in project.plan("Numbers {}", "Console {}", UNSET).warnings[0]
    )
    assert "Pass `-i day=...`" in project.error("Numbers {}", OVERWRITE, UNSET)
    assert project.run("Numbers {}", OVERWRITE, UNSET, variables={"day": 7}).written == {"numbers": 1}


REPLACING = """
from seatunnel_core.api import Capabilities, DataSaveMode, Guarantee, Options, SimpleSink

class Modes(Options):
    data_save_mode: DataSaveMode = DataSaveMode.DROP_DATA

class Replacing(SimpleSink[Modes]):
    def get_capabilities(self):
        return Capabilities(Guarantee.AT_LEAST_ONCE, save_modes=frozenset(DataSaveMode))

    def write_batch(self, batch):
        pass
"""


def test_a_sink_that_overwrites_by_default_is_guarded_too(project):
    project.write("plugins/replacing.py", REPLACING)
    assert "Pass `-i day=...`" in project.error("Numbers {}", "Replacing {}", UNSET)


def test_a_misspelt_section_is_not_passed_over(project):
    job = project.write("job.conf", "source { Numbers {} }\ntransfrom { Sql {} }\nsink { Console {} }")
    with pytest.raises(
        SeaTunnelError, match=r"job.conf:2: there is no section 'transfrom'. Did you mean 'transform'"
    ):
        run_job(job)


def test_a_union_does_not_merge_rows_that_share_a_key(project):
    keyed = "FakeSource { plugin_output = %s, rows = [{ fields = [1] }], schema { fields { id = int }, primaryKey { columnNames = [id] } } }\n"
    project.run(keyed % "a" + keyed % "b", sqlite_sink("table = t, plugin_input = [a, b]"))
    assert project.sql("SELECT id FROM t") == [(1,), (1,)]
