"""The values from which a plan takes its rows. One that a hook looked up in the target moves on a rerun."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator

from wayang_airflow.expressions.nodes import Call, Lit, columns_of, walk
from wayang_airflow.optimizer.rules.push_conditions import bound_condition
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.graph import topological
from wayang_airflow.plan.operators import Operator
from wayang_airflow.storage.databases.source import TableSource

#: Which argument of a comparison is the lower one.
_LOWER_SIDE = {"gt": 1, "ge": 1, "lt": 0, "le": 0}
# A text, number or parameter after > or >=, perhaps in a cast.
_LOWER_BOUND = re.compile(r"(?<![-<>])>=?[\sa-z_(]*?('[^']*'|(?<!\w)-?\d[\d.]*|\$\w+)", re.IGNORECASE)


def lower_bounds(root: Operator) -> int:
    """A checksum of them all, and 0 if there is none."""
    bounds = {repr(value) for op in topological([root]) for value in _lower_bounds(op)}
    return zlib.crc32("\n".join(sorted(bounds)).encode(errors="surrogatepass"))


def _lower_bounds(op: Operator) -> Iterator[object]:
    match op:
        case ops.Filter() if (condition := bound_condition(op)) is not None:
            tests = (n for n in walk(condition) if isinstance(n, Call) and n.function in _LOWER_SIDE)
            for bound in (test.args[_LOWER_SIDE[test.function]] for test in tests):
                if not columns_of(bound):
                    yield from (node.value for node in walk(bound) if isinstance(node, Lit))
        case ops.Query():
            for bound in _LOWER_BOUND.findall(op.text):
                yield op.parameters.get(bound.removeprefix("$"), bound)
        case ops.Read(source=TableSource(query=str(query))):
            yield from _LOWER_BOUND.findall(query)
