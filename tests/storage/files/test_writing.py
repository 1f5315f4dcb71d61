import collections
import contextlib
import io
import json
import random
import re
import threading
import zlib
from datetime import date
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from wayang_airflow.platforms.local.duckdb import database
from wayang_airflow.storage.files.formats.csv import Csv
from wayang_airflow.storage.files.formats.csv.conventions import NEEDS_QUOTES
from wayang_airflow.storage.files.formats.csv.writing import csv_lines
from wayang_airflow.storage.files.formats.json.writing import json_lines
from wayang_airflow.storage.files.writing.gzip import gzip_output
from wayang_airflow.storage.files.writing.parquet import ParquetEncoder, parquet_output
from wayang_airflow.storage.files.writing.partitions import group_rows
from wayang_airflow.storage.files.writing.pipeline import write_files
from wayang_airflow.storage.files.writing.resources import WriteResources


@pytest.mark.parametrize(
    ("partitions", "in_order", "threads"), [(200, False, 1), (200, True, 3), (5, False, 2)]
)
def test_each_partition_gets_one_file_with_its_rows_in_order(tmp_path, partitions, in_order, threads):
    n = pa.array(range(200_000))
    p = pc.divide(n, len(n) // partitions) if in_order else pa.array([i % partitions for i in range(len(n))])
    files, open_now, most_open = [], set(), 0

    @contextlib.contextmanager
    def open_file(partition):
        nonlocal most_open
        written = []
        open_now.add(partition)
        most_open = max(most_open, len(open_now))
        yield SimpleNamespace(size=0, write=written.append)
        open_now.remove(partition)
        files.append((partition, pa.concat_tables(written)["n"].combine_chunks()))

    def split(rows):
        return ((rows["p"][first].as_py(), group) for first, group in group_rows(rows, [rows["p"]]))

    batches = pa.table({"n": n, "p": p}).to_batches(5000)
    resources = WriteResources(threads, 1 << 20, str(tmp_path))
    write_files(batches, lambda rows: rows, open_file, resources, split=split)
    assert sorted(partition for partition, _ in files) == list(range(partitions))
    assert all(found.equals(n.filter(pc.equal(p, partition))) for partition, found in files)
    assert most_open <= 16 + 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("columns", [1, 20])
@pytest.mark.parametrize("groups", [0, 1, 2, 15, 130])
def test_row_groups_encoded_apart_make_the_file_that_arrow_makes(groups, columns):
    n = pa.array(range(50))
    nested = pa.array([None if i % 7 == 0 else {"a": [i, None], "b": str(i % 3)} for i in range(50)])
    table = pa.table({"nested": nested, **{f"n{i}": pc.multiply(n, i) for i in range(columns)}})
    pieces = [table.slice(number % 40, 10) for number in range(groups)]
    encoder, ours, theirs = ParquetEncoder(table.schema), io.BytesIO(), io.BytesIO()
    with parquet_output(ours, encoder) as output, pq.ParquetWriter(theirs, table.schema) as writer:
        for piece in pieces:
            output.write(encoder(piece))
            writer.write_table(piece)
    assert ours.getvalue() == theirs.getvalue()


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.csv.gz", "a.jsonl"])
def test_rows_encoded_on_many_threads_stay_in_order(make_plan, tmp_path, name):
    n = pa.array(range(400_000))
    table = pa.table({"n": n, "text": pc.binary_repeat("x", pc.add(pc.bit_wise_and(n, 7), 1))})
    rows = make_plan(properties={"wayang.local.threads": 4}).load_collection(table).sort("n")
    kind = name.split(".")[1].removesuffix("l")
    getattr(rows, f"write_{kind}")(tmp_path / name)
    read = {"parquet": pq.read_table, "csv": pyarrow.csv.read_csv, "json": pyarrow.json.read_json}[kind]
    assert read(tmp_path / name).equals(table)


@pytest.mark.parametrize("failing", ["batches", "split", "encode", "write", "close"])
def test_a_failure_anywhere_ends_every_file_and_leaves_no_thread(failing):
    calls, open_now, threads_before = collections.Counter(), set(), set(threading.enumerate())

    def step(name, value=None):
        calls[name] += 1
        if name == failing and calls[name] >= 3:
            raise OSError(name)
        return value

    @contextlib.contextmanager
    def open_file(partition):
        open_now.add(name := object())
        try:
            yield SimpleNamespace(size=0, write=lambda rows: step("write"))
            step("close")
        finally:
            open_now.remove(name)

    def split(rows):
        return step("split", [(partition, rows) for partition in range(5)])

    batches = (step("batches", pa.record_batch({"n": pa.array(range(20_000))})) for _ in range(20))
    with pytest.raises(OSError, match=failing):
        write_files(
            batches,
            lambda rows: step("encode", rows),
            open_file,
            WriteResources(3, 1 << 20),
            split=split,
            remote=True,
        )
    assert not open_now
    assert set(threading.enumerate()) <= threads_before


def odd_texts():
    chance = random.Random(1)
    letters = 'ab ,;"\\\t\n\r\v\f\0\x1f|é\ufeff:'
    texts = ["".join(chance.choices(letters, k=chance.randrange(4))) for _ in range(3000)]
    return [None if number % 11 == 0 else text for number, text in enumerate(texts)]


def test_csv_quotes_just_the_text_that_needs_it():
    texts, options = odd_texts(), Csv(":", escape_formulas=False)
    table = pa.table({"text": texts}).slice(7)
    needs_quotes = re.compile(NEEDS_QUOTES.replace("$", r"\Z") + "|:").search
    expected = (
        '"' + t.replace('"', '""') + '"' if t is not None and needs_quotes(t) else t for t in texts[7:]
    )
    written = b"".join(csv_lines(table.schema, options, table).parts)
    assert written.decode() == "".join(f"{text or ''}\n" for text in expected)


def test_csv_quotes_text_that_would_read_as_a_value():
    doubtful = ["TRUE", "fAlse", "NaN", "Infinity", "-inf", "Mar 15 2024", "DEC 1, 2024", "SEP=x", "12", ""]
    plain = ["truth", "March", "n", "a", "1-URGENT", "Ölund"]
    table = pa.table({"text": [None, *plain, None, *doubtful]})
    written = b"".join(csv_lines(table.schema, Csv(), table).parts).decode().splitlines()
    assert written == ["", *plain, "", *(f'"{text}"' for text in doubtful)]


def test_json_is_spelled_as_python_spells_it():
    rows = [{"text": text, "more": [{"text": text}] * (n % 3)} for n, text in enumerate(odd_texts())]
    lines = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows[7:])
    assert bytes(json_lines(pa.RecordBatch.from_pylist(rows).slice(7))).decode() == "".join(lines)


