"""Values as text: `str`, f-strings, `format` and `%`."""

from __future__ import annotations

import re
import string
from typing import Any

from wayang_airflow.expressions.values import FLOAT64
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import decimals, floats, integers, text, time_formats
from wayang_airflow.translate.library.comparisons import is_none
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import choose, concat, less, lit, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import MOMENTS, NotConstant, Struct, constant, kind_of, structure

_SPECIFICATION = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>^]))?(?P<sign>[-+ ])?(?P<zero>0)?(?P<width>[0-9]{1,4})?"
    r"(?P<comma>,)?(?:\.(?P<digits>[0-9]{1,2}))?(?P<type>[sdf%])?",
    re.DOTALL,
)
_PERCENT = re.compile(r"%(?P<flags>[-+0]*)(?P<width>[0-9]*)(?P<digits>\.[0-9]+)?(?P<type>.?)", re.DOTALL)
# With more digits after the point, Python writes small Decimals with an exponent.
_PLAIN_SCALE = 6


def as_text(t: Trace, value: Any = "", /) -> Any:
    """`str(value)`"""
    return t.each(lambda one: _as_text(t, one), value)


def _as_text(t: Trace, value: Any) -> Any:
    if not isinstance(value, Term):
        try:
            if not isinstance(value, Struct):
                return str(constant(value))
        except NotConstant:
            pass
        raise Refusal(f"the text of a {kind_of(value)}")
    missing = is_none(value)
    return t.branch((missing, lambda: "None"), (negate(missing), lambda: _present_text(t, value)))


def _present_text(t: Trace, value: Term) -> Term:
    kind = kind_of(value)
    if kind == "str":
        return value
    if kind == "int":
        return integers.digits(value)
    if kind == "bool":
        return choose(value, "True", "False")
    if kind == "float":
        if floats.is_approximate(t, value):
            raise Refusal("every digit of a logarithm, a power or the like, whose last bits differ by engine")
        return choose(terms.is_nan(value), "nan", terms.text("float_text", value))
    if kind == "decimal" and value.type.scale <= _PLAIN_SCALE:
        return concat(*_fixed_point(t, value, value.type.scale, "-", False))
    if kind in MOMENTS:
        return time_formats.isoformat(t, value) if kind == "date" else time_formats.isoformat(t, value, " ")
    raise Refusal(f"the text of a {kind}")


def formatted(t: Trace, value: Any, specification: Any = "", /) -> Any:
    """`format(value, specification)`"""
    if type(specification) is not str:
        raise Refusal("a format that is not a constant")
    return t.each(lambda one: _formatted(t, one, specification), value)


def _formatted(t: Trace, value: Any, specification: str) -> Any:
    if not specification:
        return _as_text(t, value)
    try:
        return format(constant(value), specification)
    except NotConstant:
        kind = kind_of(t.present(value))
    except (TypeError, ValueError):
        raise Raises from None
    if kind in MOMENTS:
        return time_formats.strftime(t, value, specification)
    parsed = _SPECIFICATION.fullmatch(specification)
    if parsed is None or (parsed["zero"] and (parsed["align"] or parsed["comma"] or kind == "str")):
        raise Refusal("a rare format specification")
    digits = None if parsed["digits"] is None else int(parsed["digits"])
    code, sign, has_commas = parsed["type"], parsed["sign"] or "-", bool(parsed["comma"])
    if kind == "str" and code in ("s", None) and not parsed["sign"] and not has_commas:
        prefix, body = lit(""), value if digits is None else text.part(value, 0, digits)
    elif kind in ("int", "bool") and code in ("d", None) and digits is None:
        number = integers.whole(t, value)
        prefix, body = _sign(less(number, 0), sign), _whole_part(integers.absolute(t, number), has_commas)
    elif kind in ("int", "bool", "float") and code in ("f", "%"):
        number = floats.real(t, value)
        number = floats.op("mul", number, 100.0) if code == "%" else number
        prefix, body = _fixed_point(t, number, 6 if digits is None else digits, sign, has_commas)
        body = concat(body, "%") if code == "%" else body
    elif kind == "decimal" and code == "f":
        prefix, body = _fixed_point(
            t, value, value.type.scale if digits is None else digits, sign, has_commas
        )
    else:
        raise Refusal(f"this format of a {kind}")
    if not parsed["width"]:
        return concat(prefix, body)
    if parsed["zero"]:
        return concat(
            prefix, text.pad(t, body, integers.sub(t, int(parsed["width"]), terms.size(prefix)), "0", ">")
        )
    align = parsed["align"] or ("<" if kind == "str" else ">")
    return text.pad(t, concat(prefix, body), int(parsed["width"]), parsed["fill"] or " ", align)


