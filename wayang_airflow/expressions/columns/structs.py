"""`Column.struct`: methods for structs, such as JSON's objects, named as in Polars."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wayang_airflow.core.errors import explains_misuse

if TYPE_CHECKING:
    from wayang_airflow.expressions.columns.column import Column


@explains_misuse
class StructMethods:
    def __init__(self, column: Column) -> None:
        self._struct, self._call = column, column._call

    def field(self, name: str) -> Column:
        """One field, under its own name; NULL where the struct is: `col("customer").struct.field("id")`."""
        return self._call("struct_field", self._struct, name)
