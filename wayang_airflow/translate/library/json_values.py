"""`json.loads`, and look-ups in its result.

Each value is taken to have a type that it has in some sample documents. A row where it has another is odd,
and so is any text that DuckDB's parser might read otherwise than Python's.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.nodes import columns_of, postorder
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import integers, lists, text
from wayang_airflow.translate.library.text import TEXTS, matches
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import both, either, equal, less, lit, make, mask, negate, test
from wayang_airflow.translate.trace import NO_ROWS, Trace
from wayang_airflow.translate.values import ConditionalItem, Items, JsonObject, ListLoop

_ROOT = "$"
#: Keys that a document can spell in just one way, but for \u escapes.
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_@#: .-]+")
# DuckDB takes a trailing comma, and NaN or Infinity in any spelling.
_LENIENT = r",[ \t\r\n]*[\]}]|(?:[Nn][Aa][Nn]|[Ii][Nn][Ff](?:[INTYinty]{5})?)[ \t\r\n]*[,\]}]"
# Python fails on a document that nests hundreds deep, or has an integer of thousands of digits.
_MOST_BRACKETS, _LONG_NUMBER = 400, "[0-9]{100}"
_FLOAT = r"^-?[0-9]{1,30}(?:[.][0-9]{1,30}|(?:[.][0-9]{1,30})?[eE][+-]?[0-9]{1,2})\Z"


def loads(t: Trace, source: Any, /) -> JsonObject:
    document = text.string_of(t, source)
    samples = []
    for line in t.sample(columns_of(document)):
        with suppress(ValueError, RecursionError):  # the job will meet such a line too
            samples.append(json.loads(line))
    objects = [sample for sample in samples if type(sample) is dict]
    if not objects or len(objects) * 2 < len(samples):
        raise Refusal("json.loads() of a text that is not known to hold a JSON object")
    is_long = less(_MOST_BRACKETS, terms.integer("len_bytes", document, low=0, high=2**33))
    brackets = integers.add(t, *(text.METHODS["count"](t, document, bracket) for bracket in "[{"))
    t.guard(both(is_long, either(less(_MOST_BRACKETS, brackets), matches(document, _LONG_NUMBER))))
    t.guard(either(matches(document, _LENIENT), negate(test("starts_with", document, "{"))))
    t.guard(terms.failed(_found_at(document, "$[0]")))
    return _object(document, _ROOT, objects)


def _found_at(document: Term, path: str) -> Term:
    return make("json_values", TEXTS, document, lit((path,), TEXTS))


def _written(document: Term, path: str) -> Term:
    """A value as JSON text, or NULL if there is none."""
    return document if path == _ROOT else lists.item(_found_at(document, path), 0)


def _object(document: Term, path: str, samples: list[Any]) -> JsonObject:
    is_filled = matches(_written(document, path), '"')
    return JsonObject(is_filled, document, path, samples)


def _member(t: Trace, owner: JsonObject, key: Any) -> tuple[Term, Callable[[], Any]]:
    """Whether the object has the key, and what reads its value."""
    if type(key) is not str or not _PLAIN_KEY.fullmatch(key):
        raise Refusal("a key in JSON that is computed, or has rare characters")
    # Of two equal keys Python takes the last, and DuckDB the first.
    t.guard(test("json_repeats", owner.document, owner.path, key))
    path, samples = f'{owner.path}."{key}"', [each[key] for each in owner.samples if key in each]
    is_there = negate(terms.failed(_written(owner.document, path)))
    return is_there, lambda: _value(t, owner.document, path, samples)


def _value(t: Trace, document: Term, path: str, samples: list[Any]) -> Any:
    written, classes = _written(document, path), set(map(type, samples))
    options = [(holds, read) for cls, holds, read in _readers(t, document, path, samples) if cls in classes]
    # Any column holds None, so that need not be in the samples.
    if type(None) in classes or not classes & {dict, list}:
        options.append((equal(written, "null"), lambda: None))
    t.guard(negate(either(*(holds for holds, _ in options))))
    return t.branch(*options)


def _readers(
    t: Trace, document: Term, path: str, samples: list[Any]
) -> list[tuple[type, Term, Callable[[], Any]]]:
    """For each class, whether the value has it, and what reads it."""
    written = _written(document, path)
    is_int, is_text = matches(written, r"^-?[0-9]{1,18}\Z"), test("starts_with", written, '"')
    # DuckDB may write the integer -0 so.
    is_float = both(matches(written, _FLOAT), negate(equal(written, "-0.0")))
    objects = [sample for sample in samples if type(sample) is dict]
    items = [item for sample in samples if type(sample) is list for item in sample]
    return [
        (str, is_text, lambda: terms.text("json_text", mask(written, is_text))),
        (int, is_int, lambda: terms.integer("text_int", mask(written, is_int), low=-(10**18), high=10**18)),
        (float, is_float, lambda: make("text_float", terms.FLOAT, mask(written, is_float))),
        (bool, either(equal(written, "true"), equal(written, "false")), lambda: equal(written, "true")),
        (dict, test("starts_with", written, "{"), lambda: _object(document, path, objects)),
        (list, test("starts_with", written, "["), lambda: _list(t, written, items)),
    ]


def _list(t: Trace, written: Term, samples: list[Any]) -> Items:
    if t.is_looping:
        raise Refusal("a list in JSON within a loop")
    loop = ListLoop(
        make("json_items", TEXTS, mask(written, test("starts_with", written, "["))), t.variable(terms.TEXT)
    )
    with t.looping(loop):
        item = t.under(terms.TRUE, _value, t, loop.item, _ROOT, samples)
    if item is NO_ROWS:
        raise Raises
    return Items([ConditionalItem(item, terms.TRUE, loop)])


def item_of(t: Trace, owner: JsonObject, key: Any) -> Any:
    is_there, read = _member(t, owner, key)
    t.guard(negate(is_there))
    return t.branch((is_there, read))


def has_key(t: Trace, owner: JsonObject, key: Any) -> Term:
    return _member(t, owner, key)[0]


def _get(t: Trace, owner: JsonObject, key: Any, default: Any = None, /) -> Any:
    is_there, read = _member(t, owner, key)
    return t.branch((is_there, read), (negate(is_there), lambda: default))


def parsed_once(roots: Sequence[Term]) -> list[Term]:
    """The same terms, with all the values of a document taken from one parse of it."""
    order = list(postorder(*roots))
    paths: dict[Term, dict[str, None]] = {}
    for term in order:
        if term.function == "json_values":
            paths.setdefault(term.args[0], {}).update(dict.fromkeys(term.args[1].value))
    done: dict[Term, Term] = {}
    for term in order if paths else ():
        args = [done[arg] for arg in term.args]
        if term.function == "json_values":
            args[1] = lit(tuple(paths[term.args[0]]), TEXTS)
        elif term.function == "item" and term.args[0].function == "json_values":
            document, wanted = term.args[0].args
            args[1] = lit(list(paths[document]).index(wanted.value[term.args[1].value]))
        elif term.function in terms.BINDERS:
            args[2] = _parsing_item_once(args[1], args[2])
        done[term] = terms.rebuilt(term, args)
    return [done.get(root, root) for root in roots]


def _parsing_item_once(item: Term, body: Term) -> Term:
    """An engine shares no work within a loop, so the values become the one item of an inner loop."""
    found = [term for term in postorder(body) if term.function == "json_values" and term.args[0] is item]
    if not found:
        return body
    values = make("variable", TEXTS, value=f"{item.value}_values")
    done = {found[0]: values}
    for term in postorder(body):
        done.setdefault(term, terms.rebuilt(term, [done[arg] for arg in term.args]))
    results = make(
        "transform", pa.list_(body.type), make("list", pa.list_(TEXTS), found[0]), values, done[body]
    )
    return make("item", body.type, results, 0, nullable=body.nullable, low=body.low, high=body.high)


FUNCTIONS: dict[Any, Callable[..., Any]] = {json.loads: loads}
METHODS: dict[str, Callable[..., Any]] = {"get": _get}
