"""PyIceberg refuses a whole table for statistics of a kind that it does not know, such as Presto's."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from pyiceberg.exceptions import ValidationError
from pyiceberg.table import CommitTableResponse, metadata
from pyiceberg.table.statistics import BlobMetadata, StatisticsFile

T = TypeVar("T")


def with_any_statistics(load: Callable[[], T]) -> T:
    """Loosens PyIceberg's models once a table needs it, so commits keep the statistics as they are."""
    try:
        return load()
    except (ValueError, ValidationError) as error:
        if "blob-metadata" not in str(error):
            raise
    from pyiceberg.catalog.rest import TableResponse

    BlobMetadata.model_fields["type"].annotation = str
    versions = metadata.TableMetadataV1, metadata.TableMetadataV2, metadata.TableMetadataV3
    holders = metadata.TableMetadataWrapper, TableResponse, CommitTableResponse
    # A model holds copies of its parts' validators, so the parts go first.
    for model in (BlobMetadata, StatisticsFile, *versions, *holders):
        model.model_rebuild(force=True)
    return load()
