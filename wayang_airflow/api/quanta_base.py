"""What every group of DataQuanta's methods builds on, and the annotations."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar, cast

from wayang_airflow.api import arguments
from wayang_airflow.api.context import session_of
from wayang_airflow.api.laziness import Lazy
from wayang_airflow.core.errors import PlanError, explains_misuse
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import USE_A_BROADCAST
from wayang_airflow.plan.operators import Operator
from wayang_airflow.types.record_type import RecordType

if TYPE_CHECKING:
    from wayang_airflow.api.data_quanta import DataQuanta
    from wayang_airflow.api.plan_builder import PlanBuilder
    from wayang_airflow.types.record import Record

#: The type of the elements.
T = TypeVar("T", covariant=True)


@explains_misuse
class QuantaBase(Lazy, Generic[T]):
    def __init__(self, plan_builder: PlanBuilder, op: Operator) -> None:
        self._plan = plan_builder
        self._op = op
        if isinstance(op, ops.Check):
            session_of(plan_builder._context).unrun_checks.add(op)

    def with_name(self, name: str) -> Self:
        """Name the preceding operator in explanations and errors.

        >>> numbers.filter(lambda n: n > 1).with_name("Large ones").collect()
        [2, 3]
        """
        return self._hinted(name=str(name))

    def with_target_platforms(self, *platforms: str) -> Self:
        """Let the preceding operator run only on these platforms.

        >>> numbers.count().with_target_platforms("local").collect()
        [3]
        """
        names = arguments.listed(platforms)
        if not all(isinstance(name, str) for name in names):
            raise arguments.refuse("with_target_platforms", 'takes names such as "spark", or Spark.platform.')
        targets = tuple(dict.fromkeys(name.strip().lower() for name in names))
        return self._then(_with_parts_on(self._op, targets))._hinted(target_platforms=targets)

    def with_cardinality_estimator(self, f: Callable[..., Any]) -> Self:
        """Tell the optimizer how many rows the preceding operator gives for the rows of each input.

        >>> numbers.flat_map(range).with_cardinality_estimator(lambda rows: 2 * rows).count().collect()
        [6]
        """
        return self._hinted(
            cardinality_estimator=arguments.function(f, "with_cardinality_estimator").function
        )

    def with_deterministic(self, version: str = "1") -> Self:
        """Declare that the preceding function depends only on its element and its code.

        A refresh may then keep its earlier results, though it stays Python. A new `version` drops them.

        >>> numbers.map(lambda n: n.bit_length()).with_deterministic(version="2").collect()
        [1, 2, 2]
        """
        if not self._op.udfs:
            raise arguments.refuse("with_deterministic", "must follow the operator that takes the function.")
        if type(version) not in (str, int):
            raise arguments.refuse("with_deterministic", f'takes a version such as "1", not {version!r}.')
        return self._hinted(deterministic=str(version))

    def with_udf_modules_of(self, *objects: Any) -> Self:
        """Send the modules that define these functions, classes or objects to the workers."""
        return self._hinted(udf_objects=(*self._op.hints.udf_objects, *objects))

    def with_record_type(self, t: RecordType | type) -> DataQuanta[Record]:
        """Make Records of the preceding operator's elements: tuples by position, anything else by name.

        A dataclass, named tuple or TypedDict class stands for the RecordType of its fields.

        >>> numbers.limit(1).map(lambda n: (n, n * n)).with_record_type(RecordType("n", "square")).collect()
        [Record(n=1, square=1)]
        """
        declared = arguments.record_type(t, "with_record_type")
        if isinstance(self._op, ops.LoopHead) or self._op.hints.record_type is not None:
            return self._next(ops.AsRecords(self._op, declared, hints=arguments.hints()))
        return self._next(self._op.hinted(record_type=declared))

    def with_broadcast(self, sender: QuantaBase, broadcast_name: str) -> Self:
        """Give the preceding operator's ExtendedFunction all of `sender`, as `ctx.get_broadcast(name)`."""
        if isinstance(self._op, ops.LoopHead):
            raise arguments.refuse("with_broadcast", "must follow the operator whose function uses it.")
        if broadcast_name in dict(self._op.broadcasts):
            raise arguments.refuse(
                "with_broadcast", f'adds "{broadcast_name}" twice. Give each its own name.'
            )
        added = broadcast_name, self._other(sender, "with_broadcast")
        return self._then(self._op.but(broadcasts=(*self._op.broadcasts, added)))

    def __repr__(self) -> str:
        return f"<DataQuanta: {self._op.place}>"

    def __reduce__(self) -> NoReturn:
        raise PlanError(f"it holds the DataQuanta of {self._op.place}. {USE_A_BROADCAST}")

    def __copy__(self) -> Self:
        return self

    def _then(self, op: Operator) -> Self:
        return type(self)(self._plan, op)

    def _next(self, op: Operator) -> DataQuanta[Any]:
        """For an operator whose elements are of another type."""
        return cast("DataQuanta[Any]", self._then(op))

    def _hinted(self, **changes: Any) -> Self:
        # A loop knows its head by identity, and the head does no work that a hint could apply to.
        return self if isinstance(self._op, ops.LoopHead) else self._then(self._op.hinted(**changes))

    def _other(self, that: Any, method: str) -> Operator:
        return operator_of(that, self._plan, method)


def _with_parts_on(op: Operator, platforms: tuple[str, ...]) -> Operator:
    if not (op.inputs and op.inputs[0].hints.is_part):
        return op
    part = _with_parts_on(op.inputs[0], platforms).hinted(target_platforms=platforms)
    return op.with_upstream([part, *op.upstream[1:]])


def operator_of(quanta: Any, plan: PlanBuilder, method: str) -> Operator:
    if not isinstance(quanta, QuantaBase):
        raise arguments.refuse(
            method, f"needs a DataQuanta, not {type(quanta).__name__}. Load a list with plan.load_collection."
        )
    if quanta._plan._context is not plan._context:
        raise arguments.refuse(method, "mixes plans of two contexts. Build both from one PlanBuilder.")
    return quanta._op
