"""A query as a chain of named steps. Users' names never appear in it: columns go by position."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wayang_airflow.plan.operators import Operator
from wayang_airflow.sql.dialects.base import order_sql
from wayang_airflow.types.elements import ElementType

if TYPE_CHECKING:
    from wayang_airflow.sql.python_callback import PythonCallback

_numbers = itertools.count()


def new_name(prefix: str = "r") -> str:
    return f"{prefix}{next(_numbers)}"


@dataclass(frozen=True)
class Derived:
    """What an engine would get by writing out a column's expression in the place where it is used."""

    size: int = 0
    fallible: bool = False


@dataclass(frozen=True, eq=False)
class Relation:
    """Has the columns c0, c1... for the leaves of `type`, then o0, o1... for `order`, and perhaps others."""

    #: What to write after FROM.
    name: str
    type: ElementType
    #: Its SELECT over `inputs`; None for a table or view.
    body: str | None = None
    inputs: tuple[Relation, ...] = ()
    #: For each hidden order column, whether it descends. Empty when there is no order to keep.
    order: tuple[bool, ...] = ()
    #: By column name, for those that are not stored values.
    derived: Mapping[str, Derived] = field(default_factory=dict)
    #: The operator that this step is part of, and its functions that may fail.
    op: Operator | None = None
    risks: frozenset[str] = frozenset()
    #: Set where the step hands odd rows to Python.
    callback: PythonCallback | None = None
    #: Whether it is read twice and must be computed once. See `Dialect.stores_steps`.
    is_stored: bool = False
    #: Steps on the longest path to a table.
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        below = max((relation.depth for relation in self.inputs), default=0)
        object.__setattr__(self, "depth", below + (self.body is not None))

    @property
    def columns(self) -> list[str]:
        return [f"c{index}" for index in range(len(self.type.leaves))]

    @property
    def order_columns(self) -> list[str]:
        return [f"o{index}" for index in range(len(self.order))]

    @property
    def order_by(self) -> str:
        """An ORDER BY clause with a leading space, or nothing."""
        return f" ORDER BY {order_sql(zip(self.order_columns, self.order))}" if self.order else ""

    def steps(self) -> Iterator[Relation]:
        """This relation and all that it reads, each once, inputs first."""
        pending, seen = [(self, False)], set()
        while pending:
            relation, is_ready = pending.pop()
            if is_ready:
                yield relation
            elif relation.name not in seen:
                seen.add(relation.name)
                pending.append((relation, True))
                pending.extend((inner, False) for inner in reversed(relation.inputs))

    def statement(self, final: str) -> str:
        """`final`, a SELECT that reads `self.name`, with every step before it."""
        steps = [
            f"{step.name} AS {'MATERIALIZED ' if step.is_stored else ''}({step.body})"
            for step in self.steps()
            if step.body is not None
        ]
        return "WITH " + ",\n".join(steps) + "\n" + final if steps else final

    def select(self) -> str:
        """The whole query: the leaves, in order if there is one."""
        return self.statement(f"SELECT {', '.join(self.columns)} FROM {self.name}{self.order_by}")

    def select_to_keep(self) -> str:
        """The leaves and the order columns, unsorted. Read them back with `table(name, type, order)`."""
        return self.statement(f"SELECT {', '.join(self.columns + self.order_columns)} FROM {self.name}")


def table(name: str, type: ElementType, order: tuple[bool, ...] = ()) -> Relation:
    """A table or view that has the columns c0, c1..., and o0, o1... if it has an order."""
    return Relation(name, type, order=order)


def from_select(body: str, type: ElementType, order: tuple[bool, ...] = ()) -> Relation:
    """Likewise for the result of a SELECT."""
    return Relation(new_name(), type, body, order=order)
