"""Terms as SQL text. A part that is used often is computed once, in a step of its own."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pyarrow import types

from wayang_airflow.plan.translation import Term, postorder
from wayang_airflow.sql.dialect import Dialect, Unsupported
from wayang_airflow.sql.relation import Derived, Relation, new_name

#: Engines write a column's expression out wherever it is used. Past this size, that must be stopped.
LARGEST_INLINED = 4000
_SHORT, _DEEP, _DEEPEST, _LONGEST, _MOST_STEPS = 40, 40, 150, 1_000_000, 100
_CHEAP = ("col", "lit", "var", "cast", "is_null", "not", "eq", "lt", "le", "is_nan")
_SLOT = re.compile(r"\{(\d+|args|type|brace)\}")

#: A template with the slots {0}, {1}..., {args} and {type}, or a function that chooses one.
#: It gives SQL that needs no more brackets, and must not fail for any operands within its domain.
Primitive = str | Callable[[Term, Dialect], str]


@dataclass(frozen=True)
class Primitives:
    #: By "name:kind" of the first operand, then by "name". None means that the engine has none.
    table: Mapping[str, Primitive | None]
    #: Whether the engine copies a step's expressions into the next one, unless they are pinned.
    merges_steps: bool = False
    #: Whether it already takes an expression that can fail the query for volatile.
    failure_is_pinned: bool = False


@dataclass(frozen=True)
class Written:
    text: str
    derived: Derived
    depth: int = 0
    #: How many steps of named parts must come before it.
    level: int = 0


class Writer:
    """Writes `roots` over a relation. Select them from `source`, which has the parts that they share."""

    def __init__(
        self, relation: Relation, roots: Sequence[Term], primitives: Primitives, dialect: Dialect
    ) -> None:
        self._relation, self._primitives, self._dialect = relation, primitives, dialect
        self._columns = dict(zip(relation.type.leaves, relation.columns))
        self._steps: list[list[str]] = []
        self._written: dict[Term, Written] = {}
        templates = {term: self._template(term) for term in postorder(*roots)}
        uses = Counter(roots)
        for term, template in templates.items():
            for slot in _SLOT.findall(template):
                uses.update([term.args[int(slot)]] if slot.isdigit() else term.args if slot == "args" else ())
        for term, template in templates.items():
            written = self._write(term, template)
            is_shared = uses[term] > 1 and (term.op not in _CHEAP or len(written.text) > _SHORT)
            if (is_shared or written.depth > _DEEP) and term.args and not term.variables:
                written = self._name(written)
            if written.depth > _DEEPEST or len(written.text) > _LONGEST or written.level > _MOST_STEPS:
                raise Unsupported("the function is too large for SQL")
            self._written[term] = written

    def __getitem__(self, term: Term) -> Written:
        return self._written[term]

    @property
    def source(self) -> Relation:
        relation = self._relation
        for items in self._steps:
            body = f"SELECT *, {', '.join(items)} FROM {relation.name}"
            relation = Relation(new_name(), relation.type, body, (relation,), relation.order)
        return relation

    def _template(self, term: Term) -> str:
        if not term.args:
            return ""
        table, kind = self._primitives.table, kind_name(term.args[0])
        primitive = table.get(f"{term.op}:{kind}", table.get(term.op))
        if primitive is None:
            raise Unsupported(f"{self._dialect.name} has no exact {term.op} for {kind}")
        return primitive if isinstance(primitive, str) else primitive(term, self._dialect)

    def _write(self, term: Term, template: str) -> Written:
        if term.op == "col":
            name = self._columns[term.value]
            return Written(name, self._relation.derived.get(name, Derived()))
        if not term.args:
            text = term.value if term.op == "var" else self._dialect.literal(term.value, term.type)
            return Written(text, Derived(len(text)))
        args = [self._written[arg] for arg in term.args]
        texts, depths = [arg.text for arg in args], [arg.depth + 1 for arg in args]
        if term.op == "if" and term.args[2].op == "if" and texts[2].startswith("CASE "):
            text = f"CASE WHEN {texts[0]} THEN {texts[1]} {texts[2].removeprefix('CASE ')}"
            depths[2] -= 1
        else:
            text = fill(template, texts, lambda: self._dialect.type_name(term.type))
        size = len(template) + sum(arg.derived.size for arg in args)
        derived = Derived(size, any(arg.derived.fallible for arg in args))
        return Written(text, derived, max(depths), max(arg.level for arg in args))

    def _name(self, written: Written) -> Written:
        text, derived, name = written.text, written.derived, new_name("h")
        if self._primitives.merges_steps and derived.size > LARGEST_INLINED:
            text, derived = self._dialect.pinned.format(text), Derived()
        if written.level == len(self._steps):
            self._steps.append([])
        self._steps[written.level].append(f"{text} AS {name}")
        return Written(name, derived, level=written.level + 1)


def fill(template: str, args: Sequence[str], type_name: Callable[[], str]) -> str:
    def slot(found: re.Match[str]) -> str:
        if found[1].isdigit():
            return args[int(found[1])]
        return ", ".join(args) if found[1] == "args" else type_name() if found[1] == "type" else "{"

    return _SLOT.sub(slot, template)


def verbatim(sql: str) -> str:
    """SQL that may hold a user's text, as a part of a template."""
    return sql.replace("{", "{brace}")


def kind_name(term: Term) -> str:
    tests = {
        "int": types.is_integer,
        "float": types.is_floating,
        "decimal": types.is_decimal,
        "text": types.is_string,
        "bool": types.is_boolean,
        "list": types.is_list,
        "date": types.is_date,
        "span": types.is_duration,
    }
    if types.is_timestamp(term.type):
        return "instant" if term.type.tz else "datetime"
    return next((name for name, test in tests.items() if test(term.type)), "other")
