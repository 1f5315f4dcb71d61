"""Calls a function on just the columns that it reads, and joins its results to the columns that it copies."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from operator import attrgetter, itemgetter
from typing import Any

import pyarrow as pa

from wayang_airflow.plan.functions import Narrowing, Udf
from wayang_airflow.plan.operators import Filter, Operator
from wayang_airflow.plan.translation import GuardTripped, fits
from wayang_airflow.platforms.rows.calls import UserFunction
from wayang_airflow.platforms.rows.steps import RowStep, Transform, paced, run_steps
from wayang_airflow.types.arrays import array_of
from wayang_airflow.types.batches import Batch, sliced
from wayang_airflow.types.codec import builder, decode, encode, exact_type
from wayang_airflow.types.elements import OBJECT, Composite, ElementType, Scalar
from wayang_airflow.types.record import Record, is_attribute
from wayang_airflow.types.widening import conform

#: Runs steps over batches, and keeps their order.
Run = Callable[[Sequence[RowStep], Iterable[Batch]], Iterator[Batch]]
#: Some results with their type: as columns, or as a list if that is OBJECT.
Typed = tuple[Any, ElementType]


class _NarrowStep(RowStep):
    """From plain tuples to the computed values. A list of Records would keep the collector busy."""

    def __init__(self, op: Operator, udf: Udf) -> None:
        super().__init__(op)
        assert udf.narrowing is not None
        self.function, self._narrowing = UserFunction(udf, op.place, op.id), udf.narrowing

    def open(self) -> Transform:
        call, build, pick = self.function.open(), builder(self._narrowing.given), _picker(self._narrowing)

        def transform(batch: Batch) -> Batch:
            results: Batch = []
            with self.function.blame(lambda: [build(batch[len(results)])]):
                for values in batch:
                    results.append(pick(call(build(values))))
            return results

        return paced(transform)


def _picker(narrowing: Narrowing) -> Callable[[Any], Any]:
    """Gives a result's one computed value, or a tuple of them; for a filter, its truth."""
    result, names = narrowing.result, narrowing.computed
    if result is None:
        return bool
    if not names:
        return lambda _: ()
    if result.cls is tuple:
        return itemgetter(*map(result.names.index, names))
    is_by_key = result.cls is dict or (result.cls is Record and not all(map(_is_field_attribute, names)))
    return itemgetter(*names) if is_by_key else attrgetter(*names)


def _is_field_attribute(name: str) -> bool:
    return name.isidentifier() and is_attribute(name)


class NarrowCall:
    """For an operator that `is_narrow`. It pickles if the function does."""

    def __init__(self, op: Operator) -> None:
        [udf] = op.udfs.values()
        assert udf.narrowing is not None
        self._narrowing, self._source, self._type = udf.narrowing, op.inputs[0].type, op.type
        self._is_filter, self._operator_id = isinstance(op, Filter), op.id
        self._step = _NarrowStep(op, udf)

    def __call__(self, batches: Iterable[pa.RecordBatch], run: Run = run_steps) -> Iterator[pa.RecordBatch]:
        """The output of a filter, or of a map whose translation tells its type."""
        for batch, results in self._called(batches, run):
            if self._is_filter:
                yield batch.filter(array_of(results, pa.bool_()))
                continue
            assert isinstance(self._type, Composite)
            computed, items = self._computed(results), dict(zip(self._type.names, self._type.items))
            if not all(fits(values, items[name]) for name, values in computed.items()):
                raise GuardTripped(self._operator_id)
            yield self._joined(batch, computed, self._type)

    def typed(self, batches: Iterable[pa.RecordBatch], run: Run = run_steps) -> Iterator[Typed]:
        """The output of any other map. Each part has the type that its values turn out to have."""
        result = self._narrowing.result
        assert result is not None
        for batch, results in self._called(batches, run):
            computed = self._computed(results)
            items = dict(zip(result.names, result.items)) | {n: exact_type(v) for n, v in computed.items()}
            type = Composite(result.names, tuple(items.values()), result.cls)
            if type.has_objects:
                values = {name: self._values(batch, old) for name, old in self._narrowing.copied.items()}
                rows = zip(*map({**values, **computed}.__getitem__, result.names))
                yield list(map(builder(result), rows)), OBJECT
            else:
                yield self._joined(batch, computed, type), type

    def _called(self, batches: Iterable[pa.RecordBatch], run: Run) -> Iterator[tuple[pa.RecordBatch, Batch]]:
        waiting: deque[pa.RecordBatch] = deque()

        def arguments() -> Iterator[Batch]:
            given, read = self._narrowing.given, self._narrowing.read
            for batch in chain.from_iterable(map(sliced, batches)):
                waiting.append(batch)
                columns = (
                    self._values(batch, n) if n in read else repeat(..., len(batch)) for n in given.names
                )
                yield list(zip(*columns))

        for results in run([self._step], arguments()):  # each is for one batch, or for a part of one
            batch = waiting.popleft()
            if len(results) < len(batch):
                waiting.appendleft(batch.slice(len(results)))
            yield batch.slice(0, len(results)), results

    def _values(self, batch: pa.RecordBatch, column: str) -> list[Any]:
        return decode(batch.select([column]), self._source.leaves[column])

    def _computed(self, results: Batch) -> Mapping[str, Sequence[Any]]:
        names = self._narrowing.computed
        return dict(zip(names, [results] if len(names) == 1 else zip(*results)))

    def _joined(
        self, batch: pa.RecordBatch, computed: Mapping[str, Sequence[Any]], type: Composite
    ) -> pa.RecordBatch:
        columns = []
        for name, item in zip(type.names, type.items):
            if name in computed:
                columns += encode(computed[name], item).columns
            else:
                columns.append(batch.column(self._narrowing.copied[name]).cast(item.schema.types[0]))
        return pa.RecordBatch.from_arrays(columns, schema=type.schema)


def type_of_all(types: Iterable[ElementType]) -> ElementType:
    """The type that holds the parts of all these types with no value changed. With none, OBJECT."""
    first, *others = list(dict.fromkeys(types)) or [OBJECT]
    for other in others:
        if (first := _either(first, other)).has_objects:
            return OBJECT
    return first


def _either(ours: ElementType, theirs: ElementType) -> ElementType:
    if isinstance(ours, Composite) and isinstance(theirs, Composite):
        if (ours.cls, ours.names) == (theirs.cls, theirs.names):
            return Composite(ours.names, tuple(map(_either, ours.items, theirs.items)), ours.cls)
    elif isinstance(ours, Scalar) and isinstance(theirs, Scalar):
        for wide, narrow in ((ours, theirs), (theirs, ours)):
            has_no_items = narrow.arrow == pa.list_(pa.null()) and pa.types.is_list(wide.arrow)
            if has_no_items or narrow.arrow in (wide.arrow, pa.null()):
                return wide
    return OBJECT


def as_type(part: Typed, type: ElementType) -> Any:
    """The part as a batch of the `type_of_all`, or as a list if that is OBJECT."""
    results, own = part
    if type != OBJECT:
        return conform(results, type.schema, "a function's results")
    return results if own == OBJECT else decode(results, own)
