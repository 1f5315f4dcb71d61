"""A quick share of the campaign."""

import pytest

from tests.refresh.campaign import History
from tests.refresh.plans import MARTS


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(0, len(MARTS), 2))
def test_the_target_equals_a_rebuild_after_every_step(seed, tmp_path):
    History(seed, tmp_path, {}).run()


@pytest.mark.spark
@pytest.mark.parametrize("mart", ["totals of a left join", "reducer", "sql top of the day", "sql shares"])
def test_on_spark(mart, tmp_path, spark_properties):
    properties = {"wayang.core.platforms": "spark", **spark_properties}
    methods = History(list(MARTS).index(mart), tmp_path, properties).run(steps=3)
    assert set(methods) - {"full", "unchanged"}
