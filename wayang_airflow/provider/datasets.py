"""Chooses the readers, writers and handles for the files and tables that operators are given."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

from wayang_airflow.core.errors import ConfigurationError, suggest
from wayang_airflow.expressions.columns.column import col
from wayang_airflow.storage.databases.source import TableSource

_READERS = {
    "parquet": "read_parquet",
    "csv": "read_csv",
    "json": "read_json",
    "delta": "read_delta_table",
    "iceberg": "read_iceberg_table",
}
_WRITERS = {
    "parquet": "write_parquet",
    "csv": "write_csv",
    "json": "write_json",
    "delta": "write_delta_table",
    "iceberg": "write_iceberg_table",
    "database": "write_table",
}
_HANDLES = {"delta": "delta_table", "iceberg": "iceberg_table"}
_BY_SUFFIX = {"csv": "csv", "tsv": "csv", "json": "json", "jsonl": "json", "ndjson": "json"}
_SUFFIX = re.compile(r"\.(\w+?)(?:\.(?:gz|gzip|zst|zstd|bz2))?$")


def read_tables(plan: Any, tables: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(tables, Mapping):
        raise ConfigurationError(f"tables must be a dict from name to URL, not {type(tables).__name__}.")
    found = {}
    for name, table in tables.items():
        options = _as_options(table)
        if options.get("format") == "iceberg" and options.get("url"):  # of a metadata file
            dataset = _Dataset(f'table "{name}"', options.pop("format"), (None, options.pop("url")), options)
        else:
            dataset = _Dataset.of(f'table "{name}"', options)
        if dataset.format == "database":
            found[name] = plan.read_table(dataset.pass_to(TableSource))
        else:
            found[name] = dataset.call(plan, _READERS)
    return found


def write_target(rows: Any, target: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value}
    dataset = _Dataset.of("target", given | _as_options(target))
    if isinstance(where := dataset.options.get("where"), Mapping) and where:
        # Airflow renders the templates in a dict, and not those in an expression.
        dataset.options["where"] = reduce(and_, (col(name) == value for name, value in where.items()))
    if dataset.format in (*_HANDLES, "database") and dataset.options.pop("overwrite", False):
        mode = dataset.options.setdefault("mode", "overwrite")
        if mode != "overwrite":
            raise ConfigurationError(f'The target has both overwrite=True and mode="{mode}". Give only one.')
    return dataset.call(rows, _WRITERS)


def table_handles(plan: Any, tables: Any) -> list[Any]:
    """Of a list, or of a dict by name such as `read_tables` takes."""
    is_one = isinstance(tables, Mapping) and any(
        isinstance(tables.get(key), str) for key in ("url", "catalog")
    )
    if is_one or not isinstance(tables, Mapping | list | tuple):
        raise ConfigurationError('tables must be a list, as in ["s3://lake/events"], even of one table.')
    named = tables.items() if isinstance(tables, Mapping) else enumerate(tables, 1)
    datasets = (_Dataset.of(f"table {name}", _as_options(table), "delta") for name, table in named)
    return [dataset.call(plan, _HANDLES) for dataset in datasets]


@dataclass(frozen=True)
class _Dataset:
    #: For messages, such as `table "flights"`.
    place: str
    format: str
    #: Its URL, or its connection and its name.
    address: tuple[Any, ...]
    options: dict[str, Any]

    @classmethod
    def of(cls, place: str, options: dict[str, Any], default_format: str | None = None) -> _Dataset:
        """Takes the format and the address out of `options`. With no format, a URL's suffix tells it."""
        format = options.pop("format", None)
        if not format and {"conn_id", "table"} <= set(options) and "catalog" not in options:
            return cls(place, "database", (options.pop("conn_id"), options.pop("table")), options)
        if format == "iceberg" or (not format and {"catalog", "table"} & set(options)):
            if not (options.get("catalog") and options.get("table")):
                raise ConfigurationError(
                    f'The {place} needs "catalog", the id of an iceberg connection, and "table", '
                    'as in "marts.delays". A table of a database has "conn_id" in place of "catalog".'
                )
            return cls(place, "iceberg", (options.pop("catalog"), options.pop("table")), options)
        url = options.pop("url", None)
        first = url[0] if isinstance(url, list | tuple) and url else url
        if not isinstance(first, str | os.PathLike) or not first:
            raise ConfigurationError(
                f'The {place} needs a URL, a dict with "url" and "format", or one with "catalog" and "table".'
            )
        return cls(place, format or default_format or _format_of(os.fspath(first)), (url,), options)

    def call(self, owner: Any, methods: Mapping[str, str]) -> Any:
        """Calls the method of `owner` that its format has in `methods`."""
        if self.format not in methods:
            raise ConfigurationError(
                f'The {self.place} has the format "{self.format}". {suggest(self.format, methods)}'
            )
        return self.pass_to(getattr(owner, methods[self.format]))

    def pass_to(self, method: Callable[..., Any]) -> Any:
        try:
            inspect.signature(method).bind(*self.address, **self.options)
        except TypeError as error:
            raise ConfigurationError(
                f"The options of the {self.place} do not fit {method.__name__}: {error}."
            ) from None
        return method(*self.address, **self.options)


def _as_options(dataset: Any) -> dict[str, Any]:
    return dict(dataset) if isinstance(dataset, Mapping) else {"url": dataset}


def _format_of(url: str) -> str:
    suffix = _SUFFIX.search(url.lower())
    return _BY_SUFFIX.get(suffix[1], "parquet") if suffix else "parquet"
