"""Python's strings."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.regex import SETTLED
from wayang_airflow.expressions.values import FLOAT64, LONGEST, STRING, WHITE_SPACE
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import integers, lists
from wayang_airflow.translate.library.comparisons import truth
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import (
    both,
    choose,
    concat,
    either,
    equal,
    less,
    lit,
    make,
    negate,
    size,
    test,
    text,
)
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import EncodedText, Struct, Symbolic, kind_of, structure, tuple_of

TEXTS = pa.list_(STRING)
_LONGEST_PADDING = 100_000
_LATIN = "A-Za-zÀ-ÖØ-Þà-öø-þ"
# Where upper and lower case are the same in every engine and Unicode version as in Python. The gaps
# are the letters that become two, or depend on their neighbours, and blocks that still gain pairs.
_PLAIN_CASE = (
    "\\x00-\u012f\u0131-\u0148\u014a-\u017f\u0218-\u021b\u0300-\u0344\u0386-\u038f\u0391-\u03a1\u03a4-\u03af"
    "\u03b1-\u03ce\u0400-\u04ff\u0590-\u109f\u1e00-\u1e95\u1ea0-\u1eff\u2000-\u20bf\u2122\u2190-\u23ff\u2500-\u27bf"
    "\u3000-\u9fff\uac00-\ud7a3\ufe0f\U0001f300-\U0001faff"
)
# The Latin and Cyrillic letters among those.
_CASED = "A-Za-zÀ-ÖØ-öø-\u012f\u0131-\u0148\u014a-\u017f\u0218-\u021b\u0400-\u045f"


@dataclass(eq=False)
class TextDigest(Symbolic):
    algorithm: str
    text: Term
    kind = "hash"


def string_of(t: Trace, value: Any) -> Term:
    if kind_of(t.present(value)) != "str":
        raise Refusal(f"a {kind_of(value)} where a str is needed")
    return lit(value)


def matches(value: Term, pattern: str) -> Term:
    return test("regex_contains", value, pattern)


def guard_outside(t: Trace, value: Term, characters: str) -> None:
    """Leave to Python the rows with a character that is neither ASCII nor in this class."""
    is_wide = negate(test("is_ascii", value))
    t.guard(both(is_wide, matches(value, f"[^\\x00-\\x7f{characters}]")) if characters else is_wide)


def part(value: Term, start: Any, count: Any) -> Term:
    """Neither number is negative."""
    return text("substring", value, start, count)


def characters(value: Term) -> Term:
    return make("regex_groups", TEXTS, value, r"[^\x0a]|\x0a", 0)


def repeat(t: Trace, value: Any, count: Any) -> Term:
    times = integers.greatest(integers.whole(t, count), 0)
    return text("repeat", value, t.within(times, less(times, _LONGEST_PADDING)))


def _constant(value: Any, what: str) -> str:
    if type(value) is not str:
        raise Refusal(f"{what} that is not a constant")
    return value


def _case(name: str) -> Callable[..., Term]:
    def apply(t: Trace, value: Term, /) -> Term:
        guard_outside(t, value, _PLAIN_CASE)
        return text(name, value)

    return apply


def _with_capital(lowered: Term) -> Term:
    return concat(text("upper", part(lowered, 0, 1)), part(lowered, 1, LONGEST))


def _capitalize(t: Trace, value: Term, /) -> Term:
    guard_outside(t, value, _PLAIN_CASE)
    t.guard(test("starts_with", value, "ß"))  # it becomes "Ss"
    return _with_capital(text("lower", value))


def _title(t: Trace, value: Term, /) -> Term:
    guard_outside(t, value, f"{_CASED}\u2010-\u2027")
    t.guard(both(test("contains", value, "ß"), matches(value, f"(?:^|[^{_CASED}])ß")))
    word = t.variable(STRING)
    words = make("regex_groups", TEXTS, text("lower", value), f"[{_CASED}]+[^{_CASED}]*|[^{_CASED}]+", 0)
    return text("join", make("transform", TEXTS, words, word, _with_capital(word)), "")


def _casefold(t: Trace, value: Term, /) -> Term:
    guard_outside(t, value, _LATIN)
    return text("lower", value)


def _strip(name: str) -> Callable[..., Term]:
    def apply(t: Trace, value: Term, characters: Any = None, /) -> Term:
        chosen = WHITE_SPACE if characters is None else _constant(characters, "a set of characters to strip")
        return text(name, value, chosen) if chosen else value

    return apply


def _affix(name: str) -> Callable[..., Term]:
    def apply(t: Trace, value: Term, affix: Any, /) -> Term:
        choices = structure(affix).items if kind_of(affix) == "tuple" else [affix]
        return either(*(test(name, value, string_of(t, choice)) for choice in choices))

    return apply


def _remove_prefix(t: Trace, value: Term, prefix: Any, /) -> Term:
    prefix = string_of(t, prefix)
    return choose(test("starts_with", value, prefix), part(value, size(prefix), size(value)), value)


def _remove_suffix(t: Trace, value: Term, suffix: Any, /) -> Term:
    suffix = string_of(t, suffix)
    kept = integers.greatest(integers.sub(t, size(value), size(suffix)), 0)
    return choose(test("ends_with", value, suffix), part(value, 0, kept), value)


def _separator(t: Trace, value: Any) -> Term:
    separator = string_of(t, value)
    return t.within(separator, negate(equal(separator, "")))


def _replace(t: Trace, value: Term, old: Any, new: Any, count: Any = -1, /) -> Term:
    if old == "" or type(count) is not int or count not in (-1, 1):
        raise Refusal("replace() of an empty text, or with a count above 1")
    if count == -1:
        return text("replace_all", value, _separator(t, old), string_of(t, new))
    before, _, after = _partition(t, value, old).items
    return choose(test("contains", value, old), concat(before, string_of(t, new), after), value)


def _find(t: Trace, value: Term, wanted: Any, /) -> Term:
    return terms.integer("position", value, string_of(t, wanted), low=-1, high=2**31 - 1)


def _find_last(t: Trace, value: Term, wanted: Any, /) -> Term:
    _require_no_overlap(_constant(wanted, "a text to find from the right"))
    tail = lists.last(make("split", TEXTS, value, _separator(t, wanted)))
    start = integers.sub(t, integers.sub(t, size(value), size(tail)), len(wanted))
    return choose(test("contains", value, wanted), start, -1)


def _require_no_overlap(separator: str) -> None:
    if any(separator.startswith(separator[start:]) for start in range(1, len(separator))):
        raise Refusal("searching from the right for a text that can overlap itself")


def _index(t: Trace, value: Term, wanted: Any, /) -> Term:
    position = _find(t, value, wanted)
    t.guard(less(position, 0))
    return position


def _count(t: Trace, value: Term, wanted: Any, /) -> Term:
    if wanted == "":
        return integers.add(t, size(value), 1)
    return integers.sub(t, size(make("split", TEXTS, value, _separator(t, wanted))), 1)


def _around(t: Trace, value: Term, position: Term, separator: Term, missing: tuple[Any, Any]) -> Struct:
    is_found, start = less(-1, position), integers.greatest(position, 0)
    after = part(value, integers.add(t, start, size(separator)), size(value))
    pieces = (part(value, 0, start), missing[0]), (separator, ""), (after, missing[1])
    return tuple_of([choose(is_found, *piece) for piece in pieces])


def _partition(t: Trace, value: Term, separator: Any, /) -> Struct:
    separator = _separator(t, separator)
    return _around(t, value, _find(t, value, separator), separator, (value, ""))


def _rpartition(t: Trace, value: Term, separator: Any, /) -> Struct:
    return _around(t, value, _find_last(t, value, separator), lit(separator), ("", value))


def _splitter(from_right: bool) -> Callable[..., Term]:
    def apply(t: Trace, value: Term, /, sep: Any = None, maxsplit: Any = -1) -> Term:
        if type(maxsplit) is not int or (sep is None and (maxsplit == 0 or (from_right and maxsplit > 0))):
            raise Refusal("split() with this maxsplit")
        if sep is None:
            return _words(t, value, maxsplit)
        if from_right:
            _require_no_overlap(_constant(sep, "a separator for rsplit()"))
        pieces = make("split", TEXTS, value, _separator(t, sep))
        if maxsplit < 0:
            return pieces
        cut = integers.greatest(integers.sub(t, size(pieces), maxsplit), 0) if from_right else lit(maxsplit)
        head, tail = lists.part(pieces, 0, cut), lists.part(pieces, cut, size(pieces))
        rest = make("list", TEXTS, text("join", head if from_right else tail, sep))
        limited = make("list_concat", TEXTS, *((rest, tail) if from_right else (head, rest)))
        return choose(less(maxsplit, size(pieces)), limited, pieces)

    return apply


def _words(t: Trace, value: Term, maxsplit: int) -> Term:
    word = t.variable(STRING)
    words = make("filter", TEXTS, make("split_at_spaces", TEXTS, value), word, negate(equal(word, "")))
    if maxsplit < 0:
        return words
    rest = text("regex_replace_all", value, r"^\s*" + r"\S+\s+" * maxsplit, "")
    limited = make("list_concat", TEXTS, lists.part(words, 0, maxsplit), make("list", TEXTS, rest))
    return choose(less(maxsplit, size(words)), limited, words)


def pad(t: Trace, value: Term, width: Any, fill: str, align: str) -> Term:
    missing = integers.greatest(integers.sub(t, integers.whole(t, width), size(value)), 0)
    if align == "^":
        left = integers.divide(t, missing, 2)[0]
        return concat(repeat(t, fill, left), value, repeat(t, fill, integers.sub(t, missing, left)))
    padding = repeat(t, fill, missing)
    return concat(value, padding) if align == "<" else concat(padding, value)


def _justify(align: str) -> Callable[..., Term]:
    def apply(t: Trace, value: Term, width: Any, fill: Any = " ", /) -> Term:
        if len(_constant(fill, "a fill character")) != 1:
            raise Raises
        return pad(t, value, width, fill, align)

    return apply


def _zfill(t: Trace, value: Term, width: Any, /) -> Term:
    zeros = repeat(t, "0", integers.sub(t, integers.whole(t, width), size(value)))
    is_signed = either(test("starts_with", value, "-"), test("starts_with", value, "+"))
    return choose(
        is_signed, concat(part(value, 0, 1), zeros, part(value, 1, size(value))), concat(zeros, value)
    )


def _without(outsider: str, known: str | None) -> Callable[..., Term]:
    """Whether a text is not empty, and has no character that `outsider` matches."""

    def apply(t: Trace, value: Term, /) -> Term:
        if known is not None:
            guard_outside(t, value, known)
        return both(truth(t, value), negate(matches(value, outsider)))

    return apply


def _is_alpha(t: Trace, value: Term, /) -> Term:
    guard_outside(t, value, SETTLED)
    return test("is_alpha", value)


def _is_cased(wanted: str, other: str) -> Callable[..., Term]:
    def apply(t: Trace, value: Term, /) -> Term:
        guard_outside(t, value, _LATIN)
        return both(matches(value, f"[{wanted}]"), negate(matches(value, f"[{other}]")))

    return apply


def _translate(t: Trace, value: Term, table: Any, /) -> Term:
    if type(table) is not dict or not all(type(code) is int for code in table):
        raise Refusal("translate() with a table that is not a constant")
    changes = {chr(code): chr(new) if type(new) is int else new or "" for code, new in table.items()}
    if set("".join(changes.values())) & set(changes):
        raise Refusal("translate() with a table that maps to its own keys")
    if removed := "".join(old for old, new in changes.items() if not new):
        value = text("regex_replace_all", value, f"[{re.escape(removed)}]", "")
    for old, new in changes.items():
        value = text("replace_all", value, old, new) if new else value
    return value


def _encode(t: Trace, value: Term, /, encoding: Any = "utf-8") -> EncodedText:
    if _constant(encoding, "an encoding").lower() not in ("utf-8", "utf8"):
        raise Refusal("encode() to something other than UTF-8")
    return EncodedText(value)


def _digest(algorithm: str) -> Callable[..., TextDigest]:
    def apply(t: Trace, data: Any, /, *, usedforsecurity: Any = True) -> TextDigest:
        if not isinstance(data, EncodedText):
            raise Refusal(f"the hash of a {kind_of(data)}")
        return TextDigest(algorithm, data.text)

    return apply


def parse_int(t: Trace, value: Term) -> Term:
    safe = _number_in(t, value, "[0-9]{1,18}")
    return terms.integer("text_int", safe, low=-(10**18), high=10**18)


def parse_hex(t: Trace, value: Term) -> Term:
    count = value.args[2] if value.function == "substring" else None
    if value.function in ("md5", "sha1", "sha256") or (count is not None and count.low > 15):
        raise Refusal("int() of more than 15 hexadecimal digits, which 64 bits may not hold")
    safe = t.within(value, matches(value, "^[0-9A-Fa-f]{1,15}\\Z"))
    return terms.integer("hex_int", safe, low=0, high=16**15)


def parse_float(t: Trace, value: Term) -> Term:
    number = "(?:[0-9]{1,30}(?:[.][0-9]{0,30})?|[.][0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?"
    return make("text_float", FLOAT64, _number_in(t, value, number))


def _number_in(t: Trace, value: Term, digits: str) -> Term:
    """Every engine's cast skips these spaces, as Python does."""
    return t.within(value, matches(value, rf"^[ \t\r\n]*[+-]?{digits}[ \t\r\n]*\Z"))


