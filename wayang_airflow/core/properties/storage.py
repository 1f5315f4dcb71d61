"""Properties and limits of sources and sinks."""

from __future__ import annotations

from wayang_airflow.core.properties.base import Property, byte_size, positive_integer

SCHEMA_FILES = Property(
    "wayang.files.schema-files",
    positive_integer,
    2000,
    "The most files of other writers that are looked at to find a source's columns and their types.",
)
SAMPLE_BYTES = Property(
    "wayang.files.sample-bytes",
    byte_size,
    1 << 20,
    "How much of a CSV or JSON source its types are guessed from. It affects only speed.",
)
LINE_BYTES = Property(
    "wayang.limits.line-bytes", byte_size, 64 << 20, "The longest line of text, CSV row or JSON record."
)
NESTING = Property("wayang.limits.nesting", positive_integer, 50, "The deepest nesting in a JSON record.")
COLUMNS = Property(
    "wayang.limits.columns", positive_integer, 20_000, "The most columns in CSV, or keys in one JSON object."
)
DECOMPRESSION_RATIO = Property(
    "wayang.limits.decompression-ratio",
    positive_integer,
    500,
    "How many times its size a compressed file may unpack to, once past 256 MiB.",
)
