"""`urllib.parse`: `quote`, and the parts of a URL. Python computes any other use of the parsed URL."""

from __future__ import annotations

import urllib.parse
from collections.abc import Callable
from typing import Any

from wayang_airflow.expressions.values import STRING
from wayang_airflow.plan.python_calls import PythonCall
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import text
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import FALSE, choose, equal, lit, test
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import PythonValue

_RESERVED = ":/?#[]@!$&'()*+,;="
_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*"
# Python drops line breaks and leading spaces, and checks a host with brackets or rare characters.
# Its versions differ on a scheme that starts with no letter.
_ODD = rf"[\t\r\n]|^(?:[\x00- ]|[0-9+.-][A-Za-z0-9+.-]*:|(?:{_SCHEME}:)?//[^/?#]*[^!-$&-Z\\^-~])"


def _quote(t: Trace, /, string: Any, safe: Any = "/") -> Any:
    if type(safe) is not str or set(safe) - set(_RESERVED):
        raise Refusal(f"quote() with `safe` other than a constant of {_RESERVED}")
    quoted = terms.text("url_encode", text.string_of(t, string))
    for character in safe:
        quoted = terms.text("replace_all", quoted, f"%{ord(character):02X}", character)
    return quoted


def _parts(t: Trace, url: Term) -> dict[str, Term]:
    def around(value: Term, separator: str, method: str = "partition") -> list[Term]:
        return text.METHODS[method](t, value, separator).items[::2]

    t.guard(text.matches(url, _ODD))
    rest, fragment = around(url, "#")
    rest, query = around(rest, "?")
    is_bare = terms.both(test("starts_with", url, "/"), terms.negate(test("starts_with", url, "//")))
    netloc = terms.text("regex_group", url, f"^(?:{_SCHEME}:)?//([^/?#]*)", 1)
    netloc = choose(text.matches(url, f"^(?:{_SCHEME}:)?//"), netloc, "")
    host = around(around(netloc, "@", "rpartition")[1], ":")[0]
    return {
        "scheme": choose(text.matches(url, f"^{_SCHEME}:"), terms.text("lower", around(url, ":")[0]), ""),
        "netloc": netloc,
        "hostname": choose(equal(host, ""), lit(None, STRING), terms.text("lower", host)),
        "path": choose(
            is_bare, rest, terms.text("regex_group", rest, f"^(?:{_SCHEME}:)?(?://[^/]*)?([^?]*)", 1)
        ),
        "query": query,
        "fragment": fragment,
    }


def _splitter(function: Callable[[str], Any]) -> Callable[..., PythonValue]:
    def apply(t: Trace, /, url: Any) -> PythonValue:
        if not isinstance(url, Term) or url.type != STRING:
            raise Refusal(f"{function.__name__}() of a value that is not a column of texts")
        parts = _parts(t, t.present(url))
        if function is urllib.parse.urlparse:  # it would take parameters off the path
            t.guard(terms.both(test("contains", url, ";"), test("contains", parts["path"], ";")))
        call = PythonCall(function, (url,), f"urllib.parse.{function.__name__}()", type(function("")))
        return PythonValue(call, t.path, FALSE, parts)

    return apply


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    urllib.parse.quote: _quote,
    **{function: _splitter(function) for function in (urllib.parse.urlsplit, urllib.parse.urlparse)},
}
