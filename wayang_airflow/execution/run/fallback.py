"""Plans a stage again after a row tripped a guard: Python gets the odd rows, and the engine all the others.

The stage holds no function with side effects and has committed nothing, so running it again is harmless.
"""

from __future__ import annotations

from collections.abc import Callable

from wayang_airflow.core.errors import PlatformError, WayangError
from wayang_airflow.execution.run.stages import Hold
from wayang_airflow.expressions.nodes import columns_of
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ColumnKey, Udf
from wayang_airflow.plan.graph import readers, rebuild, replaced, topological
from wayang_airflow.plan.operators import Held, Hints, Operator
from wayang_airflow.plan.translation import Formula, GuardTripped, TranslationFailed
from wayang_airflow.translate import terms


def recover(
    root: Operator, tripped: GuardTripped, hold: Hold, attempt: Hold, warn: Callable[[str], None]
) -> Operator:
    """A plan with the same result. `hold` runs a part of it; `attempt` does so and recovers from nothing."""
    while True:
        if isinstance(tripped, TranslationFailed):
            warn(f"An engine failed on translated functions ({tripped}), so Python ran them ({root.place}).")
            return rebuild([root], lambda _, op: _in_python(op) if _is_in_sql(op) else op)[0]
        op = _find(root, tripped)
        if tripped.is_misfit:
            return replaced([root], {op: _as_objects(op)})[0]
        if not _can_split(op):
            return replaced([root], {op: (_as_objects if tripped.foresees_misfit else _in_python)(op)})[0]
        [source] = op.inputs
        if not all(map(_is_repeatable, topological([source]))):
            kept = hold(source)
            root = replaced([root], {source: kept})[0]
            if kept.type != source.type:
                return root
            continue
        try:
            return replaced([root], _split(op, root, attempt))[0]
        except GuardTripped as earlier:
            # An earlier operator may yet change its type, so it is dealt with first.
            tripped = earlier


def _find(root: Operator, tripped: GuardTripped) -> Operator:
    for op in topological([root]):
        if op.id == tripped.operator_id and op.is_guarded and not op.is_opaque:
            return op
    raise PlatformError(
        f"A translated function before {root.place} met a row that only Python can judge, and the job "
        "cannot go back to it. Set wayang.core.translate to false."
    )


def _split(op: Operator, root: Operator, attempt: Hold) -> dict[Operator, Operator]:
    """What to put in the place of `op`, or of an operator after it."""
    odd = attempt(_rows(op, are_odd=True))
    if not odd.rows:  # a whole group was odd, such as one whose sum overflows
        return {op: _in_python(op)}
    plain = op.with_upstream([_rows(op, are_odd=False)])
    try:
        rest = attempt(_in_python(op).with_upstream([odd]).but(id=0))
    except GuardTripped:
        if isinstance(op, ops.Reduce):
            return {op: _as_objects(op)}
        return _split_misfits(op, plain, odd, root, attempt)
    except WayangError as error:
        error.operator_id = op.id
        raise
    both = ops.Union(plain, rest, hints=Hints(origin=op.hints.origin))
    return {op: _in_python(op).with_upstream([both]) if isinstance(op, ops.Reduce) else both}


def _split_misfits(
    op: Operator, plain: Operator, odd: Held, root: Operator, attempt: Hold
) -> dict[Operator, Operator]:
    """For odd rows whose results no column holds, such as Decimal("-0.00").

    All rows become Python objects where the two kinds meet. So they meet as late as they can: after the
    translated steps that follow, and after a reducer has left few.
    """
    read_by, rest = readers(topological([root])), _as_objects(op).with_upstream([odd]).but(id=0)
    while len(after := read_by[op]) == 1 and _takes_rows_apart(after[0]):
        op = after[0]
        plain = op.with_upstream([plain])
        if isinstance(op, ops.Reduce):
            break
        rest = _as_objects(op).with_upstream([rest]).but(id=0)
    both = ops.Union(plain, attempt(rest), hints=Hints(origin=op.hints.origin))
    return {op: _as_objects(op).with_upstream([both]).but(id=0) if isinstance(op, ops.Reduce) else both}


def _takes_rows_apart(op: Operator) -> bool:
    """Whether it gives the same on two parts of its input, one of columns and one of objects."""
    return _is_in_sql(op) and not (op.is_opaque or op.broadcasts or op.needs_records) and _can_split(op)


def _as_objects(op: Operator) -> Operator:
    """The real function, whose results may be anything."""
    return _in_python(op).but(may_translate=False)


def _rows(op: Operator, are_odd: bool) -> Operator:
    guards = [udf.translation.guard for udf in op.udfs.values() if udf.translation]
    is_odd = terms.test("is_true", terms.either(*(guard for guard in guards if guard is not None)))
    hints = Hints(origin=op.hints.origin, target_platforms=op.hints.target_platforms)
    condition = Udf(Formula(is_odd if are_odd else terms.negate(is_odd)))
    return ops.Filter(op.inputs[0], condition, hints=hints, calls_python=False)


def _in_python(op: Operator) -> Operator:
    """The real function, whose results are checked against the translation's type."""
    return op.but(calls_python=True)


def _is_in_sql(op: Operator) -> bool:
    return bool(op.udfs) and op.calls_python is None


def _can_split(op: Operator) -> bool:
    if isinstance(op, ops.Reduce):
        return _keeps_its_key(op)
    return op.traits.is_streamed and not op.ordered


def _keeps_its_key(op: ops.Reduce) -> bool:
    """Whether a partial result has the key of the rows that it was made from."""
    if isinstance(op.key, ColumnKey):
        needed = columns_of(*op.key.exprs)
    else:
        key = op.key and op.key.translation
        needed = columns_of(*key.values) if key else set()
    assert op.udf.translation is not None
    folds = {fold for name, fold in zip(op.type.leaves, op.udf.translation.folds) if name in needed}
    return len(folds) <= 1 and folds <= {"first", "last", "least", "greatest"}


def _is_repeatable(op: Operator) -> bool:
    """Whether it gives the same rows each time that it is run, and cheaply."""
    if isinstance(op, ops.Read):
        # Keeping the rows costs less than parsing or fetching them twice more.
        return op.scan is not None and op.scan.native is not None and not op.scan.remote
    return op.traits.is_streamed
