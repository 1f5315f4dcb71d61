"""The grammar of generated programs. A statement or object that the translator learns gets a line here.

A form is source text with slots. An expression on plain values belongs in `generator.GRAMMAR` instead,
from which programs draw too.

    <kind>                any form of that kind
    <@kind>, <=kind>      a variable of that kind: to be read or changed, or to be assigned
    <block>               one to three statements
    <exit>                `return`, or in a loop also `break` or `continue`

Words after the kind change the scope inside the slot: `word:str` adds a variable, `loop` allows `break`,
and `returns:int` starts a function.
"""
# ruff: noqa: E501

# fmt: off
#: The variables that a program may have. It takes a few, so that its statements keep meeting the same ones.
VARIABLES = {
    "n": "int", "m": "int", "s": "str", "x": "float", "out": "list", "seen": "list", "nums": "ints", "d": "dict",
    "g": "function", "it": "iterator", "box": "box", "p": "point", "at": "time", "link": "url",
}

#: How a variable of each kind shows in the program's result.
SHOWN = {
    "int": "str({})", "str": "str({})", "list": "'/'.join({})", "ints": "'/'.join(str(each) for each in {})", "function": "str({}(1))",
    "dict": "f\"{{{0}['a']}} {{len({0}['tags'])}}\"", "box": "f'{{{0}.count}} {{len({0}.items)}}'", "point": "str({}.a)", "time": "str({})", "url": "{}.query",
}

LEAVES = {
    "int": ["1", "r.k", "r.k", "r.k", "r.i", "0", "2", "7"],
    "str": ["'a'", "r.s", "r.s", "r.t", "''"],
    "float": ["0.1", "r.x", "r.y", "1e16"],
    "bool": ["r.b", "(r.k > 3)", "(r.k % 2 == 0)", "('a' in r.s)"],
    "list": ["[]", "[]", "[r.t]", "['a', 'b']"],
    "words": ["r.words", "r.s.split(',')", "r.s", "('a', r.t, 'a')"],
    "ints": ["[]", "[r.k]", "[1, 2]"],
    "numbers": ["(1, 2)", "range(3)", "range(r.k % 4)", "(r.k, 2, r.k)"],
    "dict": ["{'a': 1, 'b': r.k, 'tags': []}"],
    "function": ["abs", "(lambda v: v + 1)"],
    "iterator": ["iter(range(8))", "iter((r.k, 2, 3))"],
    "box": ["Box(1, [])"],
    "point": ["Point(1, r.k)"],
    "time": ["r.at", "datetime(2024, 11, 3, 1, 30, fold=1)"],
    "url": ["urlparse(r.s)"],
    "json": ["json.loads(TEXTS[0 if r.n % 2 else r.n % len(TEXTS)])"],
    "statement": ["pass"],
    "result": ["('early', 0.0)"],
}

