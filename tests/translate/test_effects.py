import logging
import os

import pytest

from wayang_airflow.translate.analysis.effects import captured_change

SEEN, RATES, LOG = set(), {"a": [1]}, logging.getLogger(__name__)
total = 0


def remembers(n):
    if n > 1000:
        SEEN.add(n)


def counts(n):
    global total
    total += n


def stores(n):
    RATES[n] = 1


def builds_its_own(n, SEEN=None):
    found, SEEN = [], set()
    found.append(RATES.get(n))
    SEEN.add(n)
    os.environ["TZ"] = "UTC"
    LOG.info("%s", n)
    return sorted(found)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (remembers, "SEEN"),
        (counts, "total"),
        (stores, "RATES"),
        (lambda n: RATES["a"].append(n), "RATES"),
        (lambda n: n and remembers(n), "SEEN"),
    ],
)
def test_a_change_to_what_was_captured_is_found(function, name):
    assert captured_change(function).startswith(f'"{name}" at translate/test_effects.py:')


@pytest.mark.parametrize("function", [builds_its_own, len, None, eval("lambda n: n")])
def test_other_functions_show_none(function):
    assert captured_change(function) is None
