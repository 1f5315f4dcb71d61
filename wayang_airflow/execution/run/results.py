"""What becomes of a stage's result at the end of a plan: a list, a table, or a staged write."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import WayangError
from wayang_airflow.core.properties import job
from wayang_airflow.execution.run.executors import check_limit
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Operator
from wayang_airflow.plan.sinks import PendingWrite
from wayang_airflow.platforms.base import Data, Executor
from wayang_airflow.types.elements import VALUE, records_of

# The type of rows that nobody could learn anything about, because there were none.
_NO_COLUMNS = records_of([(VALUE, pa.null())])


def collect(op: Operator, data: Data, executor: Executor, env: JobEnvironment) -> list[Any] | pa.Table:
    assert isinstance(op, ops.Collect)
    parts: list[Any] = []
    rows = 0
    for part in executor.batches(data) if op.as_arrow else executor.elements(data):
        rows += len(part)
        check_limit(rows, job.COLLECT_ROWS, env, f"The result of {op.place}")
        parts += [part] if op.as_arrow else part
    if not op.as_arrow:
        return parts
    return pa.table({}) if _is_shapeless(op.source) else pa.Table.from_batches(parts, data.type.schema)


class Writes:
    """The writes of one job. All are staged and prepared before the first is committed."""

    def __init__(self, env: JobEnvironment) -> None:
        self._env = env
        self._pending: dict[int, tuple[ops.Write, PendingWrite, list[Any]]] = {}

    def stage(self, op: Operator, data: Data, executor: Executor) -> None:
        assert isinstance(op, ops.Write)
        self._abort(op.id)  # an earlier go at this stage
        is_shapeless = _is_shapeless(op.source)
        write = op.sink.begin(self._env, pa.schema([]) if is_shapeless else data.type.schema)
        reports: list[Any] = []
        self._pending[op.id] = op, write, reports
        if is_shapeless or write.on_driver:
            reports.append(write.writer.write(() if is_shapeless else executor.batches(data)))
        else:
            reports += executor.write(data, write)

    def prepare(self) -> None:
        for op, write, reports in self._pending.values():
            try:
                write.prepare(reports)
            except WayangError as error:
                error.operator_id = op.id
                raise

    def commit(self, operator_id: int) -> dict[str, Any]:
        op, write, _ = self._pending[operator_id]
        self._env.cancellation.check()
        try:
            result = write.commit()
        except WayangError as error:
            error.operator_id = op.id
            raise
        del self._pending[operator_id]
        return result

    def abort(self) -> None:
        for operator_id in list(self._pending):
            self._abort(operator_id)

    def _abort(self, operator_id: int) -> None:
        if operator_id in self._pending:
            op, write, _ = self._pending.pop(operator_id)
            try:
                write.abort()
            except Exception as error:  # the failure that led here matters more
                self._env.warn(
                    f"Staged files for {op.sink.target} were left behind ({error}). A rerun removes them."
                )


def _is_shapeless(op: Operator) -> bool:
    if isinstance(op, ops.Limit):
        return _is_shapeless(op.source)
    return op.type == _NO_COLUMNS and isinstance(op, ops.Held) and op.rows == 0
