"""The two ways in which reading a function stops."""

from __future__ import annotations

import re


class Refusal(Exception):
    """The function stays Python. `construct` names what stopped it, and never holds a captured value."""

    def __init__(self, construct: str, line: int | None = None) -> None:
        super().__init__(construct)
        #: Known before the file is, for a construct that refuses a function before it is entered.
        self.line = line
        self.construct = construct
        self.place: str | None = None

    @property
    def note(self) -> str:
        # Kinds are put into a construct as they are named within.
        construct = re.sub(r"\ba (?=(?:int|iterator)\b)", "an ", self.construct)
        construct = construct.replace("a instant", "a datetime with a zone")
        return f"{construct} at {self.place}" if self.place else construct


class JsonResult(Refusal):
    """The function gives a parsed document, which the functions after it may still look into."""


class Raises(Exception):
    """Python raises on every row that comes this way, so those rows are left to it."""
