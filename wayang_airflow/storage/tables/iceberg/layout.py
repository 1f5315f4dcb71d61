"""How an Iceberg table's partitioning, sort order and properties want new files to be written."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence

from pyiceberg.table.locations import SimpleLocationProvider
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import NullOrder, SortDirection, SortOrder
from pyiceberg.transforms import Transform, UnknownTransform, VoidTransform
from pyiceberg.utils.properties import property_as_bool

from wayang_airflow.core.errors import PlanError, StorageError
from wayang_airflow.storage.tables.fields import Field
from wayang_airflow.storage.tables.iceberg.file_io import StoreFileIO
from wayang_airflow.storage.tables.iceberg.schemas import find_field, path_to
from wayang_airflow.storage.tables.layout import CODECS, Partition, SortField, TableLayout

_METRICS = "write.metadata.metrics."
_TRUNCATE = re.compile(r"truncate\((0*[1-9][0-9]*)\)")
_LONGEST_BOUNDS = {"none": None, "counts": 0, "full": sys.maxsize}


def layout_of(
    metadata: TableMetadata, fields: tuple[Field, ...], io: StoreFileIO, target: str
) -> TableLayout:
    properties, spec = metadata.properties, metadata.spec()
    if metadata.format_version > 2:
        raise StorageError(
            f"{target} has Iceberg format {metadata.format_version}, and only formats 1 and 2 "
            "can be written. Write it with another engine, or use a table of format 2."
        )
    for part in spec.fields:
        if isinstance(part.transform, UnknownTransform):
            raise StorageError(f'The partition "{part.name}" of {target} has an unknown transform.')
    folder = locations_of(metadata).data_path
    is_spread = property_as_bool(properties, "write.object-storage.enabled", False)
    keeps_folders = property_as_bool(properties, "write.object-storage.partitioned-paths", True)
    size = properties.get("write.target-file-size-bytes", "")
    return TableLayout(
        fields,
        tuple(_partition(part.name, part.source_id, part.transform, fields) for part in spec.fields),
        folder,
        io.locate(folder),
        metrics=_metrics(fields, properties, target),
        compression=CODECS.get(properties.get("write.parquet.compression-codec", "").lower(), "zstd"),
        file_bytes=int(size) if size.isdecimal() else TableLayout.file_bytes,
        order=_followed(metadata.sort_order(), fields),
        has_random_folders=is_spread,
        has_partition_folders=keeps_folders or not is_spread,
    )


def locations_of(metadata: TableMetadata) -> SimpleLocationProvider:
    return SimpleLocationProvider(metadata.location, metadata.properties)


def order_ids(metadata: TableMetadata, fields: Sequence[Field]) -> dict[tuple[SortField, ...], int]:
    """Of the table's orders that can be followed to their end."""
    orders = ((_followed(order, fields), order) for order in metadata.sort_orders if order.fields)
    return {followed: order.order_id for followed, order in orders if len(followed) == len(order.fields)}


def _followed(order: SortOrder, fields: Sequence[Field]) -> tuple[SortField, ...]:
    """An order is advice, so it is followed as far as it can be."""
    followed = []
    for part in order.fields:
        is_unusable = isinstance(part.transform, UnknownTransform | VoidTransform)
        if is_unusable or not path_to(part.source_id, fields):
            break
        by = _partition("", part.source_id, part.transform, fields)
        is_descending = part.direction == SortDirection.DESC
        followed.append(SortField(by, is_descending, part.null_order == NullOrder.NULLS_FIRST))
    return tuple(followed)


def _partition(name: str, source_id: int, transform: Transform, fields: Sequence[Field]) -> Partition:
    source = find_field(source_id, fields)
    if source is None:  # format 1 keeps a dropped column's partition, as a void one
        return Partition(name, (fields[0].name,), str(transform))
    return Partition(name, path_to(source_id, fields), str(transform), source.is_uuid)


def _metrics(fields: Sequence[Field], properties: Mapping[str, str], target: str) -> dict[str, int]:
    """By the metrics modes, which say how much a manifest may tell of a column's values."""
    inferred = properties.get(f"{_METRICS}max-inferred-column-defaults", "")
    with_defaults = int(inferred) if inferred.isdecimal() else len(fields)
    metrics = {}
    for position, field in enumerate(fields):
        own = f"{_METRICS}column.{field.name}"
        key = own if own in properties else f"{_METRICS}default"
        mode = properties.get(key, "truncate(16)" if position < with_defaults else "none")
        if (longest := _longest_bound(mode.strip().lower(), key, target)) is not None:
            metrics[field.name] = longest
    return metrics


def _longest_bound(mode: str, key: str, target: str) -> int | None:
    if truncate := _TRUNCATE.fullmatch(mode):
        return int(truncate[1])
    if mode not in _LONGEST_BOUNDS:
        # Taking the default instead could publish values that were meant to be left out.
        raise PlanError(
            f'The property {key} of {target} is "{mode}". Set it to none, counts, truncate(n) or full.'
        )
    return _LONGEST_BOUNDS[mode]
