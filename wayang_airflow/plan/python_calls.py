"""The part of a translated function that stays Python: library calls with no effect, made in batches."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from wayang_airflow.expressions.nodes import Expr

_numbers = itertools.count()


class UnexpectedClass(Exception):
    """A call gave another class of value than the rest of the function was translated for."""


@dataclass(frozen=True, eq=False, repr=False)
class PythonCall:
    function: Callable[..., Any]
    #: Each is a term that the engine computes, another call, or a constant.
    args: tuple[Any, ...]
    #: For the explanation, such as "zlib.crc32()".
    title: str = ""
    #: The class of its results, where they are objects that only further calls read.
    gives: type | None = None
    number: int = field(default_factory=_numbers.__next__)

    def __reduce__(self) -> tuple[Any, ...]:
        # Without its number, so that a fingerprint of it is the same in every run.
        return PythonCall, (self.function, self.args, self.title, self.gives)

    def __int__(self) -> int:
        """How a query names it."""
        return self.number

    @functools.cached_property
    def inputs(self) -> tuple[Expr, ...]:
        """The terms that it reads, also through other calls."""
        found = (arg.inputs if isinstance(arg, PythonCall) else (arg,) for arg in self.args)
        return tuple(dict.fromkeys(one for some in found for one in some if isinstance(one, Expr)))

    def results(self, columns: Mapping[Expr, list[Any]], rows: int) -> list[Any]:
        """One for each row, from the values of `inputs`. It raises if the call does for any row."""

        def values(arg: Any) -> list[Any]:
            if isinstance(arg, PythonCall):
                return arg.results(columns, rows)
            return columns[arg] if isinstance(arg, Expr) else [arg] * rows

        results = list(map(self.function, *map(values, self.args)))
        if self.gives is not None and not set(map(type, results)) <= {self.gives}:
            raise UnexpectedClass
        return results
