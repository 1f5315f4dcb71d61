"""Whole plans: every store, format and platform."""

import io
import json
import logging
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.stores import AZURE_KEY, OTHER_AZURE_KEY, aws_connection, new_bucket
from wayang_airflow import Record, WayangError, col

pytestmark = pytest.mark.servers

PARTS = ["R&D", "a/b", "c d", "5%", "x:y", "007", None]
ROWS = [Record(id=n, day=date(2025, 1, n + 1), price=Decimal(f"{n}.25"), part=p) for n, p in enumerate(PARTS)]
PLAIN = [Record(id=row.id, part=row.part) for row in ROWS]
LINES = ["é 1", "", "two"]


def catalog_in(bucket, folder):
    extra = {"type": "sql", "warehouse": f"{bucket.url}/warehouse"}
    return {"warehouse": {"conn_type": "iceberg", "host": f"sqlite:///{folder}/catalog.db", "extra": extra}}


#: The elements, how they are written under a bucket's URL, and how they are read.
FORMATS = {
    "text": (
        LINES,
        lambda d, u: d.write_text_file(f"{u}/t.txt.gz"),
        lambda p, u: p.read_text_file(f"{u}/*.gz"),
    ),
    "csv": (ROWS, lambda d, u: d.write_csv(f"{u}/t"), lambda p, u: p.read_csv(f"{u}/t")),
    "json": (PLAIN, lambda d, u: d.write_json(f"{u}/t.jsonl"), lambda p, u: p.read_json(f"{u}/t.jsonl")),
    "parquet": (
        ROWS,
        lambda d, u: d.write_parquet(f"{u}/t", partition_by="part"),
        lambda p, u: p.read_parquet(f"{u}/t"),
    ),
    "object": (
        [(1, frozenset("a")), None],
        lambda d, u: d.write_object_file(f"{u}/t"),
        lambda p, u: p.read_object_file(f"{u}/t"),
    ),
    "iceberg": (
        ROWS,
        lambda d, u: d.write_iceberg_table("warehouse", "marts.t", partition_by=["part"]),
        lambda p, u: p.read_iceberg_table("warehouse", "marts.t"),
    ),
    "delta": (
        ROWS,
        lambda d, u: d.write_delta_table(f"{u}/t", partition_by=["part"]),
        lambda p, u: p.read_delta_table(f"{u}/t"),
    ),
}


@pytest.mark.parametrize("format", FORMATS)
def test_round_trip(remote_bucket, platform, make_plan, tmp_path, format):
    elements, write, read = FORMATS[format]
    plan = make_plan(platform, {**remote_bucket.connections, **catalog_in(remote_bucket, tmp_path)})
    result = write(plan.load_collection(elements), remote_bucket.url)
    assert result["rows"] == len(elements)
    assert "lake@" not in result["target"]
    assert sorted(read(plan, remote_bucket.url).collect(), key=repr) == sorted(elements, key=repr)
    assert [each.to_dict()["platforms"] for each in plan.explanations] == [[platform]] * 2
    assert remote_bucket.keys()
    assert not any("staged" in key for key in remote_bucket.keys())  # noqa: SIM118


def test_only_data_files_count_and_nothing_is_an_error(remote_bucket, platform, make_plan):
    markers = {"d/_SUCCESS": b"", "d/.x.crc": b"crc", "d/a.csv": b"n\n1\n", "d/": b""}
    for key, data in markers.items():
        remote_bucket.put(key, data)
    plan = make_plan(platform, remote_bucket.connections)
    assert plan.read_csv(f"{remote_bucket.url}/d/").collect() == [Record(n=1)]
    for path in ("none.csv", "d/*.json"):
        with pytest.raises(WayangError) as error:
            plan.read_csv(f"{remote_bucket.url}/{path}").collect()
        assert f"{remote_bucket.name}/{path}" in str(error.value)


