"""Operators: frozen nodes that carry their traits, and know no platform.

Expressions in an operator are unbound; an engine binds them against its input's type. An operator
that holds an expression, or a ColumnKey, always gets an input whose type `is_table`.
"""

from wayang_airflow.plan.operators.base import Binary, Hints, NamedExprs, Operator, Variadic
from wayang_airflow.plan.operators.batches import FrameFormat, MapBatches, MapFrames, MapGroups
from wayang_airflow.plan.operators.control import (
    Check,
    GroupCheck,
    Loop,
    LoopHead,
    Quarantine,
    Quarantined,
    RankPages,
)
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
from wayang_airflow.plan.operators.reshaping import Explode, Neighbours, Pivot, Unnest, Unpivot
from wayang_airflow.plan.operators.traits import Holds, InputScope, Ordering, Role, RowCount, Traits
from wayang_airflow.plan.operators.window import Window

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
    "Explode",
    "Filter",
    "FlatMap",
    "FrameFormat",
    "Group",
    "GroupCheck",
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
    "MapBatches",
    "MapFrames",
    "MapGroups",
    "MapPartitions",
    "NamedExprs",
    "Neighbours",
    "Operator",
    "Ordering",
    "Pivot",
    "Project",
    "Quarantine",
    "Quarantined",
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
    "Unnest",
    "Unpivot",
    "Variadic",
    "Window",
    "Write",
    "ZipWithId",
]
