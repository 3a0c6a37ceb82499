"""A check that the tests of several stores share."""

from tests.support.project import numbered, parquet_sink


def copy_on_workers(project, on_workers, sink, source):
    """Writes the column `id` from two processes, and reads it back in two."""
    for start in (0, 50):
        project.drop(f"{start}.csv", range(start, start + 50))
    env = f"{on_workers}, parallelism = 2"
    project.run(
        "LocalFile { path = in, file_format_type = csv, schema { fields { id = bigint } } }", sink, env=env
    )
    project.run(source, parquet_sink(), env=env)
    assert project.parquet() == numbered(100)
