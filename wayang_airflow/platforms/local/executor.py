"""Runs a job's local operators, on DuckDB or in Python, and moves data between the two."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, starmap
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import PlanError
from wayang_airflow.core.machine import job_memory
from wayang_airflow.expressions.nodes import Col
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey, Udf
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import LOCAL_ARROW, LOCAL_ROWS, Data, Executor, Measurements
from wayang_airflow.platforms.rows.calls import UserFunction
from wayang_airflow.types.batches import batched
from wayang_airflow.types.codec import decoded, encode
from wayang_airflow.types.elements import OBJECT, records_of
from wayang_airflow.types.widening import conform, normalized_table

if TYPE_CHECKING:
    from wayang_airflow.platforms.local.duckdb.executor import ColumnExecutor
    from wayang_airflow.platforms.local.row_executor import RowExecutor
    from wayang_airflow.platforms.rows.frames import FrameFunction


class LocalExecutor(Executor):
    def __init__(self, env: JobEnvironment) -> None:
        self._env = env
        self._measured = Measurements()

    @functools.cached_property
    def _rows(self) -> RowExecutor:
        from wayang_airflow.platforms.local.row_executor import RowExecutor

        return RowExecutor(self._env, self._measured)

    @functools.cached_property
    def _columns(self) -> ColumnExecutor:
        """A job of Python functions alone never loads DuckDB."""
        from wayang_airflow.platforms.local.duckdb.executor import ColumnExecutor

        return ColumnExecutor(self._env, self._measured)

    def run(self, op: Operator, channel: str, inputs: Sequence[Data]) -> Data:
        if isinstance(op, ops.Custom):
            return self._run_custom(op, channel, inputs)
        if isinstance(op, ops.MapFrames):
            results = self._frame_function(op)(self._frame_input(op, inputs[0]))
            return self.load(results, Data(channel, op.type, None, op.ordered), channel)
        if channel == LOCAL_ARROW and op.is_opaque:
            from wayang_airflow.platforms.rows.narrow import NarrowCall

            return self.load(NarrowCall(op)(self.batches(inputs[0]), self._rows.through), inputs[0], channel)
        if channel == LOCAL_ARROW:
            return self._columns.run(op, channel, inputs)
        return Data(channel, op.type, self._rows.run(op, [data.handle for data in inputs]), op.ordered)

    def discover(self, op: ops.AsRecords | ops.MapFrames | ops.Map, data: Data) -> Data:
        if isinstance(op, ops.Map):
            return self._discover_narrow(op, data)
        from wayang_airflow.plan.tabulation import RowLayout, Tabulator

        tabulator = Tabulator(op.results if isinstance(op, ops.MapFrames) else op)
        layouts: dict[RowLayout, None] = {}
        schemas: set[pa.Schema] = set()

        def noted(batch: pa.RecordBatch, layout: RowLayout) -> pa.RecordBatch:
            layouts[layout] = None
            schemas.add(batch.schema)
            return batch

        if isinstance(op, ops.MapFrames):
            pairs = self._frame_function(op).tabulated(self._frame_input(op, data))
        else:
            pairs = map(tabulator.tabulate, self.elements(data))
        kept = self._columns.buffered(starmap(noted, pairs))
        type = tabulator.merge(layouts)
        if schemas - {type.schema}:
            kept = self._columns.buffered(conform(batch, type.schema, op.place) for batch in kept.drain())
        return Data(LOCAL_ARROW, type, kept, op.ordered, kept.rows)

    def keep(self, data: Data) -> Data:
        if data.channel == LOCAL_ARROW:
            return self._columns.keep(data)
        kept, rows = self._rows.keep(data.handle)
        return replace(data, handle=kept, rows=rows)

    def release(self, data: Data) -> None:
        if data.channel == LOCAL_ARROW:
            self._columns.release(data)
        else:
            data.handle.batches.close()

    def load(self, batches: Iterable[pa.RecordBatch], like: Data, channel: str) -> Data:
        if channel == LOCAL_ARROW:
            return self._columns.load(batches, like, channel)
        return Data(channel, like.type, self._rows.of(decoded(batches, like.type)), like.ordered)

    def batches(self, data: Data) -> Iterator[pa.RecordBatch]:
        if data.channel == LOCAL_ARROW:
            return self._columns.batches(data)
        return (encode(elements, data.type) for elements in self.elements(data))

    def elements(self, data: Data) -> Iterator[list[Any]]:
        if data.channel == LOCAL_ROWS:
            return self._rows.stream(data.handle)
        return decoded(self.batches(data), data.type)

    def take_measurements(self) -> Measurements:
        return self._measured.take()

    def close(self) -> None:
        if "_rows" in vars(self):
            self._rows.close()
        if "_columns" in vars(self):
            self._columns.close()

    def _discover_narrow(self, op: ops.Map, data: Data) -> Data:
        from wayang_airflow.platforms.rows.narrow import NarrowCall, as_type, type_of_all
        from wayang_airflow.platforms.rows.spill import ObjectSpool

        columns, objects, types = self._columns.buffered(()), ObjectSpool(self._rows.budget), []
        for results, own in NarrowCall(op).typed(self.batches(data), self._rows.through):
            (objects if own == OBJECT else columns).add(results)
            types.append(own)
        type, lists, batches = type_of_all(types), iter(objects), columns.drain()
        parts = (as_type((next(lists if own == OBJECT else batches), own), type) for own in types)
        if type == OBJECT:
            return self.keep(Data(LOCAL_ROWS, type, self._rows.of(parts), op.ordered))
        kept = columns if set(types) == {type} else self._columns.buffered(parts)
        return Data(LOCAL_ARROW, type, kept, op.ordered, kept.rows)

    def _frame_function(self, op: ops.MapFrames) -> FrameFunction:
        from wayang_airflow.platforms.rows.frames import FrameFunction

        return FrameFunction(op, job_memory(self._env.configuration))

    def _frame_input(self, op: ops.MapFrames, data: Data) -> Iterator[pa.RecordBatch]:
        if isinstance(op, ops.MapGroups):
            by = ColumnKey(tuple(map(Col, op.keys)), (False,) * len(op.keys))
            together = ops.Sort(op.source, by, hints=op.hints, inferred=data.type, ordered=True)
            data = self.run(together, data.channel, [data])
        for batch in self.batches(data):
            self._env.cancellation.check()
            yield batch

    def _run_custom(self, op: ops.Custom, channel: str, inputs: Sequence[Data]) -> Data:
        native = [
            chain.from_iterable(self.elements(data))
            if data.channel == LOCAL_ROWS
            else self._columns.table(data)
            for data in inputs
        ]
        function = UserFunction(Udf(op.operator), op.place, op.id)

        def elements(result: Iterable[Any]) -> Iterator[list[Any]]:
            with function.blame():
                yield from batched(function.elements(result))

        with function.blame():
            result = op.operator.evaluate(native, self)
        if channel == LOCAL_ROWS:
            return Data(channel, OBJECT, self._rows.of(elements(result)))
        if not isinstance(result, pa.Table | pa.RecordBatch):
            raise PlanError(
                f"{op.place} must return a pyarrow.Table for {channel}, not {type(result).__name__}."
            )
        table = normalized_table(pa.table(result), op.place)
        return self.load(table.to_batches(), Data(channel, records_of(table.schema), None), channel)
