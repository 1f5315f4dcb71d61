"""Seeded functions of a row, and rows of hostile values."""
# ruff: noqa: E501

import itertools
import math
import random
import re
import warnings
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa

_USER = pa.struct({"name": pa.string(), "age": pa.int16(), "home": pa.struct({"x": pa.float32()})})
SCHEMA = pa.schema(
    {
        "n": pa.int64(),
        **dict.fromkeys("ij", pa.int64()),
        "k": pa.int16(),
        **dict.fromkeys("xy", pa.float64()),
        "z": pa.float32(),
        **dict.fromkeys("st", pa.string()),
        "d": pa.decimal128(12, 2),
        "e": pa.decimal128(38, 4),
        "b": pa.bool_(),
        "day": pa.date32(),
        "at": pa.timestamp("us"),
        "utc": pa.timestamp("us", "UTC"),
        "words": pa.list_(pa.string()),
        "user": _USER,
        "users": pa.list_(_USER),
    }
)

# fmt: off
_INTEGERS = [0, 0, 1, -1, 2, -7, 7, 25, 2**31, -(2**31), 2**53 + 1, -(2**53) - 1, 2**62, 2**63 - 1, -(2**63), 3037000500, 2**29 - 1, 2**29, 999, 1000]
_FLOATS = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 2.675, 0.1, 1.0, -1.0, 7.0, 1e16, 1e22, 1e-7, 5e-324, 1e308, -1e308, 2.0**53, 2.0**63, math.nan, math.inf, -math.inf]
_TEXTS = [
    "", " ", "a", "Straße", "İstanbul", "ΟΔΟΣ", "ǅ", "ﬁn", "éÉ ÿµ", "😀 b", "a\u0301", "a\tb\n", "\x1fa\x85", "\xa0a\u3000b\u2003", "a\u200bb",
    "a,b,,c", "a.b.c", "aaa", "it's", "a\\b$1", "%_", "{0}", "${x}", "12", "-7", "+5", "\t\r 42 \n", "1_0", "1.5", "-0.0", ".5e3", "nan", "1e400", "٣", "²",
    "99999999999999999999", "2024-02-29", "2023-02-29", "2024-01-05T07:08:09", "Ab cD-ef", "ABC", "a b  c", "ßa ß", "łódź–ŸIJ иЁ", "a,b,a,c,b", "lorem, ipsum a " * 40, "ab" * 1500,
    "HTTP://u:p@Host.x:80/a;b/c?d=1?e#f#g", "//h?q/r", "/a//b?c:d", "mailto:a@b", "1.2:80/a", "a/b:c", "s3://b", "http://[::1]/a", "http://h℀/é", "x:///é;p#?", "http://A%B/",
]
_MOMENTS = [datetime(1, 1, 1), datetime(1582, 10, 10, 1), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2024, 2, 29, 12), datetime(9999, 12, 31, 23, 59, 59)]
# New York and Berlin skip or repeat these clock times.
_MOMENTS += [datetime(2024, 3, 10, 2, 30), datetime(2024, 11, 3, 1, 30), datetime(2024, 3, 31, 2, 30), datetime(2024, 10, 27, 2, 30)]

