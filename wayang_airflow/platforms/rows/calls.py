"""Calls users' functions, and says where they failed."""

from __future__ import annotations

import copy
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NoReturn

from wayang_airflow.core import secrets
from wayang_airflow.core.errors import ArgumentError, FunctionError, PlanError, WayangError
from wayang_airflow.core.function_privacy import hide_values, texts_in_code
from wayang_airflow.core.origin import is_our_file, is_users_file, short_place
from wayang_airflow.plan.functions import USE_A_BROADCAST, ExecutionContext, Udf, is_extended
from wayang_airflow.types.record import Record


class UserFunction:
    """A user's function with its place in the plan. It pickles if the function does.

    Call it in a comprehension: the built-in `map` takes a StopIteration for the end of the data.
    """

    def __init__(self, udf: Udf, place: str, operator_id: int | None = None) -> None:
        self.function = udf.function
        self.context = udf.context
        self.place = place
        self.operator_id = operator_id

    def open(self) -> Callable[..., Any]:
        if not is_extended(self.function):
            return self.function
        with self.blame(sees_data=self.context is not None):
            # One object may serve two operators with different broadcasts.
            own = copy.copy(self.function)
            own.open(self.context or ExecutionContext({}, place=self.place))
        return own.apply

    @contextmanager
    def blame(self, arguments: Callable[[], Sequence[Any]] = tuple, sees_data: bool = True) -> Iterator[None]:
        """After a failure, `arguments` gives the elements that the function was called with."""
        try:
            yield
        except (Exception, SystemExit) as error:  # an exit must not pass for success
            # Our errors name their own place, but a misused call is the function's fault.
            if isinstance(error, WayangError) and not isinstance(error, ArgumentError):
                raise
            line, elements, said = _failing_line(error), arguments(), str(error)
            cause = hide_values(error, elements) if sees_data and self.operator_id is not None else error
            failure = FunctionError(
                secrets.redact(
                    f"The function of {self.place} raised {type(error).__name__}: {cause}"
                    f"{f' (at {line})' if line else ''}. "
                    f"{_described(elements, error)}{self._remedy(error)}"
                )
            )
            failure.operator_id = self.operator_id
            failure.element = elements[0] if len(elements) == 1 else tuple(elements) or None
            raise failure.about(said if said != str(cause) else None) from cause

    @contextmanager
    def over(self, batch: Sequence[Any]) -> Iterator[Iterator[Any]]:
        """The elements to call it on. Their iterator knows where a failure stopped it, so nothing counts."""
        remaining: Any = iter(batch)

        def last_taken() -> Sequence[Any]:
            # An iterator forgets its place at the end, where the fault is no longer one element's.
            place = remaining.__reduce__()[2:]
            return [batch[place[0] - 1]] if place and place[0] else []

        with self.blame(last_taken):
            yield remaining

    def items(self, result: Any) -> Iterable[Any]:
        """A result that is to be iterated. A table would give its columns, or their names."""
        if type(result) is not list and hasattr(result, "shape") and hasattr(result, "columns"):
            self._refuse(
                result,
                'Return its rows: frame.to_dict("records") in pandas, frame.to_dicts() in Polars, '
                "table.to_pylist() in Arrow.",
            )
        return result

    def elements(self, result: Any) -> Iterable[Any]:
        """The same for a whole partition's result, where one element must not be taken apart."""
        if isinstance(result, str | bytes | Mapping | Record):
            self._refuse(result, "For one element, return [it]; for its parts, list(it).")
        return self.items(result)

    def _refuse(self, result: Any, remedy: str) -> NoReturn:
        name = "Record" if isinstance(result, Record) else type(result).__name__
        error = PlanError(f"The function of {self.place} must return elements, and not one {name}. {remedy}")
        error.operator_id = self.operator_id
        raise error

    def _remedy(self, error: BaseException) -> str:
        # Python names the class in every complaint about an operand, an attribute or an iteration.
        if isinstance(error, TypeError | AttributeError) and "DataQuanta" in str(error):
            return USE_A_BROADCAST
        if self.operator_id is None:  # a cost model or an estimator, which sees no rows
            return "Correct it."
        return "Correct it or, if the fault is in a row, filter such rows out first (see `error.element`)."


class WorkersFunction(UserFunction):
    """Opened once in each process that gets a copy of it, and kept until a function of another job is."""

    _opened: ClassVar[dict[tuple[str, int], tuple[uuid.UUID, Callable[..., Any]]]] = {}

    def __init__(self, udf: Udf, place: str, operator_id: int, job: str) -> None:
        super().__init__(udf, place, operator_id)
        self._place_in_job, self._run = (job, operator_id), uuid.uuid4()

    def open(self) -> Callable[..., Any]:
        opened, (job, _) = self._opened, self._place_in_job
        for other in [other for other in opened if other[0] != job]:
            del opened[other]
        # In a loop, each round has other broadcasts.
        if opened.get(self._place_in_job, (None,))[0] != self._run:
            opened[self._place_in_job] = self._run, super().open()
        return opened[self._place_in_job][1]


def _described(elements: Sequence[Any], error: BaseException) -> str:
    from wayang_airflow.platforms.rows.shapes import shape_of

    known = texts_in_code(error)
    return f"It was given {' and '.join(shape_of(each, known) for each in elements)}. " if elements else ""


def _failing_line(error: BaseException) -> str | None:
    """The deepest line of the user's own code; failing that, of a library."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    foreign = [(file, line) for file, line in lines if not is_our_file(file) and "contextlib" not in file]
    own = [(file, line) for file, line in foreign if is_users_file(file)]
    return short_place(*(own or foreign)[-1]) if foreign else None
