"""A Delta table's CHECK constraints. They are Spark's SQL, of which we run what DuckDB means alike."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from wayang_airflow.core.errors import DataError, StorageError

_PREFIX = "delta.constraints."
# Text has no backslash, which only Spark takes for an escape, and is not followed by more, which Spark joins.
_TOKEN = re.compile(
    r"""\s*(?:(?P<plain>'[^'\\]*'(?!\s*')|\d+(?:\.\d+)?(?![\w.])|(?:<=|>=|<>|!=|==|[<>=])(?![<>=])|-(?!-)|[+*(),])"""
    r"""|(?P<word>[A-Za-z_]\w*)|`(?P<quoted>[^`"]+)`)"""
)
_WORDS = {"and", "or", "not", "in", "is", "null", "between", "like", "true", "false", "date"}
_FUNCTIONS = {"abs", "coalesce", "length"}


@dataclass(frozen=True)
class Constraints:
    """Passes on batches whose rows meet them all. It pickles."""

    target: str
    #: DuckDB's SQL, by name.
    conditions: Mapping[str, str]

    @classmethod
    def of(cls, settings: Mapping[str, str], columns: Sequence[str], target: str) -> Constraints | None:
        texts = {
            name.removeprefix(_PREFIX): sql for name, sql in settings.items() if name.startswith(_PREFIX)
        }
        conditions = {name: _translated(name, sql, columns, target) for name, sql in texts.items()}
        return cls(target, conditions) if conditions else None

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        import duckdb

        # Unlike SQL's own, a Delta constraint is broken by NULL.
        broken = ", ".join(f"count(*) FILTER (WHERE ({sql}) IS NOT TRUE)" for sql in self.conditions.values())
        with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
            for batch in batches:
                database.register("new_rows", pa.Table.from_batches([batch]))
                try:
                    [counts] = database.sql(f"SELECT {broken} FROM new_rows").fetchall()
                except duckdb.Error as error:  # its text may quote a value
                    raise DataError(
                        f"The constraints of {self.target} cannot be worked out for the new rows "
                        f"({type(error).__name__}). Write the table with the engine that set them."
                    ) from None
                for name, count in zip(self.conditions, counts):
                    if count:
                        raise DataError(
                            f'A new row breaks the constraint "{name}" of {self.target}. Nothing was '
                            "changed. Correct such rows, or leave them out."
                        )
                yield batch


def _translated(name: str, sql: str, columns: Sequence[str], target: str) -> str:
    known, parts, at, sql = {column.lower() for column in columns if '"' not in column}, [], 0, sql.rstrip()
    while token := _TOKEN.match(sql, at):
        word, following = (token["word"] or token["quoted"] or "").lower(), sql[token.end() :].lstrip()[:1]
        if word in known and following not in ("(", "'"):
            parts.append(f'"{word}"')
        elif token["plain"] or (token["word"] and word in _WORDS | _FUNCTIONS):
            parts.append(token[0])
        else:
            break
        at = token.end()
    if at < len(sql):
        raise StorageError(
            f'{target} has the constraint "{name}", which only an engine that runs its SQL can keep. Write '
            "the table with that engine, or drop the rule; DataQuanta.check can guard the rows instead."
        )
    return " ".join(parts)
