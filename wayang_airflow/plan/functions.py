"""Users' functions and keys, as operators hold them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.core.origin import caller
from wayang_airflow.expressions.nodes import Expr

if TYPE_CHECKING:
    from wayang_airflow.plan.translation import Translation
    from wayang_airflow.types.elements import Composite

#: For a function that captures a DataQuanta.
USE_A_BROADCAST = (
    "A DataQuanta is a plan, and holds no elements. Give them to an ExtendedFunction with "
    '.with_broadcast(data, "name"), use a join, or collect() them outside the function.'
)


class ExecutionContext:
    """What an `ExtendedFunction` is opened with."""

    def __init__(
        self, broadcasts: Mapping[str, list[Any]], current_iteration: int = -1, place: str = "this operator"
    ) -> None:
        self._broadcasts = broadcasts
        self._current_iteration = current_iteration
        self._place = place

    def get_broadcast(self, name: str) -> list[Any]:
        """The elements that `with_broadcast(sender, name)` gave this operator."""
        if name not in self._broadcasts:
            raise PlanError(
                f'The function of {self._place} has no broadcast "{name}" (at {caller()}). '
                f'{suggest(str(name), self._broadcasts)} Add it with .with_broadcast(sender, "{name}").'
            )
        return self._broadcasts[name]

    def get_current_iteration(self) -> int:
        """The round of the innermost loop, from 0; -1 outside loops."""
        return self._current_iteration


class ExtendedFunction(ABC):
    """A function with a set-up step. Each worker opens its own copy before the first element.

    >>> class Scale(ExtendedFunction):
    ...     def open(self, ctx):
    ...         [self.factor] = ctx.get_broadcast("factor")
    ...     def apply(self, x):
    ...         return x * self.factor
    """

    def open(self, ctx: ExecutionContext) -> None:  # noqa: B027 (optional by design)
        """Called before `apply`, and again in each round of a loop."""

    @abstractmethod
    def apply(self, *args: Any, **kwargs: Any) -> Any:
        """The function itself."""


def is_extended(function: Any) -> bool:
    return not isinstance(function, type) and hasattr(function, "open") and hasattr(function, "apply")


@dataclass(frozen=True, eq=False)
class Composed:
    """`then(first(element))`, for the functions of two operators."""

    first: Callable[[Any], Any]
    then: Callable[[Any], Any]
    #: Calls `first`, and names its operator if it fails.
    call_first: Callable[[Any], Any]

    def __call__(self, element: Any) -> Any:
        return self.then(self.call_first(element))


@dataclass(frozen=True, eq=False)
class Narrowing:
    """How to call a filter's or a map's function without the columns that it only passes on."""

    #: What it is called with. The fields that are not `read` hold `...`.
    given: Composite
    read: frozenset[str]
    #: For a map: its whole result, with OBJECT for each field that it computes, and what the others copy.
    result: Composite | None = None
    copied: Mapping[str, str] = field(default_factory=dict)

    @property
    def computed(self) -> list[str]:
        return [name for name in self.result.names if name not in self.copied] if self.result else []


@dataclass(frozen=True, eq=False)
class Udf:
    """A callable or an ExtendedFunction, with what translation found out about it."""

    function: Any
    #: What an `ExtendedFunction` is opened with. None until the operator's broadcasts are known.
    context: ExecutionContext | None = None
    translation: Translation | None = None
    #: Why there is no translation.
    note: str | None = None
    #: The fields of its Record that it reads, when it is sure to use the Record for nothing else.
    reads: frozenset[str] | None = None
    #: For a function that some engine may have to call.
    narrowing: Narrowing | None = None
    #: Whether it lacks a translation only because its result is a dict from `json.loads`.
    gives_json: bool = False
    #: Only while it is translated: some of its input's texts, for the names of the columns that hold them.
    sample: Callable[[Collection[str]], Sequence[str]] | None = None


@dataclass(frozen=True)
class ColumnKey:
    """A key of column expressions, with SQL's meaning. `descending` matters only to a sort."""

    exprs: tuple[Expr, ...]
    descending: tuple[bool, ...] = field(default=())


Key = Udf | ColumnKey