#: The first has the usual types. Parsers differ on many of the others.
DOCUMENTS = [
    '{"n": 1, "x": 2.5, "s": "a", "b": true, "o": {"n": 2, "s": "b"}, "l": [1, 2], "m": [{"s": "c"}, {"s": "d", "n": 3}]}',
    *(f'{{"n": {value}, "x": {value}, "s": {value}, "b": {value}, "o": {{"n": {value}}}, "l": [{value}], "m": [{{"s": {value}}}]}}' for value in [
        "0", "-0", "-0.0", "1.0", "1e5", "1E-7", "0.1234567890123456789", "1e400", "5e-324", "9223372036854775808", "1" + "0" * 25, "01", "1.", "+1", "NaN", "nan", "-Infinity", "inf",
        "null", "false", "True", '""', '"null"', '"1"', '"\u0301é😀"', r'"\u00e9\ud83d\ude00"', r'"\ud83d"', r'"a\u0000\n\/\"b"', r'"\x"', '"\t"', "[]", "{}", "[1,]", "'a'",
    ]),
    *(f'{{"n": 1, "x": {x}, "s": "a", "b": false, "o": {{"n": 2, "s": {s}{more}}}, "l": [], "m": [{{"s": {s}, "n": 1{more}}}]{more}}}' for x, s, more in [
        *((x, '"b"', "") for x in ["-0.0", "0.1234567890123456789", "1E-7", "12345678901234567890.5", "1e99", "1", "null"]),
        *(("1.5", s, "") for s in ['""', '"null"', r'"\u00e9\ud83d\ude00"', r'"\ud83d"', r'"a\u0000\n\/\"b"', r'"\x"', '"\t"', r'"\\"', r'"\", \"s\": \""', "null"]),
        *(("1.5", '"b"', more) for more in [",", ', "s": "c"', r', "\u0073": "c"', ', "S": "c"', ', "ss": 1, "": 2', r', "\u00e9s": [1]', ', "z": [1,]', ', "z": {"a": 1 ,\n}', ', "z": nan', ', "z": [-Infinity]', ', "z": {"s": 1, "s": 2}', ' "z": 1', ', "z": 01']),
    ]),
    '{"n": -0, "x": -0, "s": "a", "l": [-0, 123456789012345678]}', '{"l": [1234567890123456789012345]}', '{"s": "b", "x": 0.5, "n": 2}', '{"s": "b", "n": 2, "s": "c"}', '{"m": [null, {"s": "a"}], "l": [null]}',
    '{"n": 1, "n": 2, "s": "a", "o": {"s": "b", "s": "c"}, "m": [{"s": "a", "s": "b"}]}', r'{"n": 1, "\u006e": 2, "\u0073": "a"}', '{"o": {"n": 1}, "o": {"n": 2}}', '{"n": 1,}', '{"n": 1} x', '{"n": 1}{}',
    ' {"n": 1}', '{"n": 1}\n', '{"n": 1}\x0c', '\ufeff{"n": 1}', '{"n": 1 /* c */}', '{"n": 1}\0', "{}", "[1]", "1", "null", "", '{"o": null, "l": null}', '{"o": [1], "l": {"0": 1}}', '{"o": "{", "l": "["}', '{"N": 1}',
    '{"n": 1, "z": ' + "[" * 3000 + "]" * 3000 + "}", '{"n": 1, "z": ' + "1" * 5000 + "}",
]

