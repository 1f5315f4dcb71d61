"""Looks for a difference between generated functions in an engine and in plain Python.

One job computes many functions, and each one's guard, for every row. Where the guard trips, the product
calls Python. Everywhere else Python must not raise, and must give just what the engine gave.

    python -m tests.translate.campaign --engine local.arrow --pairs 50000
"""

import argparse
import math
import signal
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from tests.translate import generator
from tests.translate.comparing import elements_of, ran_in_engine, spelled
from wayang_airflow import Configuration, PlanBuilder, WayangContext, WayangError
from wayang_airflow.expressions.values import BOOLEAN, INT64, Unsupported
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.operators import Count
from wayang_airflow.plan.translation import Translation
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.dialects.spark import SPARK
from wayang_airflow.sql.relation import table
from wayang_airflow.sql.rendering import Renderer
from wayang_airflow.translate import operators, terms
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.types.elements import Scalar, records_of, tuple_of

ROW_TYPE = records_of(generator.SCHEMA)
DIALECTS = {"local.arrow": DUCKDB, "spark.dataset": SPARK}
_FUNCTIONS_A_JOB = 25
_LONG_ROW = 1000


@dataclass
class Tally:
    refused: int = 0
    #: Pairs of a translated function and a row: those that the engine answered, and those left to Python.
    answered: int = 0
    guarded: int = 0
    #: For each function that differs from Python, the first row on which it does.
    differences: dict = field(default_factory=dict)


def compare(functions, rows, load, dialect, tally, documents=generator.DOCUMENTS[:1]):
    """`load()` gives a plan, and the rows as its DataQuanta. `documents` stand for the first rows' JSON."""
    translated = [(f, translation) for f in functions if (translation := _translation(f, dialect, documents))]
    tally.refused += len(functions) - len(translated)
    for start in range(0, len(translated), _FUNCTIONS_A_JOB):
        _compare(translated[start : start + _FUNCTIONS_A_JOB], elements_of(rows), load, tally)


def _translation(function, dialect, documents):
    try:
        found = operators.translate_map(Udf(function, sample=lambda _: documents), ROW_TYPE)
        Renderer(table("t", ROW_TYPE), [*found.values, found.guard or terms.FALSE], Count(None), dialect)
    except (Raises, Refusal, Unsupported, RecursionError):
        return None
    return found


def _compare(translated, rows, load, tally):
    try:
        results = _run([translation for _, translation in translated], load)
    except WayangError as error:
        if len(translated) == 1:
            [(function, _)] = translated
            tally.differences[function] = f"{function.source}the engine failed: {str(error)[:400]}"
        else:
            for half in (translated[::2], translated[1::2]):
                _compare(half, rows, load, tally)
        return
    assert len(results) == len(rows)
    for position, (function, _) in enumerate(translated, 1):
        answers = [(rows[result[0]], result[position][1]) for result in results if not result[position][0]]
        tally.answered += len(answers)
        tally.guarded += len(rows) - len(answers)
        wrong = (_difference(function, row, answer) for row, answer in answers)
        if difference := next(filter(None, wrong), None):
            tally.differences[function] = difference


def _run(translations, load):
    values, types = [terms.make("col", INT64, value="n")], [Scalar(INT64)]
    for translation in translations:
        is_odd = terms.test("is_true", translation.guard or terms.FALSE)
        values += [is_odd, *(terms.mask(value, terms.negate(is_odd)) for value in translation.values)]
        types.append(tuple_of(Scalar(BOOLEAN), translation.type))
    plan, quanta = load()
    with mock.patch.object(
        operators, "translate_map", return_value=Translation(tuple_of(*types), tuple(values))
    ):
        results = quanta.map(lambda row: row).collect()
    if not ran_in_engine(plan):
        raise WayangError(str(plan.explanations[-1].to_dict()["warnings"]))
    return results


def _within_a_second(function, row):
    """Of processor time. A loop that adds to the list which it runs over never ends, and fills the memory."""

    def give_up(*_):
        raise TimeoutError("it does not end")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 1)
    try:
        return function(row)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _difference(function, row, answer):
    try:
        expected = _within_a_second(function, row)
    except Exception as error:
        expected = error
    if isinstance(expected, TimeoutError) and len(repr(row)) > _LONG_ROW:
        return None  # nested loops over a long text are only slow, and an endless one shows on short rows too
    if spelled(expected) == spelled(answer) or (
        function.digits and _is_close(expected, answer, function.digits)
    ):
        return None
    used = {name: value for name, value in row.as_dict().items() if f"r.{name}" in function.source}
    return f"{function.source}on {used!r:.400} Python gives {expected!r:.400}, and the engine {answer!r:.400}"


def _is_close(ours, theirs, digits):
    if type(ours) is type(theirs) is tuple:
        return all(_is_close(a, b, digits) for a, b in zip(ours, theirs))
    are_floats = type(ours) is type(theirs) is float and ours != 0
    return spelled(ours) == spelled(theirs) or (
        are_floats and math.isclose(ours, theirs, rel_tol=10**-digits)
    )


def context_on(engine):
    settings = {"wayang.core.platforms": engine.partition(".")[0], "wayang.core.channels": engine}
    return WayangContext(Configuration(settings))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=DIALECTS, default="local.arrow")
    parser.add_argument(
        "--pairs", type=int, default=50_000, help="function-and-row pairs that the engine answers"
    )
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    tally, seed = Tally(), options.seed
    with context_on(options.engine) as context, tempfile.TemporaryDirectory() as folder:
        while tally.answered < options.pairs:
            rows, plan = generator.rows(seed, 80), PlanBuilder(context)
            loaded = plan, plan.load_collection(rows)
            functions = generator.functions(seed, 100, Path(folder))
            compare(functions, rows, lambda loaded=loaded: loaded, DIALECTS[options.engine], tally)
            seed += 1
    print(*tally.differences.values(), sep="\n\n")
    print(
        f"{(seed - options.seed) * 100:,} functions, of which {tally.refused:,} stay Python. "
        f"The engine answered {tally.answered:,} pairs and left {tally.guarded:,} to Python. "
        f"{len(tally.differences)} differences."
    )
    return bool(tally.differences)


if __name__ == "__main__":
    sys.exit(main())
