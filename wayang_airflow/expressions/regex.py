"""Rewrites a Python regular expression for another engine, or refuses where the meaning would change.

The flavours are "re2", "java", "postgres" and "python". The last is the same pattern with no flags.
PostgreSQL takes the longest match, so it only suits tests.
"""

from __future__ import annotations

import functools
import importlib
import re
import string
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from wayang_airflow.expressions.values import WHITE_SPACE, Unsupported

#: Python's own parser. It has no public name.
parser = importlib.import_module("re._parser")
#: Blocks in which every Unicode version since 11 has the same letters and digits.
SETTLED = (
    "\u0080-\u06ff\u0900-\u097f\u0e00-\u0e7f\u1e00-\u27bf\u3000-\u30ff\u4e00-\u9fa5\uac00-\ud7a3"
    "\ufe00-\ufe0f\ufeff-\uffef\ufffd\U0001f300-\U0001faff"
)
_UNICODE_CLASSES = {"DIGIT": r"\p{Nd}", "WORD": r"\p{L}\p{N}_"}
_ASCII_CLASSES = {"DIGIT": "0-9", "WORD": "0-9A-Za-z_"}
_OTHER_CASES = {"i": "İı", "s": "ſ", "k": "\u212a"}
# In Java, a repeated group takes stack for each turn, so "any character" must be a class.
_ANY = {"python": "(?s:.)", "re2": "(?s:.)", "java": r"[\x{0}-\x{10ffff}]", "postgres": "."}
# Before version 19, Java's own \b knows letters beyond ASCII.
_ASCII_BOUNDARY = {"python": r"(?a:\b)", "re2": r"\b", "java": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))"}
_MOST_REPEATS = {"python": 1000, "re2": 1000, "java": 1000, "postgres": 255}
_MOST_TURNS_IN_JAVA = 100


@dataclass
class Regex:
    source: str = ""
    #: Whether it can match an empty text. Engines step over such matches in different ways.
    can_be_empty: bool = False
    #: Whether it looks at what comes before a match.
    looks_behind: bool = False
    #: For each group that may take no part in a match: whether it can also match an empty text.
    optional_groups: dict[int, bool] = field(default_factory=dict)
    #: Engines differ on which of its turns such a group keeps.
    repeated_groups: set[int] = field(default_factory=set)
    #: It means the same only on ASCII, only within SETTLED, or only on texts with no final line break.
    needs_ascii: bool = False
    needs_settled: bool = False
    needs_no_final_break: bool = False