def test_a_name_with_a_star_is_no_glob(remote_bucket, make_plan):
    for key in ("a*.txt", "ab.txt", "d*/one.txt", "de/two.txt"):
        remote_bucket.put(key, key.encode())
    plan = make_plan("local", remote_bucket.connections)
    found = [plan.read_text_file(f"{remote_bucket.url}/{key}").collect() for key in ("a*.txt", "d*", "a*")]
    assert found == [["a*.txt"], ["d*/one.txt"], ["a*.txt", "ab.txt"]]


def test_reruns_and_overwrites(remote_bucket, make_plan):
    url = f"{remote_bucket.url}/t"

    def attempt(run_key):
        return make_plan("local", remote_bucket.connections, {"wayang.core.run-key": run_key})

    for run_key in ("first", "first", "second"):
        attempt(run_key).load_collection(ROWS[:2]).write_parquet(url, partition_by="part", mode="append")
    plan = attempt("third")
    assert sorted(row.id for row in plan.read_parquet(url).collect()) == [0, 0, 1, 1]
    plan.read_parquet(url).filter(col("part") == "a/b").distinct().write_parquet(url, overwrite=True)
    [key] = [key for key in remote_bucket.keys() if key.endswith(".parquet")]  # noqa: SIM118
    assert pq.read_table(io.BytesIO(remote_bucket.get(key))).to_pylist() == [ROWS[1].as_dict()]


def test_a_failed_job_leaves_the_old_file(remote_bucket, make_plan):
    remote_bucket.put("out.txt", b"old")
    numbers = make_plan("local", remote_bucket.connections).load_collection(range(50_000))
    with pytest.raises(WayangError, match="division"):
        numbers.write_text_file(f"{remote_bucket.url}/out.txt", lambda n: str(1 / (49_999 - n)))
    assert (remote_bucket.keys(), remote_bucket.get("out.txt")) == (["out.txt"], b"old")


def test_three_stores_and_two_accounts_in_one_plan(
    s3_bucket, gcs_bucket, azure_bucket, platform, make_plan, caplog
):
    caplog.set_level(logging.INFO)
    endpoint = azure_bucket.endpoint.replace("/acct", "/other")
    second = {"conn_type": "wasb", "host": endpoint, "login": "other", "password": OTHER_AZURE_KEY}
    buckets = {"s3": s3_bucket, "gcs": gcs_bucket, "one": azure_bucket}
    buckets["two"] = new_bucket("azure", endpoint, azure_bucket.name, second)
    for name, bucket in buckets.items():
        content = io.BytesIO()
        pq.write_table(pa.table({"store": [name]}), content)
        bucket.put("a.parquet", content.getvalue())
    plan = make_plan(platform, {name: bucket.connections["lake"] for name, bucket in buckets.items()})
    urls = [f"{bucket.url.replace('lake@', f'{name}@')}/a.parquet" for name, bucket in buckets.items()]
    rows = plan.read_parquet(urls[1:]).union(plan.read_parquet(urls[0]))
    rows.sort("store").write_csv(f"az://{azure_bucket.name}/out.csv", conn_id="two")
    assert buckets["two"].get("out.csv").replace(b'"', b"").split() == [
        b"store",
        b"gcs",
        b"one",
        b"s3",
        b"two",
    ]
    assert azure_bucket.get("out.csv") is None
    shown = json.dumps(plan.explanations[-1].to_dict()) + plan.explanations[-1].to_html() + caplog.text
    for secret in (AZURE_KEY, OTHER_AZURE_KEY, s3_bucket.connections["lake"]["password"]):
        assert secret not in shown


@pytest.mark.spark
def test_executors_assume_the_role_themselves(s3_bucket, make_plan, make_proxy):
    s3_bucket.put("a.txt", b"line")
    proxy = make_proxy(s3_bucket.endpoint)
    connection = aws_connection(
        proxy.url,
        service_config={"sts": {"endpoint_url": proxy.url}},
        role_arn="arn:aws:iam::123456789012:role/reader",
    )
    assert make_plan("spark", {"lake": connection}).read_text_file(f"{s3_bucket.url}/a.txt").collect() == [
        "line"
    ]
    tokens = [r.headers["X-Amz-Security-Token"] for r in proxy.requests if b"AssumeRole" not in r.body]
    assert all(tokens)
    assert tokens[0] != tokens[-1]
