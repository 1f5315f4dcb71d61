import functools

import pytest

from wayang_airflow import DataQuanta


@pytest.fixture
def local(make_plan):
    return make_plan("local")


@pytest.fixture
def put(tmp_path):
    """Makes a file under the test's folder, and gives its path."""

    def make(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return make


@pytest.fixture
def collect_each():
    """Collects several datasets in one job, each as a sorted list of reprs, which tell 1 from 1.0."""

    def collect(datasets):
        tagged = [rows.map(lambda row, name=name: (name, repr(row))) for name, rows in datasets.items()]
        found = functools.reduce(DataQuanta.union, tagged).collect()
        return {name: sorted(row for tag, row in found if tag == name) for name in datasets}

    return collect


@pytest.fixture
def small_blocks(monkeypatch):
    """Files of a few kilobytes then take the paths of those of many megabytes."""
    from wayang_airflow.core.properties import storage
    from wayang_airflow.storage.files.text import lines

    monkeypatch.setattr(lines, "SPLIT_BYTES", 700)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 257)
    monkeypatch.setitem(vars(storage.SAMPLE_BYTES), "default", 257)


@pytest.fixture
def opened(monkeypatch):
    """The local files that our readers have opened."""
    from wayang_airflow.storage.stores.local import LocalStore

    keys = set()
    read, open_input = LocalStore._read, LocalStore.open_input
    monkeypatch.setattr(LocalStore, "_read", lambda self, key, *more: keys.add(key) or read(self, key, *more))
    monkeypatch.setattr(LocalStore, "open_input", lambda self, f: keys.add(f.key) or open_input(self, f))
    return keys
