"""How new rows meet those of a target. Checking the arguments imports no library."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.core.properties import job
from wayang_airflow.core.properties.base import PropertyValues
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit

TABLE_MODES = ("append", "overwrite", "overwrite_partitions", "upsert")
FILE_MODES = ("error", "append", "overwrite", "overwrite_partitions")

OnRerun = Literal["auto", "replace", "keep"]


@dataclass(frozen=True)
class WriteMode:
    """The checked arguments of a write. Make one with `WriteMode.of`."""

    name: str = "append"
    partition_by: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    #: Not bound yet.
    where: Expr | None = None
    allow_empty: bool = False
    add_columns: bool = False
    on_rerun: str = "auto"

    @classmethod
    def of(
        cls,
        target: str,
        mode: str = "append",
        partition_by: str | Sequence[str] | None = None,
        keys: str | Sequence[str] | None = None,
        where: Any = None,
        allow_empty: bool = False,
        add_columns: bool = False,
        *,
        on_rerun: str = "auto",
        modes: Sequence[str] = TABLE_MODES,
    ) -> WriteMode:
        if mode not in modes:
            raise PlanError(f'There is no mode "{mode}" (writing {target}). {suggest(str(mode), modes)}')
        if on_rerun not in job.RERUN_CHOICES:
            raise PlanError(
                f"on_rerun cannot be {on_rerun!r} (writing {target}). "
                + suggest(str(on_rerun), job.RERUN_CHOICES)
            )
        if on_rerun != "auto" and mode in ("overwrite", "upsert"):
            raise PlanError(
                f'on_rerun has no meaning in mode "{mode}", which a rerun simply applies again '
                f"(writing {target}). Leave it out."
            )
        key_names = column_names(keys, "keys", target)
        if mode == "upsert" and not key_names:
            raise PlanError(f'An upsert into {target} needs the columns that identify a row: keys=["id"].')
        if key_names and mode != "upsert":
            raise PlanError(f'keys has no meaning in mode "{mode}" (writing {target}). Use mode="upsert".')
        if where is not None and mode != "overwrite":
            raise PlanError(
                f'where has no meaning in mode "{mode}" (writing {target}). Use mode="overwrite".'
            )
        for name, flag in (("allow_empty", allow_empty), ("add_columns", add_columns)):
            if not isinstance(flag, bool):
                raise PlanError(f"{name} must be True or False, not {flag!r} (writing {target}).")
        partitions = column_names(partition_by, "partition_by", target)
        return cls(mode, partitions, key_names, _condition(where, target), allow_empty, add_columns, on_rerun)

    def rerun_choice(self, settings: PropertyValues) -> str:
        return job.ON_RERUN.read(settings) if self.on_rerun == "auto" else self.on_rerun

    @property
    def is_keyed(self) -> bool:
        """Whether it takes a row a second time without doubling it."""
        return bool(self.keys)

    @property
    def depends_on_order(self) -> bool:
        """Whether repeating an old write would undo later ones."""
        return self.name not in ("append", "error")

    @property
    def replaces_everything(self) -> bool:
        return self.name == "overwrite" and self.where is None


def column_names(given: str | Iterable[str] | None, argument: str, target: str) -> tuple[str, ...]:
    """One name or several as a tuple, without repeats."""
    if given is None:
        return ()
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    for name in names:
        if not isinstance(name, str):
            raise PlanError(f"{argument} takes column names, not {type(name).__name__} (for {target}).")
        if names.count(name) > 1:
            raise PlanError(f'{argument} names "{name}" twice (for {target}). Name it once.')
    return names


def _condition(where: Any, target: str) -> Expr | None:
    if where is None:
        return None
    expr = getattr(where, "expr", None)
    if not isinstance(expr, Col | Lit | Call):
        raise PlanError(
            f"where must be a column expression, not {type(where).__name__} (writing {target}). "
            'Write it as col("day") == "2024-01-01".'
        )
    return expr
