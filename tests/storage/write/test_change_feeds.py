"""Drawn change events, shuffled, batched and repeated. The table ends as plain Python says of their set."""

import os
import random
from collections import Counter
from itertools import groupby

import pyarrow as pa
import pytest

from tests.storage.write.targets import TABLES, on
from tests.support.catalogs import sorted_rows
from wayang_airflow import DataError, col

SEEDS = int(os.environ.get("WAYANG_TEST_FEEDS", "1"))
SCHEMA = pa.schema({"k": pa.int64(), "j": pa.string(), "at": pa.int64(), "op": pa.string()})
SCHEMA = SCHEMA.append(pa.field("tier", pa.string())).append(pa.field("note", pa.int64()))


def draw(chance, keys):
    """Few values, so that many events repeat the one before."""
    return [
        (
            k // 2,
            "ab"[k % 2],
            at,
            chance.choice("uuud"),
            chance.choice(["x", "x", "y", None]),
            chance.randrange(9),
        )
        for k in range(keys)
        for at in chance.sample(range(12), chance.randint(1, 8))
    ]


def by_key(events):
    return (list(own) for _, own in groupby(sorted(set(events), key=lambda e: e[:3]), lambda e: e[:2]))


def latest(events):
    last = (own[-1] for own in by_key(events))
    return [(k, j, at, tier, note) for k, j, at, op, tier, note in last if op != "d"]


def history(events):
    versions = []
    for own in by_key(events):
        current = None
        for k, j, at, op, tier, note in own:
            if current and (op == "d" or tier != current[3]):
                current[-1], current = at, None
            if op != "d" and not current:
                versions.append(current := [k, j, at, tier, note, at, None])
    return [tuple(version) for version in versions]


MODES = {
    "upsert": (latest, {}, lambda row: row[:2]),
    "scd2": (history, {"track": "tier"}, lambda row: row[:3]),
}


def counts(before, after, identity):
    old, new = ({identity(row): row for row in rows} for rows in (before, after))
    kinds = Counter(
        "inserted" if key not in old else "deleted" if key not in new else "updated"
        for key in old.keys() | new.keys()
        if old.get(key) != new.get(key)
    )
    return {kind: kinds[kind] for kind in ("inserted", "updated", "deleted")}


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("mode", MODES)
@on(*TABLES)
def test_the_table_depends_only_on_the_set_of_events(target, plan, platform, mode, seed, may_leave_files):
    chance, (model, options, identity) = random.Random(f"{target.kind} {platform} {mode} {seed}"), MODES[mode]

    def write(batch):
        table = pa.Table.from_pylist([dict(zip(SCHEMA.names, event)) for event in batch], SCHEMA)
        return target.write(
            plan.load_collection(table),
            mode=mode,
            keys=["k", "j"],
            sequence_by="at",
            delete_when=col("op") == "d",
            partition_by="tier",
            **options,
        )

    events, count = draw(chance, 150), 3 if platform == "spark" else 6
    delivered = [*events, *chance.choices(events, k=len(events) // 3)]
    # From nearly in order, where a write passes over the older hidden events, to any order.
    lateness = chance.choice([3, 8, 1000])
    delivered.sort(key=lambda event: event[2] + chance.uniform(0, lateness))
    batches = [
        delivered[len(delivered) * n // count : len(delivered) * (n + 1) // count] for n in range(count)
    ]
    batches.insert(chance.randint(2, count), batches[0])
    so_far = []
    for batch in batches:
        before, so_far = model(so_far), [*so_far, *batch]
        result, expected = write(batch), model(so_far)
        assert target.rows() == sorted_rows(expected)
        assert result.items() >= counts(before, expected, identity).items()
        assert plan.explanations[-1].to_dict()["platforms"] == [platform]
    k, j, at, *_ = chance.choice(latest(events))
    assert not target.litter()
    with pytest.raises(DataError, match="tie"):
        write([(k, j, at, "u", "other", 0)])
    assert target.rows() == sorted_rows(model(events))
    assert may_leave_files or not target.litter()
