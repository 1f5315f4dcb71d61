"""Hands a call's arguments on. Public signatures spell out every option, and their bodies need not again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def passed_on(scope: Mapping[str, Any], *but: str) -> dict[str, Any]:
    """The arguments by name, from the `locals()` of a function that has no other variables yet."""
    return {name: value for name, value in scope.items() if name not in ("self", "__class__", *but)}
