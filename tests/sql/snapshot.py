"""The SQL that each dialect gets for the test corpus. To accept a change: python -m tests.sql.snapshot"""

import hashlib
import itertools
import re
from pathlib import Path

from tests.conformance import meanings, queries
from tests.translate import corpus
from tests.translate.comparing import in_plan
from wayang_airflow import PlanBuilder
from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.optimizer.inference import Inference
from wayang_airflow.plan.graph import topological
from wayang_airflow.sql import lowering
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.dialects.postgres import POSTGRES
from wayang_airflow.sql.dialects.spark import SPARK
from wayang_airflow.sql.relation import table

DIALECTS = {"duckdb": DUCKDB, "spark": SPARK, "postgres": POSTGRES}
FOLDER = Path(__file__).with_name("snapshots")
# Of longer SQL, the start and a digest are kept.
_WIDTH = 240
_NUMBERED = re.compile(r"\b(r|h|keep|ticket|wayang_answer_|wayang_ask\()(\d+)")


def cases():
    plan, row = PlanBuilder(), meanings.ROW
    for expression, _ in meanings.MEANINGS:
        used = re.findall(r'col\("(\w+)"\)', repr(expression)) or ["v0"]
        name = re.sub(r'col\("(\w+)"\)', lambda found: f"<{row[found[1]].type}>", repr(expression))
        yield name, plan.load_collection(row.select(list(dict.fromkeys(used)))).select(v=expression)
    tables = {name: plan.load_collection(rows) for name, rows in queries.TABLES.items()}
    for text in queries.listed(queries.SCALARS + queries.SCALARS_FOR_SPARK.lstrip()):
        if "current_date" not in text:
            yield text, plan.sql(f"select {text} from t", t=tables["t"])
    for name, text in (queries.QUERIES | queries.QUERIES_FOR_SPARK).items():
        if "scalars" not in name:
            yield name, plan.sql(text, **tables)
    for case in corpus.CASES:
        yield case.name, in_plan(case.kind, plan.load_collection(case.data), case.function, case.key)


def snapshots():
    """The text of each dialect's file."""
    lines = {name: [] for name in DIALECTS}
    infer = Inference(JobEnvironment(Configuration()), itertools.count(100))
    for label, quanta in cases():
        [op] = infer([quanta._op])
        op = op.but(id=len(topological([op])))
        for name, dialect in DIALECTS.items():
            if dialect is not DUCKDB or op.kind != "sql":  # DuckDB runs a query's own text
                lines[name].append(f"{label}\n    {_sql(op, dialect)}\n")
    return {name: "".join(found) for name, found in lines.items()}


def _sql(op, dialect):
    if reason := lowering.refusal(op, dialect):
        return f"-- {reason}"
    inputs = [table(f"t{index}", source.type) for index, source in enumerate(op.inputs)]
    steps = [step.body for step in lowering.lower(op, inputs, dialect).steps() if step.body]
    numbers = {}
    text = _NUMBERED.sub(lambda m: f"{m[1]}{numbers.setdefault(m[0], len(numbers))}", "; ".join(steps))
    text = re.sub(r"(wayang_answer_\d+\()\d+", r"\1#", text)
    text = re.sub(r"(wayang_call_\w+\(CAST\()\d+", r"\1#", text)
    text = ascii(" ".join(text.split()))[1:-1].replace("\\'", "'")
    if len(text) <= _WIDTH:
        return text
    return f"{text[:_WIDTH]}... {len(text)} characters, {hashlib.sha256(text.encode()).hexdigest()[:8]}"


if __name__ == "__main__":
    for dialect_name, snapshot in snapshots().items():
        (FOLDER / f"{dialect_name}.txt").write_text(snapshot, encoding="utf-8")
