"""The functions of `os.path` that only take a text apart."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from typing import Any

from wayang_airflow.translate.library import text
from wayang_airflow.translate.terms import choose, concat, equal, negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import Struct, tuple_of


def _split(t: Trace, /, p: Any) -> Struct:
    before, slash, name = text.METHODS["rpartition"](t, text.string_of(t, p), "/").items
    folder = text.METHODS["rstrip"](t, before, "/")
    return tuple_of([choose(equal(folder, ""), concat(before, slash), folder), name])


def _split_extension(t: Trace, /, p: Any) -> Struct:
    path = text.string_of(t, p)
    stem, dot, ending = text.METHODS["rpartition"](t, path, ".").items
    # Dots that start a name do not count.
    has_none = negate(text.matches(path, "[^/.][^/]*[.][^/.]*\\Z"))
    return tuple_of([choose(has_none, path, stem), choose(has_none, "", concat(dot, ending))])


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    posixpath.split: _split,
    posixpath.dirname: lambda t, /, p: _split(t, p).items[0],
    posixpath.basename: lambda t, /, p: _split(t, p).items[1],
    posixpath.splitext: _split_extension,
}
