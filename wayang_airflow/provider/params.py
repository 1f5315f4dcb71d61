"""Fields for a DAG's trigger form."""

from __future__ import annotations

from airflow.sdk import Param


def wayang_params() -> dict[str, Param]:
    """The `params` that let whoever triggers a DAG choose platforms, explain, rebuild or settle a rerun.

    >>> @dag(params={**wayang_params(), "day": "2013-01-01"})
    ... def delays(): ...
    """
    return {
        "wayang_platforms": Param(
            None,
            type=["null", "array", "string"],
            examples=["local", "spark", "postgres"],  # the form offers these to pick from
            title="Platforms",
            description="Leave it empty to let the optimizer choose.",
            section="Wayang",
        ),
        "wayang_explain_only": Param(
            False,
            type="boolean",
            title="Explain only",
            description="Plan the writes without running them. Clear the logical date, "
            "or this run takes that date's place.",
            section="Wayang",
        ),
        "wayang_full_refresh": Param(
            False,
            type="boolean",
            title="Full refresh",
            description='Rebuild the targets of mode="refresh" from all of their sources.',
            section="Wayang",
        ),
        "wayang_on_rerun": Param(
            "auto",
            enum=["auto", "replace", "keep"],
            title="Rows of an earlier run",
            description="What becomes of the rows that an earlier run of this day appended. "
            "Auto replaces or leaves them where that is surely right, and otherwise refuses.",
            section="Wayang",
        ),
    }
