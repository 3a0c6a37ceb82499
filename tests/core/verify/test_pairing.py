"""The result does not depend on the order of the rows, nor on how they are cut into batches."""

import pytest

from tests.core.verify.verifying import outcome
from tests.support.project import parquet_sink, watched


@pytest.mark.parametrize(
    ("now", "wrong"),
    [
        ([[1, 2], [3, 4, 5, 6]], 0),
        ([[1, 2, 3], [6, 5, 4]], 0),
        ([[1, 2, 3, 4], [5, 7]], 2),
        ([[1, 2], [3, 4, 5]], 1),
        ([[1, 2], [3, 4, 5, 6, 6]], 1),
    ],
)
def test_batches_that_end_in_other_places(project, now, wrong):
    def put(files):
        for name, numbers in zip("ab", files, strict=True):
            project.write(f"in/{name}.csv", "".join(f"{number}\n" for number in numbers))

    put([[1, 2, 3], [4, 5, 6]])
    project.run(watched(), parquet_sink(options="batch_size = 3"))
    put(now)
    only = outcome(project)
    assert (only.counts.total(), only.rows) == (wrong, sum(map(len, now)))
