"""Turns a task's explanations into OpenLineage datasets. Only the OpenLineage provider calls this."""

from __future__ import annotations

from collections import Counter
from typing import Any

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import (
    column_lineage_dataset as column_lineage,
    dataset_version_dataset,
    output_statistics_output_dataset,
    schema_dataset,
)

Entry = dict[str, Any]
Name = tuple[str, str]


def operator_lineage(jobs: list[Entry]) -> OperatorLineage:
    """Everything that was read, and everything that was committed, even if the task then failed."""
    inputs = {_name(source): source for job in jobs for source in job["sources"] if _is_dataset(source)}
    # A column's origin names only a target, which tells nothing where two servers have it.
    targets = Counter(source["target"] for source in inputs.values())
    names = {source["target"]: name for name, source in inputs.items() if targets[source["target"]] == 1}
    outputs: dict[Name, list[Entry]] = {}
    for sink in (sink for job in jobs for sink in job["sinks"]):
        if _is_dataset(sink) and sink.get("rows") is not None:
            outputs.setdefault(_name(sink), []).append(sink)
    return OperatorLineage(
        inputs=[InputDataset(*name, facets=_facets(source)) for name, source in inputs.items()],
        outputs=[_output(name, writes, names) for name, writes in outputs.items()],
    )


def _is_dataset(entry: Entry) -> bool:
    return str(entry.get("kind")).startswith(("read", "write"))


def _name(entry: Entry) -> Name:
    """Namespace and name, by OpenLineage's conventions."""
    if entry.get("dataset"):
        return entry["dataset"][0], entry["dataset"][1]
    target = entry["target"]
    scheme, is_url, rest = target.partition("://")
    if is_url and scheme != "file":
        bucket, _, path = rest.partition("/")
        return f"{scheme}://{bucket}", path.rstrip("/") or "/"
    if is_url or target.startswith("/"):
        return "file", (rest or target).rstrip("/")
    return "iceberg" if "iceberg" in entry["kind"] else "database", target


def _facets(entry: Entry) -> dict[str, Any]:
    facets: dict[str, Any] = {}
    if columns := entry.get("columns"):
        fields = [schema_dataset.SchemaDatasetFacetFields(one["name"], one["type"]) for one in columns]
        facets["schema"] = schema_dataset.SchemaDatasetFacet(fields)
    if (version := entry.get("snapshot_id", entry.get("version"))) is not None:
        facets["version"] = dataset_version_dataset.DatasetVersionDatasetFacet(str(version))
    return facets


def _output(name: Name, writes: list[Entry], names: dict[str, Name]) -> OutputDataset:
    facets = _facets(writes[-1])
    origins: dict[str, dict[tuple[str, str, str], None]] = {}
    for write in writes:
        for column, sources in (write.get("column_lineage") or {}).items():
            for source in sources:
                if source["target"] in names:
                    origins.setdefault(column, {})[(*names[source["target"]], source["column"])] = None
    if origins:
        facets["columnLineage"] = column_lineage.ColumnLineageDatasetFacet(
            {
                column: column_lineage.Fields([column_lineage.InputField(*field) for field in fields])
                for column, fields in origins.items()
            }
        )
    rows = sum(write["rows"] for write in writes)
    statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=rows)
    return OutputDataset(*name, facets=facets, outputFacets={"outputStatistics": statistics})
