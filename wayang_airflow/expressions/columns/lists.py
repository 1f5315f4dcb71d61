"""`Column.list`: methods for lists, such as `.str.split` gives, named as in Polars."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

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

    def contains(self, item: Any) -> Column:
        """Whether some item equals this value: `col("tags").list.contains("sale")`."""
        return self._call("list_contains", self._items, item)

    def join(self, separator: str, *, ignore_nulls: bool = True) -> Column:
        """Its texts as one: `col("tags").list.join(", ")`."""
        return self._call("list_join", self._items, separator, ignore_nulls)

    def sum(self) -> Column:
        """Its total, which is 0 with no values: `col("prices").list.sum()`."""
        return self._call("list_total", self._items)

    def unique(self, *, maintain_order: bool = False) -> Column:
        """Each item once; sorted, unless they are to keep their order: `col("tags").list.unique()`."""
        return self._call("list_unique", self._items, maintain_order)

    def sort(self, *, descending: bool = False) -> Column:
        """With NULL last in both directions: `col("tags").list.sort()`."""
        return self._call("list_sort", self._items, descending)
