"""Finds the line of the user's code that called us."""

from __future__ import annotations

import os
import sys
import sysconfig
from types import FrameType

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_our_file(filename: str) -> bool:
    return filename.startswith(_PACKAGE_FOLDER)


def is_users_file(filename: str) -> bool:
    """Neither ours nor a library's."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(filename.split(os.sep))
    is_pythons = filename.startswith(sysconfig.get_path("stdlib") + os.sep)
    return not (is_our_file(filename) or is_installed or is_pythons)


def short_place(filename: str, line: int) -> str:
    """`dags/delays.py:14`: enough to find the line, without the machine's whole path."""
    folder, name = os.path.split(filename)
    return f"{os.path.join(os.path.basename(folder), name)}:{line}"


def caller() -> str:
    """The nearest frame outside this package, as `file:line`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_our_file(frame.f_code.co_filename):
        frame = frame.f_back
    if frame is not None and frame.f_globals.get("__name__", "").startswith("airflow."):
        return "the task's operator"
    return short_place(frame.f_code.co_filename, frame.f_lineno) if frame else "an unknown line"
