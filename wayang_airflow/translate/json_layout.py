"""The parts of a JSON text that a function looks at, as the first rows have them.

A layout gives a type for the engine's parser, and a pattern. A text that the parser takes and the pattern
matches is one that Python reads alike: each value has the expected type, and no key that is wanted repeats.
"""

from __future__ import annotations

import functools
import graphlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa

from wayang_airflow.translate.refusal import Refusal

#: The text of an integer, and of a float, that a column holds exactly.
INTEGER = "-?[0-9]{1,18}"
FLOAT = "-?[0-9]{1,30}(?:[.][0-9]{1,30}|(?:[.][0-9]{1,30})?[eE][+-]?[0-9]{1,2})"
_SPACE = r"[ \t\r\n]*"
_REST_OF_TEXT = r'(?:[^"\\]|\\.)*"'
_SCALARS = {
    str: ("VARCHAR", f'"{_REST_OF_TEXT}'),
    int: ("BIGINT", INTEGER),
    float: ("DOUBLE", FLOAT),
    bool: ("BOOLEAN", "true|false"),
}
_ARROW_TYPES = {"BIGINT": pa.int64(), "DOUBLE": pa.float64(), "BOOLEAN": pa.bool_()}
# A character, or an escape, that no wanted key has.
_NOT_PLAIN = r"""(?:[^\x00-\x7f]|\\(?:["\\/bfnrt]|u(?:[1-9a-fA-F]|0[1-9a-fA-F]|00[89a-fA-F])))"""
_QUOTE = '"'
_MOST_ORDERS = 8
_SPARE_DEPTH = 2
# Past about this size RE2's automaton outgrows its memory, and matching takes thirty times as long.
_LONGEST_PATTERN, _LENGTH_OF_A_VALUE = 40_000, 500


class JsonLayout:
    """Of one value. It grows as the function is read."""

    def __init__(self, samples: Sequence[Any], is_optional: bool = False) -> None:
        self.samples = samples
        self._objects: list[dict[str, Any]] = [sample for sample in samples if type(sample) is dict]
        counts = Counter(type(sample) for sample in samples if sample is not None)
        usual = max(counts, key=counts.__getitem__, default=None)
        #: Those that the value may have, besides None. A dict or a list has no other beside it.
        self.classes = [usual] if usual in (dict, list) else [cls for cls in _SCALARS if cls in counts]
        # The parser gives NULL for null and for no such key. The pattern rules out what the samples lack.
        has_null = len(samples) > counts.total()
        self.may_be_null, self.may_be_missing = has_null or not is_optional, is_optional or not has_null
        self.members: dict[str, JsonLayout] = {}

    def member(self, key: str) -> JsonLayout:
        if key not in self.members:
            found = [each[key] for each in self._objects if key in each]
            self.members[key] = JsonLayout(found, len(found) < len(self._objects))
        return self.members[key]

    @functools.cached_property
    def item(self) -> JsonLayout:
        return JsonLayout([item for each in self.samples if type(each) is list for item in each])

    @property
    def size(self) -> int:
        inner = [self.item] if self.classes == [list] else self.members.values()
        return 1 + sum(layout.size for layout in inner)

    @property
    def structure(self) -> Any:
        """What the parser is to make of it. A value of no single class is left as JSON text."""
        if self.classes == [dict]:
            # A struct needs a field, and a usual one tells that the object is not empty.
            keys = (key for each in self._objects for key in each if key.isidentifier())
            found = {key: member.structure for key, member in self.members.items() if member.samples}
            return found or {max(counts := Counter(keys), key=counts.__getitem__, default="_"): "JSON"}
        if self.classes == [list]:
            return [self.item.structure]
        return _SCALARS[self.classes[0]][0] if len(self.classes) == 1 else "JSON"

    @property
    def arrow(self) -> pa.DataType:
        return _arrow_type(self.structure)

    def pattern(self) -> str:
        """In RE2's syntax, for the whole text."""
        return _kept_short(f"{_SPACE}{self._object()}{_SPACE}", self.size)

    def _value(self) -> str:
        if self.classes == [dict]:
            choices = [self._object()]
        elif self.classes == [list]:
            item = _kept_short(self.item._value() + _SPACE, 1)  # each level of lists doubles it
            choices = [rf"\[{_SPACE}(?:{item}(?:,{_SPACE}{item})*)?\]"]
        else:
            choices = [_SCALARS[cls][1] for cls in self.classes]
        return _one_of([*choices, "null"] if self.may_be_null else choices)

    def _object(self) -> str:
        """The wanted keys come in an order that the samples have, which keeps each from repeating."""
        # The other members, by the wanted key that they follow.
        others: dict[str | None, list[tuple[str, Any]]] = defaultdict(list)
        for each in self._objects:
            last = None
            for key, value in each.items():
                if key in self.members:
                    last = key
                else:
                    others[last].append((key, value))

        def after(key: str | None) -> str:
            return self._others(others[key], {key for key, _ in others[key]}) if key in others else ""

        patterns = {
            key: f"(?:{_member(re.escape(key) + _QUOTE, member._value())}{after(key)})"
            + ("?" if member.may_be_missing else "")
            for key, member in self.members.items()
            if member.samples
        }
        orders = _orders(([key for key in each if key in patterns] for each in self._objects), patterns)
        wanted = _one_of("".join(map(patterns.__getitem__, order)) for order in orders)
        return rf"\{{{_SPACE}{after(None)}{wanted}{self._others([], self.members)}\}}"

    def _others(self, samples: Sequence[tuple[str, Any]], like: Collection[str]) -> str:
        return f"(?:{_member(_other_key(self.members, like), _any_value([value for _, value in samples]))})*"


