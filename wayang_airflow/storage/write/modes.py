"""How new rows meet those of a target. Checking the arguments imports no library."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.core.properties import job
from wayang_airflow.core.properties.base import PropertyValues
from wayang_airflow.expressions.columns.column import col
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, columns_of

DatabaseMode = Literal[
    "append", "overwrite", "overwrite_partitions", "upsert", "scd2", "insert_new", "delete"
]
TableMode = Literal[DatabaseMode, "refresh"]
FileMode = Literal["error", "append", "overwrite", "overwrite_partitions"]
ParquetMode = Literal[FileMode, "refresh"]
#: The arguments that a mode takes and others may not, and those of them that it needs.
_ARGUMENTS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "overwrite": (("where",), ()),
    "refresh": (("require_incremental",), ()),
    "upsert": (("keys", "sequence_by", "delete_when"), ("keys",)),
    "scd2": (("keys", "sequence_by", "delete_when", "track"), ("keys", "sequence_by")),
    "insert_new": (("keys",), ("keys",)),
    "delete": (("keys",), ("keys",)),
}
_NEEDS = {
    "keys": 'the columns that identify a row: keys=["id"]',
    "sequence_by": 'the column that orders its versions: sequence_by="updated_at"',
}
TABLE_MODES, DATABASE_MODES = get_args(TableMode), get_args(DatabaseMode)
FILE_MODES, PARQUET_MODES = get_args(FileMode), get_args(ParquetMode)

#: The column in which a plan brings a sink the value of `delete_when`.
DELETES = "wayang deletes"
#: The column that a table's reader adds with `changes=True`.
CHANGE = "_change"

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
    sequence_by: tuple[str, ...] = ()
    delete_when: Expr | None = None
    #: None for all other columns.
    track: tuple[str, ...] | None = None
    require_incremental: bool = False
    #: These four are for lake tables.
    replace_schema: bool = False
    widen_types: bool = False
    properties: tuple[tuple[str, str], ...] = ()
    sort_by: tuple[str, ...] = ()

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
        sequence_by: str | Sequence[str] | None = None,
        delete_when: Any = None,
        track: str | Sequence[str] | None = None,
        require_incremental: bool = False,
        replace_schema: bool = False,
        widen_types: bool = False,
        properties: Mapping[str, str | int] | None = None,
        sort_by: str | Sequence[str] | None = None,
        modes: Sequence[str] = TABLE_MODES,
    ) -> WriteMode:
        if mode == "refresh" and mode not in modes:
            raise PlanError(
                f"Only a lake table or a Parquet folder can be refreshed, and {target} is neither. "
                'Use mode="overwrite".'
            )
        if mode not in modes:
            raise PlanError(f'There is no mode "{mode}" (writing {target}). {suggest(str(mode), modes)}')
        if on_rerun not in job.RERUN_CHOICES:
            raise PlanError(
                f"on_rerun cannot be {on_rerun!r} (writing {target}). "
                + suggest(str(on_rerun), job.RERUN_CHOICES)
            )
        flags = {
            "allow_empty": allow_empty,
            "add_columns": add_columns,
            "require_incremental": require_incremental,
            "replace_schema": replace_schema,
            "widen_types": widen_types,
        }
        for name, flag in flags.items():
            if not isinstance(flag, bool):
                raise PlanError(f"{name} must be True or False, not {flag!r} (writing {target}).")
        checked = cls(
            mode,
            column_names(partition_by, "partition_by", target),
            column_names(keys, "keys", target),
            _condition(where, "where", target),
            allow_empty,
            add_columns,
            on_rerun,
            column_names(sequence_by, "sequence_by", target),
            _deletion(delete_when, target),
            None if track is None else column_names(track, "track", target),
            require_incremental,
            replace_schema,
            widen_types,
            _properties(properties, target),
            column_names(sort_by, "sort_by", target),
        )
        checked._check_arguments(target)
        checked._check_roles(target)
        return checked

    def _check_arguments(self, target: str) -> None:
        taken, needed = _ARGUMENTS.get(self.name, ((), ()))
        for name in needed:
            if not getattr(self, name):
                raise PlanError(f'Mode "{self.name}" needs {_NEEDS[name]} (writing {target}).')
        for mode, (arguments, _) in _ARGUMENTS.items():
            for name in arguments:
                if name not in taken and getattr(self, name) not in (None, (), False):
                    raise PlanError(
                        f'{name} has no meaning in mode "{self.name}" (writing {target}). Use mode="{mode}".'
                    )
        if self.replace_schema and not (self.replaces_everything or self.name == "refresh"):
            raise PlanError(
                f'replace_schema needs mode="overwrite" with no `where`, so that no old row stays (writing '
                f"{target}). To keep rows, use add_columns or widen_types."
            )
        if self.on_rerun != "auto" and (self.name in ("overwrite", "refresh") or self.is_keyed):
            raise PlanError(
                f'on_rerun has no meaning in mode "{self.name}", which a rerun simply applies again '
                f"(writing {target}). Leave it out."
            )

    def _check_roles(self, target: str) -> None:
        if self.name == "scd2" and len(self.sequence_by) > 1:
            raise PlanError(
                f"scd2 takes one sequence_by column, whose values become valid_from and valid_to (writing "
                f"{target}). Combine them into one."
            )
        roles = [*self.keys, *self.sequence_by, *(self.track or ())]
        column_names(roles, "keys, sequence_by or track", target)

    def rerun_choice(self, settings: PropertyValues) -> str:
        return job.ON_RERUN.read(settings) if self.on_rerun == "auto" else self.on_rerun

    @property
    def is_keyed(self) -> bool:
        """Whether it takes a row a second time without doubling it."""
        return bool(self.keys)

    @property
    def is_remembered(self) -> bool:
        """Whether a rerun must know its rows again."""
        return self.name in ("append", "error", "overwrite_partitions")

    @property
    def depends_on_order(self) -> bool:
        """Whether repeating an old write would undo later ones."""
        return self.name not in ("append", "error") and (self.takes_changes or not self.sequence_by)

    @property
    def named_columns(self) -> set[str]:
        conditions = filter(None, (self.where, self.delete_when))
        named = (*self.keys, *self.sequence_by, *(self.track or ()), *self.partition_by, *self.sort_by)
        return {*named, *columns_of(*conditions)}

    @property
    def takes_changes(self) -> bool:
        """Whether its rows are a table's changes, in which a delete is the old row itself."""
        return self.delete_when is not None and CHANGE in columns_of(self.delete_when)

    @property
    def is_plain_upsert(self) -> bool:
        """Whether each new row simply takes the place of its key's."""
        return self.name == "upsert" and not self.sequence_by and self.delete_when is None

    @property
    def keeps_absent_columns(self) -> bool:
        """Whether a stored row keeps its value in a column that the new row lacks."""
        return self.name == "upsert" and not self.sequence_by

    @property
    def hides_events(self) -> bool:
        """Whether it may have to remember events that no row shows."""
        return self.name == "scd2" or bool(self.sequence_by and self.delete_when is not None)

    @property
    def redefines_table(self) -> bool:
        """A refresh does so only when it is a full one."""
        return self.replace_schema and self.replaces_everything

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


