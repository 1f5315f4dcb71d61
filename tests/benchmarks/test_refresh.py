import pytest

from benchmarks.refresh.tpch import refresh_all
from benchmarks.tpch.data import tables


@pytest.mark.slow
def test_every_tpch_query_is_right_after_orders_come_and_go(tmp_path):
    ways = refresh_all(tables(0.01), tmp_path)
    assert len(ways) == 22
    assert (ways[1][1:], ways[2][1:]) == (["merge", "merge"], ["unchanged", "unchanged"])
