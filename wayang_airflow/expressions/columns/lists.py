"""`Column.list`: methods for lists, such as `.str.split` gives, named as in Polars."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wayang_airflow.core.errors import explains_misuse

if TYPE_CHECKING:
    from wayang_airflow.expressions.columns.column import Column


@explains_misuse
class ListMethods:
    def __init__(self, column: Column) -> None:
        self._items, self._call = column, column._call

    def len(self) -> Column:
        """The number of items: `col("tags").list.len()`."""
        return self._call("list_len", self._items)

    def get(self, index: int) -> Column:
        """Counted from 0, or from the end when negative; NULL past the end: `col("tags").list.get(1)`."""
        return self._call("list_get", self._items, index)

    def first(self) -> Column:
        """`col("tags").list.first()`."""
        return self.get(0)

    def last(self) -> Column:
        """`col("tags").list.last()`."""
        return self.get(-1)
