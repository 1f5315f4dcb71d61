"""A rerun of `overwrite_partitions` after the whole target has been overwritten."""

import pytest

from tests.storage.write.targets import APPENDABLE, on, rows

pytestmark = on(*APPENDABLE)


@pytest.fixture
def write(target):
    return lambda plan, mode, days: target.write(
        rows(plan, id=[1, 2], day=days), mode=mode, partition_by="day"
    )


def test_a_row_that_has_moved_leaves_the_rebuilt_partition(target, attempt, write):
    write(attempt("run"), "overwrite_partitions", [1, 2])
    write(attempt("rebuild"), "overwrite", [1, 2])
    write(attempt("run"), "overwrite_partitions", [1, 1])
    assert target.rows("id", "day") == [(1, 1), (2, 1)]


def test_what_the_rerun_itself_has_just_written_stays(target, attempt, write):
    for days in ([1, 2], [1, 1]):
        write(plan := attempt("run"), "overwrite", [1, 2])
        write(plan, "overwrite_partitions", days)
    assert target.rows("id", "day") == [(1, 1), (2, 1), (2, 2)]
