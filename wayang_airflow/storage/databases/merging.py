"""A keyed write to a database table. The database finds and orders the rows, and the mode judges them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import pyarrow as pa

from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.staged import StagedRows
from wayang_airflow.storage.spool import Spool, spooled
from wayang_airflow.storage.write.keyed.events import ORIGIN, VALID_TO, Merge
from wayang_airflow.storage.write.keyed.hidden import HiddenEvents, Packer
from wayang_airflow.storage.write.keyed.rules import verdicts
from wayang_airflow.storage.write.pieces import Piece, selected
from wayang_airflow.storage.write.target import Counts

# A key's number. Only the database knows which keys it takes for equal.
_KEY = pa.field("wayang key", pa.int64())
_BYTES_AT_ONCE = 8 << 20

#: What a table needs beside its own columns, for staging and reading events.
EVENT_COLUMNS = pa.schema([ORIGIN, _KEY])


def merge_events(events: StagedRows, hidden: HiddenEvents, spill_directory: str) -> Counts:
    """The table's lock must be held."""
    merge = hidden.merge
    recalled = list(
        _staged(events, spooled(hidden.recall([Piece(events.sql, events.read)]), spill_directory))
    )
    changed = [*merge.identity, VALID_TO] if merge.mode == "scd2" else merge.schema.names
    packer = Packer(merge)
    with ExitStack() as stack:
        # The connection is busy until the last row has been read.
        inserted, updated, deleted = (stack.enter_context(Spool(spill_directory)) for _ in range(3))
        for verdict in verdicts(merge, _by_key(merge, events, recalled), [_KEY.name], _BYTES_AT_ONCE):
            inserted.add_table(verdict.inserted.select(merge.schema.names))
            updated.add_table(verdict.updated.select(changed))
            deleted.add_table(verdict.deleted.select(merge.identity))
            packer.add(verdict.hidden)
        hidden.add(packer.flush())
        # In this order, a unique index on the current versions never sees two of them.
        return Counts(
            deleted=sum(rows.delete_matches(merge.identity) for rows in _staged(events, deleted.batches())),
            updated=sum(rows.update(merge.identity) for rows in _staged(events, updated.batches())),
            inserted=sum(rows.insert() for rows in _staged(events, inserted.batches())),
        )


def _staged(like: StagedRows, batches: Iterable[pa.RecordBatch]) -> Iterator[StagedRows]:
    """A temporary table for each run of batches with the same columns, and so none for no rows."""
    known = (selected(batch, list(like.table.columns)) for batch in batches if batch.num_rows)
    for schema, alike in itertools.groupby(known, lambda batch: batch.schema):
        yield replace(like, sql=like.db.stage(like.table, schema, alike), names=schema.names)


def _by_key(merge: Merge, events: StagedRows, recalled: Sequence[StagedRows]) -> Iterator[pa.RecordBatch]:
    """The stored rows that have an event's key, and all events."""
    db, table, names = events.db, events.table, [*merge.schema.names, ORIGIN.name]
    compared = merge.schema.names if merge.compares_values else merge.keys
    values = {name: f"t.{quote(name)}" for name in compared} | {ORIGIN.name: "0"}
    values |= {key: events.value(key) for key in merge.keys}
    stored = ", ".join(db.stored(table.columns[name], values.get(name, "NULL")) for name in names)
    parts = [
        *(f"SELECT {rows.named(names)} FROM {rows.sql} AS s" for rows in (events, *recalled)),
        f"SELECT {stored} FROM {events.stored_matches(merge.keys)}",
    ]
    number = f"dense_rank() OVER (ORDER BY {', '.join(map(quote, merge.keys))}) AS {quote(_KEY.name)}"
    query = f"(SELECT *, {number} FROM ({' UNION ALL '.join(parts)}) AS u ORDER BY {quote(_KEY.name)})"
    return db.read(table, [*names, _KEY.name], source=query)