@functools.lru_cache(maxsize=512)
def rewrite(pattern: str, flavour: str, flags: int = 0) -> Regex:
    """Raises Unsupported, with a phrase for the kind of pattern."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were shown when it was compiled
        tree = parser.parse(pattern, flags)
    writer = _Respeller(flavour)
    writer.regex.source = writer.sequence(tree, _Surroundings(tree.state.flags))
    writer.regex.can_be_empty = tree.getwidth()[0] == 0
    return writer.regex


def exactly(pattern: str, flavour: str, repeated: bool = False) -> str:
    """For any text. With `repeated`, for a search that goes on after each match."""
    found = rewrite(pattern, flavour)
    if found.needs_ascii or found.needs_no_final_break:
        raise Unsupported("a pattern with \\b" if found.needs_ascii else "a pattern with Python's $")
    if repeated and found.can_be_empty:
        raise Unsupported("finding every match of a pattern that can match an empty text")
    return found.source


@dataclass(frozen=True)
class _Surroundings:
    flags: int
    is_optional: bool = False
    #: How often the part may come, with an endless repeat counted as two.
    repeats: int = 1


class _Respeller:
    def __init__(self, flavour: str) -> None:
        self._flavour = flavour
        self.regex = Regex()

    def sequence(self, items: Any, at: _Surroundings) -> str:
        return "".join(self._item(str(code), value, at) for code, value in items)

    def _item(self, code: str, value: Any, at: _Surroundings) -> str:
        match code:
            case "LITERAL" if not at.flags & re.IGNORECASE:
                return self._character(value)
            case "LITERAL" | "NOT_LITERAL":
                return self._set([("LITERAL", value)], code == "NOT_LITERAL", at.flags)
            case "IN":
                members = [(str(kind), member) for kind, member in value if str(kind) != "NEGATE"]
                return self._set(members, len(members) < len(value), at.flags)
            case "ANY":
                return _ANY[self._flavour] if at.flags & re.DOTALL else r"[^\n]"
            case "BRANCH":
                choices = (self.sequence(choice, replace(at, is_optional=True)) for choice in value[1])
                return f"(?:{'|'.join(choices)})"
            case "SUBPATTERN":
                return self._group(value, at)
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._repeat(value, at) + ("?" if code == "MIN_REPEAT" else "")
            case "AT":
                return self._anchor(str(value), at.flags)
        raise Unsupported("a pattern with look-around, a back-reference or a possessive part")

    def _group(self, value: Any, at: _Surroundings) -> str:
        group, added, removed, body = value
        removed |= re.ASCII if added & re.UNICODE else 0
        if group and at.repeats > 1:
            self.regex.repeated_groups.add(group)
        if group and at.is_optional:
            self.regex.optional_groups[group] = body.getwidth()[0] == 0
        inner = self.sequence(body, replace(at, flags=(at.flags | added) & ~removed))
        return f"({inner})" if group else inner

    def _repeat(self, value: Any, at: _Surroundings) -> str:
        least, most, body = value
        is_endless, is_single = most == parser.MAXREPEAT, _is_one_character(body)
        repeats = at.repeats * (max(least, 2) if is_endless else most)
        if (most > 1 and body.getwidth()[0] == 0) or not 0 < repeats <= _MOST_REPEATS[self._flavour]:
            raise Unsupported("a pattern that repeats an empty part, or repeats very often")
        if self._flavour == "java" and not is_single and (is_endless or repeats > _MOST_TURNS_IN_JAVA):
            raise Unsupported("a pattern that repeats a group without bound, which takes stack for each turn")
        inner = self.sequence(body, _Surroundings(at.flags, at.is_optional or least == 0, repeats))
        inner = inner if is_single else f"(?:{inner})"
        if not is_endless:
            return inner + ("?" if (least, most) == (0, 1) else f"{{{least},{most}}}")
        if least > 1 and self._flavour == "java":  # only * and + are sure to take no stack
            return f"{inner}{{{least}}}{inner}*"
        return inner + {0: "*", 1: "+"}.get(least, f"{{{least},}}")

    def _anchor(self, name: str, flags: int) -> str:
        if name in ("AT_BEGINNING", "AT_END") and flags & re.MULTILINE:
            raise Unsupported("a pattern with ^ or $ under re.MULTILINE")
        if name in ("AT_END", "AT_END_STRING"):
            self.regex.needs_no_final_break |= name == "AT_END"
            return r"\Z" if self._flavour in ("python", "postgres") else r"\z"
        self.regex.looks_behind = True
        if name in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
            return r"\A"
        if name != "AT_BOUNDARY" or self._flavour not in _ASCII_BOUNDARY:
            raise Unsupported("a pattern with " + ("\\b" if name == "AT_BOUNDARY" else "\\B"))
        self.regex.needs_ascii |= not flags & re.ASCII
        return _ASCII_BOUNDARY[self._flavour]

    def _set(self, members: list[tuple[str, Any]], negated: bool, flags: int) -> str:
        plain, complements, caret = "", [], "^" if negated else ""
        for what, member in members:
            if what != "CATEGORY":
                first, last = member if what == "RANGE" else (member, member)
                plain += self._range(first, last, flags)
            elif "NOT_" in str(member):
                complements.append(self._category(str(member), flags))
            else:
                plain += self._category(str(member), flags)
        if self._flavour == "python":
            written = f"[{caret}{plain}{''.join(complements).upper()}]"
            return f"(?a:{written})" if flags & re.ASCII else written
        if negated and complements:
            if len(complements) > 1 or plain not in ("", self._character(ord("_"))):
                raise Unsupported("a pattern with \\W, \\D or \\S inside [^...]")
            return f"[{complements[0].removesuffix('_' if plain else '')}]"
        choices = [f"[^{each}]" for each in complements]
        if plain:
            choices.append(f"[{caret}{plain}]")
        if len(choices) == 1:
            return choices[0]
        return f"[{''.join(choices)}]" if self._flavour == "java" else f"(?:{'|'.join(choices)})"

    def _range(self, first: int, last: int, flags: int) -> str:
        written = self._character(first) + (f"-{self._character(last)}" if last > first else "")
        if not flags & re.IGNORECASE:
            return written
        if last >= 128:
            raise Unsupported("re.IGNORECASE with letters beyond ASCII")
        letters = [chr(point) for point in range(first, last + 1) if chr(point).isalpha()]
        others = {} if flags & re.ASCII else _OTHER_CASES
        return written + "".join(c.swapcase() + others.get(c.lower(), "") for c in letters)

    def _category(self, category: str, flags: int) -> str:
        name, is_ascii = category.rpartition("_")[2], flags & re.ASCII
        self.regex.needs_settled |= name != "SPACE" and not is_ascii
        if self._flavour == "python":
            return "\\" + name[0].lower()
        if name == "SPACE":
            return "".join(self._character(ord(c)) for c in (" \t\n\r\f\v" if is_ascii else WHITE_SPACE))
        if not is_ascii and self._flavour == "postgres":
            raise Unsupported("a pattern with Unicode's classes")
        return (_ASCII_CLASSES if is_ascii else _UNICODE_CLASSES)[name]

    def _character(self, point: int) -> str:
        if 0xD800 <= point < 0xE000:
            raise Unsupported("a pattern with a surrogate")
        if chr(point) in string.punctuation:
            return "\\" + chr(point)
        if chr(point).isprintable():
            return chr(point)
        return f"\\U{point:08x}" if self._flavour in ("python", "postgres") else f"\\x{{{point:x}}}"


def _is_one_character(items: Any) -> bool:
    if len(items) != 1:
        return False
    code, value = items[0]
    if str(code) == "SUBPATTERN":
        return not value[0] and _is_one_character(value[3])
    return str(code) in ("LITERAL", "NOT_LITERAL", "IN", "ANY")
