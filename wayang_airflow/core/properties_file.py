"""Reads Java's `.properties` format, in which Wayang's users keep their settings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from wayang_airflow.core.errors import ConfigurationError

_ENTRY = re.compile(r"((?:\\.|[^\\=:\s])*)\s*[=:]?\s*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


def read_properties(path: str) -> Iterator[tuple[int, str, str]]:
    """Each entry's line number, key and value."""
    try:
        lines = re.split("\r\n?|\n", Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigurationError(f"{path} is not valid UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigurationError(f"Cannot read the properties in {path}: {error.strerror}.") from error
    for number, entry in _entries(lines):
        match = _ENTRY.fullmatch(entry)
        assert match is not None
        yield number, _unescape(match[1]), _unescape(match[2].rstrip())


def _entries(lines: list[str]) -> Iterator[tuple[int, str]]:
    entry, first = "", 0
    for number, line in enumerate([*lines, ""], 1):
        line = line.lstrip()
        if not entry:
            if not line or line[0] in "#!":
                continue
            first = number
        continues = (len(line) - len(line.rstrip("\\"))) % 2
        entry += line[:-1] if continues else line
        if not continues:
            yield first, entry
            entry = ""


def _unescape(text: str) -> str:
    def replace(match: re.Match[str]) -> str:
        escape = match[1]
        return chr(int(escape[1:], 16)) if len(escape) == 5 else _CONTROLS.get(escape, escape)

    return _ESCAPE.sub(replace, text)
