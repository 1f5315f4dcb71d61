"""`json.loads`, and look-ups in its result. A text that does not fit its `JsonLayout` is odd."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from wayang_airflow.expressions.nodes import columns_of
from wayang_airflow.expressions.values import FLOAT64
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.json_layout import FLOAT, INTEGER, JsonLayout
from wayang_airflow.translate.library import text
from wayang_airflow.translate.library.text import matches
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import FALSE, TRUE, both, either, equal, less, make, mask, negate, test
from wayang_airflow.translate.trace import NO_ROWS, Trace
from wayang_airflow.translate.values import ConditionalItem, JsonList, JsonObject, ListLoop

#: Keys that a document can spell in just one way, but for \u escapes.
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_@#$: .-]+")


def loads(t: Trace, source: Any, /) -> JsonObject:
    document = text.string_of(t, source)
    if (columns := frozenset(columns_of(document))) not in t.json_layouts:
        t.json_layouts[columns] = _sampled(t.sample(columns))
    layout = t.json_layouts[columns]
    t.guard(negate(test("json_fits", document, layout.pattern())))
    parsed = t.checked(make("json_parsed", layout.arrow, document, json.dumps(layout.structure)))
    if most_digits := sys.get_int_max_str_digits():  # Python refuses an integer with more
        is_long = less(most_digits, terms.integer("len_bytes", document, low=0, high=2**33))
        t.guard(both(is_long, matches(document, "[0-9]{100}")))
    return _object(parsed, layout)


def _sampled(lines: Sequence[str]) -> JsonLayout:
    samples = []
    for line in lines:
        with suppress(ValueError, RecursionError):  # the job will meet such a line too
            samples.append(json.loads(line))
    if (layout := JsonLayout(samples)).classes != [dict]:
        raise Refusal("json.loads() of a text that is not known to hold a JSON object")
    return layout


def _object(value: Term, layout: JsonLayout) -> JsonObject:
    fields = (make("struct_field", field.type, value, field.name) for field in value.type)
    return JsonObject(value, layout, both(*map(terms.failed, fields)))


def _member(
    t: Trace, owner: JsonObject, key: Any, tells_apart: bool = True
) -> tuple[Term, Callable[[], Any]]:
    """Whether the object has the key, and what reads its value. Unless it `tells_apart`, null is no key."""
    if type(key) is not str or not _PLAIN_KEY.fullmatch(key):
        raise Refusal("a key in JSON that is computed, or has rare characters")
    layout = owner.layout.member(key)
    if not layout.samples:
        return FALSE, lambda: None
    value = make("struct_field", layout.arrow, owner.value, key)
    if not layout.may_be_missing:
        return TRUE, lambda: _value_or_none(t, value, layout)
    if layout.may_be_null and tells_apart:
        t.guard(terms.failed(value))
    return negate(terms.failed(value)), lambda: _value(t, value, layout)


def _value_or_none(t: Trace, value: Term, layout: JsonLayout) -> Any:
    is_null = terms.failed(value)
    return t.branch((negate(is_null), lambda: _value(t, value, layout)), (is_null, lambda: None))


def _value(t: Trace, value: Term, layout: JsonLayout) -> Any:
    """Of a value that is not NULL."""
    if layout.classes == [dict]:
        return _object(value, layout)
    if layout.classes == [list]:
        return _list(t, value, layout.item)
    if len(layout.classes) == 1:
        return value
    options = [_reader(cls, value) for cls in layout.classes]
    t.guard(negate(either(*(holds for holds, _ in options))))
    return t.branch(*options)


def _reader(cls: type, written: Term) -> tuple[Term, Callable[[], Any]]:
    """For a value whose class varies: whether it has this one, and what reads it."""
    if cls is str:
        is_text = test("starts_with", written, '"')
        return is_text, lambda: terms.text("json_text", mask(written, is_text))
    if cls is int:
        is_int = matches(written, rf"^{INTEGER}\Z")
        return is_int, lambda: terms.integer("text_int", mask(written, is_int), low=-(10**18), high=10**18)
    if cls is float:  # DuckDB may write the integer -0 as -0.0
        is_float = both(matches(written, rf"^{FLOAT}\Z"), negate(equal(written, "-0.0")))
        return is_float, lambda: make("text_float", FLOAT64, mask(written, is_float))
    return either(equal(written, "true"), equal(written, "false")), lambda: equal(written, "true")


def _list(t: Trace, items: Term, layout: JsonLayout) -> JsonList:
    def read(item: Term) -> Any:
        if layout.classes in ([dict], [list]) and None not in layout.samples:
            return _value(t, t.checked(item), layout)
        return _value_or_none(t, item, layout)

    if t.is_looping:
        raise Refusal("a list in JSON within a loop")
    loop = ListLoop(items, t.variable(layout.arrow))
    with t.looping(loop):
        item = t.under(TRUE, read, loop.item)
    if item is NO_ROWS:
        raise Raises
    return JsonList(ConditionalItem(item, TRUE, loop), items, read)


def item_of(t: Trace, owner: JsonObject, key: Any) -> Any:
    is_there, read = _member(t, owner, key)
    t.guard(negate(is_there))
    return t.branch((is_there, read))


def has_key(t: Trace, owner: JsonObject, key: Any) -> Term:
    return _member(t, owner, key)[0]


def _get(t: Trace, owner: JsonObject, key: Any, default: Any = None, /) -> Any:
    is_there, read = _member(t, owner, key, tells_apart=default is not None)
    return t.branch((is_there, read), (negate(is_there), lambda: default))


FUNCTIONS: dict[Any, Callable[..., Any]] = {json.loads: loads}
METHODS: dict[str, Callable[..., Any]] = {"get": _get}
