"""`Column.list`: methods for lists, such as `.str.split` gives, named as in Polars."""

from __future__ import annotations

from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.expressions.columns.column import Column, call


@explains_misuse
class ListMethods:
    def __init__(self, column: Column) -> None:
        self._items = column

    def len(self) -> Column:
        """The number of items: `col("tags").list.len()`."""
        return call("list_len", self._items)

    def get(self, index: int) -> Column:
        """Counted from 0, or from the end when negative; NULL past the end: `col("tags").list.get(1)`."""
        return call("list_get", self._items, index)

    def first(self) -> Column:
        """`col("tags").list.first()`."""
        return self.get(0)

    def last(self) -> Column:
        """`col("tags").list.last()`."""
        return self.get(-1)
