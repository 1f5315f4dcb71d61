"""What PostgreSQL says about its tables and queries."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from wayang_airflow.core.errors import PlanError
from wayang_airflow.sql.dialects.postgres import can_spell, text_literal
from wayang_airflow.storage.databases.names import check_distinct, quote, split_table_name
from wayang_airflow.storage.databases.postgres.columns import DECIMAL_DIGITS, PostgresColumn, item_of
from wayang_airflow.storage.databases.postgres.literals import type_name
from wayang_airflow.storage.databases.postgres.session import PostgresSession

_LONGEST_NAME = 63
_READABLE = "c.relkind IN ('r', 'p', 'v', 'm', 'f')"
_RELATIONS = "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"

_COLUMNS = """
WITH RECURSIVE typed(place, name, type, modifier) AS (
    {given}
    UNION ALL
    SELECT place, name, t.typbasetype, t.typtypmod
    FROM typed JOIN pg_catalog.pg_type t ON t.oid = type AND t.typtype = 'd'
)
SELECT name, CASE WHEN item.typnamespace = 11 THEN item.typname::text ELSE '' END,
       format_type(t.oid, -1), format_type(t.oid, modifier), modifier, item.oid <> t.oid
FROM typed JOIN pg_catalog.pg_type t ON t.oid = type AND t.typtype <> 'd'
JOIN pg_catalog.pg_type item
  ON item.oid = CASE WHEN t.typinput = 'array_in'::regproc THEN t.typelem ELSE t.oid END
ORDER BY place
"""


@dataclass(frozen=True)
class PostgresRelation:
    oid: int
    schema: str
    name: str
    #: Whether it holds its own rows, unlike a view.
    is_stored: bool

    @property
    def sql(self) -> str:
        return quote(self.schema, self.name)


class Estimate(NamedTuple):
    """The planner's idea of a query."""

    rows: float
    bytes_per_row: int
    cost: float


def check_name(name: str) -> str:
    if not can_spell(name) or len(name.encode()) > _LONGEST_NAME:
        raise PlanError(
            f"PostgreSQL cannot keep the name {name!r}: it takes {_LONGEST_NAME} bytes. Rename it."
        )
    return name


def name_parts(table: str) -> list[tuple[str, bool]]:
    parts = split_table_name(table)
    if len(parts) > 2:
        raise PlanError(
            f'"{table}" has too many parts. Write schema.table; the connection names the database.'
        )
    return [(check_name(name), quoted) for name, quoted in parts]


def _named(column: str, part: tuple[str, bool]) -> tuple[str, str]:
    """A condition for the name as written or, unless it was quoted, in lower case; and which comes first."""
    name, quoted = part
    # In UTF-8 the server folds only ASCII letters: it keeps Ärger_X as Ärger_x.
    spellings = [name] if quoted else [name, name.encode().lower().decode(), name.lower()]
    listed = ", ".join(map(text_literal, spellings))
    return f"{column} IN ({listed})", f"array_position(ARRAY[{listed}], {column}::text)"


def find_schema(session: PostgresSession, table: str) -> str | None:
    """Where a new table of this name belongs."""
    *schema, _ = name_parts(table)
    if not schema:
        return session.rows("SELECT current_schema()::text")[0][0]
    matches, order = _named("nspname", schema[0])
    found = session.rows(
        f"SELECT nspname::text FROM pg_catalog.pg_namespace WHERE {matches} ORDER BY {order}"
    )
    return found[0][0] if found else None


def find_relation(session: PostgresSession, table: str) -> PostgresRelation | None:
    *schema, name = name_parts(table)
    path = "array_position(current_schemas(true), n.nspname)"
    in_schema, schema_order = _named("n.nspname", schema[0]) if schema else (f"{path} > 0", path)
    has_name, name_order = _named("c.relname", name)
    found = session.rows(
        f"SELECT c.oid::bigint, n.nspname::text, c.relname::text, c.relkind IN ('r', 'm') FROM {_RELATIONS} "
        f"WHERE {_READABLE} AND {in_schema} AND {has_name} ORDER BY {name_order}, {schema_order} LIMIT 1"
    )
    return PostgresRelation(*found[0]) if found else None


