"""Takes the data out of what a user's function raised, and leaves the words that its code holds.

`raise ValueError(f"no account for {email}")` reads as `no account for <aaa@aaaaaaa.aaa>`.
"""

from __future__ import annotations

import builtins
import dis
import itertools
import os
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

from wayang_airflow.core import privacy, secrets
from wayang_airflow.core.errors import WayangError
from wayang_airflow.core.origin import is_our_file, is_users_file

# As Python itself raises them, these name types and variables only.
_WITHOUT_VALUES = (TypeError, AttributeError, NameError, ZeroDivisionError, IndexError, UnicodeDecodeError)
_REPR = re.compile(r"""(?<![^\Wb])(?:'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?)""")
_PYTHONS_WORDS = {*dir(builtins), "NoneType", "Errno"}
_DEEPEST, _MOST_VALUES = 3, 1000


def hidden_text(error: BaseException, elements: Iterable[Any] = ()) -> str:
    """What `error` says, less the values. `elements` are what the function was given, if that is known."""
    return _hidden(secrets.redact(str(error)), error, elements)


def hide_values(error: BaseException, elements: Iterable[Any] = ()) -> BaseException:
    """Change `error` and its causes in place. One whose text does not come from `args` gets a stand-in."""
    links = [error, *privacy.causes(error)]
    kept = {id(link): _with_text(link, hidden_text(link, elements)) for link in links}
    for link in links:
        new, hides_context = kept[id(link)], link.__suppress_context__
        new.__cause__, new.__context__ = kept.get(id(link.__cause__)), kept.get(id(link.__context__))
        new.__suppress_context__ = hides_context
        if hasattr(link, "__notes__"):
            new.__notes__ = [_hidden(str(note), link, elements, strictly=True) for note in link.__notes__]
    return kept[id(error)]


def texts_in_code(error: BaseException) -> set[str]:
    """The names and texts of the functions that `error` passed through."""
    return {text for frame, _ in traceback.walk_tb(error.__traceback__) for text in _texts_of(frame)}


def _hidden(text: str, error: BaseException, elements: Iterable[Any], strictly: bool = False) -> str:
    raiser = _file_that_raised(error)
    is_ours = isinstance(error, WayangError) or (raiser is not None and is_our_file(raiser))
    is_pythons = isinstance(error, ImportError) or (raiser is None and type(error) in _WITHOUT_VALUES)
    if (is_ours or is_pythons) and not strictly:
        return text
    written = texts_in_code(error)
    values = {value for value in itertools.islice(_values(list(elements)), _MOST_VALUES) if value in text}
    if text in written - values:
        return text
    data = privacy.words(value for value in values if re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text))
    known = (privacy.words(written) | _PYTHONS_WORDS) - data
    # A library quotes its values. The user's own message may have them anywhere.
    strictly = strictly or (raiser is not None and is_users_file(raiser))
    is_spelled_as_value = privacy.spelled_as_value([quoted.span() for quoted in _REPR.finditer(text)])

    def is_hidden(word: re.Match[str]) -> bool:
        parts = privacy.words([word[0]])
        return not parts <= known and (strictly or is_spelled_as_value(word) or bool(parts & data))

    return privacy.hide_words(text, is_hidden)


def _file_that_raised(error: BaseException) -> str | None:
    """That of the `raise` or `assert` statement; None if the interpreter or compiled code raised it."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return None
    code = last.tb_frame.f_code
    is_statement = code.co_code[last.tb_lasti : last.tb_lasti + 1] == bytes([dis.opmap["RAISE_VARARGS"]])
    return code.co_filename if is_statement else None


def _texts_of(frame: FrameType) -> Iterator[str]:
    """The names and texts in a function's code, and the texts that it takes from around it."""
    code = frame.f_code
    yield from (*code.co_names, *_constants(code.co_consts))
    around = [*map(frame.f_globals.get, code.co_names), *map(frame.f_locals.get, code.co_freevars)]
    yield from (str(value) for value in around if isinstance(value, str | os.PathLike))


def _constants(constants: Iterable[Any]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str | int | float):
            yield str(constant)
        elif isinstance(constant, CodeType):
            yield from _constants(constant.co_consts)


def _values(element: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(element, str | int | float):
        yield str(element)
    elif depth <= _DEEPEST:
        inner = (
            element if isinstance(element, tuple | list | set | Mapping) else getattr(element, "__dict__", ())
        )
        for value in inner.values() if isinstance(inner, Mapping) else inner:
            yield from _values(value, depth + 1)


class _Unquoted(str):
    """A KeyError shows the repr of its argument."""

    __repr__ = str.__str__


def _with_text(error: BaseException, text: str) -> BaseException:
    if str(error) == text:
        return error
    arguments, error.args = error.args, (_Unquoted(text),)
    if str(error) == text:
        return error
    cls = type(error)
    members = {"__module__": cls.__module__, "__str__": lambda _: text, "__repr__": lambda _: text}
    try:
        subclass: Any = type(cls.__name__, (cls,), members)
        stand_in = subclass.__new__(subclass, *arguments)
    except TypeError:  # a compiled class may allow no subclass
        stand_in = type(cls.__name__, (Exception,), members)()
    vars(stand_in).update(vars(error))
    return stand_in.with_traceback(error.__traceback__)
