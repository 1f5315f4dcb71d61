"""Rewrites a Python regular expression for another engine, or refuses where the meaning would change."""

from __future__ import annotations

import functools
import re
import string
from typing import Any

from wayang_airflow.expressions.binding.text import WHITE_SPACE
from wayang_airflow.sql.dialect import Site, Unsupported
from wayang_airflow.translate.regex_syntax import parser

_UNICODE_CLASSES = {"DIGIT": r"\p{Nd}", "WORD": r"\p{L}\p{N}_"}
_ASCII_CLASSES = {"DIGIT": "0-9", "WORD": "0-9A-Za-z_"}
_OTHER_CASES = {"i": "İı", "s": "ſ", "k": "\u212a"}
_MOST_REPEATS = {"re2": 1000, "java": 1000, "postgres": 255}


def pattern_sql(site: Site, every_match: bool = False) -> str:
    """The call's second argument as a text literal. Engines go on differently after an empty match."""
    pattern = site.value(1)
    if every_match and parser.parse(pattern).getwidth()[0] == 0:
        raise Unsupported(f"the pattern {pattern!r} can match empty text")
    return site.dialect.text(portable(pattern, site.dialect.patterns))


@functools.lru_cache(maxsize=256)
def portable(pattern: str, flavour: str) -> str:
    """`flavour` is "re2", "java" or "postgres". The last takes the longest match, so it only suits tests."""
    parsed = parser.parse(pattern)
    return _Writer(flavour).sequence(parsed, parsed.state.flags)


class _Writer:
    def __init__(self, flavour: str) -> None:
        self._flavour = flavour

    def sequence(self, items: Any, flags: int) -> str:
        return "".join(self._item(str(code), value, flags) for code, value in items)

    def _item(self, code: str, value: Any, flags: int) -> str:
        match code:
            case "LITERAL" if not flags & re.IGNORECASE:
                return self._character(value)
            case "LITERAL" | "NOT_LITERAL":
                return self._set([("LITERAL", value)], code == "NOT_LITERAL", flags)
            case "IN":
                members = [(str(kind), member) for kind, member in value if str(kind) != "NEGATE"]
                return self._set(members, len(members) < len(value), flags)
            case "ANY":
                return r"(?:[^\n]|\n)" if flags & re.DOTALL else r"[^\n]"
            case "BRANCH":
                return f"(?:{'|'.join(self.sequence(choice, flags) for choice in value[1])})"
            case "SUBPATTERN":
                group, added, removed, inner = value
                return f"({'' if group else '?:'}{self.sequence(inner, (flags | added) & ~removed)})"
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, inner = value
                return self._repeat(least, most, inner, flags) + ("?" if code == "MIN_REPEAT" else "")
            case "AT" if str(value) == "AT_END_STRING":
                return r"\Z" if self._flavour == "postgres" else r"\z"
            case "AT" if str(value) == "AT_BEGINNING_STRING" or (
                str(value) == "AT_BEGINNING" and not flags & re.MULTILINE
            ):
                return r"\A"
        raise Unsupported(f"its regular expressions have no exact {value if code == 'AT' else code}".lower())

    def _repeat(self, least: int, most: int, inner: Any, flags: int) -> str:
        is_endless = most == parser.MAXREPEAT
        if max(least, 0 if is_endless else most) > _MOST_REPEATS[self._flavour]:
            raise Unsupported("its regular expressions cannot repeat so often")
        if most > 1 and inner.getwidth()[0] == 0:
            raise Unsupported("engines differ on repeating what can match empty text")
        body = self.sequence(inner, flags)
        if len(inner) != 1 or str(inner[0][0]).endswith(("REPEAT", "AT")):
            body = f"(?:{body})"
        usual = {(0, None): "*", (1, None): "+", (0, 1): "?"}.get((least, None if is_endless else most))
        return body + (usual or f"{{{least},{'' if is_endless else most}}}")

    def _set(self, members: list[tuple[str, Any]], negated: bool, flags: int) -> str:
        parts = []
        for kind, member in members:
            if kind == "CATEGORY":
                name = str(member).removeprefix("CATEGORY_")
                if name.startswith("NOT_"):
                    if len(members) > 1:
                        raise Unsupported(r"its character classes cannot hold \D, \S or \W")
                    negated = not negated
                parts.append(self._category(name.removeprefix("NOT_"), flags))
                continue
            first, last = member if kind == "RANGE" else (member, member)
            parts.append(self._character(first) + (f"-{self._character(last)}" if last > first else ""))
            if flags & re.IGNORECASE:
                parts.extend(map(self._character, map(ord, _other_cases(first, last, flags))))
        return f"[{'^' if negated else ''}{''.join(parts)}]"

    def _category(self, name: str, flags: int) -> str:
        if name == "SPACE":
            return "".join(
                self._character(ord(c)) for c in (" \t\n\r\f\v" if flags & re.ASCII else WHITE_SPACE)
            )
        if not flags & re.ASCII and self._flavour == "postgres":
            raise Unsupported("its regular expressions have no Unicode classes")
        return (_ASCII_CLASSES if flags & re.ASCII else _UNICODE_CLASSES)[name]

    def _character(self, point: int) -> str:
        if point < 128 and chr(point).isalnum():
            return chr(point)
        if chr(point) in string.punctuation:
            return "\\" + chr(point)
        if 0xD800 <= point < 0xE000:
            raise Unsupported("its regular expressions cannot hold a surrogate")
        return f"\\U{point:08x}" if self._flavour == "postgres" else f"\\x{{{point:x}}}"


def _other_cases(first: int, last: int, flags: int) -> str:
    if last >= 128:
        raise Unsupported("engines differ on ignoring case outside ASCII")
    letters = [chr(point) for point in range(first, last + 1) if chr(point).isalpha()]
    return "".join(
        c.swapcase() + ("" if flags & re.ASCII else _OTHER_CASES.get(c.lower(), "")) for c in letters
    )
