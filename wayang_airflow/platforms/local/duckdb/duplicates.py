"""`drop_duplicates` that sorts only the rows which tie.

Ties break by all the other columns, so the plain form sorts every whole row. Where the input can be read
again, its key columns alone first tell each key's best value, and how many rows have that.
"""

from __future__ import annotations

import pyarrow as pa

from wayang_airflow.expressions.binder import bind
from wayang_airflow.plan import operators as ops
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.lowering import lower
from wayang_airflow.sql.relation import Relation, new_name
from wayang_airflow.sql.steps import with_keys

# With fewer other columns, reading the keys again costs what sorting less saves.
_FEWEST_OTHER_COLUMNS = 4


def is_wide(op: ops.DropDuplicates) -> bool:
    return len(op.source.type.leaves) - len(op.keys) - bool(op.keep_max) >= _FEWEST_OTHER_COLUMNS


def drop_duplicates(op: ops.DropDuplicates, source: Relation) -> Relation:
    keys = [bind(expr, op.source.type, op.place) for expr in op.keys]
    merits = [bind(expr, op.source.type, op.place) for expr in op.keep_max[:1]]
    keyed, columns = with_keys(source, [*keys, *merits], op, DUCKDB)
    # DuckDB cannot spill the greatest text of each key.
    is_flat = all(pa.types.is_primitive(m.type) or pa.types.is_decimal(m.type) for m in merits)
    if not (is_wide(op) and is_flat and all(_is_repeatable(step, op) for step in keyed.steps())):
        return lower(op, [source], DUCKDB)

    # A query of its own each time: a step that is named twice would be stored, with all its columns.
    rows = f"({keyed.statement(f'SELECT * FROM {keyed.name}')})"
    names = [f"k{index}" for index in range(len(columns))]
    same = " AND ".join(f"{column} IS NOT DISTINCT FROM {name}" for column, name in zip(columns, names))
    ranked = [*columns[: len(keys)], *(f"max({column})" for column in columns[len(keys) :])]
    items = ", ".join(f"{column} AS {name}" for column, name in zip(ranked, names))
    if merits:
        greatest = f"(SELECT {items} FROM {rows} GROUP BY {', '.join(columns[: len(keys)])})"
        body = f"SELECT {', '.join(names)}, count(*) AS n FROM {rows} JOIN {greatest} ON {same} GROUP BY ALL"
    else:
        body = f"SELECT {items}, count(*) AS n FROM {rows} GROUP BY {', '.join(columns)}"
    best, passed = Relation(new_name(), source.type, body), ", ".join(source.columns)

    def having_best(of: str, how_many: str, *inputs: Relation) -> Relation:
        select = f"SELECT {passed} FROM {of} SEMI JOIN (FROM {best.name} WHERE n {how_many}) ON {same}"
        return Relation(new_name(), source.type, select, (best, *inputs), derived=source.derived)

    alone, tied = having_best(keyed.name, "= 1", keyed), lower(op, [having_best(rows, "> 1")], DUCKDB)
    body = f"SELECT {passed} FROM {alone.name} UNION ALL SELECT {passed} FROM {tied.name}"
    return Relation(new_name(), op.type, body, (alone, tied), derived=source.derived, op=op)


def _is_repeatable(step: Relation, reader: ops.Operator) -> bool:
    """Whether it is cheap, gives the same rows again, and cannot fail on rows that are then passed over."""
    if isinstance(step.op, ops.Read):
        return step.op.scan is not None and not step.op.scan.remote
    is_plain = step.op is reader or (isinstance(step.op, ops.Filter | ops.Project) and not step.op.udfs)
    return step.body is None or (is_plain and not step.risks)
