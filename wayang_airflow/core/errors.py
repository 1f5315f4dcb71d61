"""Every error that the package raises. A message gives the cause, the place and the remedy."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import FunctionType
from typing import Any, Self, TypeVar

T = TypeVar("T")

_CHOICES_SHOWN = 20


class WayangError(Exception):
    """Base of every error raised by this package."""

    #: The operator at fault, where one is.
    operator_id: int | None = None
    #: The piece of data at fault, where one is. Messages give only its shape, as they reach logs and XCom.
    value: Any = None

    def about(self, value: Any) -> Self:
        """Attach the piece of data at fault."""
        self.value = value
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Python drops the cause when it pickles an exception, and workers send theirs that way.
        return _restore, (type(self), self.args, self.__dict__, _pickled(self.__cause__))


def _pickled(cause: BaseException | None) -> bytes:
    import cloudpickle

    try:
        pickled: bytes = cloudpickle.dumps(cause)
        cloudpickle.loads(pickled)
    except Exception:  # such as a class whose __init__ does not take its own args: keep what it said
        return cloudpickle.dumps(RuntimeError(f"{type(cause).__name__}: {cause}"))
    return pickled


def _restore(
    cls: type[WayangError], args: tuple[Any, ...], state: dict[str, Any], cause: bytes
) -> WayangError:
    import pickle

    error = cls.__new__(cls)
    error.args, error.__cause__ = args, pickle.loads(cause)
    error.__dict__.update(state)
    return error


class ConfigurationError(WayangError):
    """A property, connection, plugin or installed extra is wrong or missing."""


class PlanError(WayangError):
    """The plan cannot run as written, whatever the data holds."""


class ArgumentError(PlanError, TypeError):
    """A call has an unknown keyword, or too many or too few arguments."""


class DataError(WayangError):
    """The data holds a value that the plan cannot read, compute or write."""


class StorageError(WayangError):
    """A file, table or database could not be found, read or written."""


class NotFoundError(StorageError):
    """A file or table that is to be read does not exist."""


class FunctionError(WayangError):
    """A user's function raised. The original exception is the `__cause__`."""

    #: What it was given: an element, or a reducer's two. It is data, so no message holds it.
    element: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        restore, (cls, args, state, cause) = super().__reduce__()
        try:
            element = cloudpickle.dumps(self.element)
        except Exception:  # the error matters more than a row that cannot travel
            element = cloudpickle.dumps(None)
        return restore, (cls, args, {**state, "element": None}, cause), element

    def __setstate__(self, element: Any) -> None:
        import pickle

        self.element = pickle.loads(element)


class PlatformError(WayangError):
    """A platform could not start, or failed for a reason of its own."""


class CapacityError(PlatformError):
    """A platform ran out of memory or disk."""

    platform = "local"

    def on(self, platform: str) -> CapacityError:
        self.platform = platform
        return self


class LimitError(WayangError):
    """Input went past a stated limit. The message names the property that raises it."""


class CancelledError(WayangError):
    """The job was stopped from outside, and committed nothing afterwards."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or lists them when none is near."""
    import difflib

    names = list(choices)
    folded = {name.casefold(): name for name in names}
    nearest = difflib.get_close_matches(wrong.casefold(), folded, n=1)
    if nearest:
        return f'Did you mean "{folded[nearest[0]]}"?'
    if not names:
        return "There are none."
    more = f" and {len(names) - _CHOICES_SHOWN} more" if len(names) > _CHOICES_SHOWN else ""
    return "Choose from: " + ", ".join(f'"{name}"' for name in names[:_CHOICES_SHOWN]) + more + "."


def explains_misuse(public: T) -> T:
    """Make a function, or a class's own public methods, raise ArgumentError for a call that does not fit."""
    if not isinstance(public, type):
        return _explaining(public, public.__name__)  # type: ignore[attr-defined]
    for name, member in list(vars(public).items()):
        if name == "__init__" or not name.startswith("_"):
            shown = public.__name__ if name == "__init__" else name
            if isinstance(member, FunctionType):
                setattr(public, name, _explaining(member, shown))
            elif isinstance(member, classmethod | staticmethod):
                setattr(public, name, type(member)(_explaining(member.__func__, shown)))
    return public


def _explaining(function: Any, name: str) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # the function began, so the call did fit
                raise
            from wayang_airflow.core.misuse import misuse

            raise ArgumentError(misuse(function, name, args, keywords, error)) from None

    return call
