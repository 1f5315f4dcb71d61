"""The `re` module, for constant patterns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.regex import SETTLED, Regex, rewrite
from wayang_airflow.expressions.values import STRING, Unsupported
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library.text import TEXTS, guard_outside, matches, string_of
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import choose, equal, lit, make, test, text
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import Struct, Symbolic, is_symbolic, merge, tuple_of

# In a replacement, engines number groups with one digit.
_MOST_GROUPS = 9
# DuckDB's RE2 finds up to this many groups eight times faster, unless the pattern may have to go back.
_QUICK_GROUPS = 4
# These two read a rewritten pattern, in which "." is a class and all literal punctuation is escaped.
_MAY_BACKTRACK = re.compile(r"\[\^\\n\]|\(\?s:\.\)")
_OPENING = re.compile(r"\\.|\((?!\?)")
_REFERENCE = re.compile(r"\\(?:([1-9])(?![0-9])|g<(\w+)>)")


@dataclass(eq=False)
class Match(Symbolic):
    pattern: re.Pattern[str]
    subject: Term
    #: The pattern with the anchors that `match` and `fullmatch` imply.
    source: str
    kind = "match"


def _rewritten(pattern: re.Pattern[str]) -> Regex:
    if not isinstance(pattern.pattern, str):
        raise Raises
    try:
        return rewrite(pattern.pattern, "python", pattern.flags)
    except Unsupported as error:
        raise Refusal(str(error)) from None


def _prepare(t: Trace, pattern: re.Pattern[str], subject: Any) -> tuple[Regex, Term]:
    regex, value = _rewritten(pattern), string_of(t, subject)
    if regex.needs_ascii or regex.needs_settled:
        guard_outside(t, value, "" if regex.needs_ascii else SETTLED)
    if regex.needs_no_final_break:
        t.guard(test("ends_with", value, "\n"))
    return regex, value


def _finder(template: str) -> Callable[..., Any]:
    def apply(t: Trace, pattern: re.Pattern[str], /, string: Any) -> Any:
        regex, value = _prepare(t, pattern, string)
        source = template.format(regex.source)
        return merge(matches(value, source), Match(pattern, value, source), None)

    return apply


def _repeated(t: Trace, pattern: re.Pattern[str], subject: Any) -> tuple[Regex, Term]:
    regex, value = _prepare(t, pattern, subject)
    if regex.can_be_empty:
        raise Refusal("finding every match of a pattern that can match an empty text")
    return regex, value


def _findall(t: Trace, pattern: re.Pattern[str], /, string: Any) -> Term:
    regex, value = _repeated(t, pattern, string)
    if pattern.groups > 1 or regex.optional_groups or regex.repeated_groups:
        raise Refusal("findall() with several groups, or an optional or repeated one")
    return make("regex_groups", TEXTS, value, regex.source, pattern.groups)


def _split(t: Trace, pattern: re.Pattern[str], /, string: Any) -> Term:
    regex, value = _repeated(t, pattern, string)
    if pattern.groups or regex.looks_behind:
        raise Refusal("split() by a pattern with groups or anchors")
    return make("regex_split", TEXTS, value, regex.source)


def _sub(t: Trace, pattern: re.Pattern[str], /, repl: Any, string: Any) -> Term:
    regex, value = _repeated(t, pattern, string)
    if type(repl) is not str or "\\" in _REFERENCE.sub("", repl):
        raise Refusal("sub() with a replacement that is computed, or has escapes")
    if pattern.groups > _MOST_GROUPS:
        raise Refusal("sub() with a pattern of more than 9 groups")
    # Texts, with the name or number of a group between each two.
    pieces: list[Any] = _REFERENCE.sub(lambda found: f"\\{found[1] or found[2]}\\", repl).split("\\")
    pieces[1::2] = [_group_number(pattern, int(name) if name.isdecimal() else name) for name in pieces[1::2]]
    return text("regex_replace_all", value, regex.source, *pieces)


def _group_number(pattern: re.Pattern[str], group: Any) -> int:
    if is_symbolic(group):
        raise Refusal("a group that is not a constant")
    number = pattern.groupindex.get(group) if type(group) is str else group
    if type(number) is not int or not 0 <= number <= pattern.groups:
        raise Raises
    if number in _rewritten(pattern).repeated_groups:
        raise Refusal("the text of a group that repeats")
    return number


def _captured(match: Match, number: int) -> Term:
    """The text of a group, from a search that finds its neighbours too."""
    wanted = range(1, match.pattern.groups + 1)
    if not _MAY_BACKTRACK.search(match.source):
        wanted = wanted[(number - 1) // _QUICK_GROUPS * _QUICK_GROUPS :][:_QUICK_GROUPS]
    numbers = itertools.count(1)
    source = _OPENING.sub(
        lambda p: "(?:" if p[0] == "(" and next(numbers) not in wanted else p[0], match.source
    )
    captures = make(
        "regex_captures", pa.struct([(f"g{each}", STRING) for each in wanted]), match.subject, source
    )
    return text("struct_field", captures, f"g{number}")


def group(t: Trace, match: Match, name: Any = 0, /, *more: Any) -> Any:
    if more:
        return tuple_of([group(t, match, one) for one in (name, *more)])
    number = _group_number(match.pattern, name)
    is_one_of_many = number and match.pattern.groups > 1
    found = (
        _captured(match, number)
        if is_one_of_many
        else text("regex_group", match.subject, match.source, number)
    )
    can_be_empty = _rewritten(match.pattern).optional_groups.get(number)
    if can_be_empty:
        raise Refusal("an optional group that can also be empty")
    return found if can_be_empty is None else choose(equal(found, ""), lit(None, found.type), found)


def compiled(pattern: Any, flags: Any) -> re.Pattern[str]:
    if not isinstance(pattern, str | re.Pattern) or not isinstance(flags, int):
        raise Refusal("a pattern that is not a constant")
    try:
        return re.compile(pattern, flags)
    except (re.error, ValueError):
        raise Raises from None


PATTERN_METHODS: dict[str, Callable[..., Any]] = {
    "search": _finder("{}"),
    "match": _finder("^(?:{})"),
    "fullmatch": _finder("^(?:{})\\Z"),
    "findall": _findall,
    "split": _split,
    "sub": _sub,
}

MATCH_METHODS: dict[str, Callable[..., Any]] = {
    "group": group,
    "groups": lambda t, m, /: tuple_of([group(t, m, number + 1) for number in range(m.pattern.groups)]),
    "groupdict": lambda t, m, /: Struct(dict, {n: group(t, m, n) for n in m.pattern.groupindex}, t.birth()),
}


def _with_pattern(name: str) -> Callable[..., Any]:
    return lambda t, /, pattern, string, flags=0: PATTERN_METHODS[name](t, compiled(pattern, flags), string)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(re, name): _with_pattern(name) for name in ("search", "match", "fullmatch", "findall")},
    re.split: lambda t, /, pattern, string, *, flags=0: _split(t, compiled(pattern, flags), string),
    re.sub: lambda t, /, pattern, repl, string, *, flags=0: _sub(t, compiled(pattern, flags), repl, string),
    re.compile: lambda t, /, pattern, flags=0: compiled(pattern, flags),
}
