"""Operators: frozen nodes that carry their traits, and know no platform.

Expressions in an operator are unbound; an engine binds them against its input's type. An operator
that holds an expression, or a ColumnKey, always gets an input whose type `is_table`.
"""

from wayang_airflow.plan.operators.base import Binary, Hints, NamedExprs, Operator, Variadic
from wayang_airflow.plan.operators.control import Check, Loop, LoopHead, RankPages
from wayang_airflow.plan.operators.elements import (
    Cartesian,
    Count,
    Distinct,
    Intersect,
    Limit,
    Sample,
    Union,
    ZipWithId,
)
from wayang_airflow.plan.operators.ends import Collect, Collection, Held, Read, Write
from wayang_airflow.plan.operators.functional import (
    CoGroup,
    Custom,
    Filter,
    FlatMap,
    Group,
    GroupMap,
    Join,
    Map,
    MapPartitions,
    Reduce,
    Sort,
)
from wayang_airflow.plan.operators.relational import (
    Aggregate,
    AsRecords,
    DropDuplicates,
    EditColumns,
    JoinKind,
    JoinRecords,
    Project,
    Query,
)
from wayang_airflow.plan.operators.traits import Holds, InputScope, Ordering, Role, RowCount, Traits

__all__ = [
    "Aggregate",
    "AsRecords",
    "Binary",
    "Cartesian",
    "Check",
    "CoGroup",
    "Collect",
    "Collection",
    "Count",
    "Custom",
    "Distinct",
    "DropDuplicates",
    "EditColumns",
    "Filter",
    "FlatMap",
    "Group",
    "GroupMap",
    "Held",
    "Hints",
    "Holds",
    "InputScope",
    "Intersect",
    "Join",
    "JoinKind",
    "JoinRecords",
    "Limit",
    "Loop",
    "LoopHead",
    "Map",
    "MapPartitions",
    "NamedExprs",
    "Operator",
    "Ordering",
    "Project",
    "Query",
    "RankPages",
    "Read",
    "Reduce",
    "Role",
    "RowCount",
    "Sample",
    "Sort",
    "Traits",
    "Union",
    "Variadic",
    "Write",
    "ZipWithId",
]
