"""A function of a group's list, as aggregates of its rows and terms over those."""

from __future__ import annotations

from collections.abc import Collection

from pyarrow import types

from wayang_airflow.expressions.functions.registry import FUNCTIONS
from wayang_airflow.expressions.nodes import Col, columns_of, postorder
from wayang_airflow.expressions.values import INT64
from wayang_airflow.plan.functions import ColumnKey, Key, Udf
from wayang_airflow.plan.translation import Term, Translation
from wayang_airflow.translate import terms
from wayang_airflow.translate.analysis import pruning
from wayang_airflow.translate.interpreter import elements
from wayang_airflow.translate.interpreter.calls import Interpreter
from wayang_airflow.translate.library.groups import ROW, ROWS, GroupRows
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import TRUE, both, make, mask
from wayang_airflow.translate.values import MOMENTS, kind_of
from wayang_airflow.types.elements import ElementType

# Equal values of these kinds are the same, unlike 0.0 and -0.0.
_EXACT_KINDS = ("bool", "int", "decimal", "str", *MOMENTS)


def translate_group_map(key: Key, udf: Udf, type: ElementType) -> Translation:
    t = Interpreter(may_call_python=True)
    result = t.apply(udf, GroupRows(elements.symbolic(type)))
    result_type, values = elements.columns(t, result, "result")
    # Lists are taken to be shorter than this.
    t.guard(terms.test("lt", 2**31 - 1, terms.size(ROWS)))
    shared = _same_in_a_group(key, type)
    keys = {name: value for name, value in zip(result_type.leaves, values) if value in shared}
    copied = {} if t.catches else pruning.copied_columns(keys)
    aggregates = _Aggregates(shared)
    values = [aggregates.outside(value) for value in values]
    # A key's own guard is on its columns, and so is the guard of the same key computed from `group[0]`.
    aggregates.shared = {*shared, *terms.columns_in(*shared)}
    guard = aggregates.outside(t.odd)
    return Translation(result_type, tuple(values), guard, aggregates=tuple(aggregates.columns), copied=copied)


def _same_in_a_group(key: Key, type: ElementType) -> set[Term]:
    if isinstance(key, ColumnKey):
        names = {expr.name for expr in key.exprs if isinstance(expr, Col)}
        found = [elements.column(name, leaf.arrow) for name, leaf in type.leaves.items() if name in names]
    elif key.translation is None:
        raise Refusal("its key stays Python")
    else:
        found = list(key.translation.values)
    # An integer column is widened before it is used.
    found += [term.args[0] for term in found if term.function == "cast" and term.type == INT64]
    return {term for term in found if term.function != "lit" and _is_exact(term)}


def _is_exact(term: Term) -> bool:
    return kind_of(term) in _EXACT_KINDS or types.is_integer(term.type)


class _Aggregates:
    def __init__(self, shared: Collection[Term]) -> None:
        self.shared = shared
        #: Each aggregate of the rows, and the column that holds it.
        self.columns: dict[Term, Term] = {}
        self._done: dict[Term, Term] = {}

    def outside(self, term: Term) -> Term:
        """The same term over the aggregates' columns."""
        if term not in self._done:
            if (aggregate := self._as_aggregate(term)) is not None:
                column = terms.column_like(term, f"a{len(self.columns)}")
                self._done[term] = self.columns.setdefault(aggregate, column)
            elif term is ROWS:
                raise Refusal("a use of a group's list other than to count, add up or find the best")
            elif term.function == "col":
                raise Refusal("a value that depends on the order of a group's rows")
            else:
                self._done[term] = terms.rebuilt(term, [self.outside(arg) for arg in term.args])
        return self._done[term]

    def _as_aggregate(self, term: Term) -> Term | None:
        function, args = term.function, term.args
        if term in self.shared:
            return make("first", term.type, term)
        if not args or ROWS not in postorder(args[0]):
            return None
        if function == "list_len" and args[0].function == "list_distinct":
            function, args = "n_unique", args[0].args
        if (rows := _rows_in(args[0])) is None:
            return None
        condition, item = rows
        if function == "list_len":
            return make("count", term.type, self._inside(mask(terms.lit(1), condition)))
        if function == "exists" and item is ROW:
            return make("any", term.type, self._inside(terms.test("is_true", both(condition, args[2]))))
        if FUNCTIONS[function].is_aggregate:
            items = [rows[1] for rows in map(_rows_in, args) if rows]
            return make(function, term.type, *(self._inside(mask(each, condition)) for each in items))
        return None

    def _inside(self, root: Term) -> Term:
        """An aggregate's argument, over the columns of a row."""
        if ROWS.value in columns_of(root):
            raise Refusal("a loop over a group that uses a total of the same group")
        if not terms.columns_in(root) <= set(self.shared):
            raise Refusal("a value that depends on the order of a group's rows")
        done: dict[Term, Term] = {}
        for term in postorder(root):
            if term.function == "struct_field" and term.args[0] is ROW:
                done[term] = elements.column(term.args[1].value, term.type)
            else:
                done[term] = terms.rebuilt(term, [done[arg] for arg in term.args])
        return done[root]


def _rows_in(items: Term) -> tuple[Term, Term] | None:
    """For a list with an item for some of the group's rows: which rows, and the item."""
    if items is ROWS:
        return TRUE, ROW
    if items.function == "coalesce":
        return _rows_in(items.args[0])
    if items.function not in ("filter", "transform") or items.args[1] is not ROW:
        return None
    if (inner := _rows_in(items.args[0])) is None or inner[1] is not ROW:
        return None
    return (both(inner[0], items.args[2]), ROW) if items.function == "filter" else (inner[0], items.args[2])
