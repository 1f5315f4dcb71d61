"""Sorts a writer's rows within its memory: sorted runs wait on disk, and are then merged."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.storage.spool import Spool
from wayang_airflow.storage.tables.layout import SortField
from wayang_airflow.types.arrays import counting
from wayang_airflow.types.batches import gathered

# The merge holds about two pieces of each run.
_PIECES_A_RUN = 64


def sorted_rows(
    batches: Iterable[pa.RecordBatch], order: Sequence[SortField], resources: WriteResources
) -> Iterator[pa.RecordBatch]:
    runs = (run.take(_indices(run, order)) for run in gathered(batches, resources.held_bytes))
    first = list(itertools.islice(runs, 2))
    if len(first) < 2:
        yield from (batch for run in first for batch in run.to_batches())
        return
    with Spool(resources.spill_directory) as spool:
        heads, count = [], 0
        for run in itertools.chain((first.pop(), first.pop()), runs):
            count += 1
            for piece in gathered(run.to_batches(), resources.held_bytes // _PIECES_A_RUN):
                spool.add_table(piece)
                heads.append(piece.take(counting(0, 1)))
        for rows in _merged(spool, heads, count, order):
            yield from rows.to_batches()


def _merged(spool: Spool, heads: list[pa.Table], step: int, order: Sequence[SortField]) -> Iterator[pa.Table]:
    """Pieces come in the order of their first rows, so no row that waits is before the next one's first."""
    tickets = _indices(pa.concat_tables(heads), order).to_pylist()
    rest = heads[0].slice(0, 0)
    for start in range(0, len(tickets), step):
        rows = pa.concat_tables([rest, *map(spool.get_table, tickets[start : start + step])])
        bound = [heads[ticket] for ticket in tickets[start + step :][:1]]
        indices = _indices(pa.concat_tables([rows, *bound]), order)
        end = indices.index(pc.max(indices)).as_py() if bound else len(indices)
        yield rows.take(indices[:end])
        rest = rows.take(indices[end + 1 :])


def _indices(rows: pa.Table, order: Sequence[SortField]) -> pa.Array:
    keys = []
    for field in order:
        values = field.by.values(rows)
        if values.null_count:
            keys.append((values.is_null(), field.nulls_first))
        if field.descending and pa.types.is_floating(values.type):  # Arrow puts NaN last either way
            keys.append((pc.is_nan(values), True))
        keys.append((values, field.descending))
    columns = pa.Table.from_arrays([values for values, _ in keys], [*map(str, range(len(keys)))])
    directions = [(str(n), "descending" if down else "ascending") for n, (_, down) in enumerate(keys)]
    return pc.sort_indices(columns, directions)
