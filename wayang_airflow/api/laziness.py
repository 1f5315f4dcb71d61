"""Refuses to let a plan stand in for its result. Python would call any plan true, and unequal to 0."""

from __future__ import annotations

from typing import NoReturn

from wayang_airflow.core.errors import ArgumentError
from wayang_airflow.core.origin import caller


class Lazy:
    def _refuse(self, *_: object) -> NoReturn:
        raise ArgumentError(
            f"{type(self).__name__} is used as a value at {caller()}, but it is a plan that has not run. "
            "Call collect() for its elements, as in `[rows] = data.count().collect()`; to ask whether a "
            "variable is set, write `data is not None`."
        )

    __bool__ = __int__ = __float__ = __len__ = __contains__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse

    def __eq__(self, other: object) -> bool:
        return other is self if other is self or other is None else self._refuse()

    __hash__ = object.__hash__
