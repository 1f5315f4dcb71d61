import pytest

from tests.sql import snapshot


@pytest.mark.slow
def test_each_dialect_gets_the_sql_that_was_accepted():
    for name, found in snapshot.snapshots().items():
        accepted = (snapshot.FOLDER / f"{name}.txt").read_text(encoding="utf-8")
        assert found.splitlines() == accepted.splitlines(), snapshot.__doc__
