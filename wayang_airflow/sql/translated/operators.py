"""Each kind of operator with a translated function, as steps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from wayang_airflow.expressions.binder import bind
from wayang_airflow.expressions.nodes import Col, Expr, Lit, conjuncts, postorder, walk, with_args
from wayang_airflow.expressions.values import BOOLEAN, INT64, Unsupported, type_of
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey, Key, Udf
from wayang_airflow.plan.translation import GuardTripped, Term, Translation, TranslationFailed, term_of
from wayang_airflow.sql import steps
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.python_callback import TICKETS, PythonCallback
from wayang_airflow.sql.relation import Relation, new_name
from wayang_airflow.sql.rendering import LARGEST_INLINED, Renderer
from wayang_airflow.sql.translated import best_rows
from wayang_airflow.sql.translated.guards import GuardedSteps, translation_of
from wayang_airflow.types.elements import Composite, ElementType, records_of
from wayang_airflow.types.record import Record

_FAULT = re.compile(
    "(?:Binder|Parser|Conversion|Out of Range|INTERNAL) Error|pattern too large|StackOverflowError"
    "|DATATYPE_MISMATCH|ARITHMETIC_OVERFLOW|PARSE_SYNTAX_ERROR"
)
_FOLDS = {"sum": "try_sum", "least": "min_by", "greatest": "max_by"}
_TRUE = Lit(True, BOOLEAN)
_MARK = re.compile(r"\[wayang:guard:(\d+):wayang\]")


def lower(op: ops.Operator, inputs: Sequence[Relation], dialect: Dialect) -> Relation:
    if op.calls_python:
        raise Unsupported("it met rows that only Python can judge")
    lowering = _Lowering(op, dialect)
    match op:
        case ops.Map():
            return lowering.map(inputs[0], op.udf)
        case ops.Filter(condition=Udf() as condition):
            translation = translation_of(condition)
            source = lowering.narrowed(inputs[0], translation)
            return lowering.filter(source, translation, lowering.callback(condition, source))
        case ops.FlatMap():
            return lowering.flat_map(inputs[0], op.udf)
        case ops.Reduce():
            return lowering.reduce(inputs[0], op.key, translation_of(op.udf))
        case ops.GroupMap():
            return lowering.group_map(inputs[0], op.key, translation_of(op.udf))
        case ops.Sort(key=Udf() as key):
            return lowering.sort(inputs[0], key, op.descending)
        case ops.Join(left_key=Udf() as ours, right_key=Udf() as theirs):
            return lowering.join(inputs, [ours, theirs])
    raise Unsupported(f"{op.kind} has no form in SQL")


def failure(text: str, relation: Relation) -> GuardTripped | None:
    steps = [step for step in relation.steps() if step.op is not None]
    ours = {s.op.id for s in steps if s.op and s.op.udfs and s.op.calls_python is None}
    if (found := _MARK.search(text)) and int(found[1]) in ours:
        return GuardTripped(int(found[1]), is_misfit=False)
    # Only the kind of fault is kept, since the rest may quote a captured value.
    if ours and (fault := _FAULT.search(text)) and not any(step.risks for step in steps):
        return TranslationFailed(fault[0])
    return None


class _Lowering(GuardedSteps):
    def map(self, source: Relation, udf: Udf) -> Relation:
        translation = translation_of(udf)
        trusted = [name in translation.copied for name in translation.type.leaves]
        values, type, guard = translation.values, translation.type, translation.guard
        return self._project(source, values, type, guard, trusted, self.callback(udf, source))

    def filter(
        self, source: Relation, translation: Translation, callback: PythonCallback | None = None
    ) -> Relation:
        [condition], guard = translation.values, self._needed(translation.guard)
        renderer = self._renderer(source, [condition], guard)
        verdict, derived, rows = renderer[condition].text, renderer[condition].derived, renderer.source()
        if guard is not None:
            rows, verdict = self._with_verdict(rows, renderer[guard].text, verdict, callback)
        elif derived.fallible or derived.size > LARGEST_INLINED or self.op.calls_python is False:
            name = new_name("keep")
            rows, verdict = self._with(rows, f"{self.dialect.pinned.format(verdict)} AS {name}"), name
        body = f"SELECT {', '.join(source.columns + source.order_columns)} FROM {rows.name} WHERE {verdict}"
        return Relation(new_name(), source.type, body, (rows,), source.order, source.derived, self.op)

    def narrowed(self, source: Relation, translation: Translation) -> Relation:
        """A guard hides its filter from the reader. Plain conditions before it let that skip row groups."""
        implied = translation.pruning_condition
        if implied is None or translation.guard is None or not isinstance(self.op.inputs[0], ops.Read):
            return source
        for part in filter(_is_for_a_reader, conjuncts(implied)):
            with suppress(Unsupported):  # the filter itself follows in any case
                source = steps.keep_rows(source, part, self.op, self.dialect)
        return source

    def flat_map(self, source: Relation, udf: Udf) -> Relation:
        translation, callback = translation_of(udf), self.callback(udf, source)
        explosion = translation.explosion
        assert explosion is not None
        if source.order:
            raise Unsupported("an exploded list has no order in SQL")
        carried, (keep, *results) = _per_row([explosion.keep, *translation.values], explosion.item)
        items, lists = [explosion.item], [explosion.items]
        if callback is not None:
            # A row has items or tickets, never both, and the two lists are exploded side by side.
            items.append(Col("\x1fticket", INT64))
            lists.append(Lit(None, TICKETS))
            has_ticket = term_of("not", BOOLEAN, term_of("is_null", BOOLEAN, items[-1]))
            keep = keep if keep == _TRUE else term_of("or", BOOLEAN, has_ticket, keep)
        values, trusted = [*carried, *lists], [callback is not None] * len(carried)
        rows = self._project(source, values, steps.row_type(values), translation.guard, trusted, callback)
        rows = self._exploded(rows, list(carried.values()), items)
        if keep != _TRUE:
            rows = self.filter(rows, Translation(rows.type, (keep,)))
        if callback is None:
            return self._project(rows, results, translation.type)
        values = [*results, items[-1]]
        return self._answered(self._project(rows, values, steps.row_type(values)), callback)

    def _exploded(self, rows: Relation, carried: Sequence[Term], items: Sequence[Term]) -> Relation:
        """The columns after the carried ones are lists of these items."""
        count = len(carried)
        lists = [
            term_of("explode", item.type, each) for each, item in zip(steps.leaves(rows.type)[count:], items)
        ]
        renderer = self._renderer(rows, lists)
        exploded = [f"{renderer[each].text} AS {name}" for each, name in zip(lists, rows.columns[count:])]
        body = f"SELECT {', '.join(rows.columns[:count] + exploded)} FROM {rows.name}"
        type = records_of((term.value, term.type) for term in (*carried, *items))
        return Relation(new_name(), type, body, (rows,), (), rows.derived)

    def sort(self, source: Relation, key: Udf, descending: bool) -> Relation:
        rows, count = self._with_key(source, key), len(source.columns)
        by = steps.leaves(rows.type)[count:]
        return replace(steps.sort(rows, by, [descending] * len(by), self.op, self.dialect), type=source.type)

    def join(self, sources: Sequence[Relation], udfs: Sequence[Udf]) -> Relation:
        keys = [translation_of(udf) for udf in udfs]
        if _key_outline(keys[0].type) != _key_outline(keys[1].type):
            raise Unsupported("the two keys differ in type")
        left, right = map(self._with_key, sources, udfs)
        count, width = len(keys[0].values), len(left.columns)
        by = steps.leaves(left.type)[-count:], steps.leaves(right.type)[-count:]
        nulls_match = any(value.nullable for key in keys for value in key.values)
        joined = steps.join(left, right, *by, "inner", self.op, self.dialect, nulls_match)
        leaves = steps.leaves(joined.type)
        kept = [*leaves[: width - count], *leaves[width:-count]]
        return steps.project(joined, kept, self.op.type, self.op, self.dialect)

    def _to_group(
        self, source: Relation, key: Key | None, values: Sequence[Term], guard: Term | None
    ) -> tuple[Relation, list[Term], dict[Term, Expr]]:
        """Rows that hold the key and then the values; the key's terms; and the column of each term."""
        keys = []
        if isinstance(key, ColumnKey):
            exprs = [bind(expr, source.type, self.op.place) for expr in key.exprs]
            added = [(f"\x1fkey{index}", type_of(expr)) for index, expr in enumerate(exprs)]
            type = _beside(source.type, added)
            source = steps.project(source, [*steps.leaves(source.type), *exprs], type, self.op, self.dialect)
            keys = steps.leaves(type)[-len(added) :]
        elif key is not None and self.callback(key, source):
            count, rows = len(source.columns), self._with_key(source, key)
            added = [(f"\x1fkey{index}", arrow) for index, arrow in enumerate(rows.type.schema.types[count:])]
            source = replace(rows, type=_beside(source.type, added))
            keys = steps.leaves(source.type)[count:]
        elif key is not None:
            keys = list(dict.fromkeys(translation_of(key).values))
            guard = _either(translation_of(key).guard, guard)
        needed = list(dict.fromkeys([*keys, *values]))
        trusted = [term.function == "col" or term not in keys for term in needed]
        rows = self._project(replace(source, order=()), needed, steps.row_type(needed), guard, trusted)
        return rows, keys, dict(zip(needed, steps.leaves(rows.type)))

    def group_map(self, source: Relation, key: Key | None, translation: Translation) -> Relation:
        totals = translation.aggregates
        rows, keys, column = self._to_group(source, key, [arg for each in totals for arg in each.args], None)
        results = [
            column[each.args[0]]
            if each.function == "first" and each.args[0] in keys
            else term_of(each.function, each.type, *(column[arg] for arg in each.args))
            for each in totals
        ]
        grouped = self._grouped(rows, len(keys), results, steps.row_type(totals, "a"))
        return self._project(grouped, translation.values, translation.type, translation.guard)

    def reduce(self, source: Relation, key: Key | None, reducer: Translation) -> Relation:
        rows, keys, column = self._to_group(source, key, [*reducer.values, *reducer.score], reducer.guard)
        results = [
            # Equal floats may differ in sign, and a group keeps neither.
            column[value]
            if value in keys and fold != "sum" and not pa.types.is_floating(value.type)
            else term_of(
                _FOLDS.get(fold, fold),
                field.type,
                column[value],
                *(column[term] for term in reducer.score if fold in ("least", "greatest")),
            )
            for value, fold, field in zip(reducer.values, reducer.folds, reducer.type.schema)
        ]
        return self._grouped(rows, len(keys), results, reducer.type)

    def _grouped(self, rows: Relation, count: int, results: Sequence[Term], type: ElementType) -> Relation:
        groups = [
            self.dialect.key(name, field.type) for name, field in zip(rows.columns[:count], rows.type.schema)
        ]
        doubts: dict[Term, Term] = {}
        if self.dialect.picks_rows_as_structs:
            results, doubts = best_rows.as_structs(results)
        by_name, items = dict(zip(rows.columns, groups)), []
        renderer = Renderer(rows, [*results, *doubts.values()], self.op, self.dialect, adds_steps=False)
        for index, result in enumerate(results):
            text = renderer[result].text
            if result in doubts:
                doubt = renderer[doubts[result]].text
                text = f"CASE WHEN {doubt} THEN {self._trip(result.type)} ELSE {text} END"
            if result.function == "try_sum" and not pa.types.is_floating(result.type):
                text = f"coalesce({text}, {self._trip(result.type)})"
                # Spark computes the one group of no rows before HAVING drops it.
                text = text if groups else f"CASE WHEN count(*) > 0 THEN {text} END"
            items.append(f"{by_name.get(text, text)} AS g{index}")
        grouping = f"GROUP BY {', '.join(groups)}" if groups else "HAVING count(*) > 0"
        names = ", ".join(f"g{index} AS c{index}" for index in range(len(items)))
        body = f"SELECT {names} FROM (SELECT {', '.join(items)} FROM {rows.name} {grouping}) grouped"
        return Relation(new_name(), type, body, (rows,), op=self.op)

    def _with_key(self, source: Relation, udf: Udf) -> Relation:
        key = translation_of(udf)
        values = [*steps.leaves(source.type), *key.values]
        trusted = [*(True for _ in source.columns), *(name in key.copied for name in key.type.leaves)]
        return self._project(
            source, values, steps.row_type(values), key.guard, trusted, self.callback(udf, source)
        )


