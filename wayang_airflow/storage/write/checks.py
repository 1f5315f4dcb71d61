"""What every target refuses of new rows, with nothing changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from wayang_airflow.core import privacy
from wayang_airflow.core.errors import DataError, PlanError, suggest
from wayang_airflow.expressions.nodes import Col, Expr, columns_of, walk
from wayang_airflow.storage.write import hashing
from wayang_airflow.storage.write.holdings import hashes_in, selected
from wayang_airflow.storage.write.modes import WriteMode
from wayang_airflow.storage.write.target import Target
from wayang_airflow.types.fitting import fit

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment


def check_key_columns(mode: WriteMode, columns: Sequence[str], target: str) -> None:
    for key in mode.keys if columns else ():
        if key not in columns:
            raise PlanError(
                f'The new rows have no key column "{key}" (upsert into {target}). {suggest(key, columns)}'
            )


def check_inside(target: Target, where: Expr, env: JobEnvironment) -> None:
    columns = sorted(columns_of(where))
    for piece in target.staged_pieces():
        for batch in piece.read(columns):
            if not (inside := holds(where, batch, env)).all():
                raise _about(
                    selected(batch, columns).slice(int(inside.argmin())),
                    f"A new row for {target.name} is outside `where`",
                    "so a rerun could not replace it. Filter the new rows, or widen `where`.",
                )


def holds(condition: Expr, batch: pa.RecordBatch, env: JobEnvironment) -> np.ndarray:
    """Rows for which it is NULL are outside it."""
    present, absent = dict(zip(batch.schema.names, batch.columns)), pa.nulls(batch.num_rows)
    # A database's rows take their types from their values, so they need not be those that were bound.
    wanted = {node.name: node.type for node in walk(condition) if isinstance(node, Col)}
    columns = {name: fit(present.get(name, absent), arrow, name, "`where`") for name, arrow in wanted.items()}
    return hashing.flags(
        env.evaluate(pa.record_batch(columns) if columns else batch, condition).fill_null(False)
    )


def check_keys(target: Target, keys: Sequence[str]) -> None:
    hashes = np.sort(hashes_in(target.staged_pieces(), keys))
    suspects, seen = hashes[1:][hashes[1:] == hashes[:-1]], set()
    for piece in target.staged_pieces():
        for batch in (selected(batch, keys) for batch in piece.read(keys)):
            for values in batch.columns:
                if values.null_count:
                    raise _about(
                        batch.filter(values.is_null()),
                        f"A new row's key for {target.name} holds a NULL",
                        "which matches nothing. Fill the key in, or leave the row out.",
                    )
            # Two keys may share a hash, so their values decide.
            for row in np.flatnonzero(np.isin(hashing.row_hashes(batch), suspects)) if len(suspects) else ():
                if (key := str([values[row] for values in batch.columns]).replace("-0.0>", "0.0>")) in seen:
                    raise _about(
                        batch.slice(row),
                        f"A key is in more than one new row for {target.name}",
                        "so an upsert cannot tell which to keep. "
                        "Keep one for each key, as drop_duplicates does.",
                    )
                seen.add(key)


def ambiguous_key(key: pa.RecordBatch, target: str) -> DataError:
    return _about(
        key,
        f"A new key is in more than one row of {target}",
        "so an upsert cannot tell which to replace. Give keys that identify a row, or replace them all with "
        'mode="overwrite" and `where`.',
    )


def would_empty(target: str) -> DataError:
    return DataError(
        f"Overwriting {target} with no rows would empty it. If that is meant, pass allow_empty=True. "
        "Nothing was changed."
    )


def _about(rows: pa.RecordBatch, fault: str, remedy: str) -> DataError:
    """Of the first row."""
    row = {name: _plain(values[0]) for name, values in zip(rows.schema.names, rows.columns)}
    shown = ", ".join(f'"{name}" is {privacy.shape(value)}' for name, value in row.items())
    return DataError(f"{fault} ({shown}), {remedy} Nothing was changed.").about(row)


def _plain(value: pa.Scalar) -> object:
    try:
        return value.as_py()
    except (ValueError, OverflowError):  # a time that Python cannot hold
        return value.cast(pa.string()).as_py()
