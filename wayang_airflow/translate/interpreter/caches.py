"""Functions under `functools.lru_cache` or `cache`, read as if they had no cache.

That is exact while every entry holds what the function would give now, for the very same arguments.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.values import (
    Items,
    Mixed,
    Struct,
    Symbolic,
    forbid_changes,
    is_data,
    kind_of,
)

if TYPE_CHECKING:
    from wayang_airflow.translate.interpreter.calls import Interpreter

CACHED: type = type(functools.cache(abs))
#: Equal values of these kinds cannot be told apart, as 0.0 and -0.0 or 1.0 and 1.00 can.
_PLAIN = ("None", "str", "date", "datetime")

#: What each function computed when its cache was last seen empty, for each kind of call.
_meanings: weakref.WeakKeyDictionary[Any, dict[Hashable, Hashable]] = weakref.WeakKeyDictionary()


def call(t: Interpreter, cached: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    is_typed = cached.cache_parameters()["typed"]
    # A lone int is its own key, so 1 shares no entry with 1.0 or True.
    is_alone = len(args) == 1 and not named
    for value in (*args, *named.values()):
        kind = kind_of(value)
        if not (kind in _PLAIN or (kind == "int" and is_alone) or (kind in ("int", "bool") and is_typed)):
            raise Refusal(f"a cached function of a {kind}, whose equal values share one entry")
    result = t.call(cached.__wrapped__, args, named)
    if t.checks_caches:  # a second reading leaves out the caches that the first has checked
        _require_fresh(type(t)(checks_caches=False), cached, args, named)
    forbid_changes(result)  # every caller gets this one object
    return result


def _require_fresh(trial: Interpreter, cached: Any, args: Sequence[Any], named: Mapping[str, Any]) -> None:
    """An entry may date from before a global changed."""
    args = [_any_such(value, str(position)) for position, value in enumerate(args)]
    named = {name: _any_such(value, name) for name, value in named.items()}
    known = _meanings.setdefault(cached, {})
    kind_of_call = tuple(map(_spelled, (*args, *named.values()))), tuple(named)
    meaning = _spelled(trial.call(cached.__wrapped__, args, named)), trial.odd
    if cached.cache_info().currsize == 0:
        known[kind_of_call] = meaning
    elif known.get(kind_of_call) != meaning:
        raise Refusal("a cached function with entries from earlier calls, which may be out of date")


def _any_such(value: Any, name: str) -> Any:
    return terms.make("col", value.type, value=name, nullable=True) if isinstance(value, Term) else value


def _spelled(value: Any) -> Hashable:
    """Equal for two readings that give the same."""
    if isinstance(value, Struct):
        return value.cls, tuple((repr(key), _spelled(item)) for key, item in value.fields.items())
    if isinstance(value, Mixed):
        return tuple((holds, _spelled(option)) for holds, option in value.options)
    if isinstance(value, Items) and value.kind != "iterator":
        return value.kind, tuple(
            (e.condition, e.loop and e.loop.items, _spelled(e.value)) for e in value.entries
        )
    if isinstance(value, Symbolic):
        raise Refusal(f"a cached function that gives a {value.kind}")
    if isinstance(value, Term):
        return value
    # The repr of a long pattern is cut short.
    return (repr(value), getattr(value, "pattern", None)) if is_data(value) else id(value)
