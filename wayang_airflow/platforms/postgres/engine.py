"""What PostgreSQL can run, and what that costs."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import topological
from wayang_airflow.plan.operators import Holds, Operator, Role
from wayang_airflow.platforms.base import LOCAL_ARROW, SQL_QUERY, Conversion, Cost, Description, Engine
from wayang_airflow.platforms.postgres.queries import dialect_of
from wayang_airflow.sql import lowering
from wayang_airflow.storage.databases.postgres.snapshot import SharedSnapshot
from wayang_airflow.storage.databases.postgres.source import (
    NS_PER_BYTE,
    NS_PER_ROW,
    NS_PER_VALUE,
    PostgresRows,
)

_OLDEST_VERSION = 14
# A connection, then binary COPY: one core at each end.
_TRANSFER = Cost(10, ns_per_input_row=NS_PER_ROW, ns_per_value=NS_PER_VALUE, ns_per_byte=NS_PER_BYTE)
_KEEP = Cost(5, ns_per_input_row=400, ns_per_value=30)
_HASHED = Cost(ns_per_input_row=120, ns_per_output_row=250, ns_per_value=15)
_SORTED = Cost(ns_per_input_row=600, ns_per_value=30)
_USUAL_COSTS = {
    Holds.NOTHING: Cost(ns_per_input_row=30, ns_per_value=10),
    Holds.INPUT: _SORTED,
    Holds.OUTPUT: _HASHED,
    Holds.SMALLER_INPUT: Cost(ns_per_input_row=120, ns_per_output_row=80, ns_per_value=5),
}
_COSTS: dict[type, Cost] = {
    ops.Intersect: _HASHED,
    ops.Query: _HASHED,
    ops.Sample: _SORTED,
    ops.Count: Cost(ns_per_input_row=15),
    ops.Limit: Cost(ns_per_output_row=10),
    ops.Union: Cost(ns_per_input_row=10),
    ops.Held: Cost(),
    # These two fetch the rows, and then do what the local platform would.
    ops.Collect: Cost(10, NS_PER_ROW + 120, ns_per_value=NS_PER_VALUE + 70),
    ops.Write: Cost(10, NS_PER_ROW + 60, ns_per_value=NS_PER_VALUE + 120),
}


def describe(name: str) -> Description:
    return Description(
        name,
        [PostgresEngine()],
        [Conversion("sql-to-arrow", SQL_QUERY, LOCAL_ARROW, _TRANSFER)],
        has_python=False,
    )


class PostgresEngine(Engine):
    """No data moves into a database, so an operator runs there only if all that it reads does."""

    channel = SQL_QUERY
    reads_in_place = True

    def __init__(self) -> None:
        #: The database that each operator would run in, or why it can run in none.
        self._homes: WeakKeyDictionary[Operator, SharedSnapshot | str] = WeakKeyDictionary()

    def refusal(self, op: Operator) -> str | None:
        if op not in self._homes:
            for each in topological([op], stop_at=self._homes):
                if each not in self._homes:
                    self._homes[each] = self._home(each)
        home = self._homes[op]
        return home if isinstance(home, str) else None

    def cost(self, op: Operator) -> Cost:
        if isinstance(op, ops.Read):
            assert isinstance(op.opened, PostgresRows)
            return Cost(op.opened.scan_ms(op.conditions))
        if op.traits.role is Role.CONTROL:
            return _KEEP
        return _COSTS.get(type(op), _USUAL_COSTS[op.traits.holds])

    def _home(self, op: Operator) -> SharedSnapshot | str:
        if isinstance(op, ops.Read) and isinstance(op.opened, PostgresRows):
            return op.opened.reading
        if isinstance(op, ops.Held) and SQL_QUERY in op.copies:
            return op.copies[SQL_QUERY].handle.reading
        homes = [self._homes[source] for source in op.inputs]
        readings = [home for home in homes if isinstance(home, SharedSnapshot)]
        if not homes or len(readings) < len(homes):
            return "its data is not in a PostgreSQL database"
        if len(set(readings)) > 1:
            return "its inputs come from different connections"
        return _refusal(op, readings[0]) or readings[0]


def _refusal(op: Operator, reading: SharedSnapshot) -> str | None:
    if op.traits.role is not Role.TRANSFORM or (isinstance(op, ops.Filter) and op.sql_udf is not None):
        return None
    if reading.version < _OLDEST_VERSION * 10_000 or not reading.is_utf8:
        return f"operators need PostgreSQL {_OLDEST_VERSION} or later, and a database in UTF-8"
    return lowering.refusal(op, dialect_of(reading))
