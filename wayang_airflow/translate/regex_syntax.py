"""Rewrites a Python regular expression in the syntax that RE2 and Java share, with the same meaning."""

from __future__ import annotations

import functools
import importlib
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from wayang_airflow.translate.refusal import Raises, Refusal

#: Python's own parser. It has no public name.
parser = importlib.import_module("re._parser")

#: What `str.split` and `\s` take for white space.
SPACES = " \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
#: Blocks in which every Unicode version since 11 has the same letters and digits.
SETTLED = (
    "\u0080-\u06ff\u0900-\u097f\u0e00-\u0e7f\u1e00-\u27bf\u3000-\u30ff\u4e00-\u9fa5\uac00-\ud7a3"
    "\ufe00-\ufe0f\ufeff-\uffef\ufffd\U0001f300-\U0001faff"
)
# RE2 refuses more.
_MOST_REPEATS = 1000


@dataclass
class Regex:
    source: str = ""
    #: Whether it can match an empty text. Engines step over such matches in different ways.
    can_be_empty: bool = False
    #: For each group that may take no part in a match: whether it can also match an empty text.
    optional_groups: dict[int, bool] = field(default_factory=dict)
    #: Engines differ on which of its turns such a group keeps.
    repeated_groups: set[int] = field(default_factory=set)
    #: It means the same only on ASCII, only within SETTLED, or only on texts with no final line break.
    needs_ascii: bool = False
    needs_settled: bool = False
    needs_no_final_break: bool = False


def escape(character: str) -> str:
    if "\ud800" <= character <= "\udfff":
        raise Refusal("a pattern with a surrogate")
    if character.isalnum() or not character.isascii():
        return character
    return f"\\x{ord(character):02x}"


def class_of(characters: str) -> str:
    return "".join(map(escape, characters))


@functools.lru_cache(maxsize=256)
def rewrite(pattern: re.Pattern[str]) -> Regex:
    if not isinstance(pattern.pattern, str):
        raise Raises
    if pattern.flags & re.MULTILINE:
        raise Refusal("re.MULTILINE")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were shown when it was compiled
        tree = parser.parse(pattern.pattern, pattern.flags)
    writer = _Writer(pattern.flags)
    writer.regex.source = writer.sequence(tree, is_optional=False, repeats=1)
    writer.regex.can_be_empty = tree.getwidth()[0] == 0
    return writer.regex


class _Writer:
    def __init__(self, flags: int) -> None:
        self.flags = flags
        self.ignores_case = bool(flags & re.IGNORECASE)
        self.regex = Regex(needs_ascii=self.ignores_case)

    def sequence(self, tree: Any, is_optional: bool, repeats: int) -> str:
        return "".join(self.node(str(op), value, is_optional, repeats) for op, value in tree)

    def node(self, op: str, value: Any, is_optional: bool, repeats: int) -> str:
        if op == "LITERAL":
            return f"[{self.span(value, value)}]" if self.ignores_case else escape(chr(value))
        if op == "NOT_LITERAL":
            return f"[^{self.span(value, value)}]"
        if op == "ANY":
            return "(?:[^\\x0a]|\\x0a)" if self.flags & re.DOTALL else "[^\\x0a]"
        if op == "IN":
            return self.set_of([(str(kind), item) for kind, item in value])
        if op == "AT":
            return self.anchor(str(value))
        if op == "BRANCH":
            return "(?:" + "|".join(self.sequence(branch, True, repeats) for branch in value[1]) + ")"
        if op == "SUBPATTERN":
            group, added_flags, removed_flags, body = value
            if added_flags or removed_flags:
                raise Refusal("a pattern with flags inside it")
            if group and repeats > 1:
                self.regex.repeated_groups.add(group)
            if group and is_optional:
                self.regex.optional_groups[group] = body.getwidth()[0] == 0
            return f"({'' if group else '?:'}{self.sequence(body, is_optional, repeats)})"
        if op in ("MAX_REPEAT", "MIN_REPEAT"):
            return self.repetition(*value, is_optional, repeats) + "?" * (op == "MIN_REPEAT")  # type: ignore[call-arg]
        raise Refusal("a pattern with look-around, a back-reference or a possessive part")

    def repetition(self, least: int, most: int, body: Any, is_optional: bool, repeats: int) -> str:
        is_open = most == parser.MAXREPEAT
        repeats *= max(least, 2) if is_open else most
        if body.getwidth()[0] == 0 or not 0 < repeats <= _MOST_REPEATS:
            raise Refusal("a pattern that repeats an empty part, or repeats very often")
        inner = self.sequence(body, is_optional or least == 0, repeats)
        count = {0: "*", 1: "+"}.get(least, f"{{{least},}}") if is_open else f"{{{least},{most}}}"
        is_one_class = len(body) == 1 and inner.startswith("[")
        return inner + count if is_one_class else f"(?:{inner}){count}"

    def anchor(self, name: str) -> str:
        if name in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
            return "^"
        if name == "AT_BOUNDARY":
            self.regex.needs_ascii = True
            return "\\b"
        if name not in ("AT_END", "AT_END_STRING"):
            raise Refusal("a pattern with \\B")
        self.regex.needs_no_final_break |= name == "AT_END"
        return "\\z"

    def set_of(self, members: list[tuple[str, Any]]) -> str:
        is_negated = members[0][0] == "NEGATE"
        plain, complements = "", []
        for kind, item in members[is_negated:]:
            if kind == "CATEGORY" and "NOT" in str(item):
                complements.append(self.category(str(item)))
            elif kind == "CATEGORY":
                plain += self.category(str(item))
            else:
                plain += self.span(*item) if kind == "RANGE" else self.span(item, item)
        if not complements:
            return f"[{'^' * is_negated}{plain}]"
        if is_negated:
            if (plain, complements) != (escape("_"), [self.category("WORD")]):
                raise Refusal("a pattern with \\W, \\D or \\S inside [^...]")
            return f"[{complements[0].replace(escape('_'), '')}]"
        choices = [f"[^{complement}]" for complement in complements] + [f"[{plain}]"] * bool(plain)
        return choices[0] if len(choices) == 1 else f"(?:{'|'.join(choices)})"

    def category(self, name: str) -> str:
        is_ascii = self.flags & re.ASCII
        if name.endswith("SPACE"):
            return class_of(SPACES[:6] if is_ascii else SPACES)
        self.regex.needs_settled |= not is_ascii
        if name.endswith("DIGIT"):
            return "0-9" if is_ascii else "\\p{Nd}"
        return ("0-9A-Za-z" if is_ascii else "\\p{L}\\p{N}") + escape("_")

    def span(self, first: int, last: int) -> str:
        written = escape(chr(first)) + (f"-{escape(chr(last))}" if last > first else "")
        if not self.ignores_case:
            return written
        if last > 0x7F:
            raise Refusal("re.IGNORECASE with letters beyond ASCII")
        return written + "".join(chr(c).swapcase() for c in range(first, last + 1) if chr(c).isalpha())