FORMS = {
    "result": ["(<str>, 0.0)"],
    "int": [
        "(<int> + <int>)", "(<int> - <int>)", "(<int> * <int>)", "(<int> % 5)", "(<int> if <bool> else <int>)", "(<int> or <int>)", "len(<str>)", "len(<@list>)", "len(<@ints>)",
        "sum(<numbers>)", "sum(<int word:str> for word in <words>)", "max(<numbers>, default=0)", "max((<int>, <int>), key=<function>)", "reduce(lambda u, v: <int u:int v:int returns:int>, (<int>, <int>), 0)",
        "<function>(<int>)", "<@function>(<int>)", "next(<@iterator>)", "next(<iterator>, -1)", "<@dict>['a']", "<@dict>.get(<str>[:1], 0)", "<@dict>.setdefault('b', <int>)",
        "<@box>.count", "<@box>.bump(<int>)", "<@box>.size", "<point>.a", "<@point>.b", "<point>.weight()", "(<=int> := <int>)", "push(<@ints>, <int>)", "push(<@list>, <str>)",
        "first_long(<words>, <int>)", "<@list>.count(<str>)", "<time>.hour", "int(math.log(abs(<int>) + 1, 2))", "math.ceil(math.log2(abs(<int>) + 1))",
        "<json>['n']", "<json>.get('n', <int>)", "<json>['o']['n']", "sum(<json>['l'])", "sum(i * len(each['s']) for i, each in enumerate(<json>['m']))", "sum(each.get('n', 0) for each in <json>['m'])",
        "int(Decimal(<str>) * <int>)", "len(Counter(<words>))", "int.from_bytes(<str>[:3].encode(), 'big')", "int(np.clip(<int>, 0, 5))", "(<time> + relativedelta(months=<int> % 30)).day",
        "zlib.crc32(<str>.encode())", "ord(<str>)", "(2 ** (<int> % 70))", "len(<url>.path)", "len(parse_qs(<str>).get('a', <list>))", "int(<str>, 36)", "datetime.strptime(<str>, '%y').year",
    ],
    "str": ["(<str> + <str>)", "<str>.upper()", "<str>[:2]", "str(<int>)", "(<str> if <bool> else <str>)", "'-'.join(<words>)", "(<@list>[-1] if <@list> else '')", "next(iter(<words>), '')", "(<=str> := <str>)",
        "<json>['s']", "str(<json>.get('x'))", "<json>.get('o', {}).get('s', '')", "'/'.join(each['s'] for each in <json>['m'])",
        "str((<decimal> / <int>).quantize(Decimal('0.01')))", "str(round(Decimal(str(<float>)), 1))", "f'{<str>!r}'", "next(csv.reader([<str>]))[-1]", "max(<list>, key=len)", "Counter(<str>).most_common(1)[0][0]",
        "<url>.netloc", "<url>.scheme", "<url>.path", "<url>.fragment", "str(<url>.hostname)", "<json>['m'][<int>]['s']", "<str>[::2]", "'/'.join(<list>[::2])", "str(<time> - <time>)", "<url>[2]", "<str>.center(5)", "f'{<int>:x}'", "json.dumps([<int>, <@dict>])", "b64encode(<str>.encode()).decode()", "''.join(re.match(r'(.)([^,]*)(,)?', <str>).groups()[:2])",
        r"'|'.join(re.search(r'(a*)(\(*)((\w)([^,]*))(,*)(\d*)', <str>).groups())",
    ],
    "json": ["json.loads(TEXTS[<int> % len(TEXTS)])"],
    "url": ["urlparse(<str>)", "urlparse('//' + <str>)", "urlsplit(<str>)", "urlsplit(<str> + ':' + <str>)", "(<url> if <bool> else <url>)"],
    "float": ["(<float> + <float>)", "(<float> * <int>)", "sum([<float>, <float>, <float>])", "sum((<float> for i in <numbers> if <bool i:int>), 0.0)", "(<float> if <bool> else <float>)"],
    "bool": [
        "(<int> < <int>)", "(<int> == <int>)", "(<str> == <str>)", "(<float> < <float>)", "(<bool> and <bool>)", "(<bool> or <bool>)", "(not <bool>)", "bool(<@list>)", "(not <@ints>)",
        "(<str> in <@list>)", "(<str> not in <@list>)", "(<int> in <@ints>)", "(<int> in <numbers>)", "(<@ints> == [1, 2])", "(<str> in <@dict>['tags'])", "(<str> in <@box>.items)",
        "any(<bool word:str> for word in <words>)", "all(<bool i:int> for i in <numbers>)", "(<point> == <point>)", "(<@point> in [<point>, <point>])", "isinstance(<point>, Labelled)",
        "(Labelled(1, 2, <int>) == Labelled(1, 2, <int>))", "(Cached(1, 2).noting(<int>) == Cached(1, 2).noting(<int>))", "(<time> < <time>)",
        "('n' in <json>)", "bool(<json>.get('o'))", "(<json>['b'] is True)",
        "pd.isna(<float>)", "pd.notnull(<str>)", "(not np.isnan(<float>))", "bool(np.isfinite(<float>))", "bool(<url>.hostname)", "(Decimal(<str>) > <int>)", "(<decimal> / 3 == <decimal>)",
    ],
    "list": [
        "[<str>, <str>]", "list(<words>)", "[<str word:str> for word in <words>]", "[word for word in <words> if <bool word:str>]", "(<list> + <list>)", "<@list>[:]", "<@list>.copy()",
        "(<list> if <bool> else <list>)", "<@dict>['tags']", "<@box>.items", "tuple([<@list>])[0]", "((<@list>,) + (0,))[0]", "same(<@list>)", "[*<words>, <str>]", "unique(<words>)",
    ],
    "words": ["<@list>", "<@list>", "<str>.split()", "(<str word:str> for word in <words>)", "filter(lambda word: <bool word:str returns:bool>, <words>)", "reversed(<list>)", "chain(<words>, <words>)", "sorted(set(<words>))"],
    "ints": ["[<int>, <int>]", "list(<numbers>)", "[<int word:str> for word in <words>]", "[<int i:int> for i in <numbers> if <bool i:int>]", "[each(1) for each in <functions>]", "(<ints> + <ints>)", "max(<ints>, [1])"],
    "numbers": ["<@ints>", "<@ints>", "<iterator>", "<ints>", "(<int>, <int>)"],
    "functions": ["[lambda v: v + i for i in <numbers>]", "(lambda v: v + i for i in <numbers>)", "[lambda v, i=i: v + i for i in <numbers>]", "adders(<numbers>)", "(<function>, <function>)"],
    "dict": ["{'a': <int>, 'b': <int>, 'tags': <list>}", "dict(<@dict>)", "{**<@dict>, 'a': <int>}", "(<dict> if <bool> else <dict>)", "{key: <@dict> for key in 'abcdefghi'}.get(<str>[:1], <dict>)"],
    "function": ["(lambda v: <int v:int returns:int>)", "(lambda v, u=<int>: v + u)", "partial(max, <int>)", "<@box>.bump", "(<function> if <bool> else <function>)", "doubled"],
    "iterator": [
        "iter(<numbers>)", "(<int i:int> for i in <numbers>)", "(i for i in <numbers> if <bool i:int>)", "map(<function>, <numbers>)", "(u + v for u, v in zip(<numbers>, <numbers>))",
        "(i for i, word in enumerate(<words>))", "running(<numbers>)",
    ],
    "box": ["Box(<int>, <list>)", "BigBox(<int>, <list>)", "same(<@box>)", "(<box> if <bool> else <box>)"],
    "point": [
        "Point(<int>, <int>)", "Labelled(1, 2, <int>)", "Heavy(<int>, <int>)", "Late(<int>, <int>)", "Cached(<int>, <int>)", "Pair(<int>, <int>)", "Checked(<int>, <int>)", "Slotted(<int>, <int>)",
        "replace(Point(<int>, 2), b=<int>)", "(<point> if <bool> else <point>)",
    ],
    "time": ["(<time> + timedelta(hours=<int>))", "max(<time>, <time>)"],
    "statement": [
        *(f"<={kind}> = <{kind}>" for kind in dict.fromkeys(VARIABLES.values())),
        "<=int> = <int>", "<=int> += <int>", "<=str> += <str>", "<=float> += <float>", "<=int>, <=int> = <int>, <int>", "<=int>, *<=ints> = <numbers>", "<=list> += <words>",
        "<@list>.append(<str>)", "<@list>.append(<str>)", "<@ints>.append(<int>)", "<@ints>.append(<int>)", "<@list>.extend(<words>)", "<@ints>.extend(<numbers>)",
        "<@dict>['a'] = <int>", "<@dict>['a'] += <int>", "<@dict>['tags'].append(<str>)", "<@dict>['tags'] += [<str>]", "<@dict>.update((key, <int>) for key in 'ab')", "(<@list>, 0)[0] += [<str>]",
        "<@box>.count += <int>", "<@box>.items.append(<str>)", "<@box>.items = <list>", "<@point>.a = <int>", "<@point>.note = <int>",
        *["if <bool>:\n    <block>", "if <bool>:\n    <block>\nelse:\n    <block>", "if <bool>:\n    <block>\n    <exit>", "if <bool>:\n    <exit>", "if <bool>:\n    <=int> = <int>\n    <exit>"] * 2,
        *["for word in <words>:\n    <block word:str loop>", "for i in <numbers>:\n    <block i:int loop>"] * 3,
        "for word in <words>:\n    if <bool word:str>:\n        <block word:str loop>", "for i in <numbers>:\n    <block i:int loop>\nelse:\n    <block>",
        "parts = [word.strip() for word in <words>]\nfor word in parts:\n    others = [*(parts if <bool word:str> else ())]\n    <block word:str others:list loop>",
        "for i, word in enumerate(<words>):\n    <block i:int word:str loop>", "turns = 0\nwhile turns < 2:\n    turns += 1\n    <block>",
        "try:\n    <block>\nexcept (TypeError, StopIteration):\n    <=int> = -1", "try:\n    <=int> = <int> // <int>\nexcept ZeroDivisionError:\n    <exit>\nelse:\n    <block>",
        "with suppress(IndexError):\n    <block>", "if <bool> and <bool>:\n    raise ValueError",
        "match (<int>, <str>):\n    case (0 | 1, _):\n        <block>\n    case (i, word) if <bool i:int word:str>:\n        <block i:int word:str>",
        "match <point>:\n    case Point(a=1, b=i):\n        <block i:int>\n    case _:\n        <block>",
        "def helper(v):\n    <block v:int returns:int>\n    return <int v:int returns:int>\n<=function> = helper",
        *["def make(u):\n    <block u:int returns:closure>\n    return <closure u:int returns:closure>\n<=function> = make(<int>)"] * 6,
        "def produce(u):\n    for i in <numbers u:int returns:nothing>:\n        <block u:int i:int returns:nothing loop>\n        yield <int u:int i:int returns:nothing>\n<=iterator> = produce(<int>)",
    ],
    "closure": ["(lambda v: u + <int v:int returns:int>)", "(lambda v: u * v)", "<function>"],
    "nothing": ["None"],
}

