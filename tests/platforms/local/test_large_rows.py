"""Memory follows the cap, because no batch holds many large rows."""

import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow.platforms.local.executor import LocalExecutor
from wayang_airflow.storage.files.parquet.file import ParquetFile
from wayang_airflow.storage.stores.local import LocalStore
from wayang_airflow.types.batches import BATCH_BYTES, batched, estimate_size, sliced

ROWS, TEXT = 3000, "ab" * 15_000


def large(number):
    return {"id": zlib.crc32(b"") + number, "text": TEXT}


def repeating(plan, folder):
    text = pa.DictionaryArray.from_arrays([0] * ROWS, [TEXT])
    pq.write_table(pa.table({"id": range(ROWS), "text": text}), folder / "in.parquet", store_schema=False)
    return plan.read_parquet(folder / "in.parquet")


JOBS = {
    "map": lambda plan, _: plan.load_collection(range(ROWS)).map(large),
    "flat_map": lambda plan, _: plan.load_collection([ROWS]).flat_map(lambda n: map(large, range(n))),
    "map_partitions": lambda plan, _: plan.load_collection(range(ROWS)).map_partitions(
        lambda ns: map(large, ns)
    ),
    "a list": lambda plan, _: plan.load_collection([large(n) for n in range(ROWS)]),
    "a dictionary in Parquet": repeating,
}


@pytest.mark.parametrize("channel", ["local.rows", "local.arrow"])
@pytest.mark.parametrize("job", JOBS)
def test_batches_of_large_rows_are_short(make_plan, monkeypatch, tmp_path, job, channel):
    sizes = []

    def watched(method):
        def watch(executor, data):
            for batch in method(executor, data):
                sizes.append(estimate_size(batch) if isinstance(batch, list) else batch.nbytes)
                yield batch

        return watch

    for name in ("batches", "elements"):
        monkeypatch.setattr(LocalExecutor, name, watched(getattr(LocalExecutor, name)))
    plan = make_plan(properties={"wayang.local.memory": "256MB", "wayang.core.channels": channel})
    assert JOBS[job](plan, tmp_path).write_parquet(tmp_path / "out.parquet")["rows"] == ROWS
    assert max(sizes) < 2 * BATCH_BYTES


def test_parquet_is_read_in_short_batches_though_its_footer_tells_of_little(make_plan, tmp_path):
    repeating(make_plan(), tmp_path)
    lengths = [len(batch) for batch in ParquetFile(LocalStore().file(str(tmp_path / "in.parquet"))).batches()]
    assert sum(lengths) == ROWS
    assert max(lengths[1:]) * len(TEXT) <= BATCH_BYTES


def test_small_elements_fill_a_batch_and_large_ones_after_them_do_not():
    parts = list(batched([*range(9000), *[TEXT] * 9000], 1000))
    assert [len(part) for part in parts[:9]] == [1000] * 9
    assert max(map(len, parts[10:])) * len(TEXT) <= BATCH_BYTES
    assert sum(map(len, parts)) == 18_000


def test_a_slice_is_judged_by_its_own_size():
    batch = pa.record_batch({"text": [TEXT] * 1000})
    assert [len(part) for part in sliced(batch.slice(0, 100))] == [100]
    assert max(part.nbytes for part in sliced(batch)) <= BATCH_BYTES


def test_rows_too_large_for_duckdb_to_sort_are_sorted_in_python(make_plan, tmp_path):
    rows = [{"id": number * 7 % ROWS, "text": f"{number}{TEXT}"} for number in range(ROWS)]
    plan = make_plan(properties={"wayang.local.memory": "64MB"})
    plan.load_collection(pa.Table.from_pylist(rows)).sort("id").write_parquet(tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == sorted(rows, key=lambda row: row["id"])
    [replan] = plan.explanations[-1].to_dict()["replans"]
    assert "ran out of memory" in replan["reason"]
