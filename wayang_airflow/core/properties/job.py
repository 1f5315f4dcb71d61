"""Properties of a job as a whole, and its limits."""

from __future__ import annotations

from wayang_airflow.core.properties.base import (
    Property,
    boolean,
    byte_size,
    names,
    one_of,
    positive_integer,
    text,
)

PLATFORMS: Property[tuple[str, ...]] = Property(
    "wayang.core.platforms", names, (), "Comma-separated names of the platforms that the optimizer may use."
)
RUN_KEY: Property[str | None] = Property(
    "wayang.core.run-key", text, None, "Identifies this run's writes, so that a rerun replaces them."
)
RERUN_CHOICES = ("auto", "replace", "keep")
ON_RERUN = Property(
    "wayang.core.on-rerun", one_of(RERUN_CHOICES), "auto", 'Stands for `on_rerun` where a write has "auto".'
)
FULL_REFRESH = Property(
    "wayang.core.full-refresh", boolean, False, 'Rebuild every target of `mode="refresh"` in full.'
)
DEPLOYMENT = Property(
    "wayang.core.deployment", text, "airflow", "Starts the run key; tells apart Airflows that share a table."
)
TRANSLATE = Property("wayang.core.translate", boolean, True, "Turn Python functions into expressions.")
REWRITE = Property("wayang.core.rewrite", boolean, True, "Push filters and columns into sources.")
CHANNELS: Property[tuple[str, ...]] = Property(
    "wayang.core.channels",
    names,
    (),
    "Engines to use wherever they can run, such as `local.rows`.",
)
EXPLAIN_ONLY = Property(
    "wayang.core.explain-only", boolean, False, "Plan writes and `foreach` without running them."
)
EXPLAIN_ENABLED = Property("wayang.core.explain.enabled", boolean, False, "Write each explanation as a file.")
EXPLAIN_DIRECTORY = Property(
    "wayang.core.explain.directory", text, "wayang-explanations", "The folder for explanation files."
)
SHOW_VALUES = Property(
    "wayang.core.show-values", boolean, False, "Let errors and warnings quote the data that they are about."
)
COLLECT_ROWS = Property(
    "wayang.limits.collect-rows", positive_integer, 100_000_000, "The most elements that `collect` returns."
)
BROADCAST_ROWS = Property(
    "wayang.limits.broadcast-rows", positive_integer, 10_000_000, "The most elements in one broadcast."
)
LOOP_ROUNDS = Property(
    "wayang.limits.loop-rounds", positive_integer, 100_000, "The most rounds that one loop may run."
)
XCOM_BYTES = Property(
    "wayang.limits.xcom-bytes", byte_size, 1 << 20, "Explanations in XCom are trimmed to this size."
)