#: Functions of a group's list `g`. Their slots are filled from `generator.GRAMMAR`, and no answer depends on the rows' order.
GROUP_FORMS = [
    "len(g)", "len([r for r in g if <bool>])", "sum(<int> for r in g)", "sum(<decimal> for r in g)", "sum((<int> for r in g if <bool>), 5)", "sum(<bool> for r in g) / len(g)",
    "max(<int> for r in g)", "min(<str> for r in g)", "max(abs(<float>) for r in g)", "min((<date> for r in g if <bool>), default=None)", "max([<time> for r in g if <bool>])",
    "any(<bool> for r in g)", "all(<bool> for r in g)", "len({<int> for r in g})", "len(set(<str> for r in g if <bool>))", "(2 in [<int> for r in g])", "[<int> for r in g].count(1)",
    "max(g, key=lambda r: (<int>, r.n)).t", "min(g, key=lambda r: (<str>, r.n)).n", "min((<date>, r.n) for r in g)[1]", "(g[0].n % 6)", "(max(<int> for r in g) if len(g) > 4 else None)",
]
# fmt: on

#: What the forms call.
HEADER = """\
import csv
import zlib
from base64 import b64encode
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from itertools import chain
from typing import NamedTuple
from urllib.parse import parse_qs, urlparse, urlsplit

import numpy as np
import pandas as pd
from dateutil.relativedelta import relativedelta

def same(value):
    return value

def push(items, value):
    items.append(value)
    return len(items)

def unique(words):
    found = []
    for word in words:
        if word not in found:
            found.append(word)
    return found

def first_long(words, least):
    for word in words:
        if len(word) > least:
            return len(word)
    return -1

def running(numbers):
    total = 0
    for number in numbers:
        total += number
        yield total

def adders(numbers):
    for number in numbers:
        yield lambda v: v + number

@cache
def doubled(number):
    return number * 2

class Box:
    def __init__(self, count, items):
        self.count, self.items = count, items

    def bump(self, step):
        self.count += step
        return self.count

    @property
    def size(self):
        return len(self.items)

class BigBox(Box):
    def bump(self, step):
        return Box.bump(self, step * 10)

@dataclass
class Point:
    a: int
    b: int

    def weight(self):
        return self.a + self.b

@dataclass(eq=False)
class Labelled(Point):
    label: int = 0

class Heavy(Point):
    def weight(self):
        return self.a * 100

class Late(Point):
    def __post_init__(self):
        self.a = 99

class Cached(Point):
    def noting(self, note):
        self.note = note
        return self

@dataclass(slots=True)
class Slotted:
    a: int
    b: int
    weight = Point.weight

class Pair(NamedTuple):
    a: int
    b: int

    def weight(self):
        return self.a - self.b

class Checked(Pair):
    def __init__(self, a, b):
        assert a <= b

"""
