"""The conditions that SQLite reads as we do. It has no NaN, so none can be dropped by mistake."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.values import Unsupported
from wayang_airflow.sql.dialects.sqlite import SQLITE
from wayang_airflow.sql.pushdown import Conditions
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.sqlite.columns import Contents, SqliteColumn

_COMPARABLE = (pa.bool_(), pa.int64(), pa.float64(), pa.string(), pa.date32())


class SqliteConditions(Conditions):
    """Over the columns of a table whose alias is `t`."""

    def __init__(
        self, columns: Mapping[str, SqliteColumn], contents: Mapping[str, Contents], is_utf8: bool
    ) -> None:
        super().__init__(SQLITE, is_utf8)
        self._columns, self._contents = columns, contents

    def column(self, name: str) -> str:
        contents = self._contents[name]
        if contents.conflict or contents.arrow not in _COMPARABLE:
            raise Unsupported(f"SQLite holds the values of {name} in another way than they are read")
        # A plus keeps SQLite from converting the other side: in a NUMERIC column, '5' would become 5.
        converts = types.is_string(contents.arrow) != (self._columns[name].affinity == "TEXT")
        return f"{'+' if converts else ''}t.{quote(name)}"
