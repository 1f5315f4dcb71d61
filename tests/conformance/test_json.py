"""JSON in texts reads alike in Python and in DuckDB."""

from decimal import Decimal

import pyarrow as pa
import pytest

from wayang_airflow import DataError, PlanError, col

pytestmark = pytest.mark.parametrize("engine", ["local.rows", "local.arrow"])

NUMBERS = {"1.50": "1.5", "1e3": "1000.0", "1e21": "1e21", "15e-8": "1.5e-7", "1e-6": "0.000001", "-0": "0"}
AS_THEY_ARE = ["1e999", "-0.0", "1" * 30, "true", r'{"a":1,"a":["é\u001F\n\\u0a"]}']
NO_JSON = ["[1,]", "NaN", "[-inf]", "{'a': 1}", "01", "1 2", "", r'"\ud800"', '"a\tb"']
ORDER = pa.struct({"a/b": pa.int64(), "parts": pa.list_(pa.list_(pa.int8())), "day": pa.date32()})


def computed(plan, texts, expression):
    return [row.v for row in plan.load_collection(pa.table({"s": texts})).select(v=expression).collect()]


def test_values_as_text(engine_plan):
    expected = NUMBERS | {text: text for text in AS_THEY_ARE} | dict.fromkeys([*NO_JSON, " null"])
    expected |= {'"nan, ]"': "nan, ]", "[ 1.0 , {} ]": "[1.0,{}]"}
    assert computed(engine_plan, list(expected), col("s").str.json_path_match("$")) == list(expected.values())


def test_decoding(engine_plan):
    texts = ['{"a/b": "5", "a/b": 6, "parts": [[1], null, []], "more": 1}', " null ", None]
    assert computed(engine_plan, texts, col("s").str.json_decode(ORDER)) == [
        *({"a/b": 5, "parts": [[1], None, []], "day": None}, None, None)
    ]
    exact = col("s").str.json_decode(pa.decimal128(30, 2))
    assert computed(engine_plan, ["12345678901234567890.12"], exact) == [Decimal("12345678901234567890.12")]


@pytest.mark.parametrize(
    ("text", "lenient"),
    [
        ("{", None),
        ("[]", None),
        ('{"a/b": 1.5}', {"a/b": None, "parts": None, "day": None}),
        ('{"parts": [[300], 1]}', {"a/b": None, "parts": [[None], None], "day": None}),
    ],
)
def test_what_does_not_fit_fails_unless_it_may_be_null(engine_plan, text, lenient):
    assert computed(engine_plan, [text], col("s").str.json_decode(ORDER, strict=False)) == [lenient]
    with pytest.raises(DataError, match="Cannot convert"):
        computed(engine_plan, [text], col("s").str.json_decode(ORDER))


def test_a_path_names_one_value(engine_plan):
    with pytest.raises(PlanError, match="use json_decode"):
        computed(engine_plan, ["[]"], col("s").str.json_path_match("$[*]"))
