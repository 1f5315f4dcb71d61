"""Steps that check a translation's guard.

A row that trips it is handed to Python where the engine can do that. Otherwise it fails the query with a
mark. Engines move a later condition below an earlier one. So a guard is a volatile column, and whatever an
odd row might get wrong depends on that column: nothing can drop the row before its guard has seen it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.expressions.values import BOOLEAN, INT64
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.translation import Term, Translation
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.python_callback import YES, PythonCallback, callback_for
from wayang_airflow.sql.relation import Derived, Relation, new_name
from wayang_airflow.sql.rendering import LARGEST_INLINED, Renderer
from wayang_airflow.types.elements import ElementType


@dataclass(frozen=True)
class GuardedSteps:
    op: ops.Operator
    dialect: Dialect

    def callback(self, udf: Udf, source: Relation) -> PythonCallback | None:
        is_possible = self.dialect.calls_python and self._needed(translation_of(udf).guard) is not None
        return callback_for(self.op, udf, source.type) if is_possible else None

    def _answered(self, rows: Relation, callback: PythonCallback) -> Relation:
        """Without the last column. Where that holds a ticket, Python's element takes the row's place."""
        *names, ticket = rows.columns
        answers = (
            callback.answer(ticket, leaf, self.dialect.type_name(arrow))
            for leaf, arrow in enumerate(callback.result.schema.types)
        )
        items = (
            f"CASE WHEN {ticket} IS NULL THEN {name} ELSE {answer} END AS {name}"
            for name, answer in zip(names, answers)
        )
        body = f"SELECT {', '.join(items)} FROM {rows.name}"
        return Relation(new_name(), callback.result, body, (rows,), (), rows.derived, self.op)

    def _project(
        self,
        source: Relation,
        values: Sequence[Term],
        type: ElementType,
        guard: Term | None = None,
        trusted: Sequence[bool] = (),
        callback: PythonCallback | None = None,
    ) -> Relation:
        """One term for each leaf of `type`. A `trusted` one is right on odd rows, or only aggregated.

        The last of the values are those that a `callback` answers for.
        """
        guard = self._needed(guard)
        renderer = self._renderer(source, values, guard)
        rows, verdict, ticket, items, derived = renderer.source(), None, "", [], {}
        if guard is not None and callback is not None:
            rows, ticket = self._with_ticket(rows, renderer[guard].text, callback)
            verdict = f"{ticket} >= 0"
        elif guard is not None:
            rows, verdict = self._with_verdict(rows, renderer[guard].text, "TRUE")
        for index, value in enumerate(values):
            text, origin = renderer[value].text, renderer[value].derived
            if verdict and not (index < len(trusted) and trusted[index]):
                branches = f"{verdict} THEN {text}"
                if callback is not None:
                    leaf = index - len(values) + len(callback.answers)
                    answer = callback.answer(ticket, leaf, self.dialect.type_name(value.type))
                    branches = f"{ticket} = 0 THEN {text} ELSE {answer}"
                text, origin = f"CASE WHEN {branches} END", Derived()
            elif origin.size > LARGEST_INLINED:
                text, origin = self.dialect.pinned.format(text), Derived()
            if origin != Derived():
                derived[f"c{index}"] = origin
            items.append(f"{text} AS c{index}")
        body = f"SELECT {', '.join(items + source.order_columns)} FROM {rows.name}"
        body += f" WHERE {verdict}" if verdict else ""
        return Relation(new_name(), type, body, (rows,), source.order, derived, self.op)

    def _with_verdict(
        self, rows: Relation, guard: str, otherwise: str, callback: PythonCallback | None = None
    ) -> tuple[Relation, str]:
        odd = f"{self._asked(rows, callback)} = {YES}" if callback else self._trip(BOOLEAN)
        text, name = f"CASE WHEN {guard} THEN {odd} ELSE {otherwise} END", new_name("keep")
        text = text if self.dialect.failure_is_pinned else self.dialect.pinned.format(text)
        return self._with(rows, f"{text} AS {name}", callback), name

    def _with_ticket(self, rows: Relation, guard: str, callback: PythonCallback) -> tuple[Relation, str]:
        name = new_name("ticket")
        item = f"CASE WHEN {guard} THEN {self._asked(rows, callback)} ELSE 0 END AS {name}"
        return self._with(rows, item, callback), name

    def _asked(self, rows: Relation, callback: PythonCallback) -> str:
        return f"coalesce({callback.ticket(rows.type)}, {self._trip(INT64)})"

    def _with(self, rows: Relation, item: str, callback: PythonCallback | None = None) -> Relation:
        body = f"SELECT *, {item} FROM {rows.name}"
        return Relation(new_name(), rows.type, body, (rows,), rows.order, callback=callback)

    def _trip(self, arrow: pa.DataType) -> str:
        # In two halves, so that an error which merely quotes the query does not hold the mark.
        return self.dialect.fail(
            f"('[wayang' || ':guard:{self.op.id}:wayang]')", self.dialect.type_name(arrow)
        )

    def _needed(self, guard: Term | None) -> Term | None:
        """None where the job has taken the odd rows out already."""
        source = self.op.inputs[0]
        return None if isinstance(source, ops.Filter) and source.calls_python is False else guard

    def _renderer(self, source: Relation, values: Sequence[Term], guard: Term | None = None) -> Renderer:
        return Renderer(source, [*values, guard] if guard else values, self.op, self.dialect)


def translation_of(udf: Udf) -> Translation:
    assert udf.translation is not None
    return udf.translation
