"""Finds fields in Thrift's compact encoding, which Parquet's footers use, so that they can be changed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_LONG_LIST = 15

#: By field id: the name to report the field under, if any, and what is wanted within it or its items.
Wanted = Mapping[int, tuple[str | None, "Wanted"]]
#: In a footer: its count of rows, and its list of row groups.
ROWS_AND_GROUPS: Wanted = {3: ("num_rows", {}), 4: ("row_groups", {})}
_NOTHING: tuple[None, Wanted] = None, {}


class FieldSpan(NamedTuple):
    name: str
    start: int
    end: int


def find_fields(struct: bytes, wanted: Wanted) -> list[FieldSpan]:
    """Where the values of the wanted fields lie, in the order in which they end."""
    found: list[FieldSpan] = []
    _skip_struct(struct, 0, wanted, found)
    return found


def read_integer(data: bytes, at: int) -> int:
    zigzag, _ = _read_varint(data, at)
    return (zigzag >> 1) ^ -(zigzag & 1)


def integer(value: int) -> bytes:
    """One that is not negative."""
    return _varint(value << 1)


def list_header(structs: int) -> bytes:
    if structs < _LONG_LIST:
        return bytes([structs << 4 | _STRUCT])
    return bytes([_LONG_LIST << 4 | _STRUCT]) + _varint(structs)


def _skip_struct(data: bytes, at: int, wanted: Wanted, found: list[FieldSpan]) -> int:
    field = 0
    while header := data[at]:
        at += 1
        if header >> 4:
            field += header >> 4
        else:
            field, at = read_integer(data, at), _read_varint(data, at)[1]
        if (kind := header & 15) in (_TRUE, _FALSE):  # the header holds the value
            continue
        start, (name, inner) = at, wanted.get(field, _NOTHING)
        at = _skip(data, at, kind, inner, found)
        if name:
            found.append(FieldSpan(name, start, at))
    return at + 1


def _skip(data: bytes, at: int, kind: int, wanted: Wanted, found: list[FieldSpan]) -> int:
    if _I16 <= kind <= _I64:
        while data[at] > 127:
            at += 1
        return at + 1
    if kind == _STRUCT:
        return _skip_struct(data, at, wanted, found)
    if kind == _BINARY:
        length, at = _read_varint(data, at)
        return at + length
    if kind in (_LIST, _SET):
        count, kind = divmod(data[at], 16)
        count, at = _read_varint(data, at + 1) if count == _LONG_LIST else (count, at + 1)
        for _ in range(count):
            at = _skip(data, at, kind, wanted, found)
        return at
    assert kind < _MAP, "Parquet's footers hold no other kinds."
    return at + (8 if kind == _DOUBLE else 1)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
        if byte < 128:
            return value, at


def _varint(value: int) -> bytes:
    spelled = bytearray()
    while value > 127:
        spelled.append(value & 127 | 128)
        value >>= 7
    return bytes(spelled) + bytes([value])
