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
from wayang_airflow.platforms.spark.serialized_batches import Parcel, from_blob, partition_index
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


def _rows_before(end: int, offsets: Mapping[int, int], parcels: Iterable[Parcel]) -> Iterator[Any]:
    for parcel in parcels:
        if (wanted := end - offsets[parcel.slot] - parcel.start) > 0:
            yield from_blob(parcel.blob)[:wanted]


def _numbered(
    offsets: Mapping[int, int], form: Form, after: ElementType, parcels: Iterable[Parcel]
) -> Iterator[Any]:
    for parcel in parcels:
        batch, first = from_blob(parcel.blob), offsets[parcel.slot] + parcel.start
        if form is Form.LISTS:
            yield list(map(Tuple2, count(first), batch))
        else:
            ids = pa.array(range(first, first + parcel.rows), pa.int64())
            yield pa.RecordBatch.from_arrays([ids, *batch.columns], schema=after.schema)


def _coin_tossed(chance: float, seed: int, batches: Iterable[Any]) -> Iterator[Any]:
    toss = random.Random(f"{seed}/{partition_index()}").random
    for batch in batches:
        yield _take(batch, [index for index in range(len(batch)) if toss() < chance])


def _drawn(
    shares: Mapping[int, int], counts: Mapping[int, int], seed: int, parcels: Iterable[Parcel]
) -> Iterator[Any]:
    slot, places = -1, []
    for parcel in parcels:
        if parcel.slot != slot:
            slot = parcel.slot
            places = sorted(random.Random(f"{seed}/{slot}").sample(range(counts[slot]), shares.get(slot, 0)))
        first, last = (bisect.bisect_left(places, parcel.start + rows) for rows in (0, parcel.rows))
        if first < last:
            yield _take(from_blob(parcel.blob), [place - parcel.start for place in places[first:last]])


def _take(batch: Any, indices: Sequence[int]) -> Any:
    if isinstance(batch, list):
        return [batch[index] for index in indices]
    return batch.take(pa.array(indices, pa.int64()))
