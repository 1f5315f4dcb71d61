"""The columns of `join_records`, worked out in one place for every engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wayang_airflow.core.errors import PlanError
from wayang_airflow.expressions.nodes import Col

if TYPE_CHECKING:
    from wayang_airflow.plan.operators import JoinRecords


@dataclass(frozen=True)
class JoinedColumn:
    """An output column and where it comes from.

    With both sides set it is a key that has one name on both. It holds the left value, or the right
    one where there is no left row, cast to the output's type.
    """

    name: str
    left: str | None = None
    right: str | None = None


def joined_columns(join: JoinRecords, left: Sequence[str], right: Sequence[str]) -> list[JoinedColumn]:
    """The left columns, then the right ones. A right column whose name is taken gets the suffix."""
    if join.how in ("semi", "anti"):
        return [JoinedColumn(name, left=name) for name in left]
    shared = {
        ours.name
        for ours, theirs in zip(join.left_on, join.right_on)
        if isinstance(ours, Col) and isinstance(theirs, Col) and ours.name == theirs.name
    }
    merged = shared if join.how in ("right", "full") else set()
    columns = [JoinedColumn(name, name, name if name in merged else None) for name in left]
    on_left = set(left)
    taken = on_left | set(right)
    for name in right:
        if name in shared:
            continue
        output = name + join.suffix if name in on_left else name
        if name in on_left and output in taken:
            raise PlanError(
                f'The join would have two columns "{output}". Pass another suffix, or rename one.'
            )
        columns.append(JoinedColumn(output, right=name))
    return columns