_UPPER, _LOWER = "A-ZÀ-ÖØ-Þ", "a-zà-öø-þ"

METHODS: dict[str, Callable[..., Any]] = {
    "upper": _case("upper"),
    "lower": _case("lower"),
    "casefold": _casefold,
    "capitalize": _capitalize,
    "title": _title,
    "strip": _strip("strip"),
    "lstrip": _strip("lstrip"),
    "rstrip": _strip("rstrip"),
    "startswith": _affix("starts_with"),
    "endswith": _affix("ends_with"),
    "removeprefix": _remove_prefix,
    "removesuffix": _remove_suffix,
    "replace": _replace,
    "translate": _translate,
    "find": _find,
    "rfind": _find_last,
    "index": _index,
    "count": _count,
    "partition": _partition,
    "rpartition": _rpartition,
    "split": _splitter(from_right=False),
    "rsplit": _splitter(from_right=True),
    "ljust": _justify("<"),
    "rjust": _justify(">"),
    "zfill": _zfill,
    "isdigit": _without("[^0-9]", _LATIN),
    "isdecimal": _without("[^0-9]", _LATIN),
    "isnumeric": _without("[^0-9]", _LATIN),
    "isalpha": _is_alpha,
    "isalnum": _without(r"[\W_]", SETTLED),
    "isspace": _without(r"\S", None),
    "isupper": _is_cased(_UPPER, _LOWER),
    "islower": _is_cased(_LOWER, _UPPER),
    "isascii": lambda t, value, /: test("is_ascii", value),
    "encode": _encode,
}
DIGEST_METHODS: dict[str, Callable[..., Any]] = {
    "hexdigest": lambda t, digest, /: text(digest.algorithm, digest.text)
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr(hashlib, name): _digest(name) for name in ("md5", "sha1", "sha256")
}