def _per_row(roots: Sequence[Term], item: Term) -> tuple[dict[Term, Term], list[Term]]:
    """The largest parts that are the same for all of a row's items, each with a column; the roots over those.

    They are computed before the list is exploded, where the guard needs most of them too.
    """
    carried: dict[Term, Term] = {}
    constants: set[Term] = set()
    per_item = {item: item}

    def after(term: Term) -> Term:
        if term in per_item or term in constants:
            return per_item.get(term, term)
        return carried.setdefault(term, Col(f"\x1f{len(carried)}", term.type))

    for term in postorder(*roots):
        if not isinstance(term, Col) and constants.issuperset(term.args):
            constants.add(term)
        elif term.args and (term.variables or _is_span(term) or any(arg in per_item for arg in term.args)):
            per_item[term] = with_args(term, list(map(after, term.args)))
    return carried, list(map(after, roots))


def _is_span(term: Term) -> bool:
    return bool(pa.types.is_duration(term.type))


def _is_for_a_reader(condition: Expr) -> bool:
    """On one column, and no float: SQL orders NaN, where Python does not."""
    columns = {node for node in walk(condition) if isinstance(node, Col)}
    return len(columns) == 1 and not pa.types.is_floating(type_of(columns.pop()))


def _either(ours: Term | None, theirs: Term | None) -> Term | None:
    return term_of("or", BOOLEAN, ours, theirs) if ours and theirs else ours or theirs


def _beside(type: ElementType, added: Sequence[tuple[str, pa.DataType]]) -> Composite:
    return records_of([*((field.name, field.type) for field in type.schema), *added])


def _key_outline(type: ElementType) -> object:
    """Equal for two keys that are equal in Python just when their leaves are equal in SQL."""
    if not isinstance(type, Composite):
        arrow = type.schema.types[0]
        return ("decimal", arrow.scale) if pa.types.is_decimal(arrow) else arrow
    is_tuple = issubclass(type.cls, tuple) and type.cls is not Record
    return tuple if is_tuple else (type.cls, type.names), list(map(_key_outline, type.items))