@pytest.mark.parametrize("parts", [[], [b""], [b"one", random.Random(1).randbytes(300_000) * 3, b"two"]])
def test_gzip_from_many_threads_is_one_member(parts):
    with gzip_output(stream := io.BytesIO(), threads=3) as output:
        for part in parts:
            output.write(part)
    member = zlib.decompressobj(16 + zlib.MAX_WBITS)
    assert member.decompress(stream.getvalue()) == b"".join(parts)
    assert member.eof and not member.unused_data


def test_files_that_are_only_converted_need_no_duckdb(make_plan, monkeypatch, tmp_path):
    monkeypatch.delattr(database, "_settings")
    (tmp_path / "a.csv").write_text("n,day\n1,2025-01-31\n")
    plan = make_plan(properties={"wayang.core.channels": "local.arrow"})
    assert plan.read_csv(tmp_path / "a.csv").write_parquet(tmp_path / "a.parquet")["rows"] == 1
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == [{"n": 1, "day": date(2025, 1, 31)}]
    assert plan.read_parquet(tmp_path / "a.parquet").write_csv(tmp_path / "b.csv")["rows"] == 1
    assert (tmp_path / "b.csv").read_text() == (tmp_path / "a.csv").read_text()


@pytest.mark.parametrize("nulls", [False, True])
def test_only_numbers_that_repeat_get_a_dictionary(nulls):
    n = pa.array([None if nulls and not number else number for number in range(5000)])
    nested = pa.StructArray.from_arrays([pc.bit_wise_and(n, 7)], ["b"])
    table = pa.table({"id": n, "price": n.cast(pa.decimal128(22, 2)), "few": nested.field(0), "a": nested})
    with parquet_output(stream := io.BytesIO(), encoder := ParquetEncoder(table.schema)) as output:
        output.write(encoder(table))
    chunks = list(map(pq.read_metadata(stream).row_group(0).column, range(4)))
    assert [chunk.has_dictionary_page for chunk in chunks] == [nulls, nulls, True, True]
    assert all(chunk.is_stats_set for chunk in chunks) and pq.read_table(stream).equals(table)
