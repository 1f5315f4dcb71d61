import pytest


@pytest.fixture(autouse=True)
def _no_measured_times(monkeypatch):
    """On a busy machine, what one refresh took would decide whether the next is incremental."""
    monkeypatch.setattr("wayang_airflow.refresh.planning.Refresh._elapsed_ms", lambda _: 1)
