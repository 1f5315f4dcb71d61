"""Plans reads of JSON files."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.core.properties import storage
from wayang_airflow.plan.sources import Split
from wayang_airflow.storage.files.formats.json import documents, paths, quick
from wayang_airflow.storage.files.formats.json.reading import JsonFile, JsonPart
from wayang_airflow.storage.files.formats.json.shapes import Conflict, Shape
from wayang_airflow.storage.files.schema_inference import Block, OpenSurveyed, Span, Surveyed
from wayang_airflow.storage.files.values import ANY_DECIMAL

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource

_FIRST_LINES = 200


class OpenJson(OpenSurveyed):
    def __init__(
        self, encoding: str, source: FileSource, files: Sequence[DataFile], env: JobEnvironment
    ) -> None:
        self.encoding = encoding
        self._shape = Shape(storage.COLUMNS.read(env.configuration), dict)
        wanted = source.wanted_columns()
        self._wanted = None if wanted is None else frozenset(wanted)
        #: The columns declared as Decimal, and the declared fields that turn out to be nested.
        self._decimals: dict[str, pa.DataType] = {}
        self._nested: dict[str, pa.DataType] = {}
        super().__init__(source, files, env)

    def is_blank(self) -> bool:
        if self.noted:
            return super().is_blank()
        return len(self.surveyed) == len(self.files) and not self._saw_rows()

    def _file(self, number: int) -> JsonFile:
        return JsonFile(self.text(number), self.source.bad_lines is not None)

    def _glance(self, numbers: list[int]) -> dict[int, pa.Schema]:
        """Any record may leave a key out, so there is nothing to look for."""
        self._settle_paths()
        return {number: self._schema(number, self.declared, set()) for number in numbers}

    def _peek(self, number: int, names: Sequence[str]) -> Iterator[Mapping[str, Sequence[object]]]:
        file = JsonFile(self.text(number), is_lenient=True)
        for block in file.blocks():
            yield {name: _first_values(file, block, name) for name in names}

    def _schema(self, number: int, types: dict[str, pa.DataType], present: set[str]) -> pa.Schema:
        in_folders = {name for name, _ in self.files[number].partition} - present
        return pa.schema([(name, arrow) for name, arrow in types.items() if name not in in_folders])

    def _survey(self, numbers: list[int]) -> dict[int, pa.Schema]:
        self._decimals = {n: ANY_DECIMAL for n in self.source.decimal_columns() if n not in self.declared}
        self._shape.declared = {**self._decimals, **{n: t for n, t in self.declared.items() if "." in n}}
        present: dict[int, set[str]] = {number: set() for number in numbers}
        for number, blocks in self.each_file(self._start, numbers):
            self.surveyed[number] = Surveyed()
            for block in blocks:
                present[number] |= self._survey_block(number, block)
                if isinstance(block, documents.Items):  # only a reading from the start tells where items end
                    self.surveyed[number].spans.clear()
        self._warn_of_slips()
        self._settle_paths()
        types = {**self._types(), **self.declared}
        if not types and self._wanted is None and any(each.rows for each in self.surveyed.values()):
            raise DataError(f"No record of {self.target} has a key. Declare the columns in record_type.")
        return {number: self._schema(number, types, present[number]) for number in numbers}

    def _warn_of_slips(self) -> None:
        """A declared key may be rare, so it takes a similar one to show a slip."""
        seen, given = set(self._shape.paths()), self.source.column_types
        for name in given:
            if name not in seen | self._in_folders() and (
                meant := paths.likely_meant(name, seen - set(given))
            ):
                self.env.warn(
                    f'column_types names "{name}", which no record of {self.target} has. '
                    f'Did you mean "{meant}"?'
                )

    def _in_folders(self) -> set[str]:
        return {name for each in self.files for name, _ in each.partition}

    def _settle_paths(self) -> None:
        """A name with a dot is that of a nested field, unless the records' own keys are spelled so."""
        columns = {*self._shape.inner, *(self._wanted or ()), *self._in_folders()}
        is_flat, seen = any("." in name for name in columns), set(self._shape.paths())
        for name in self.source.column_types:
            parents = [key for key, _ in paths.splits(name)]
            if not parents or name in columns or self.noted or (is_flat and seen.isdisjoint(parents)):
                continue
            if whole := next(
                (key for key in parents if key in {*self.declared, *self.source.column_types}), None
            ):
                raise PlanError(f'Both "{whole}" and "{name}" are declared for {self.target}. Keep one.')
            self._nested[name] = self.declared.pop(name, ANY_DECIMAL)
            try:
                if name not in seen:
                    self._shape.include(name)
            except Conflict:
                raise PlanError(
                    f'column_types names "{name}", but "{parents[-1]}" is no object in {self.target}. '
                    "Correct the name."
                ) from None

    def _start(self, number: int) -> Iterator[Block]:
        """With the first block fetched."""
        blocks = self._file(number).blocks()
        return itertools.chain(list(itertools.islice(blocks, 1)), blocks)

    def _types(self) -> dict[str, pa.DataType]:
        return {name: self.declared.get(name, shape.type) for name, shape in self._shape.inner.items()}

    def _survey_block(self, number: int, block: Block) -> set[str]:
        """Returns the columns that have a value in it."""
        file = self._file(number)
        checked = {**(self.declared if file.is_lenient else {}), **self._decimals}
        if not self._shape.inner:
            file.add_rows(
                self._shape, file.rows(block, checked, _FIRST_LINES)[0], self.declared, self._wanted
            )
        # Keys that are passed over could hide a bad line, and a wanted key that is new to us.
        allows_other_keys = (
            bool(self._wanted and self._wanted <= set(self._shape.inner)) and not file.is_lenient
        )
        types = self._types()
        is_nested = any(pa.types.is_nested(arrow) for arrow in types.values())
        batch = quick.read_quickly(block.data, pa.schema(types), allows_other_keys and not is_nested)
        if batch is not None and quick.rounded_nothing(block.data, batch):
            self._shape.add_array(batch.to_struct_array())
            self.note(number, block, batch.num_rows, [])
            return {name for name in types if batch.column(name).null_count < batch.num_rows}
        rows, bad = file.rows(block, checked)
        file.add_rows(self._shape, rows, self.declared, self._wanted)
        self.note(number, block, len(rows), bad)
        return {name for name, _ in self.files[number].partition if any(name in row.record for row in rows)}

    def _part(self, number: int, schema: pa.Schema, span: Span | None, size: int) -> Split:
        own, surveyed = self.schemas[number], self.surveyed.get(number)
        if own is None:
            stored = {field.name: field.type for field in schema if field.name != self.source.file_column}
            own = self._schema(number, stored, set())
        types = {field.name: self.declared.get(field.name, field.type) for field in own}
        is_unseen = surveyed is None and bool(self.surveyed)
        checked = {**self.declared, **self._nested, **self._decimals}
        return JsonPart(
            self._file(number),
            pa.schema([(name, types[name]) for name in schema.names if name in types]),
            checked=None if surveyed is None or surveyed.is_clean else checked,
            shape=self._shape if is_unseen else None,
            declared=frozenset(self.declared),
            nested=self._nested,
            wanted=self._wanted,
            span=span,
            size=size,
        )


def _first_values(file: JsonFile, block: Block, path: str) -> list[object]:
    """Parses only lines that may hold a timestamp there, since a column can be empty for long."""
    key = path.rpartition(".")[2]
    spelled = re.escape(key.encode()) if re.fullmatch(r"[\w -]+", key, re.ASCII) else b""
    dated = re.compile(spelled + rb'"\s*:\s*"\s*\d{4}-')
    if not dated.search(block.data):
        return []
    some = itertools.islice(filter(dated.search, block.data.splitlines()), _FIRST_LINES)
    rows, _ = file.rows(replace(block, data=b"\n".join(some)), {})
    return [value for row in rows for value in paths.values_at(row.record, path)]
