"""Dicts, and `in`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import DATE, DURATION, INT64, STRING
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import json_values, lists, python_calls, sequences, text
from wayang_airflow.translate.library.comparisons import equals, equals_as_item, is_enum, truth
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import FALSE, TRUE, both, either, less, lit, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    DICTS,
    UNBOUND,
    ConditionalItem,
    Items,
    JsonObject,
    NotConstant,
    PythonValue,
    Struct,
    constant,
    forbid_changes,
    is_fixed,
    is_struct_column,
    is_symbolic,
    kind_of,
    merge,
    merge_all,
    structure,
    tuple_of,
)
from wayang_airflow.types.record import Record, names_of

# Up to here, a look-up is a chain of comparisons.
_FEW = 8
# Engines search these from the start, so beyond this size Python's hashing wins.
_LARGEST_TABLE = 1000
_LARGEST_SET = 10_000
_KEY_TYPES = (INT64, STRING, DATE)


def opened(t: Trace, value: Any) -> Any:
    """A struct column as the dict that Python gets, which may only be read. Any other value as it is."""
    if not is_struct_column(value):
        return value
    fields: dict[str, Any] = {}
    for field in t.present(value).type:
        stored = terms.stored("struct_field", field.type, value, field.name)
        fields[field.name] = (
            None if pa.types.is_null(field.type) else terms.cast(stored, terms.widened(field.type))
        )
    return Struct(dict, fields)


def contains(t: Trace, container: Any, value: Any) -> Term:
    return lit(t.each(lambda a, b: _contains(t, opened(t, a), b), container, value))


def _contains(t: Trace, container: Any, value: Any) -> Term:
    if isinstance(value, PythonValue) or isinstance(container, PythonValue):
        return truth(t, python_calls.call(t, "operator.contains", operator.contains, (container, value), {}))
    if isinstance(container, JsonObject):
        return json_values.has_key(t, container, value)
    if isinstance(container, Struct) and container.cls is Record:
        container = tuple(container.fields)
    elif isinstance(container, Record):
        container = names_of(container)
    kind = kind_of(t.present(container))
    if kind == "str":
        return terms.test("contains", container, text.string_of(t, value))
    if isinstance(container, type):  # what an enum holds depends on the version of Python
        raise Refusal("`in` with a class")
    if kind in ("set", "frozenset", "dict"):
        require_hashable(value)
    if type(container) is range and container.step == 1 and kind_of(value) == "int":
        number = lit(value)
        inside = less(container.start, number, or_equal=True), less(number, container.stop)
        return both(negate(terms.is_none(number)), *inside)
    members = _constant_members(container)
    if members is not None and isinstance(value, Term) and _is_column_of(members, value.type):
        if len(members) > _LARGEST_SET:
            raise Refusal(f"`in` with more than {_LARGEST_SET:,} choices")
        choices = lit(tuple(sorted({m for m in members if m is not None})), pa.list_(value.type))
        is_missing = terms.is_none(value)
        is_listed = both(negate(is_missing), terms.test("in_list", value, choices))
        return either(is_listed, is_missing if None in members else FALSE)
    is_set = kind == "set" and isinstance(container, Items)
    found = container.entries if is_set else sequences.entries(t, container)
    return sequences.any_of(t, found, lambda item: equals_as_item(t, value, item))


def _constant_members(container: Any) -> Collection[Any] | None:
    if type(container) in (list, tuple, set, frozenset, *DICTS):
        return container
    if isinstance(container, Struct) and container.cls is dict:
        return container.fields
    try:
        is_set = isinstance(container, Items) and container.kind in ("set", "view")
        return constant(Items(container.entries) if is_set else container)
    except NotConstant:
        return None


def _is_column_of(values: Collection[Any], arrow: pa.DataType) -> bool:
    return arrow in _KEY_TYPES and {terms.literal_type(v) for v in values if v is not None} == {arrow}


def require_hashable(value: Any) -> None:
    struct = structure(value)
    if kind_of(value) in ("list", "dict", "set") or (
        isinstance(struct, Struct) and not issubclass(struct.cls, Hashable)
    ):
        raise Raises
    if kind_of(value).endswith(" value"):
        raise Refusal(f"a {kind_of(value)} as a key")
    if isinstance(struct, Struct):
        for item in struct.items:
            require_hashable(item)


def look_up(t: Trace, mapping: Any, key: Any) -> tuple[Term, Any]:
    """Whether a dict has the key, and its value where it does."""
    fields: Mapping[Any, Any] = mapping.fields if isinstance(mapping, Struct) else mapping
    require_hashable(key)
    try:
        known = constant(key)
        return (TRUE, fields[known]) if known in fields else (FALSE, None)
    except NotConstant:
        pass
    if len(fields) > _LARGEST_TABLE:
        raise Refusal(f"a look-up in a dict of more than {_LARGEST_TABLE:,} keys")
    is_many = len(fields) > _FEW and None not in fields
    if is_many and isinstance(key, Term) and _is_column_of(fields, key.type):
        keys = lit(tuple(fields), pa.list_(key.type))
        position = terms.integer("index_of", keys, key, low=-1, high=len(fields))
        return both(negate(terms.is_none(key)), less(-1, position)), _pick(list(fields.values()), position)
    options = [(equals_as_item(t, key, known), value) for known, value in fields.items()]
    options = [option for option in options if option[0] is not FALSE]
    return (either(*(holds for holds, _ in options)), merge_all(options)) if options else (FALSE, None)


def _pick(values: list[Any], position: Term) -> Any:
    """`values[position]`, as look-ups in constant lists where the values are of one shape."""
    structs = [structure(value) for value in values]
    first = structs[0]
    if all(
        isinstance(s, Struct) and (s.cls, list(s.fields)) == (first.cls, list(first.fields)) for s in structs
    ):
        forbid_changes(*values)
        return Struct(first.cls, {k: _pick([s.fields[k] for s in structs], position) for k in first.fields})
    arrow, *others = {terms.literal_type(value) for value in values if value is not None} or {None}
    if arrow in (None, DURATION) or others:
        if len(values) > _FEW * _FEW:
            raise Refusal("a look-up in a large dict whose values are not of one type")
        return merge_all([(terms.equal(position, index), value) for index, value in enumerate(values)])
    return lists.item(lit(tuple(values), pa.list_(arrow)), terms.mask(position, less(-1, position)))


def item_of(t: Trace, mapping: Any, key: Any) -> Any:
    is_found, value = look_up(t, mapping, key)
    if is_found is FALSE:
        raise Raises
    t.guard(negate(is_found))
    return value


def _get(t: Trace, mapping: Any, key: Any, default: Any = None, /) -> Any:
    is_found, value = look_up(t, mapping, key)
    return merge(is_found, value, default)


def _constant_key(key: Any) -> Any:
    require_hashable(key)
    try:
        return key if is_enum(key) else constant(key)
    except NotConstant:
        raise Refusal("a dict whose keys differ from row to row") from None


def store(t: Trace, target: Any, key: Any, value: Any) -> None:
    """Set an item of a dict, or an attribute of an object, that the function made."""
    condition, loop = t.change(target)
    key = _constant_key(key)
    if target.fields.get(key, UNBOUND) is value:
        return
    if loop is not None or (condition is not TRUE and key not in target.fields):
        raise Refusal("a dict whose keys differ from row to row")
    target.fields[key] = merge(condition, value, target.fields.get(key))


def update(t: Trace, target: Any, source: Any = (), /, **named: Any) -> None:
    t.change(target)  # before an iterator that looks at it is spent
    source = opened(t, source)
    found = sequences.pairs(t, source) if kind_of(source) == "dict" else sequences.entries(t, source)
    if not is_fixed(found):
        raise Refusal("a dict whose keys differ from row to row")
    for key, value in [*(sequences.unpack(t, entry.value, 2) for entry in found), *named.items()]:
        store(t, target, key, value)


def new_dict(t: Trace, source: Any = (), /, **named: Any) -> Any:
    if type(source) in (list, dict) and len(source) > _LARGEST_TABLE:
        raise Refusal(f"a dict of more than {_LARGEST_TABLE:,} keys")
    result = Struct(dict, {}, t.birth())
    update(t, result, source, **named)
    return result


def _from_keys(t: Trace, keys: Any, value: Any = None, /) -> Any:
    names = sequences.fixed(t, keys, "dict.fromkeys() of")
    return new_dict(t, tuple_of([tuple_of([name, value]) for name in names]))


def plain_dict(mapping: Any) -> Any:
    """A copy of an OrderedDict or a defaultdict is one too."""
    if not is_symbolic(mapping) and type(mapping) is not dict:
        raise Refusal(f"a copy of a {type(mapping).__name__}")
    return mapping


def remove(t: Trace, target: Any, key: Any, /, *default: Any) -> Any:
    condition, loop = t.change(target)
    key = _constant_key(key)
    if len(default) > 1 or (key not in target.fields and not default):
        raise Raises
    if key in target.fields and (loop is not None or condition is not TRUE):
        raise Refusal("a dict whose keys differ from row to row")
    return target.fields.pop(key, *default)


def _set_default(t: Trace, target: Any, key: Any, default: Any = None, /) -> Any:
    t.change(target)
    if _constant_key(key) not in target.fields:
        store(t, target, key, default)
    return target.fields[_constant_key(key)]


def _view(part: slice | int) -> Callable[..., Items]:
    def apply(t: Trace, mapping: Any, /) -> Items:
        found = sequences.pairs(t, mapping)
        if isinstance(mapping, Struct):
            mapping.birth = None  # a real view would follow later changes
        return Items(
            found if isinstance(part, slice) else [ConditionalItem(e.value.items[part]) for e in found],
            "view",
        )

    return apply


def position_in(t: Trace, sequence: Any, value: Any, /) -> Any:
    items = sequences.fixed(t, sequence, "index() of")
    options = [(equals(t, value, item), index) for index, item in enumerate(items)]
    t.guard(negate(either(*(holds for holds, _ in options))))
    return merge_all(options or [(TRUE, 0)])


FUNCTIONS: dict[Any, Callable[..., Any]] = {dict: new_dict, dict.fromkeys: _from_keys}
METHODS: dict[str, Callable[..., Any]] = {
    "get": _get,
    "keys": _view(0),
    "values": _view(1),
    "items": _view(slice(None)),
    "copy": lambda t, mapping, /: new_dict(t, plain_dict(mapping)),
    "update": update,
    "pop": remove,
    "setdefault": _set_default,
}
