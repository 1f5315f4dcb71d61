"""The `match` statement."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate.library import comparisons, lookups, objects, sequences
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import FALSE, TRUE, both, either, equal, less, lit, negate
from wayang_airflow.translate.trace import NO_ROWS
from wayang_airflow.translate.values import CLASSES, Struct, kind_of, merge, structure

if TYPE_CHECKING:
    from wayang_airflow.translate.interpreter.statements import Statements

#: `int(n)` binds the subject itself.
_MATCH_THEMSELVES = (bool, int, float, str, list, tuple, dict)
_SINGLE = ("None", *(kind for kind in CLASSES if kind != "list"))


def read(t: Statements, subject: Any, cases: Sequence[ast.match_case]) -> bool:
    """Read the first case that fits. True if no row goes on to the next statement."""
    if not cases:
        return False
    case, t.scope.statement_path = cases[0], t.path
    matcher = _Matcher(t)
    holds = matcher.fits(subject, case.pattern)
    # The names are bound once the whole pattern fits, and stay so if the `if` then fails.
    for name, condition, value in matcher.captures:
        t.assign(ast.Name(name), merge(both(holds, condition), value, t.scope.variables[name]))
    if case.guard is not None:
        holds = t.also(holds, t.test, case.guard)
    return t.fork((holds, lambda: t.block(case.body)), (negate(holds), lambda: read(t, subject, cases[1:])))


class _Matcher:
    def __init__(self, t: Statements) -> None:
        self._t, self._start = t, t.path
        self.captures: list[tuple[str, Term, Any]] = []

    def fits(self, subject: Any, pattern: ast.pattern) -> Term:
        t = self._t
        match pattern:
            case ast.MatchValue(value):
                return comparisons.equals(t, subject, t.evaluate(value))
            case ast.MatchSingleton(value):
                return comparisons.is_same(t, subject, value)
            case ast.MatchAs(inner, name):
                self._capture(name, subject)
                return TRUE if inner is None else self.fits(subject, inner)
            case ast.MatchStar(name):
                self._capture(name, subject)
                return TRUE
            case ast.MatchOr(choices):
                return self._any(subject, choices)
        return lit(t.each(lambda one: self._taken_apart(one, pattern), subject))

    def _capture(self, name: str | None, value: Any) -> None:
        if name is not None:
            self.captures.append((name, self._t.since(self._start), value))

    def _any(self, subject: Any, choices: Sequence[ast.pattern]) -> Term:
        found = FALSE
        for choice in choices:
            count = len(self.captures)
            holds = self._t.under(negate(found), self.fits, subject, choice)
            holds = FALSE if holds is NO_ROWS else holds
            self.captures[count:] = [(n, both(holds, c), value) for n, c, value in self.captures[count:]]
            found = either(found, holds)
        return found

    def _all(self, values: Sequence[Any], patterns: Sequence[ast.pattern]) -> Term:
        holds = TRUE
        for value, pattern in zip(values, patterns):
            holds = self._t.also(holds, self.fits, value, pattern)
        return holds

    def _taken_apart(self, subject: Any, pattern: ast.pattern) -> Term:
        if isinstance(pattern, ast.MatchClass):
            return self._instance(subject, pattern)
        kind, struct = kind_of(subject), structure(subject)
        is_sequence = kind == "list" or (isinstance(struct, Struct) and issubclass(struct.cls, tuple))
        if isinstance(pattern, ast.MatchSequence) and is_sequence:
            return self._t.also(
                negate(comparisons.is_none(subject)), self._sequence, subject, pattern.patterns
            )
        if isinstance(pattern, ast.MatchMapping) and kind == "dict":
            return self._mapping(subject, pattern)
        if kind not in (*_SINGLE, "list", "tuple", "dict"):
            raise Refusal(f"a `case` that takes a {kind} apart")
        return FALSE

    def _sequence(self, subject: Any, patterns: Sequence[ast.pattern]) -> Term:
        t, count = self._t, len(patterns)
        star = next((i for i, pattern in enumerate(patterns) if isinstance(pattern, ast.MatchStar)), None)
        size = sequences.length(t, structure(subject))
        is_long_enough = equal(size, count) if star is None else negate(less(size, count - 1))
        return self._t.also(
            is_long_enough, lambda: self._all(sequences.unpack(t, subject, count, star), patterns)
        )

    def _mapping(self, subject: Any, pattern: ast.MatchMapping) -> Term:
        if pattern.rest is not None or not all(isinstance(key, ast.Constant) for key in pattern.keys):
            raise Refusal("a `case` with `**`, or with a key that is not written out")
        found = [lookups.look_up(self._t, subject, self._t.evaluate(key)) for key in pattern.keys]
        has_keys = both(*(is_there for is_there, _ in found))
        return self._t.also(has_keys, self._all, [value for _, value in found], pattern.patterns)

    def _instance(self, subject: Any, pattern: ast.MatchClass) -> Term:
        t, cls = self._t, self._t.evaluate(pattern.cls)
        if not isinstance(cls, type):
            raise Raises

        def inside() -> Term:
            count = len(pattern.patterns)
            itself = [subject] if cls in _MATCH_THEMSELVES and count == 1 else []
            names = [*getattr(cls, "__match_args__", ())[:count], *pattern.kwd_attrs]
            if len(itself) + len(set(names)) != count + len(pattern.kwd_attrs):
                raise Refusal(f"a `case` with more parts than {cls.__name__} names")
            values = [*itself, *(objects.attribute(t, subject, name) for name in names)]
            return self._all(values, [*pattern.patterns, *pattern.kwd_patterns])

        return self._t.also(comparisons.truth(t, t.call(isinstance, (subject, cls))), inside)
