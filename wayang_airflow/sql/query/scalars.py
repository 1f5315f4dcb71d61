"""The expressions of DuckDB's plans as ours, with DuckDB's types and meanings."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, make
from wayang_airflow.expressions.functions.logic import balanced
from wayang_airflow.expressions.nodes import Call, Expr, Lit
from wayang_airflow.expressions.values import (
    BOOLEAN,
    EPOCH,
    EXACT,
    FLOAT64,
    Mismatch,
    Unsupported,
    kind,
    kind_of,
    literal,
    to_float32,
    type_of,
)
from wayang_airflow.sql.query.conversions import converted
from wayang_airflow.sql.query.statement import Node
from wayang_airflow.sql.query.types import has_bare_times, plan_type, require_flat

_COMPARISONS = {
    "COMPARE_EQUAL": "eq",
    "COMPARE_NOTEQUAL": "ne",
    "COMPARE_LESSTHAN": "lt",
    "COMPARE_LESSTHANOREQUALTO": "le",
    "COMPARE_GREATERTHAN": "gt",
    "COMPARE_GREATERTHANOREQUALTO": "ge",
    "COMPARE_NOT_DISTINCT_FROM": "same",
}
_OPPOSITES = {
    "COMPARE_DISTINCT_FROM": "COMPARE_NOT_DISTINCT_FROM",
    "COMPARE_NOT_IN": "COMPARE_IN",
    "OPERATOR_IS_NOT_NULL": "OPERATOR_IS_NULL",
}


def name_of(node: Node) -> str:
    return str(node["qname"]["path"][-1]).lower() if "qname" in node else ""


def scalar(node: Node, row: Sequence[Expr]) -> Expr:
    """`row` is what the node's column numbers stand for. Raises Unsupported where we have no equal."""
    try:
        return _scalar(node, row)
    except Mismatch as error:
        raise Unsupported(error.cause) from None
    except (OverflowError, RecursionError):
        raise Unsupported("only DuckDB holds so large a value or expression") from None


def _scalar(node: Node, row: Sequence[Expr]) -> Expr:
    what = node["type"]
    if what == "BOUND_REF":
        return row[node["index"]]
    if what == "BOUND_COLUMN_REF":  # only below a table function, where `Lateral` knows each step
        return row[node["binding"]["column_index"]]
    if what == "VALUE_CONSTANT":
        return _constant(node["value"])
    if what == "CASE_EXPR":
        result = plan_type(node["return_type"])
        branches = [(check["when_expr"], check["then_expr"]) for check in node["case_checks"]]
        parts = [_as(part, row, type) for pair in branches for part, type in zip(pair, (BOOLEAN, result))]
        return make("case", result, *parts, _as(node["else_expr"], row, result))
    args = [_scalar(child, row) for child in node.get("children", ())]
    details = {**node, **node.get("function_data", {})}
    if what == "OPERATOR_CAST":
        return converted(args[0], plan_type(node["return_type"]), not details["try_cast"])
    if what == "COMPARE_BETWEEN":
        above = make("ge" if details["lower_inclusive"] else "gt", BOOLEAN, *args[:2])
        return make(
            "and", BOOLEAN, above, make("le" if details["upper_inclusive"] else "lt", BOOLEAN, *args[::2])
        )
    if what != "BOUND_FUNCTION":
        return operator(what, args)
    if name_of(node) == "struct_extract" and kind(args[0]) == "struct" and kind(args[1]) == "string":
        assert isinstance(args[1], Lit)
        return field_of(args[0], args[1].value, node["return_type"])
    from wayang_airflow.sql.query.functions import function

    return function(name_of(node), args, plan_type(node["return_type"]))


def field_of(struct: Expr, name: str, seen_as: Node) -> Expr:
    """A struct's field, whose name ignores case. `seen_as` is its type in DuckDB's plan."""
    matches = [field for field in type_of(struct) if field.name.lower() == name.lower()]
    if len(matches) != 1:
        raise Unsupported(f'only DuckDB knows which field "{name}" means')
    value = make("struct_field", matches[0].type, struct, matches[0].name)
    if has_bare_times(type_of(value)):
        raise Unsupported(f"only DuckDB takes {value.type} out of a struct")
    if kind(value) == "struct" and seen_as["id"] == "STRUCT":
        inner = [child["first"] for child in seen_as["type_info"]["child_types"]]
        if inner == [field.name for field in type_of(value)]:
            return value
    wanted = plan_type(seen_as)
    # The plan may hold a cast of the field as the field's own type.
    return converted(value, wanted, strict=True)


def _as(node: Node, row: Sequence[Expr], type: pa.DataType) -> Expr:
    """DuckDB leaves a NULL, and its own `error`, with no type."""
    if node["type"] == "BOUND_FUNCTION" and name_of(node) == "error":
        return make("error", type, _scalar(node["children"][0], row))
    return cast(_scalar(node, row), type)


def operator(what: str, args: Sequence[Expr]) -> Expr:
    if what in _OPPOSITES:
        return make("not", BOOLEAN, operator(_OPPOSITES[what], args))
    if what == "OPERATOR_IS_NULL":
        return make("is_null", BOOLEAN, *args)
    shared = next((arg.type for arg in args if kind(arg) != "null"), BOOLEAN)
    args = [cast(arg, shared) if kind(arg) == "null" else arg for arg in args]
    if what == "OPERATOR_COALESCE":
        return make("coalesce", shared, *args) if len(args) > 1 else args[0]
    if what != "COMPARE_NOT_DISTINCT_FROM":
        require_flat(shared)
    if what in _COMPARISONS:
        return make(_COMPARISONS[what], BOOLEAN, *args)
    if what == "COMPARE_IN" and all(isinstance(arg, Lit) for arg in args[1:]):
        return make("is_in", BOOLEAN, *args)
    if what == "COMPARE_IN":
        return balanced("or", *(make("eq", BOOLEAN, args[0], choice) for choice in args[1:]))
    if what in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
        return balanced(what.removeprefix("CONJUNCTION_").lower(), *args)
    if what == "OPERATOR_NOT":
        return make("not", BOOLEAN, *args)
    raise Unsupported(f"only DuckDB has {what.removeprefix('OPERATOR_')}")


def _constant(value: Node) -> Expr:
    type = plan_type(value["type"])
    if value["is_null"]:
        return Lit(None, type)
    raw: Any = value["value"]
    match kind_of(type):
        case "integer" | "boolean" | "string":
            return Lit(raw, type)
        case "float":
            return Lit(float(raw) if type == FLOAT64 else to_float32(raw), type)
        case "decimal":
            digits = (raw["upper"] << 64) + raw["lower"] if isinstance(raw, dict) else raw
            return Lit(Decimal(digits).scaleb(-type.scale, EXACT), type)
        case "date":
            return Lit(EPOCH.date() + dt.timedelta(days=raw), type)
        case "timestamp" | "instant" if type.unit == "us" or raw % 1000 == 0:
            moment = EPOCH + dt.timedelta(microseconds=raw if type.unit == "us" else raw // 1000)
            return Lit(moment.replace(tzinfo=dt.UTC) if type.tz else moment, type)
        case "duration":
            span = Lit(dt.timedelta(days=raw["days"], microseconds=raw["micros"]), type)
            return Call("interval", (literal(raw["months"]), span), type) if raw["months"] else span
        case "list":
            items = [
                _constant({"type": value["type"]["type_info"]["child_type"], **v}) for v in raw["children"]
            ]
            if all(isinstance(item, Lit) for item in items):
                return Lit([item.value for item in items], type)
    raise Unsupported(f"only DuckDB has constants of {value['type']['id']}")
