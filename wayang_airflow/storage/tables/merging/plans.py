"""The plan that sorts events and stored rows together, and stages what the mode makes of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Col
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey
from wayang_airflow.plan.sinks import Writer
from wayang_airflow.plan.sources import Scan
from wayang_airflow.storage.tables.fields import schema_of
from wayang_airflow.storage.tables.model import TableVersion
from wayang_airflow.storage.tables.rewriting import FileNumber, rewrite_plan
from wayang_airflow.storage.tables.staging import StagedFile, TableWriter, rows_in
from wayang_airflow.storage.tables.steps import Steps
from wayang_airflow.storage.write.identity import RunIdentity
from wayang_airflow.storage.write.keyed.events import ORIGIN, Merge
from wayang_airflow.storage.write.keyed.hidden import Packed, Packer
from wayang_airflow.storage.write.keyed.rules import verdicts
from wayang_airflow.storage.write.modes import WriteMode
from wayang_airflow.storage.write.target import Counts
from wayang_airflow.types.numpy_arrays import numbers

# Of a row, while it is judged.
_COPIES = 4


@dataclass
class Merged:
    """What one worker made of its keys, or all of them did."""

    files: list[StagedFile] = field(default_factory=list)
    #: The origins of the stored rows that go.
    removed: list[np.ndarray] = field(default_factory=list)
    hidden: list[Packed] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)


def merge_plan(steps: Steps, merge: Merge, events: Scan, matches: Scan | None) -> ops.Write:
    rows = steps.read("events", events)
    if matches is not None:
        rows = ops.Union(steps.read("matching_rows", matches), rows, hints=steps.hints("union"))
    by_key = ColumnKey(tuple(map(Col, merge.keys)), (False,) * len(merge.keys))
    rows = ops.Sort(rows, by_key, hints=steps.hints("sort"))
    return steps.write(merge.mode, rows, _MergeWriter(merge, steps.table))


def outline(
    version: TableVersion, mode: WriteMode, target: str, env: JobEnvironment, rows: Interval
) -> list[ops.Write]:
    """The plans of a merge that is only explained. With no keys to go by, any file may hold one of them."""
    stored, schema = version.files(), schema_of(version.fields)
    merge = Merge(mode.name, target, mode.keys, mode.sequence_by, schema)
    steps = Steps(TableWriter(target, version.layout, RunIdentity.of(env), "", appending=False), env)
    splits = [FileNumber(number, file.stored_bytes) for number, file in enumerate(stored)]
    matches = steps.scan(schema, splits, rows * Interval(0, 1, 0.9)) if stored else None
    plans = [merge_plan(steps, merge, steps.scan(schema, [FileNumber(0)], rows), matches)]
    if stored and merge.mode != "insert_new":
        plans.append(rewrite_plan(steps, stored, Interval(0, rows_in(stored), 0.9), steps.table))
    return plans


@dataclass(frozen=True)
class _MergeWriter(Writer):
    merge: Merge
    table: TableWriter

    def write(self, batches: Iterable[pa.RecordBatch]) -> Merged:
        merged, hidden = Merged(), Packer(self.merge)

        def added() -> Iterator[pa.RecordBatch]:
            for verdict in verdicts(
                self.merge, batches, self.merge.keys, self.table.resources.piece_bytes // _COPIES
            ):
                merged.counts += Counts(*map(len, (verdict.inserted, verdict.updated, verdict.deleted)))
                for rows in (verdict.updated, verdict.deleted):
                    merged.removed.append(numbers(rows[ORIGIN.name], "<i8").copy())
                hidden.add(verdict.hidden)
                yield from filter(len, (verdict.updated, verdict.inserted))

        merged.files = self.table.write(added())
        merged.hidden = hidden.flush()
        return merged