#: For each kind of value, its leaves and then its forms. `<kind>` stands for another value.
GRAMMAR = {
    "int": (
        ["r.i", "r.j", "r.k", "r.k", "0", "1", "2", "(-3)", "7", "100"],
        ["(<int> + <int>)", "(<int> - <int>)", "(<int> * <int>)", "(<int> // <int>)", "(<int> % <int>)", "(-<int>)", "(~<int>)", "abs(<int>)",
         "(<int> ** 2)", "(<int> << 3)", "(<int> >> 2)", "(<int> & <int>)", "(<int> | <int>)", "(<int> ^ <int>)", "(<bool> + <int>)", "round(<int>, -1)",
         "int(<float>)", "round(<float>)", "math.floor(<float>)", "math.ceil(<float>)", "int(<decimal>)", "round(<decimal>)", "math.floor(<decimal>)",
         "int(<str>)", "len(<str>)", "len(<list>)", "<str>.find(<str>)", "<str>.rfind('a')", "<str>.count(<str>)", "<str>.index('a')", "<list>.count(<str>)",
         "<date>.year", "<date>.month", "<date>.weekday()", "<date>.toordinal()", "<time>.hour", "<time>.day", "<time>.microsecond", "r.utc.day", "(<date> - <date>).days",
         "(<time> - <time>).seconds", "min(<int>, <int>)", "max(<int>, <int>, <int>, <int>)", "sum(len(w) for w in <list>)", "max((len(w) for w in <list>), default=0)",
         "<user>['age']", "<user>.get('Age', <int>)", "sum(u['age'] for u in r.users if u)", "<local>.hour", "<local>.day", "<local>.weekday()", "<local>.utcoffset().seconds",
         "CODES[<str>]", "CODES.get(<str>, -1)", "divmod(<int>, <int>)[1]", "(<int> or <int>)", "sum(range(<int> % 5))", "min(range(5), key=lambda n: abs(<float> - n))"],
    ),
    "float": (
        ["r.x", "r.x", "r.y", "r.z", "0.0", "0.1", "2.5", "(-1.0)"],
        ["(<float> + <float>)", "(<float> - <int>)", "(<float> * <float>)", "(<float> / <float>)", "(<int> / <int>)", "(<float> // <float>)", "(<float> % <float>)",
         "(-<float>)", "abs(<float>)", "round(<float>, 2)", "round(<float>, 0)", "float(<int>)", "float(<decimal>)", "float(<str>)", "math.sqrt(<float>)",
         "min(<float>, <float>)", "max(<float>, <float>, <float>, <float>, <float>)", "(<float> or <float>)", "(<time> - <time>).total_seconds()", "r.utc.timestamp()",
         "<user>['home']['x']", "(<user>.get('home') or {}).get('x', 0.0)", "RATES.get(<int>, 1.0)", "math.radians(<float>)", "(<float> + <decimal>)", "sum([<float>, <float>])"],
    ),
    "user": (["r.user"], ["r.users[0]", "(r.user or {})", "dict(r.user)", "{**r.user, 'age': <int>}", "(r.user if <bool> else r.users[-1])"]),
    "local": ([], ["r.utc.astimezone(ZoneInfo('Europe/Berlin'))", "<time>.replace(tzinfo=timezone.utc).astimezone(NEW_YORK)", "r.utc.astimezone(timezone(timedelta(hours=-3.5)))"]),
    "inexact": (
        [],
        [*(f"math.{name}(<float>)" for name in ("exp", "log", "log10", "log2", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "tanh")),
         "math.pow(<float>, <float>)", "(<float> ** 2)", "(<float> ** 3)", "(<float> ** 0.5)", "(<int> ** -1)", "math.hypot(<float>, <float>)", "math.atan2(<float>, <float>)", "math.log(<int>, 3)"],
    ),
    "decimal": (
        ["r.d", "r.d", "r.e", "Decimal('0.5')", "Decimal('1.10')"],
        ["(<decimal> + <decimal>)", "(<decimal> - <int>)", "(<decimal> * <decimal>)", "(<decimal> * <int>)", "(-<decimal>)", "abs(<decimal>)", "round(<decimal>, 1)",
         "<decimal>.quantize(Decimal('0.1'), ROUND_HALF_UP)", "<decimal>.quantize(Decimal('0.001'))", "Decimal(<int>)", "max(<decimal>, <decimal>)"],
    ),
    "str": (
        ["r.s", "r.s", "r.t", "r.t", "'a'", "''", "','", "'ß{1}'"],
        [*(f"<str>.{name}()" for name in ("upper", "lower", "casefold", "title", "capitalize", "strip", "lstrip", "rstrip")),
         "(<str> + <str>)", "(<str> * (<int> % 3))", "<str>.strip('a.😀')", "<str>.replace(<str>, <str>)", "<str>.replace('a', 'b', 1)", "<str>[<int>]", "<str>[0]", "<str>[-1]",
         "<str>[<int>:]", "<str>[:<int>]", "<str>[1:-1]", "<str>.removeprefix(<str>)", "<str>.removesuffix('a')", "<str>.zfill(5)", "<str>.rjust(4, '*')", "<str>.partition(<str>)[2]",
         "<str>.rpartition('.')[0]", "str(<int>)", "str(<float>)", "str(<decimal>)", "str(<bool>)", "str(<time>)", "str(r.utc)", "format(<int>, '+06d')", "format(<int>, ',')",
         "format(<float>, '.2f')", "format(<float>, '9.1%')", "format(<decimal>, ',.1f')", "format(<str>, '^7.3')", "('%s-%03d' % (<str>, <int>))", "'{}/{}'.format(<str>, <int>)",
         "<date>.isoformat()", "<time>.strftime('%d %b %y %a %H:%M')", "'-'.join(<list>)", "<list>[0]", "<list>[-1]", "<list>[<int>]", "max(<str>, <str>)", "min(<list>)", "(<str> or <str>)",
         r"re.sub(r'\s+', '$', <str>)", r"re.sub(r'(\w)(\d)', r'\2.\1', <str>)", r"re.search(r'([a-z]+)(,)?', <str>).group(2)", r"re.match(r'.(.*?)b', <str>)[1]",
         "hashlib.md5(<str>.encode()).hexdigest()", "hashlib.sha256(<str>.encode()).hexdigest()", "NAMES.get(<int>)",
         "<user>['name']", "<user>.get('name')", "'/'.join(<user>.keys())", "<local>.strftime('%F %T')", "<local>.strftime('%H %z')", "<local>.isoformat()", "band(<float>)"],
    ),
    "list": (
        ["r.words"],
        ["<str>.split()", "<str>.split(',')", "[u['name'] for u in r.users]", "<str>.split(<str>)", "<str>.split(None, 1)", "<str>.split('.', 1)", "<str>.rsplit('.', 1)", "list(<str>)", "[<str>, <str>]",
         r"re.findall(r'\w+', <str>)", r"re.findall(r'\b[a-c]', <str>, re.I)", r"re.split(r'[\s,]+', <str>)", "[w.upper() for w in <list>]", "[w for w in <list> if len(w) > 1]",
         "[w + <str> for w in <list> if w not in CODES]", "<list>[1:]", "<list>[:<int>]", "(<list> + <list>)", "sorted(<list>)", "[f'{n}{w}' for n, w in enumerate(<list>)]"],
    ),
    "bool": (
        ["r.b"],
        [*(f"(<{a}> {sign} <{b}>)" for sign in ("<", ">=", "==", "!=") for a, b in (("int", "int"), ("float", "float"), ("str", "str"), ("int", "float"), ("decimal", "float"))),
         "(<inexact> < <inexact>)", "(<inexact> - <float> > 0)", "(math.hypot(r.k * 0.1, r.k * 0.7) <= math.hypot(r.k * 0.5, r.k * 0.5))",
         "(<decimal> <= <decimal>)", "(<decimal> > <int>)", "(<date> < <date>)", "(<time> == <time>)", "(<int> == <str>)", "(<int> < <int> <= <int>)", "((<int>, <str>) < (<int>, <str>))",
         "((<float>, <int>) == (<float>, <int>))", "(<bool> and <bool>)", "(<bool> or <bool>)", "(not <bool>)", "(not <float>)", "bool(<str>)", "bool(<decimal>)", "bool(<list>)", "(<bool> ^ <bool>)",
         "(<int> is None)", "(<str> is not None)", "(<bool> is True)", "(<str> in <str>)", "(<str> in <list>)", "(<str> in CODES)", "(<int> in (1, 2, None))", "(<float> in (0.0, 2.5))",
         "(<int> not in range(5))", "<str>.startswith(<str>)", "<str>.endswith(('a', 'c'))", "math.isnan(<float>)", "math.isfinite(<float>)", "<float>.is_integer()", "math.isclose(<float>, <float>)",
         *(f"<str>.{name}()" for name in ("isdigit", "isalpha", "isalnum", "isspace", "isupper", "islower", "isascii")), "isinstance(<int>, int)",
         "bool(<user>)", "(<str> in <user>)", "isinstance(<user>, dict)", "(<local>.time() < <time>.time())",
         r"bool(re.match(r'\d+$', <str>))", r"bool(re.search(r'\W', <str>))", r"bool(re.fullmatch(r'[^,]*a.?', <str>))", "any(w.isdigit() for w in <list>)", "all(w for w in <list>)"],
    ),
    "date": (
        ["r.day", "r.day", "date(2024, 2, 29)"],
        ["(<date> + timedelta(days=<int>))", "<date>.replace(day=1)", "<date>.replace(year=2023)", "<time>.date()", "r.utc.date()", "<local>.date()", "date(2024, <int>, <int>)", "date.fromisoformat(<str>)", "max(<date>, <date>)"],
    ),
    "time": (
        ["r.at", "r.at", "datetime(2024, 1, 1, 12)"],
        ["(<time> - timedelta(hours=<int>))", "<time>.replace(minute=0, microsecond=0)", "r.utc.replace(tzinfo=None)", "datetime.fromisoformat(<str>)", "datetime.strptime(<str>, '%Y-%m-%d')",
         "datetime.fromtimestamp(<float>, timezone.utc).replace(tzinfo=None)"],
    ),
}
# fmt: on

