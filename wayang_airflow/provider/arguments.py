"""Calls a task's function with the plan, its own arguments and the context keys that it names."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wayang_airflow.core.errors import ConfigurationError

INTERVAL_KEYS = ("data_interval_start", "data_interval_end")
DATED_KEYS = (
    *INTERVAL_KEYS,
    *("logical_date", "ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz"),
    *("prev_data_interval_start_success", "prev_data_interval_end_success"),
)

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def signature_without_plan(function: Callable[..., Any]) -> inspect.Signature:
    """The function as a DAG calls it."""
    signature = inspect.signature(function)
    return signature.replace(parameters=[p for p in signature.parameters.values() if p.name != "plan"])


def call_with_plan(
    function: Callable[..., Any],
    plan: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    context: Mapping[str, Any],
) -> Any:
    name = getattr(function, "__name__", "The function")
    signature = inspect.signature(function)
    if "plan" in kwargs:
        raise ConfigurationError(f'"plan" is the PlanBuilder that {name} is given. Rename your argument.')
    try:
        given = signature_without_plan(function).bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        raise ConfigurationError(f"The task's arguments do not fit {name}{signature}: {error}.") from None
    offered = {**context, "plan": plan}
    call = signature.bind_partial()
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            unnamed = {key: value for key, value in offered.items() if key not in signature.parameters}
            call.arguments[parameter.name] = {**unnamed, **given.get(parameter.name, {})}
        elif parameter.name in given:
            call.arguments[parameter.name] = given[parameter.name]
        elif parameter.kind not in _VARIADIC and parameter.name in offered:
            call.arguments[parameter.name] = offered[parameter.name]
        elif parameter.kind not in _VARIADIC and parameter.default is parameter.empty:
            raise ConfigurationError(_missing(name, parameter.name))
    call.apply_defaults()
    return function(*call.args, **call.kwargs)


def is_lazy(function: Callable[..., Any]) -> bool:
    """Whether a call only makes a coroutine or a generator, and runs none of its code."""
    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    return any(is_kind(function) for is_kind in kinds)


def asks_for_interval(function: Callable[..., Any]) -> bool:
    """Whether it names the data interval, as an argument or as a key of `**context`."""
    constants = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_consts", ())
    names = [*inspect.signature(function).parameters, *(c for c in constants if isinstance(c, str))]
    return any(key in names for key in INTERVAL_KEYS)


def _missing(function: str, argument: str) -> str:
    if argument in DATED_KEYS:
        return (
            f'{function} needs "{argument}", but this run has no logical date, as runs that an asset '
            f"triggers and some manual runs have none. Give it a default ({argument}=None), "
            "use dag_run.run_after, or trigger the run with a logical date."
        )
    return (
        f'{function} needs "{argument}", which is neither an argument of the task nor a key of its context. '
        'Pass it, or give it a default. The PlanBuilder is passed as "plan".'
    )
