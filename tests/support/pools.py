"""The pool goes by measured times, which a pause of the machine can turn either way. This settles it."""

import pytest


@pytest.fixture
def sending_a_row_takes(monkeypatch):
    """Sets those seconds: none, until it is called. The pool looks at a function after its first chunk."""
    from wayang_airflow.platforms.local import pool

    def takes(seconds):
        monkeypatch.setattr(pool, "_seconds_to_pickle", lambda sample: seconds)

    monkeypatch.setattr(pool, "_START_SECONDS", 0)
    takes(0)
    return takes