_HEADER = """\
import hashlib, json, math, re
from datetime import date, datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal
from zoneinfo import ZoneInfo

from tests.translate.generator import DOCUMENTS

TEXTS = dict(enumerate(DOCUMENTS))
CODES = {text: len(text) for text in ["", "a", "aaa", "ABC", "12", "-7", "it's", "{0}", "Straße", "a.b.c"]}
NEW_YORK = ZoneInfo("America/New_York")
NAMES = {0: "none", 1: "one", -1: None}
RATES = {n: n / 4 for n in range(-5, 10)}

def band(x):
    if x < 0:
        return "low"
    for limit in (1, 10):
        if x <= limit:
            break
    else:
        return None
    return f"to {limit}"

"""
_FILE_NUMBERS = itertools.count()
_BODIES = [
    "return {0}",
    "return {0}",
    "return ({0}, {1})",
    "return {0} if {test} else None",
    "value = {0}\n    if {test}:\n        value = {1}\n    return value",
    "try:\n        return {0}\n    except (TypeError, ValueError):\n        return {1}",
]


def expression(chance, kind, depth):
    leaves, forms = GRAMMAR[kind]
    if leaves and (depth <= 0 or chance.random() < 0.25):
        return chance.choice(leaves)
    return re.sub(r"<(\w+)>", lambda slot: expression(chance, slot[1], depth - 1), chance.choice(forms))


