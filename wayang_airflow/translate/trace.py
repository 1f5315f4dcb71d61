"""The state of reading one function: which rows come this way, and which are left to Python."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.json_layout import JsonLayout
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.terms import FALSE, TRUE, both, either, negate, parts
from wayang_airflow.translate.values import (
    Birth,
    Items,
    ListLoop,
    Mixed,
    Struct,
    Symbolic,
    merge_all,
    objects_in,
    options_of,
    tick,
)

#: What `Trace.under` gives when no row gets through.
NO_ROWS: Any = object()

_MOST_STEPS = 50_000


@dataclass
class _Repeat:
    """One reading that stands for every turn of a loop, so no turn may see what an earlier one did."""

    loop: ListLoop
    began_at: int
    #: The lists from before the loop that it adds to.
    filled: list[Items] = field(default_factory=list)


class Trace(ABC):
    def __init__(self) -> None:
        #: Conditions that hold for the rows that reach the current point.
        self.path: tuple[Term, ...] = ()
        #: A row is odd when it meets all the conditions of one of these.
        self.guards: list[tuple[Term, ...]] = []
        #: What `open` made before this tick serves every row.
        self.opened_at = 0
        #: The results of `log`, `pow` and their like, whose last bits differ between engines.
        self.approximations: set[Term] = set()
        #: Each order comparison, as the items of its lesser and of its greater side.
        self.orderings: dict[Term, tuple[list[Any], list[Any]]] = {}
        #: Whether an odd row may give any value at all, since the function catches exceptions.
        self.catches = False
        #: Whether a library call that has no translation may be made from within the query.
        self.may_call_python = False
        #: Gives some of the input's texts, for the names of the columns that a text is made from.
        self.sample: Callable[[Collection[str]], Sequence[str]] = lambda names: ()
        #: For each text that `json.loads` gets, by those same names.
        self.json_layouts: dict[frozenset[str], JsonLayout] = {}
        self._steps = 0
        self._variables = 0
        self._repeats: list[_Repeat] = []
        #: While the items of an iterator are read: what they look at.
        self.reads: set[Any] | None = None
        self._unchangeable_before = 0
        #: The iterators that may still be asked for items, and all that a loop is running over.
        self._iterators: list[Items] = []
        self._running: list[Items | Struct] = []

    @abstractmethod
    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Any:
        """What calling any function gives."""

    def step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS:
            raise Refusal("too much work to unroll")

    @property
    def is_looping(self) -> bool:
        return bool(self._repeats)

    @property
    def odd(self) -> Term:
        return either(*(both(*guard) for guard in self.guards))

    @property
    def final_guard(self) -> Term | None:
        return self.odd if self.guards else None

    def guard(self, condition: Term) -> None:
        """Leave to Python the rows that come this way and meet the condition."""
        for alternative in parts(condition, "or"):
            if (alternative := self.given_path(alternative)) is FALSE:
                continue
            found = dict.fromkeys((*self.path, *parts(alternative)))
            if not any(all(part in found for part in earlier) for earlier in self.guards):
                self.guards.append(tuple(found))

    def present(self, value: Any) -> Any:
        """The value, for a use that None would fail."""
        if value is None:
            raise Raises
        if isinstance(value, Term):
            self.guard(terms.is_none(value))
        return value

    def checked(self, term: Term) -> Term:
        self.guard(terms.failed(term))
        return term

    def within(self, term: Term, domain: Term) -> Term:
        """The term, as the operand of a primitive that has this domain."""
        if domain is FALSE:
            raise Raises
        self.guard(negate(domain))
        return terms.mask(term, domain)

    def given_path(self, condition: Term) -> Term:
        """TRUE or FALSE if the path decides the condition, else the condition."""
        if not self.path:
            return condition
        known = set(self.path)
        if known.issuperset(parts(condition)):
            return TRUE
        if known.issuperset(parts(negate(condition))) or any(negate(p) in known for p in parts(condition)):
            return FALSE
        return condition

    def narrow(self, condition: Term) -> None:
        self.path += tuple(part for part in parts(condition) if part not in self.path)

    def since(self, path: Collection[Term]) -> Term:
        """What the current path adds to an earlier one."""
        return terms.beyond(self.path, path)

    def under(self, condition: Term, compute: Callable[..., Any], *args: Any) -> Any:
        """`compute(*args)` for the rows that meet the condition."""
        if self.given_path(condition) is FALSE:
            return NO_ROWS
        start = self.path
        self.narrow(condition)
        try:
            return compute(*args)
        except Raises:
            self.guard(TRUE)
            return NO_ROWS
        finally:
            self.path = start

    def also(self, holds: Term, test: Callable[..., Term], *args: Any) -> Term:
        """`holds and test(*args)`"""
        rest = self.under(holds, test, *args)
        return FALSE if rest is NO_ROWS else both(holds, rest)

    def branch(self, *options: tuple[Term, Callable[[], Any]]) -> Any:
        """The result of the option whose condition holds. Exactly one does."""
        results = [(condition, self.under(condition, compute)) for condition, compute in options]
        results = [(condition, result) for condition, result in results if result is not NO_ROWS]
        if not results:
            raise Raises
        return merge_all(results)

    def each(self, compute: Callable[..., Any], *values: Any) -> Any:
        """`compute(*values)`, once for each alternative of those that are Mixed."""
        for position, value in enumerate(values):
            if isinstance(value, Mixed):
                self.step()
                before, after = values[:position], values[position + 1 :]

                def one(option: Any, before: Any = before, after: Any = after) -> Callable[[], Any]:
                    return lambda: self.each(compute, *before, option, *after)

                return self.branch(*((holds, one(option)) for holds, option in value.options))
        return compute(*values)

    def variable(self, arrow: pa.DataType, **facts: Any) -> Term:
        self._variables += 1
        return terms.make("variable", arrow, value=f"x{self._variables}", **facts)

    @contextmanager
    def looping(self, loop: ListLoop | None) -> Iterator[None]:
        """Read code that runs for each item of a list. A row is odd when one of its items is."""
        if loop is None:
            yield
            return
        if any(outer.loop.item is loop.item for outer in self._repeats):
            raise Refusal("a loop over a list within a loop over the same list")
        count, repeat = len(self.guards), _Repeat(loop, tick())
        self._repeats.append(repeat)
        try:
            yield
            if any(filled.read_at > repeat.began_at for filled in repeat.filled):
                raise Refusal("a loop over a list of unknown length that reads the list which it fills")
        finally:
            self._repeats.pop()
            found = [terms.beyond(guard, self.path) for guard in self.guards[count:]]
            del self.guards[count:]
            # What is the same in every turn is tested once.
            alike = either(*(each for each in found if loop.item.value not in each.variables))
            self.guard(both(alike, terms.test("exists", loop.items, loop.item, TRUE)))
            if (odd := either(*(each for each in found if loop.item.value in each.variables))) is not FALSE:
                self.guard(terms.test("exists", loop.items, loop.item, odd))

    def lazily(self, make: Callable[[], Items], sources: Sequence[Any], looks_inside: bool = True) -> Items:
        """An iterator, read at once. Python waits, so nothing may change that would tell the two apart."""
        outer = self.reads
        reads: set[Any] = {
            one for source in sources for _, one in options_of(source) if isinstance(one, Symbolic)
        }
        self.reads = reads
        try:
            with self.changing_nothing():
                iterator = make()
        finally:
            self.reads = outer
        if looks_inside:
            reads.update([inner for value in reads for inner in objects_in(value)])
        iterator.reads = reads.union(*(value.reads for value in reads if isinstance(value, Items)))
        if self.reads is not None:
            self.reads |= iterator.reads
        self._iterators = [*(earlier for earlier in self._iterators if not earlier.is_spent), iterator]
        return iterator

    @contextmanager
    def changing_nothing(self, applies: bool = True) -> Iterator[None]:
        """Read code of which Python may run only a part. It may change only what it makes."""
        outer = self._unchangeable_before
        self._unchangeable_before = tick() if applies else outer
        try:
            yield
        finally:
            self._unchangeable_before = outer

    @contextmanager
    def running_over(self, source: Any) -> Iterator[None]:
        outer = self._running
        self._running = [*outer, *(one for _, one in options_of(source) if isinstance(one, Items | Struct))]
        try:
            yield
        finally:
            self._running = outer

    def require_unread(self, changed: Any) -> None:
        waiting = [iterator for iterator in self._iterators if not iterator.is_spent]
        readers = [*waiting, *(source for source in self._running if isinstance(source, Items))]
        if changed in self._running or any(changed in reader.reads for reader in readers):
            raise Refusal("a change to something that a loop or an iterator has yet to read")

    def spend(self, iterator: Items) -> None:
        """We know an iterator's items only from its start, so it serves once."""
        if iterator.is_spent:
            raise Refusal("an iterator that is used twice")
        if iterator.made_at < (self._repeats[-1].began_at if self._repeats else self.opened_at):
            raise Refusal("an iterator that is carried from one row, or one turn of a loop, to the next")
        iterator.is_spent = True

    def birth(self) -> Birth:
        return Birth(self.path, self._repeats[-1].loop if self._repeats else None, tick())

    def change(self, target: Any) -> tuple[Term, ListLoop | None]:
        """On which rows, and in which loop, an object is being changed."""
        birth = target.birth if isinstance(target, Struct | Items) else None
        if birth is None or birth.at < self.opened_at:
            raise Refusal("a change to an object that is also used elsewhere")
        if birth.at < self._unchangeable_before:
            raise Refusal("a change to an object from an iterator, or from a loop that may stop early")
        self.require_unread(target)
        loops = [repeat.loop for repeat in self._repeats]
        inner = self._repeats[loops.index(birth.loop) + 1 :] if birth.loop in loops else self._repeats
        if len(inner) > 1:
            raise Refusal("nested loops over lists of unknown length")
        if inner and isinstance(target, Items):
            inner[0].filled.append(target)
        return self.since(birth.path), inner[0].loop if inner else None
