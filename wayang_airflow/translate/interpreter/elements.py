"""An operator's input as a symbolic value, and a function's result as columns."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any, Literal

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.values import DURATION, INSTANT, INT64
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.interpreter import mixed_types
from wayang_airflow.translate.library import lists, sequences, times
from wayang_airflow.translate.refusal import JsonResult, Refusal
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    JsonObject,
    Mixed,
    Struct,
    is_simple_class,
    kind_of,
    options_of,
    structure,
)
from wayang_airflow.types.elements import Composite, ElementType, Scalar, leaf_name
from wayang_airflow.types.record import Record, positional_names

_WIDEST_RESULT = 1000

#: What a value is for, where that allows a number whose default is of another type.
Use = Literal["result", "key"] | None


def symbolic(type: ElementType, prefix: str = "", path: tuple[str, ...] = ()) -> Any:
    """An element whose leaves are columns. Their names get the prefix."""
    if isinstance(type, Composite):
        if not is_simple_class(type.cls):
            raise Refusal(f"elements of the class {type.cls.__name__}, which has its own special methods")
        items = [symbolic(item, prefix, (*path, name)) for name, item in zip(type.names, type.items)]
        return Struct(type.cls, dict(zip(range(len(items)) if type.cls is tuple else type.names, items)))
    assert isinstance(type, Scalar)
    if types.is_null(type.arrow):
        return None
    return terms.cast(column(prefix + leaf_name(*path), type.arrow), terms.widened(type.arrow))


def column(name: str, arrow: pa.DataType) -> Term:
    return terms.stored("col", arrow, value=name)


def settled(t: Trace, term: Term) -> Any:
    """A term as an expression's value: a literal is a constant again."""
    if term.function == "lit" and not types.is_list(term.type):
        return term.value
    if term.type == pa.uint64():
        signed = terms.make("try_cast", INT64, term, nullable=term.nullable, low=0)
        t.guard(terms.both(terms.negate(terms.is_none(term)), terms.failed(signed)))
        return signed
    return term


def columns(t: Trace, value: Any, use: Use = None) -> tuple[ElementType, list[Term]]:
    """The type of a result, and the term of each leaf."""
    if use and isinstance(value, Mixed):
        value = mixed_types.in_one_type(t, value, is_key=use == "key")
    if any(isinstance(option, enum.Enum) for _, option in options_of(value)):
        raise Refusal("a result that is an enum member, which no column holds (its .value would translate)")
    if any(isinstance(option, JsonObject) for _, option in options_of(value)):
        raise JsonResult("a result that is a whole JSON object")
    kinds = sorted({kind_of(option) for _, option in options_of(value)})
    if "Decimal value" in kinds:
        raise Refusal("a result that is a Decimal whose digits differ from row to row, unless it is rounded")
    if kinds == ["list"] and not isinstance(value, Term):
        value = lists.as_term(sequences.entries(t, value))
    elif isinstance(value, Mixed):
        mixture = " or ".join(kinds) if len(kinds) > 1 else f"{kinds[0]} of varying shape"
        if kinds == ["decimal"]:
            mixture = 'Decimals with different digits after the point, as in Decimal("0") and Decimal("1.50")'
        raise Refusal(f"a result that is {mixture}, which is not one column type")
    struct = structure(value)
    if isinstance(struct, Struct):
        return _composite(t, struct, use)
    if value is None:
        return Scalar(pa.null()), [terms.lit(None, pa.null())]
    if not isinstance(value, Term) and terms.literal_type(value) is None:
        raise Refusal(f"a result that is a {kind_of(value)}")
    term = terms.lit(value)
    if term.type == DURATION:
        raise Refusal("a result that is a timedelta")
    if term.type == INSTANT and times.has_another_utc(term):
        raise Refusal("a result in a time zone other than datetime.timezone.utc")
    return Scalar(term.type), [term]


def _composite(t: Trace, struct: Struct, use: Use) -> tuple[ElementType, list[Term]]:
    cls = struct.cls
    names = positional_names(len(struct.fields)) if cls is tuple else tuple(struct.fields)
    is_whole = not dataclasses.is_dataclass(cls) or names == tuple(f.name for f in dataclasses.fields(cls))
    is_named = all(type(name) is str for name in names)
    if not (0 < len(names) <= _WIDEST_RESULT and is_named and is_whole and is_simple_class(cls)):
        raise Refusal(f"a result that is a {kind_of(struct)} with no fixed, named items")
    found = [columns(t, item, use) for item in struct.items]
    element = Composite(names, tuple(item for item, _ in found), Record if issubclass(cls, Record) else cls)
    return element, [term for _, leaves in found for term in leaves]
