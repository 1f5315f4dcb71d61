import itertools
import threading

import pytest

from wayang_airflow.core.cancellation import Cancellation
from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.core.errors import CancelledError


def test_items_run_together_and_come_in_order():
    together = threading.Barrier(4, timeout=60)
    assert list(map_ahead(lambda n: (together.wait(), n)[1], range(12), 4)) == list(range(12))


@pytest.mark.parametrize(("options", "drawn"), [({}, 4), ({"weigh": lambda n: 10, "budget": 55}, 6)])
def test_it_draws_no_more_than_its_budget(options, drawn):
    numbers = itertools.count()
    results = map_ahead(str, numbers, 3, **options)
    assert next(results) == "0"
    results.close()
    assert next(numbers) == drawn


def test_the_first_failure_in_order_is_raised():
    with pytest.raises(ValueError, match="'x'"):
        list(map_ahead(int, ["1", "x", "y"], 3))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_cancellation_ends_endless_work(threads):
    cancellation = Cancellation()
    with pytest.raises(CancelledError):
        list(
            map_ahead(
                lambda n: n == 5 and cancellation.cancel("asked"), itertools.count(), threads, cancellation
            )
        )