def _sign(is_negative: Term, style: str) -> Term:
    return choose(is_negative, "-", style.strip("-"))


def _whole_part(number: Term, has_commas: bool) -> Term:
    return terms.text("grouped_text", number) if has_commas else integers.digits(number)


def _fixed_point(t: Trace, value: Term, digits: int, sign: str, has_commas: bool) -> tuple[Term, Term]:
    if value.type == FLOAT64:
        whole, is_possible = floats.scaled(t, value, digits)
        t.guard(negate(is_possible))
        units, is_negative = floats.to_integer(t, whole, "rint"), floats.is_negative(value)
    else:
        decimals.require_default_context()
        units = decimals.rounded_units(t, value, digits, "ROUND_HALF_EVEN")
        is_negative = less(value, decimals.zero_like(value))
    before, after = integers.divide(t, integers.absolute(t, units), 10**digits)
    fraction = concat(".", terms.text("zero_pad", integers.digits(after), digits)) if digits else ""
    return _sign(is_negative, sign), concat(_whole_part(before, has_commas), fraction)


def format_method(t: Trace, template: Term, /, *args: Any, **named: Any) -> Term:
    if template.function != "lit":
        raise Refusal("format() of a text that is not a constant")
    try:
        fields = list(string.Formatter().parse(template.value))
    except ValueError:
        raise Raises from None
    names = [name for _, name, _, _ in fields if name is not None]
    if "" in names and any(name.isdecimal() for name in names):
        raise Raises
    given = {name: value for name, value in named.items() if name.isidentifier()}
    given |= {str(position): value for position, value in enumerate(args)}
    pieces, counted = [], iter(range(len(fields)))
    for literal, name, specification, conversion in fields:
        pieces.append(literal)
        if name is not None:
            name = name or str(next(counted))
            if name not in given or conversion not in (None, "s") or "{" in (specification or ""):
                raise Refusal("format() with a field that is not a plain argument")
            pieces.append(formatted(t, as_text(t, given[name]) if conversion else given[name], specification))
    return concat(*pieces)


def percent(t: Trace, template: str, values: Any) -> Term:
    struct = structure(values)
    if isinstance(struct, Struct) and not issubclass(struct.cls, tuple):
        raise Refusal("`%` formatting with a dict or an object")
    if kind_of(values).endswith((" value", "list")):
        raise Refusal(f"`%` formatting with a {kind_of(values)}")
    pending = struct.items if isinstance(struct, Struct) else [values]
    pieces, start = [], 0
    for field in _PERCENT.finditer(template):
        pieces.append(template[start : field.start()])
        start = field.end()
        if field[0] == "%%":
            pieces.append("%")
        elif not pending:
            raise Raises
        else:
            pieces.append(t.each(lambda value: _percent_field(t, field, value), pending.pop(0)))  # noqa: B023
    if pending:
        raise Raises
    return concat(*pieces, template[start:])


def _percent_field(t: Trace, field: re.Match[str], value: Any) -> Any:
    flags, width, digits, code = field["flags"], field["width"], field["digits"] or "", field["type"]
    if code == "s":
        return _formatted(t, _as_text(t, value), f"{'<' if '-' in flags else '>'}{width}{digits}")
    if code not in ("d", "i", "f") or (digits and code != "f"):
        raise Refusal("`%` formatting with a rare conversion")
    if kind_of(t.present(value)) == "str":
        raise Raises
    number = floats.real(t, value) if code == "f" else t.call(int, (value,))
    sign, zero = (flag if flag in flags else "" for flag in "+0")
    layout = f"<{sign}" if "-" in flags else f"{sign}{zero}"
    return _formatted(t, number, f"{layout}{width}{digits}{'f' if code == 'f' else 'd'}")