def _properties(given: Any, target: str) -> tuple[tuple[str, str], ...]:
    if not isinstance(given, Mapping | None):
        raise PlanError(f"properties must be a dict, not {type(given).__name__} (writing {target}).")
    pairs = (given or {}).items()
    for name, value in pairs:
        if not (isinstance(name, str) and isinstance(value, str | int | float)):
            raise PlanError(f"The property {name!r} needs a name, and text or a number (writing {target}).")
        if name.startswith("wayang."):
            raise PlanError(
                f'Names such as "{name}" are for our own records (writing {target}). Choose another.'
            )
    return tuple(
        (name, str(value).lower() if isinstance(value, bool) else str(value)) for name, value in pairs
    )


def _deletion(given: Any, target: str) -> Expr | None:
    if not isinstance(given, str):
        return _condition(given, "delete_when", target)
    return (col(CHANGE) == "delete").expr if given == CHANGE else Col(given)


def _condition(where: Any, argument: str, target: str) -> Expr | None:
    if where is None:
        return None
    expr = getattr(where, "expr", None)
    if not isinstance(expr, Col | Lit | Call):
        raise PlanError(
            f"{argument} must be a column expression, not {type(where).__name__} (writing {target}). "
            'Write it as col("day") == "2024-01-01".'
        )
    return expr