def relation_names(session: PostgresSession) -> list[str]:
    listed = session.rows(
        "SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE n.nspname || '.' END || c.relname "
        f"FROM {_RELATIONS} WHERE {_READABLE} AND n.nspname !~ '^(pg_|information_schema$)' "
        "ORDER BY 1 LIMIT 5000"
    )
    return [name for (name,) in listed]


def table_columns(session: PostgresSession, relation: PostgresRelation) -> list[PostgresColumn]:
    given = (
        "SELECT attnum::int, attname::text, atttypid, atttypmod FROM pg_catalog.pg_attribute "
        f"WHERE attrelid = {relation.oid} AND attnum > 0 AND NOT attisdropped"
    )
    return [PostgresColumn(*row) for row in session.rows(_COLUMNS.format(given=given))]


def query_columns(session: PostgresSession, subquery: str, target: str) -> list[PostgresColumn]:
    schema = session.schema(f"SELECT * FROM {subquery} AS t")
    check_distinct(schema.names, target)
    if not schema.names:
        return []
    rows = ", ".join(
        f"({place}, {text_literal(field.name)}, pg_typeof(t.{quote(field.name)})::oid, "
        f"{int((field.metadata or {}).get(b'POSTGRESQL:typmod', -1))})"
        for place, field in enumerate(schema)
    )
    given = (
        f"SELECT v.* FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM {subquery} AS q LIMIT 0) AS t ON TRUE, "
        f"LATERAL (VALUES {rows}) AS v"
    )
    return [PostgresColumn(*row) for row in session.rows(_COLUMNS.format(given=given))]


def declared_columns(session: PostgresSession, schema: pa.Schema) -> list[PostgresColumn]:
    """The columns of a table that is made for such rows."""
    rows = []
    for place, field in enumerate(schema):
        item = pa.decimal128(20, 0) if pa.types.is_uint64(item_of(field.type)) else item_of(field.type)
        modifier = (item.precision << 16 | item.scale & 0x7FF) + 4 if pa.types.is_decimal(item) else -1
        rows.append(
            f"({place}, {text_literal(field.name)}, '{type_name(field.type)}'::regtype::oid, {modifier})"
        )
    given = f"VALUES {', '.join(rows)}"
    return [PostgresColumn(*row) for row in session.rows(_COLUMNS.format(given=given))] if rows else []


def arrow_types(
    session: PostgresSession, rows: str, columns: Sequence[PostgresColumn], warn: Callable[[str], None]
) -> dict[str, pa.DataType]:
    """The type of each column of `rows`. Where its declaration is silent, one pass over the values tells."""
    open_ended = [column for column in columns if column.item_type is None]
    measures = ", ".join(measure for column in open_ended for measure in _measures(column))
    found = iter(session.rows(f"SELECT {measures} FROM {rows} AS t")[0] if open_ended else ())
    result = {}
    for column in columns:
        item = column.item_type
        if item is None and column.kind == "interval":
            item = None if next(found) else pa.duration("us")
        elif item is None:
            whole, scale = next(found) or 0, next(found) or 0
            item = pa.decimal128(DECIMAL_DIGITS, scale) if whole + scale <= DECIMAL_DIGITS else None
        if item is None:
            what = "months" if column.kind == "interval" else f"more than {DECIMAL_DIGITS} digits"
            warn(f'The column "{column.name}" is read as text, since it holds {what}. Convert it in a query.')
        result[column.name] = column.holding(pa.string() if item is None else item)
    return result


def _measures(column: PostgresColumn) -> list[str]:
    value = column.plain(f"t.{quote(column.name)}")
    if column.kind == "interval":
        return [f"bool_or(date_part('year', {value}) <> 0 OR date_part('month', {value}) <> 0)"]
    measures = ["length(ltrim(trunc(abs({0}))::text, '0'))", "scale({0})"]
    if column.is_array:
        return [f"max((SELECT max({measure.format('x')}) FROM unnest({value}) AS x))" for measure in measures]
    return [f"max({measure.format(value)})" for measure in measures]


def estimate(session: PostgresSession, query: str) -> Estimate:
    [(text,)] = session.rows(f"EXPLAIN (FORMAT JSON) {query}")
    plan = json.loads(text)[0]["Plan"]
    return Estimate(plan["Plan Rows"], plan["Plan Width"], plan["Total Cost"])
