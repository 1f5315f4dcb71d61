"""The columns that `key=value` folders give, with their types."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Mapping, Sequence

import pyarrow as pa

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.privacy import shape
from wayang_airflow.plan.sources import ColumnStatistics
from wayang_airflow.storage.files.columns.arrays import texts
from wayang_airflow.storage.files.folders.listing import DataFile
from wayang_airflow.storage.files.pruning import ColumnRange

# 09 is a month, a day or an hour, but 007 stays text.
_GUESSES = ((re.compile(r"0?[0-9]|-?[1-9][0-9]*"), pa.int64()), (re.compile(r"\d{4}-\d\d-\d\d"), pa.date32()))


class Partitions:
    """Where a file holds a column of the same name, the file's own values count."""

    def __init__(
        self,
        files: Sequence[DataFile],
        within_files: Mapping[str, pa.DataType],
        known: Mapping[str, pa.DataType | None],
        declared: Container[str],
        target: str,
    ) -> None:
        partitions = [dict(each.partition) for each in files]
        self._arrays: dict[str, pa.Array] = {}
        #: For each column whose type is only a guess, its values with that type and as text.
        self._guessed: dict[str, tuple[pa.Array, pa.Array]] = {}
        for name in dict.fromkeys(name for partition in partitions for name in partition):
            spelled = [partition.get(name) for partition in partitions]
            required = known[name] if name in declared else within_files.get(name)
            if required is not None and pa.types.is_null(required):
                required = None
            others = {value for each in files for key, value in each.siblings if key == name}
            typed = _typed(spelled, others, required, known.get(name), f'"{name}" of {target}')
            self._arrays[name] = typed
            if required is None and known.get(name) is None and typed.type != pa.string():
                self._guessed[name] = typed, texts(spelled)
        self.types = {name: array.type for name, array in self._arrays.items()}
        #: Those that no file is known to hold.
        self.outside = set(self._arrays) - set(within_files)
        self._values: dict[str, list[object] | None] = {}

    def guessed(self) -> list[str]:
        return list(self._guessed)

    def keep_as_text(self, names: Collection[str]) -> None:
        for name, (typed, spelled) in self._guessed.items():
            self._arrays[name] = spelled if name in names else typed
            self.types[name] = self._arrays[name].type
            self._values.pop(name, None)

    def add_urls(self, name: str, files: Sequence[DataFile]) -> None:
        """A file's URL is one more value that all its rows share."""
        try:
            self._arrays[name] = texts([each.file.url for each in files])
        except UnicodeEncodeError as error:
            raise DataError(
                f'The path {error.object!r} is not UTF-8, so column "{name}" cannot hold it. Rename the file.'
            ) from None
        self.types[name] = pa.string()
        self.outside.add(name)

    def constants(self, number: int, schema: pa.Schema) -> dict[str, pa.Array]:
        """Copies, since a slice pickles with all that it was cut from."""
        return {
            name: pa.repeat(array[number], 1)
            for name, array in self._arrays.items()
            if schema.get_field_index(name) >= 0
        }

    def column(self, name: str, numbers: Sequence[int]) -> pa.Array:
        return pa.concat_arrays([self._arrays[name][number : number + 1] for number in numbers])

    def range_of(self, name: str, number: int) -> ColumnRange:
        if name not in self._arrays:
            return ColumnRange.of_value(None)
        known = self._python_values(name)
        return ColumnRange() if known is None else ColumnRange.of_value(known[number])

    def _python_values(self, name: str) -> list[object] | None:
        """None for values that Python cannot hold exactly."""
        if name not in self._values:
            array = self._arrays[name]
            try:
                self._values[name] = None if getattr(array.type, "unit", "") == "ns" else array.to_pylist()
            except (OverflowError, ValueError):
                self._values[name] = None
        return self._values[name]

    def statistics(self, numbers: Sequence[int], schema: pa.Schema) -> dict[str, ColumnStatistics]:
        found = {}
        for name in self.outside.intersection(schema.names):
            if numbers and (known := self._python_values(name)) is not None:
                present: list = [known[number] for number in numbers if known[number] is not None]
                low, high = min(present, default=None), max(present, default=None)
                found[name] = ColumnStatistics(low, high, 1 - len(present) / len(numbers), len(set(present)))
        return found


def _typed(
    spelled: list[str | None],
    others: set[str | None],
    required: pa.DataType | None,
    noted: pa.DataType | None,
    what: str,
) -> pa.Array:
    """`others` are the values of the folders that a glob passed over. They have their say in a guess."""
    from wayang_airflow.storage.files.columns import values

    try:
        strings = texts(spelled)
    except UnicodeEncodeError:
        raise DataError(f"A folder of the partition column {what} has a name that is not UTF-8.") from None
    distinct = {*spelled, *others} - {None}
    guesses = [arrow for pattern, arrow in _GUESSES if all(pattern.fullmatch(v or "") for v in distinct)]
    for arrow in [required] if required else [noted, *(guesses if distinct else ()), pa.string()]:
        if arrow is not None and (typed := values.try_parse(strings, arrow)) is not None:
            return typed
    wrong = spelled[next(values.unfit_rows(strings, required))]
    raise DataError(
        f"The partition column {what} must hold {required}, but a folder has {shape(wrong)}. "
        "Rename that folder, or declare another type in record_type."
    ).about(wrong)