def functions(seed, count, folder):
    """Functions with a source file. Each has `source`, and `digits` if its last bits may differ."""
    chance, sources, kinds = random.Random(seed), [], []
    for number in range(count):
        kinds.append(chance.choice([*GRAMMAR, "int", "float", "str", "str", "bool"]))
        values = [expression(chance, kinds[-1], chance.choice([1, 2, 2, 3])) for _ in range(2)]
        body = chance.choice(_BODIES).format(*values, test=expression(chance, "bool", 1))
        sources.append(f"def f{number}(r):\n    {body}\n")
    found = load(sources, folder)
    for function, kind in zip(found, kinds):
        function.digits = 13 if kind == "inexact" else None
    return found


def load(sources, folder, header=""):
    """The functions `f0`, `f1`, ... that the sources define, from a new file."""
    path = folder / f"generated_{next(_FILE_NUMBERS)}.py"
    text = _HEADER + header + "\n".join(sources)
    path.write_text(text, encoding="utf-8")
    names = {"__name__": __name__}
    exec(compiled(text, path), names)
    found = [names[f"f{number}"] for number in range(len(sources))]
    for function, source in zip(found, sources):
        function.source, function.digits = source, None
    return found


def compiled(text, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # `7 is None`
        return compile(text, path, "exec")


def rows(seed, count, hostility=0.6):
    """`hostility` is the share of values that are awkward. A ninth as many are None."""
    chance = random.Random(seed)

    def either(hostile, ordinary):
        return chance.choice(hostile) if chance.random() < hostility else ordinary

    def text():
        return either(_TEXTS, "".join(chance.choices("aabcZ019 ,.-é", k=chance.randrange(8))))

    def moment():
        return either(
            _MOMENTS, datetime.fromtimestamp(chance.uniform(0, 2e9), timezone.utc).replace(tzinfo=None)
        )

    def number(scale, hostile):
        return Decimal(
            f"{either([0, 5 * 10 ** (scale - 1), -25 * 10 ** (scale - 2), -1, *hostile], chance.randint(-(10**6), 10**6))}E-{scale}"
        )

    def user():
        fields = {"name": text(), "age": makers["k"](), "home": {"x": makers["z"]()}}
        return {name: None if chance.random() < 0.1 else value for name, value in fields.items()}

    makers = {
        **dict.fromkeys("ij", lambda: either(_INTEGERS, chance.randint(-40, 40))),
        "k": lambda: either([0, 1, -1, 2, 12, 31, 32767, -32768], chance.randint(-6, 30)),
        **dict.fromkeys("xy", lambda: either(_FLOATS, round(chance.uniform(-100, 100), 3))),
        "z": lambda: either([0.0, -0.0, 0.1, 3e38, math.nan], chance.uniform(-1, 1)),
        **dict.fromkeys("st", text),
        "d": lambda: number(2, [10, 250, 10**12 - 1]),
        "e": lambda: number(4, [1000, 10**18, 10**30, 1 - 10**38]),
        "b": lambda: chance.random() < 0.5,
        "day": lambda: date.fromordinal(moment().toordinal()),
        "at": moment,
        "utc": lambda: moment().replace(tzinfo=timezone.utc),
        "user": user,
        "users": lambda: [None if chance.random() < 0.04 else user() for _ in range(chance.randrange(3))],
        "words": lambda: [None if chance.random() < 0.04 else text() for _ in range(chance.randrange(4))],
    }
    columns = {
        name: [None if chance.random() < hostility / 9 else make() for _ in range(count)]
        for name, make in makers.items()
    }
    return pa.table({"n": range(count), **columns}, SCHEMA)
