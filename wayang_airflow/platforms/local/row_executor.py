"""Runs operators over streams of Python elements in this process."""

from __future__ import annotations

import copy
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count

from wayang_airflow.core import machine
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.properties import local
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import Measurements
from wayang_airflow.platforms.local.pool import Pool
from wayang_airflow.platforms.rows.keyed import KEYED_OPERATORS, cartesian, run_keyed
from wayang_airflow.platforms.rows.spill import Budget, ObjectSpool
from wayang_airflow.platforms.rows.steps import STEP_OPERATORS, RowStep, step_for
from wayang_airflow.types.batches import Batch, batched
from wayang_airflow.types.codec import decoded
from wayang_airflow.types.record import Tuple2

# A stage may have a few operators holding data at once, and sizes are estimates.
_OPERATOR_SHARE = 0.3


@dataclass(frozen=True)
class RowStream:
    """Batches, and the steps that are still to be run over them."""

    batches: Iterable[Batch]
    steps: tuple[RowStep, ...] = ()


class RowExecutor:
    def __init__(self, env: JobEnvironment, measured: Measurements) -> None:
        self._env, self._measured = env, measured
        self._pool = Pool(env)
        spills_elsewhere = local.SPILL_DIRECTORY.read(env.configuration)
        self.budget = Budget(
            int(machine.job_memory(env.configuration) * _OPERATOR_SHARE),
            env.scratch_directory() if spills_elsewhere else None,
        )

    def run(self, op: Operator, inputs: Sequence[RowStream]) -> RowStream:
        if isinstance(op, STEP_OPERATORS):
            return RowStream(inputs[0].batches, (*inputs[0].steps, step_for(op)))
        return RowStream(self._counted(op, self._batches_of(op, [self.stream(rows) for rows in inputs])))

    def of(self, batches: Iterable[Batch]) -> RowStream:
        return RowStream(batches)

    def stream(self, rows: RowStream) -> Iterator[Batch]:
        for batch in self._pool.run(rows.steps, self._watched(rows.batches)):
            self._env.cancellation.check()
            yield batch
        self._measured.rows.update({step.operator_id: step.rows for step in rows.steps})
        self._measured.function_times.update(
            {step.operator_id: (step.calls, step.seconds) for step in rows.steps}
        )

    def through(self, steps: Sequence[RowStep], batches: Iterable[Batch]) -> Iterator[Batch]:
        return self.stream(RowStream(batches, tuple(steps)))

    def keep(self, rows: RowStream) -> tuple[RowStream, int]:
        spool, total = ObjectSpool(self.budget), 0
        for batch in self.stream(rows):
            spool.add(batch)
            total += len(batch)
        return RowStream(spool), total

    def close(self) -> None:
        self._pool.close()

    def _watched(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self._env.cancellation.check()
            if batch:
                yield batch

    def _counted(self, op: Operator, batches: Iterable[Batch]) -> Iterator[Batch]:
        total = 0
        for batch in batches:
            total += len(batch)
            yield batch
        self._measured.rows[op.id] = total

    def _batches_of(self, op: Operator, inputs: Sequence[Iterator[Batch]]) -> Iterable[Batch]:
        if isinstance(op, KEYED_OPERATORS):
            return run_keyed(op, inputs, self.budget)
        match op:
            case ops.Read(scan=scan) if scan is not None:
                return decoded(scan.batches(), op.type)
            case ops.Collection(elements=list(elements)):
                return map(_own_copies, batched(elements))
            case ops.Collection(elements=table):
                return decoded(table.to_batches(), op.type)
            case ops.Count():
                return ([sum(map(len, batches))] for batches in inputs)
            case ops.Limit():
                return _limit(inputs[0], op.count)
            case ops.Window():
                from wayang_airflow.platforms.rows.windows import run_window

                return run_window(op, inputs[0], self.budget)
            case ops.Union():
                return chain(*inputs)
            case ops.Cartesian():
                return cartesian(inputs[0], inputs[1], self.budget)
            case ops.ZipWithId():
                return batched(map(Tuple2, count(), chain.from_iterable(inputs[0])))
            case ops.Sample():
                return self._sample(op, inputs[0])
        return _relational(op, inputs)

    def _sample(self, op: ops.Sample, batches: Iterator[Batch]) -> Iterator[Batch]:
        chance = random.Random(op.seed)
        if op.method == "bernoulli" and op.dataset_size:
            share = op.size / op.dataset_size
            yield from ([element for element in batch if chance.random() < share] for batch in batches)
            return
        reservoir: Batch = []
        for seen, element in enumerate(chain.from_iterable(batches)):
            if seen < op.size:
                reservoir.append(element)
            elif (slot := int(chance.random() * (seen + 1))) < op.size:
                reservoir[slot] = element
        yield from batched(reservoir)


def _relational(op: Operator, inputs: Sequence[Iterator[Batch]]) -> Iterator[Batch]:
    from wayang_airflow.platforms.rows.relational import RELATIONAL_OPERATORS

    yield from RELATIONAL_OPERATORS[type(op)](op, *(source.type for source in op.inputs), *inputs)


def _limit(batches: Iterator[Batch], wanted: int) -> Iterator[Batch]:
    while wanted > 0 and (batch := next(batches, None)) is not None:
        yield batch[:wanted]
        wanted -= len(batch)


def _own_copies(batch: Batch) -> Batch:
    """A function may change the dict that it is given. Elsewhere that is a copy, so here it is too."""
    mutable = {
        cls
        for cls in set(map(type, batch))
        if cls in (dict, list, set) or (hasattr(cls, "__dataclass_params__") and cls.__hash__ is None)
    }
    return (
        [copy.copy(element) if type(element) in mutable else element for element in batch]
        if mutable
        else batch
    )
