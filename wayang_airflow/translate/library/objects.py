"""Attributes and items of any value, and making Records, named tuples and dataclasses."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import hashlib
import inspect
import operator
import re
import types as python_types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wayang_airflow.plan.functions import ExecutionContext
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library import (
    classes,
    json_values,
    lookups,
    patterns,
    python_calls,
    sequences,
    times,
)
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    ABSENT,
    CLASSES,
    MOMENTS,
    STORED,
    UNBOUND,
    Bound,
    JsonObject,
    Method,
    PythonValue,
    Struct,
    Symbolic,
    forbid_changes,
    is_descriptor,
    is_hand_written,
    is_simple_class,
    kind_of,
    structure,
)
from wayang_airflow.types.equality import is_generated
from wayang_airflow.types.record import Record, is_attribute, positional_names

_OWNERS = {
    **CLASSES,
    "set": set,
    JsonObject.kind: dict,
    "match": re.Match,
    "hash": type(hashlib.sha256()),
    "context": ExecutionContext,
}


def attribute(t: Trace, owner: Any, name: str) -> Any:
    if name.startswith("__"):
        raise Refusal("an attribute that starts with two underscores")
    return t.each(lambda one: _attribute(t, lookups.opened(t, one), name), owner)


def _attribute(t: Trace, owner: Any, name: str) -> Any:
    owner = t.present(owner)
    if isinstance(owner, tuple):
        owner = structure(owner)
    if isinstance(owner, Struct):
        return _struct_attribute(t, owner, name)
    if isinstance(owner, PythonValue):
        return python_calls.attribute(t, owner, name)
    if isinstance(owner, Term) and kind_of(owner) in (*MOMENTS, "timedelta"):
        return times.attribute(t, owner, name) or _method(owner, name)
    if isinstance(owner, Term | Symbolic):
        return _method(owner, name)
    if isinstance(owner, python_types.ModuleType | type) or not kind_of(owner).endswith(" object"):
        found = getattr(owner, name, ABSENT)
        if found is ABSENT:
            raise Raises
        return found
    if isinstance(owner, enum.Enum) and name in ("name", "value"):
        return getattr(owner, name)
    if is_hand_written(type(owner).__getattribute__):
        raise Refusal(f"an attribute of a {kind_of(owner)}")
    return _member(t, owner, type(owner), getattr(owner, "__dict__", {}), name)


def _method(owner: Any, name: str) -> Method:
    """Any other attribute must not pass for a method, which is true and is not None."""
    cls = owner.cls if isinstance(owner, Struct) else _OWNERS.get(kind_of(owner))
    if cls is None or not callable(getattr(cls, name, None)):
        raise Refusal(f'the attribute "{name}" of a {kind_of(owner)}')
    return Method(owner, name)


def _struct_attribute(t: Trace, struct: Struct, name: str) -> Any:
    cls = struct.cls
    if cls is Record:
        if name in struct.fields and is_attribute(name):
            return struct.fields[name]
        if name == "_names":
            return tuple(struct.fields)
        if not hasattr(Record, name):
            raise Raises
    if cls in (Record, tuple, dict):
        return _method(struct, name)
    if (
        issubclass(cls, tuple)
        and name in ("_asdict", "_replace", "count", "index")
        and name not in struct.fields
    ):
        if getattr(getattr(cls, name), "__module__", "collections") != "collections":
            raise Refusal(f"an overridden {name}()")
        return Method(struct, name)
    return _member(t, struct, cls, struct.fields, name)


def _member(t: Trace, owner: Any, cls: type, own: Mapping[str, Any], name: str) -> Any:
    """Python's attribute look-up, running none of the user's code."""
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), ABSENT)
    if type(found) is property:
        return t.call(found.fget, (owner,))
    is_stored = isinstance(found, STORED) or type(found).__name__ == "_tuplegetter"
    if hasattr(type(found), "__set__") and not is_stored:
        raise Refusal(f'the descriptor "{name}"')
    if own.get(name, UNBOUND) is not UNBOUND:
        return own[name]
    if isinstance(found, python_types.FunctionType):
        return Bound(found, owner)
    if isinstance(found, staticmethod | classmethod):
        return getattr(cls, name)
    if isinstance(found, python_types.MemberDescriptorType) and not isinstance(owner, Struct):
        found = getattr(owner, name, ABSENT)
    elif hasattr(type(found), "__get__"):
        raise Refusal(f"{cls.__name__}.{name}")
    if found is ABSENT:
        raise Refusal(f'the attribute "{name}", which {cls.__name__} does not have')
    return found


def set_attribute(t: Trace, target: Any, name: str, value: Any) -> None:
    t.change(target)
    cls = target.cls if isinstance(target, Struct) else tuple
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    is_intercepted = cls.__setattr__ is not object.__setattr__ or is_descriptor(cls, name)
    has_room = cls.__dictoffset__ or isinstance(inspect.getattr_static(cls, name, None), STORED)
    if issubclass(cls, tuple | dict) or is_frozen or is_intercepted or not has_room or name.startswith("__"):
        raise Refusal(f'setting the attribute "{name}"')
    lookups.store(t, target, name, value)


def item(t: Trace, container: Any, key: Any) -> Any:
    return t.each(lambda a, b: _item(t, lookups.opened(t, a), b), container, key)


def _item(t: Trace, container: Any, key: Any) -> Any:
    kind = kind_of(t.present(container))
    if isinstance(container, JsonObject):
        return json_values.item_of(t, container, key)
    if isinstance(container, PythonValue):
        return python_calls.call(t, "getitem", operator.getitem, (container, key), {})
    if kind == "dict":
        return lookups.item_of(t, container, key)
    if type(container) is enum.EnumMeta:
        return lookups.item_of(t, dict(container.__members__), key)
    if type(container).__module__ == "calendar" and kind.startswith("_localized"):  # such as month_name
        return _item(t, list(container), key)
    if isinstance(container, patterns.Match):
        return patterns.group(t, container, key)
    struct = structure(container) if isinstance(container, tuple) else container
    if isinstance(struct, Struct) and struct.cls is Record and kind_of(key) == "str":
        return lookups.item_of(t, struct, t.present(key))
    if kind not in ("str", "list", "tuple") and not (
        isinstance(struct, Struct) and issubclass(struct.cls, tuple)
    ):
        raise Refusal(f"an item of a {kind}")
    return (
        sequences.slice_of(t, container, key) if type(key) is slice else sequences.item_at(t, container, key)
    )


def construct(t: Trace, cls: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    if cls is Record:
        return Struct(Record, {**dict(zip(positional_names(len(args)), args)), **named})
    if type(cls) is enum.EnumMeta or not is_simple_class(cls) or issubclass(cls, Record):
        return classes.construct(t, cls, args, named)
    is_standard = not is_hand_written(cls.__init__) and not is_hand_written(type(cls).__call__)
    if is_standard and issubclass(cls, tuple):
        return Struct(cls, dict(bind(cls, args, named)))
    fields = dataclasses.fields(cls) if is_standard else ()
    if not is_standard or list(parameters := inspect.signature(cls).parameters) != [f.name for f in fields]:
        raise Refusal(f"making a {cls.__name__}, whose __init__ does not just take its fields")
    values = bind(cls, args, named)
    for field in fields:
        is_left_out = values[field.name] is parameters[field.name].default
        if is_left_out and field.default_factory is not dataclasses.MISSING:
            values[field.name] = t.call(field.default_factory, ())
    result = Struct(cls, {field.name: values[field.name] for field in fields}, t.birth())
    # An inherited __init__ calls it only if its own class had one.
    if is_generated(cls.__init__) and "__post_init__" in cls.__init__.__code__.co_names:
        t.call(cls.__post_init__, (result,))
    return result


def bind(function: Callable[..., Any], args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    try:
        bound = inspect.signature(function).bind(*args, **named)
    except TypeError:
        raise Raises from None
    bound.apply_defaults()
    return dict(bound.arguments)


def _dataclass(value: Any) -> Struct:
    struct = structure(value)
    if not isinstance(struct, Struct) or not dataclasses.is_dataclass(struct.cls):
        raise Refusal(f"a {kind_of(value)} where a dataclass is needed")
    return Struct(
        struct.cls, {field.name: struct.fields[field.name] for field in dataclasses.fields(struct.cls)}
    )


def _flat_fields(value: Any) -> dict[str, Any]:
    fields = _dataclass(value).fields
    if any(isinstance(structure(field), Struct) for field in fields.values()):
        raise Refusal("asdict() or astuple() of a nested dataclass")
    forbid_changes(*fields.values())  # Python copies them, and the copy would not see a later change
    return fields


def _replace_fields(t: Trace, struct: Struct, /, **changes: Any) -> Struct:
    if not changes.keys() <= struct.fields.keys():
        raise Raises
    return Struct(struct.cls, {**struct.fields, **changes})


def _getattr(t: Trace, owner: Any, name: Any, default: Any = ABSENT, /) -> Any:
    if type(name) is not str:
        raise Refusal("getattr() with a name that is not a constant")
    if default is not ABSENT and not _hasattr(t, owner, name):
        return default
    # The name may be a captured value, so no note may hold it.
    with contextlib.suppress(Refusal):
        if not isinstance(found := attribute(t, owner, name), Method):
            return found
    raise Refusal("getattr() of something that is not a plain field")


def _hasattr(t: Trace, owner: Any, name: Any, /) -> bool:
    struct = structure(owner)
    if (
        type(name) is not str
        or not isinstance(struct, Struct)
        or hasattr(getattr(struct.cls, name, 0), "fget")
    ):
        raise Refusal("asking whether an attribute exists")
    return hasattr(struct.cls, name) or (struct.cls is not dict and name in struct.fields)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr: _getattr,
    hasattr: _hasattr,
    dataclasses.replace: lambda t, value, /, **changes: construct(
        t, _dataclass(value).cls, (), {**_dataclass(value).fields, **changes}
    ),
    dataclasses.asdict: lambda t, value, /: Struct(dict, _flat_fields(value), t.birth()),
    dataclasses.astuple: lambda t, value, /: Struct(tuple, dict(enumerate(_flat_fields(value).values()))),
}


def _as_dict(t: Trace, struct: Struct, /) -> Struct:
    return Struct(dict, dict(struct.fields), t.birth())


RECORD_METHODS: dict[str, Callable[..., Any]] = {
    "as_dict": _as_dict,
    "get_field": lambda t, record, /, index: item(t, record, index),
}
NAMED_TUPLE_METHODS: dict[str, Callable[..., Any]] = {"_asdict": _as_dict, "_replace": _replace_fields}
