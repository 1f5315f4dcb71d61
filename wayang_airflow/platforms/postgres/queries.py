"""The data of the sql.query channel: a query that has not run yet."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pyarrow as pa

from wayang_airflow.plan import operators as ops
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.dialects.postgres import POSTGRES, POSTGRES_WITHOUT_ICU
from wayang_airflow.sql.relation import Relation, from_select, new_name
from wayang_airflow.storage.databases.names import as_subquery, quote
from wayang_airflow.storage.databases.postgres.columns import for_transfer, item_of
from wayang_airflow.storage.databases.postgres.snapshot import SharedSnapshot
from wayang_airflow.storage.databases.postgres.source import PostgresRows
from wayang_airflow.types.elements import Composite


@dataclass(frozen=True, eq=False)
class PostgresQuery:
    reading: SharedSnapshot
    relation: Relation
    #: Set while the rows are still a table's own, less those that these `sql_udf`s drop.
    read: ops.Read | None = None
    sql_udfs: tuple[str, ...] = ()
    #: Whether it may give other rows each time, even in one snapshot.
    is_arbitrary: bool = False

    @property
    def needs_temporary_tables(self) -> bool:
        return any(step.body is None for step in self.relation.steps())

    def select(self) -> str:
        """The statement whose result `received` takes."""
        relation = self.relation
        values = [
            name if pa.types.is_duration(arrow) else for_transfer(name, arrow)
            for name, arrow in zip(relation.columns, relation.type.schema.types)
        ]
        return relation.statement(f"SELECT {', '.join(values)} FROM {relation.name}{relation.order_by}")


def dialect_of(reading: SharedSnapshot) -> Dialect:
    return POSTGRES if reading.has_icu else POSTGRES_WITHOUT_ICU


def read(op: ops.Read, sql_udfs: tuple[str, ...] = ()) -> PostgresQuery:
    rows, type = op.opened, op.type
    assert isinstance(rows, PostgresRows) and isinstance(type, Composite)
    values = map(_as_the_dialect_holds, rows.values(type), type.schema.types)
    items = ", ".join(f"{value} AS c{place}" for place, value in enumerate(values))
    body = f"SELECT {items} {rows.from_clause(op.conditions, sql_udfs)}"
    return PostgresQuery(rows.reading, from_select(body, type), op, sql_udfs)


def filtered(source: PostgresQuery, op: ops.Filter) -> PostgresQuery:
    """Applies `sql_udf`. Straight after a read it sees the table itself: jsonb is still jsonb there."""
    assert op.sql_udf is not None
    if source.read is not None:
        return read(source.read, (*source.sql_udfs, op.sql_udf))
    relation = source.relation
    named = ", ".join(
        f"{_as_users_know(f'r.{column}', field.type)} AS {quote(field.name)}"
        for column, field in zip(relation.columns, relation.type.schema)
    )
    # OFFSET 0 keeps the condition away from rows that an earlier operator removed.
    body = (
        f"SELECT * FROM (SELECT * FROM {relation.name} OFFSET 0) AS r "
        f"WHERE (SELECT {as_subquery(op.sql_udf)} FROM (SELECT {named}) AS t)"
    )
    step = Relation(new_name(), relation.type, body, (relation,), relation.order, relation.derived)
    return replace(source, relation=step)


def _as_the_dialect_holds(sql: str, arrow: pa.DataType) -> str:
    if pa.types.is_duration(arrow):
        return for_transfer(sql, arrow)
    return f'({sql} COLLATE "C")' if pa.types.is_string(item_of(arrow)) else sql


def _as_users_know(sql: str, arrow: pa.DataType) -> str:
    return f"{sql} * INTERVAL '1 microsecond'" if pa.types.is_duration(arrow) else sql
