"""Chooses the readers, writers and handles for the files and tables that operators are given."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Mapping
from typing import Any

from wayang_airflow.core.errors import ConfigurationError, suggest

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
}
_HANDLES = {"delta": "delta_table", "iceberg": "iceberg_table"}
_BY_SUFFIX = {"csv": "csv", "tsv": "csv", "json": "json", "jsonl": "json", "ndjson": "json"}
_SUFFIX = re.compile(r"\.(\w+?)(?:\.(?:gz|gzip|zst|zstd|bz2))?$")


def read_tables(plan: Any, tables: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(tables, Mapping):
        raise ConfigurationError(f"tables must be a dict from name to URL, not {type(tables).__name__}.")
    return {name: _call(plan, _READERS, table, {}, f'table "{name}"') for name, table in tables.items()}


def write_target(rows: Any, target: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    return _call(rows, _WRITERS, target, {name: value for name, value in options.items() if value}, "target")


def table_handles(plan: Any, tables: Any) -> list[Any]:
    """Of a list, or of a dict by name such as `read_tables` takes."""
    is_one = isinstance(tables, Mapping) and any(
        isinstance(tables.get(key), str) for key in ("url", "catalog")
    )
    if is_one or not isinstance(tables, Mapping | list | tuple):
        raise ConfigurationError('tables must be a list, as in ["s3://lake/events"], even of one table.')
    named = tables.items() if isinstance(tables, Mapping) else enumerate(tables, 1)
    return [_call(plan, _HANDLES, table, {}, f"table {name}") for name, table in named]


def _call(owner: Any, methods: Mapping[str, str], files: Any, options: dict[str, Any], place: str) -> Any:
    options = {**options, **(files if isinstance(files, Mapping) else {"url": files})}
    format_name = options.pop("format", None) or ("iceberg" if {"catalog", "table"} & set(options) else None)
    if format_name == "iceberg":
        address = _iceberg_address(options, place, methods is _READERS)
    else:
        url = options.pop("url", None)
        first = url[0] if isinstance(url, list | tuple) and url else url
        if not isinstance(first, str | os.PathLike) or not first:
            raise ConfigurationError(
                f'The {place} needs a URL, a dict with "url" and "format", or one with "catalog" and "table".'
            )
        address, format_name = (
            (url,),
            format_name or ("delta" if methods is _HANDLES else _format_of(os.fspath(first))),
        )
    if format_name not in methods:
        raise ConfigurationError(
            f'The {place} has the format "{format_name}". {suggest(format_name, methods)}'
        )
    if format_name in ("delta", "iceberg") and methods is _WRITERS and options.pop("overwrite", False):
        mode = options.setdefault("mode", "overwrite")
        if mode != "overwrite":
            raise ConfigurationError(f'The {place} has both overwrite=True and mode="{mode}". Give only one.')
    method = getattr(owner, methods[format_name])
    try:
        inspect.signature(method).bind(*address, **options)
    except TypeError as error:
        raise ConfigurationError(
            f"The options of the {place} do not fit {method.__name__}: {error}."
        ) from None
    return method(*address, **options)


def _iceberg_address(options: dict[str, Any], place: str, reading: bool) -> tuple[Any, ...]:
    """Takes the catalog and the table out of `options`. A read may name a metadata file in their place."""
    if options.get("catalog") and options.get("table"):
        return options.pop("catalog"), options.pop("table")
    if reading and options.get("url"):
        return None, options.pop("url")
    raise ConfigurationError(
        f'The {place} needs "catalog", the id of an iceberg connection, and "table", as in "marts.delays".'
    )


def _format_of(url: str) -> str:
    suffix = _SUFFIX.search(url.lower())
    return _BY_SUFFIX.get(suffix[1], "parquet") if suffix else "parquet"
