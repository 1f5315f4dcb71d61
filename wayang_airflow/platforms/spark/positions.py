"""Operators that depend on where an element stands: limit, sample and zip_with_id.

Each keeps its input, whose rows the driver then knows for every partition.
"""

from __future__ import annotations

import bisect
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, count
from typing import Any

import pyarrow as pa

from wayang_airflow.plan.operators import Limit, Sample, ZipWithId
from wayang_airflow.platforms.spark.serialized_batches import SerializedBatch, from_blob, partition_index
from wayang_airflow.platforms.spark.streams import Form, Stream
from wayang_airflow.types.elements import ElementType
from wayang_airflow.types.record import Tuple2


def limit(op: Limit, stream: Stream) -> Stream:
    if stream.counts is None:
        stream = stream.then(partial(_first_rows, op.count))
    kept, counts = stream.counted()
    return kept.on_source(partial(_rows_before, op.count, _offsets(counts)))


def zip_with_id(op: ZipWithId, stream: Stream) -> Stream:
    kept, counts = stream.counted()
    stage = partial(_numbered, _offsets(counts), kept.form, op.type)
    return kept.on_source(stage, type=op.type)


def sample(op: Sample, stream: Stream) -> Stream:
    seed = random.SystemRandom().getrandbits(64) if op.seed is None else op.seed
    if op.method == "bernoulli" and op.dataset_size:
        return stream.then(partial(_coin_tossed, op.size / op.dataset_size, seed))
    kept, counts = stream.counted()
    total = sum(counts.values())
    if op.size >= total:
        return kept.then(iter)
    if op.method == "bernoulli":
        return kept.then(partial(_coin_tossed, op.size / total, seed))
    # Draw places in the whole to learn each partition's share; the partition then draws its own.
    slots = sorted(counts)
    ends = list(accumulate(counts[slot] for slot in slots))
    places = random.Random(seed).sample(range(total), op.size)
    shares = Counter(slots[bisect.bisect_right(ends, place)] for place in places)
    return kept.on_source(partial(_drawn, dict(shares), dict(counts), seed))


def _offsets(counts: Mapping[int, int]) -> dict[int, int]:
    slots = sorted(counts)
    return dict(zip(slots, accumulate((counts[slot] for slot in slots), initial=0)))


def _first_rows(wanted: int, batches: Iterable[Any]) -> Iterator[Any]:
    remaining = iter(batches)
    while wanted > 0 and (batch := next(remaining, None)) is not None:
        yield batch[:wanted]
        wanted -= len(batch)


def _rows_before(end: int, offsets: Mapping[int, int], blocks: Iterable[SerializedBatch]) -> Iterator[Any]:
    for block in blocks:
        if (wanted := end - offsets[block.slot] - block.start) > 0:
            yield from_blob(block.blob)[:wanted]


def _numbered(
    offsets: Mapping[int, int], form: Form, after: ElementType, blocks: Iterable[SerializedBatch]
) -> Iterator[Any]:
    for block in blocks:
        batch, first = from_blob(block.blob), offsets[block.slot] + block.start
        if form is Form.LISTS:
            yield list(map(Tuple2, count(first), batch))
        else:
            ids = pa.array(range(first, first + block.rows), pa.int64())
            yield pa.RecordBatch.from_arrays([ids, *batch.columns], schema=after.schema)


def _coin_tossed(chance: float, seed: int, batches: Iterable[Any]) -> Iterator[Any]:
    toss = random.Random(f"{seed}/{partition_index()}").random
    for batch in batches:
        yield _take(batch, [index for index in range(len(batch)) if toss() < chance])


def _drawn(
    shares: Mapping[int, int], counts: Mapping[int, int], seed: int, blocks: Iterable[SerializedBatch]
) -> Iterator[Any]:
    slot, places = -1, []
    for block in blocks:
        if block.slot != slot:
            slot = block.slot
            places = sorted(random.Random(f"{seed}/{slot}").sample(range(counts[slot]), shares.get(slot, 0)))
        first, last = (bisect.bisect_left(places, block.start + rows) for rows in (0, block.rows))
        if first < last:
            yield _take(from_blob(block.blob), [place - block.start for place in places[first:last]])


def _take(batch: Any, indices: Sequence[int]) -> Any:
    if isinstance(batch, list):
        return [batch[index] for index in indices]
    return batch.take(pa.array(indices, pa.int64()))
