"""New rows as events: each puts or deletes its key, at a place in a sequence."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.expressions.nodes import Col, columns_of
from wayang_airflow.storage.write import checks
from wayang_airflow.storage.write.modes import DELETES, WriteMode
from wayang_airflow.types.numpy_arrays import as_array, flags, taken

VALID_FROM, VALID_TO = "valid_from", "valid_to"

#: A column that says where a row comes from. A stored row has the number that its target gives it, from 0.
ORIGIN = pa.field("wayang origin", pa.int64())
#: Hidden events of earlier writes: one that repeated the version before it, and a delete.
REPEAT, TOMBSTONE = -1, -2
#: The delete that the end of a stored version stands for.
CLOSING = -3
#: The events of this write.
DELETE, PUT = -4, -5


@dataclass(frozen=True)
class Merge:
    """What one keyed write does with each column. It pickles."""

    mode: str
    target: str
    keys: tuple[str, ...]
    sequence_by: tuple[str, ...]
    #: The table's columns that the events bring.
    schema: pa.Schema
    #: Those whose change makes a new version.
    tracked: tuple[str, ...] = ()
    #: As in WriteMode.
    takes_changes: bool = False

    @classmethod
    def of(
        cls,
        mode: WriteMode,
        columns: pa.Schema,
        stored: Collection[str],
        target: str,
        warn: Callable[[str], None],
    ) -> Merge:
        """`stored` are the table's columns, if it has any yet."""
        _check_columns(mode, columns, target)
        needed = {*mode.keys, *(mode.track or ()), *mode.partition_by}
        if mode.name != "scd2" or not stored or mode.add_columns:
            needed.update(mode.sequence_by)
        optional = {*mode.sequence_by, *(columns_of(mode.delete_when) if mode.delete_when else ())}
        dropped = {DELETES, *(optional - needed - set(stored))}
        if not (stored or mode.takes_changes or isinstance(mode.delete_when, Col)):
            for name in sorted(dropped - {DELETES}):
                warn(
                    f'{target} is created without the column "{name}", which delete_when names. To store it, '
                    'give the condition a column of its own: with_columns(gone=...), and delete_when="gone".'
                )
        fields = [
            c for c in columns if c.name in mode.keys or not (mode.name == "delete" or c.name in dropped)
        ]
        merge = cls(mode.name, target, mode.keys, mode.sequence_by, pa.schema(fields), (), mode.takes_changes)
        if mode.name != "scd2":
            return merge
        fields = [field for field in fields if field.name != VALID_FROM]
        others = tuple(f.name for f in fields if f.name not in (*mode.keys, *mode.sequence_by))
        moment = columns.field(mode.sequence_by[0]).type
        schema = pa.schema([*fields, (VALID_FROM, moment), (VALID_TO, moment)])
        return replace(merge, schema=schema, tracked=others if mode.track is None else mode.track)

    def with_nulls(self, columns: Sequence[str], are_tracked: bool) -> Merge:
        """For events that count as having NULL in these further columns."""
        schema = pa.schema([*self.schema, *((name, pa.null()) for name in columns)])
        return replace(self, schema=schema, tracked=(*self.tracked, *(columns if are_tracked else ())))

    @property
    def sequence(self) -> tuple[str, ...]:
        """The table's columns that order a key's rows."""
        return (VALID_FROM,) if self.mode == "scd2" else self.sequence_by

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that identify a stored row."""
        return (*self.keys, VALID_FROM) if self.mode == "scd2" else self.keys

    @property
    def untracked(self) -> tuple[str, ...]:
        apart = {*self.identity, *self.tracked, *([VALID_TO] if self.mode == "scd2" else [])}
        return tuple(name for name in self.schema.names if name not in apart)

    @property
    def compares_values(self) -> bool:
        """Whether a stored row's other columns matter, and not just its key."""
        return self.mode in ("upsert", "scd2")

    def events(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Under `schema`, and with their origin. A delete keeps only its key and its place."""
        checks.check_filled(batch.select(self.keys), "key", "matches nothing", self.target)
        checks.check_filled(batch.select(self.sequence_by), "sequence_by", "has no order", self.target)
        given = dict(zip(batch.schema.names, batch.columns))
        deletes = np.full(batch.num_rows, self.mode == "delete")
        if DELETES in given and given[DELETES].null_count < batch.num_rows:
            deletes = flags(given[DELETES]) & flags(given[DELETES].is_valid())
        if self.mode == "scd2":
            moments = given[self.sequence_by[0]]
            given |= {VALID_FROM: moments, VALID_TO: pa.nulls(len(moments), moments.type)}
        if deletes.any():
            puts = np.where(deletes, -1, np.arange(batch.num_rows))
            for name in set(self.schema.names) - {*self.keys, *self.sequence}:
                given[name] = taken(given[name], puts)
        columns = [*(given[name] for name in self.schema.names), as_array(np.where(deletes, DELETE, PUT))]
        return pa.RecordBatch.from_arrays(columns, [*self.schema.names, ORIGIN.name])


def _check_columns(mode: WriteMode, columns: pa.Schema, target: str) -> None:
    named: dict[str, Sequence[str]] = {"key": mode.keys, "sequence_by": mode.sequence_by}
    names = [name for name in columns.names if name != DELETES]
    for role, wanted in {**named, "track": mode.track or ()}.items():
        for name in wanted:
            if name not in names:
                raise PlanError(
                    f'The new rows have no {role} column "{name}" (writing {target}). {suggest(name, names)}'
                )
    for field in map(columns.field, mode.sequence_by):
        if pa.types.is_nested(field.type) or pa.types.is_interval(field.type):
            raise PlanError(
                f'"{field.name}" is {field.type}, which has no order (sequence_by of {target}). '
                "Give columns of numbers, times or text."
            )
    if DELETES in columns.names and (given := columns.field(DELETES).type) not in (pa.bool_(), pa.null()):
        raise PlanError(
            f'delete_when is {given}, not a condition (writing {target}). Write it as col("op") == "d".'
        )
    if mode.name == "scd2":
        own = {VALID_FROM, VALID_TO} - ({VALID_FROM} & set(mode.sequence_by))
        if clashes := sorted(own.intersection(names)):
            raise PlanError(
                f'The new rows have a column "{clashes[0]}", which scd2 works out itself (writing {target}). '
                "Drop or rename it."
            )