def _arrow_type(structure: Any) -> pa.DataType:
    if isinstance(structure, dict):
        return pa.struct({key: _arrow_type(inner) for key, inner in structure.items()})
    if isinstance(structure, list):
        return pa.list_(_arrow_type(structure[0]))
    return _ARROW_TYPES.get(structure, pa.string())


def _kept_short(pattern: str, values: int) -> str:
    if len(pattern) + values * _LENGTH_OF_A_VALUE > _LONGEST_PATTERN:
        raise Refusal("JSON of which so many parts are read that Python parses it faster")
    return pattern


def _one_of(choices: Iterable[str]) -> str:
    return f"(?:{'|'.join(choices)})"


def _member(key: str, value: str) -> str:
    """The parser sees to it that commas are where they belong, but for one before a closing bracket."""
    return f',?{_SPACE}"{key}{_SPACE}:{_SPACE}{value}{_SPACE}'


def _any_value(samples: Sequence[Any]) -> str:
    """Not NaN or Infinity, which the parser takes in any spelling, nor nested so deep that Python fails."""
    depth, level = _SPARE_DEPTH, samples
    while level := [each for each in level if type(each) in (dict, list)]:
        depth += 1
        level = [inner for each in level for inner in (each.values() if type(each) is dict else each)]
    value = scalar = f'"{_REST_OF_TEXT}|[-+.0-9eE]+|true|false|null'
    for _ in range(min(depth, 30)):
        value = rf"{scalar}|[\[{{]{_SPACE}(?:[,:]?{_SPACE}(?:{value}){_SPACE})*[\]}}]"
    return f"(?:{value})"


def _other_key(wanted: Collection[str], like: Collection[str]) -> str:
    """The rest of a key that is not a wanted one, however it is spelled.

    To stay short, it follows a wanted key only as far as one of the keys `like` does.
    """
    starts = {key[:length] for key in like for length in range(len(key) + 1)}

    def departing(start: str) -> str:
        following = sorted({key[len(start) :][:1] for key in wanted if key.startswith(start)} - {""})
        inner = (re.escape(c) + departing(start + c) for c in following if start + c in starts)
        return _one_of([rf'[^"\\\x80-\x{{10ffff}}{re.escape("".join(following))}]', *inner])

    shorter = sorted(s for s in {"", *starts}.difference(wanted) if any(key.startswith(s) for key in wanted))
    ends = f'|{_one_of(map(re.escape, shorter))}"' if shorter else ""
    return rf'(?:(?:{departing("")}|[^"\\]*{_NOT_PLAIN}){_REST_OF_TEXT}{ends})'


def _orders(sequences: Iterable[Sequence[str]], keys: Collection[str]) -> list[list[str]]:
    """A few orders of all the keys, such that each sequence agrees with one."""
    groups: list[dict[tuple[str, str], None]] = []
    for sequence in sequences:
        pairs = dict.fromkeys(pairwise(sequence))
        agreeing = (g for g in groups if pairs.keys() <= g.keys() or _in_order(keys, g | pairs) is not None)
        if (group := next(agreeing, None)) is None:
            groups.append(group := {})
        group |= pairs
        if len(groups) > _MOST_ORDERS:
            raise Refusal("JSON objects whose keys come in many different orders")
    return [_in_order(keys, group) or [] for group in groups]


def _in_order(keys: Collection[str], pairs: Iterable[tuple[str, str]]) -> list[str] | None:
    sorter = graphlib.TopologicalSorter(dict.fromkeys(keys, ()))
    for earlier, later in pairs:
        sorter.add(later, earlier)
    try:
        return list(sorter.static_order())
    except graphlib.CycleError:
        return None
