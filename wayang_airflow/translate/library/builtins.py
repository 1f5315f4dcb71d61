"""The built-in functions that translate, and the methods of lists."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import (
    decimals,
    floats,
    formatting,
    groups,
    integers,
    lists,
    lookups,
    sets,
    sums,
    text,
)
from wayang_airflow.translate.library.arithmetic import binary, unary
from wayang_airflow.translate.library.comparisons import equals_as_item, is_none, precedes, truth
from wayang_airflow.translate.library.sequences import (
    any_of,
    entries,
    fixed,
    in_any_order,
    length,
    plain_column,
    visit,
)
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import TRUE, both, either, less, lit, make, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    ABSENT,
    CLASSES,
    ConditionalItem,
    Items,
    JsonObject,
    Struct,
    is_fixed,
    is_hand_written,
    is_struct_column,
    is_symbolic,
    kind_of,
    merge,
    merge_all,
    structure,
    tuple_of,
)

_FEW = 3


def _int(t: Trace, value: Any, /, base: Any = ABSENT) -> Term:
    kind = kind_of(t.present(value))
    if base is not ABSENT:
        if kind != "str" or type(base) is not int or base not in (10, 16):
            raise Refusal("int() with a base other than 10 or 16")
        return text.parse_int(t, value) if base == 10 else text.parse_hex(t, value)
    return text.parse_int(t, value) if kind == "str" else floats.FUNCTIONS[math.trunc](t, value)


def _float(t: Trace, value: Any, /) -> Term:
    return text.parse_float(t, t.present(value)) if kind_of(value) == "str" else floats.real(t, value)


def _decimal(t: Trace, value: Any, /) -> Term:
    if kind_of(value) not in ("int", "decimal"):
        raise Refusal(f"a Decimal made from a {kind_of(value)}, whose digits differ from row to row")
    return decimals.exact(t, value)


def _round(t: Trace, /, number: Any, ndigits: Any = None) -> Term:
    kind = kind_of(t.present(number))
    if ndigits is not None and type(ndigits) is not int:
        raise Refusal("round() to a number of digits that is not a constant")
    if kind in ("float", "decimal"):
        numbers = floats if kind == "float" else decimals
        return (
            numbers.to_integer(t, number, "rint") if ndigits is None else numbers.round_to(t, number, ndigits)
        )
    whole = integers.whole(t, number)
    if ndigits is None or ndigits >= 0:
        return whole
    step = 10 ** min(-ndigits, 19)
    below, rest = integers.divide(t, whole, step)
    is_odd = terms.equal(integers.divide(t, below, 2)[1], 1)
    goes_up = either(less(step // 2, rest), both(terms.equal(rest, step // 2), is_odd))
    return integers.mul(t, integers.add(t, below, terms.choose(goes_up, 1, 0)), step)


def _extreme(name: str) -> Callable[..., Any]:
    def apply(t: Trace, /, *args: Any, key: Any = None, default: Any = ABSENT) -> Any:
        if not args or (len(args) > 1 and default is not ABSENT):
            raise Raises
        found = entries(t, args[0]) if len(args) == 1 else [ConditionalItem(value) for value in args]
        if groups.is_over_group(found):
            return _or_default(t, groups.has_items(found[0]), groups.extreme(t, name, found[0], key), default)
        if not is_fixed(found):
            if key is not None:
                raise Refusal(f"{name}() by a key, of a list whose length differs from row to row")
            return _extreme_of_column(t, name, found, default)
        if not found and default is ABSENT:
            raise Raises
        with t.running_over(args[0] if len(args) == 1 else None):
            scores = [entry.value if key is None else t.call(key, (entry.value,)) for entry in found]
        if len(found) > _FEW and {kind_of(score) for score in scores} in ({"int"}, {"float"}):
            return _first_extreme(t, name, [entry.value for entry in found], scores)
        best, best_score = default, ABSENT
        for entry, score in zip(found, scores):
            wins = TRUE
            if best_score is not ABSENT:
                wins = precedes(t, score, best_score) if name == "min" else precedes(t, best_score, score)
            best, best_score = merge(wins, entry.value, best), merge(wins, score, best_score)
        return best

    return apply


def _first_extreme(t: Trace, name: str, values: list[Any], scores: list[Any]) -> Any:
    """Engines find the best of many numbers at once much faster than by a chain of comparisons."""
    if not any(map(is_symbolic, scores)):
        return values[getattr(builtins, name)(range(len(scores)), key=scores.__getitem__)]
    numbers = [lit(t.present(score)) for score in scores]
    t.guard(either(*map(terms.is_nan, numbers)))
    best = make("least" if name == "min" else "greatest", numbers[0].type, *numbers)
    t.guard(floats.has_near_tie(t, numbers, best))
    return merge_all([(terms.test("eq", number, best), value) for number, value in zip(numbers, values)])


def _extreme_of_column(t: Trace, name: str, found: list[ConditionalItem], default: Any) -> Any:
    column = plain_column(t, found, ("int", "str", "date"), f"{name}()")
    result = make(f"list_{name}", column.type.value_type, column)
    return _or_default(t, less(0, terms.size(column)), result, default)


def _or_default(t: Trace, has_items: Term, result: Any, default: Any) -> Any:
    if default is ABSENT:
        t.guard(negate(has_items))
        return result
    return merge(has_items, result, default)


def _sorted(t: Trace, values: Any, /, *, key: Any = None, reverse: Any = False) -> Term:
    if key is not None or type(reverse) is not bool:
        raise Refusal("sorted() with a key, or in a direction that is not a constant")
    column = plain_column(t, in_any_order(t, values), ("int", "str", "date"), "sorted()")
    return make("list_sort_down" if reverse else "list_sort", column.type, column)


def _type(t: Trace, value: Any, /) -> Any:
    if isinstance(value, Struct) and value.kind != "Record":
        return value.cls
    if isinstance(value, JsonObject):
        return dict
    if is_struct_column(value):
        return merge(is_none(value), type(None), dict)
    if not is_symbolic(value):
        return type(value)
    if kind_of(value) not in CLASSES:
        raise Refusal(f"the class of a {kind_of(value)}")
    return merge(is_none(value), type(None), CLASSES[kind_of(value)])


def _isinstance(t: Trace, value: Any, classes: Any, /) -> Any:
    wanted = tuple(structure(classes).items) if kind_of(classes) == "tuple" else (classes,)
    if any(map(is_symbolic, wanted)):
        raise Refusal("isinstance() with a class that is not a constant")
    if not is_symbolic(value) and value.__class__ is not type(value):
        raise Refusal(f"isinstance() of a {kind_of(value)}, which stands in for another")
    checks = (type(cls).__instancecheck__ for cls in wanted)
    if any(is_hand_written(check) and check.__module__ not in ("abc", "typing") for check in checks):
        raise Refusal("isinstance() with a class that has its own __instancecheck__")
    return t.each(
        lambda cls: issubclass(cls, wanted), value.cls if isinstance(value, Struct) else _type(t, value)
    )


def _reduce(t: Trace, function: Any, values: Any, /, *initial: Any) -> Any:
    items = [*initial, *fixed(t, values, "reduce() of")]
    if not items or len(initial) > 1:
        raise Raises
    with t.running_over(values):
        return functools.reduce(lambda a, b: t.call(function, (a, b)), items)


def _product(t: Trace, values: Any, /, *, start: Any = 1) -> Any:
    return functools.reduce(lambda a, b: binary(t, "mul", a, b), fixed(t, values, "prod() of"), start)


def _dist(t: Trace, first: Any, second: Any, /) -> Any:
    ours, theirs = (fixed(t, point, "the distance from") for point in (first, second))
    if len(ours) != len(theirs):
        raise Raises
    steps = [binary(t, "sub", t.call(float, (a,)), t.call(float, (b,))) for a, b in zip(ours, theirs)]
    t.guard(lit(any(kind_of(value) == "str" for value in (*ours, *theirs))))
    return t.call(math.hypot, steps)


def join(t: Trace, separator: Term, values: Any, /) -> Term:
    found = visit(
        t,
        entries(t, values),
        lambda value: [ConditionalItem(t.each(lambda one: text.string_of(t, one), value))],
    )
    if not is_fixed(found):
        return terms.text("join", lists.as_term(found), separator)
    return terms.concat(*[piece for entry in found for piece in (separator, entry.value)][1:])


def extend(t: Trace, target: Any, values: Any, /) -> None:
    condition, loop = t.change(target)
    new = entries(t, values)
    t.step(len(new))
    target.add(new, condition, loop)


def _count(t: Trace, values: Any, wanted: Any, /) -> Any:
    return length(
        t, Items(visit(t, entries(t, values), lambda v: [ConditionalItem(v, equals_as_item(t, v, wanted))]))
    )


def new_list(t: Trace, values: Any = (), /) -> Items:
    return Items(entries(t, values), birth=t.birth())


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    int: _int,
    float: _float,
    Decimal: _decimal,
    str: formatting.as_text,
    format: formatting.formatted,
    abs: lambda t, value, /: unary(t, "abs", value),
    pow: lambda t, base, exponent, /: binary(t, "pow", base, exponent),
    divmod: lambda t, a, b, /: tuple_of([binary(t, "floordiv", a, b), binary(t, "mod", a, b)]),
    round: _round,
    len: length,
    min: _extreme("min"),
    max: _extreme("max"),
    sum: sums.total_of,
    any: lambda t, values, /: any_of(t, entries(t, values), lambda value: truth(t, value)),
    all: lambda t, values, /: negate(any_of(t, entries(t, values), lambda value: negate(truth(t, value)))),
    sorted: _sorted,
    list: new_list,
    set: sets.new_set,
    frozenset: sets.new_set,
    tuple: lambda t, values=(), /: tuple_of(fixed(t, values, "a tuple made of")),
    type: _type,
    isinstance: _isinstance,
    functools.reduce: _reduce,
    math.dist: _dist,
    math.prod: _product,
}

TUPLE_METHODS: dict[str, Callable[..., Any]] = {"index": lookups.position_in, "count": _count}
LIST_METHODS: dict[str, Callable[..., Any]] = {
    **TUPLE_METHODS,
    "append": lambda t, target, value, /: extend(t, target, tuple_of([value])),
    "extend": extend,
    "copy": new_list,
}
