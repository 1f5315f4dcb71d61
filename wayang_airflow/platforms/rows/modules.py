"""Finds the user's own modules, and packs code for the executors."""

from __future__ import annotations

import dis
import functools
import hashlib
import importlib.util
import io
import os
import sys
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType
from typing import Any

from wayang_airflow.core.errors import LimitError
from wayang_airflow.core.origin import is_users_file

#: Executors have these already, wherever the driver found them.
_PROVIDED = ("wayang_airflow", "cloudpickle", "pyspark", "py4j", "pyarrow")
_LARGEST_DATA_FILE = 1 << 20
_MOST_FILES = 20_000
_IMPORT = dis.opmap["IMPORT_NAME"]


def is_users_module(name: str | None) -> bool:
    """Whether it comes from source that was not installed: a script, a DAG file or a module beside one."""
    module = sys.modules.get(name or "")
    if module is None or module.__name__.partition(".")[0] in _PROVIDED:
        return False
    state = vars(module)
    return _is_users_path(state.get("__file__") or next(iter(state.get("__path__") or ()), None))


@functools.lru_cache(maxsize=4096)
def _is_users_path(path: str | None) -> bool:
    if not path or not is_users_file(path):
        return False
    return os.path.isdir(path) or (path.endswith(".py") and os.path.isfile(path))


def locations(name: str) -> list[Path]:
    """The file or folders that `import name` finds here, for a top-level name."""
    if name in sys.modules:
        state = vars(sys.modules[name])
        found = state.get("__path__") or [state.get("__file__")]
    else:
        spec = importlib.util.find_spec(name)
        found = [] if spec is None else spec.submodule_search_locations or [spec.origin]
    # A script or DAG file is loaded under a name that is not its file's.
    paths = [Path(path) for path in found if path]
    return [path for path in paths if path.name.partition(".")[0] == name and path.exists()]


def users_locations(name: str) -> list[Path]:
    return [path for path in locations(name) if _is_users_path(str(path))] if _may_travel(name) else []


def imported_names(code: CodeType) -> set[str]:
    """The top-level modules that this code may import when it runs."""
    steps = dis.get_instructions(code) if _IMPORT in code.co_code[::2] else ()
    names = {step.argval for step in steps if step.opcode == _IMPORT and step.argval}
    if {"import_module", "__import__"}.intersection(code.co_names):
        names.update(constant for constant in code.co_consts if isinstance(constant, str))
    inner = (imported_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {name.partition(".")[0] for name in names}.union(*inner)


def imported_by_file(path: Path) -> frozenset[str]:
    return _imported_by_file(path, path.stat().st_mtime_ns) if path.suffix == ".py" else frozenset()


@functools.lru_cache(maxsize=4096)
def _imported_by_file(path: Path, _modified: int) -> frozenset[str]:
    try:
        return frozenset(imported_names(compile(path.read_bytes(), path, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):  # it imports nothing, and fails for whoever imports it
        return frozenset()


def files_under(location: Path, everything: bool) -> dict[str, Path]:
    """A module's or package's files by their name in an archive. Unasked, only source files travel."""
    files = {}
    for path in _walk(location):
        if path.suffix == ".py" or (everything and (path.suffix == ".so" or _is_small(path))):
            files[path.relative_to(location.parent).as_posix()] = path
        if len(files) > _MOST_FILES:
            raise LimitError(
                f"{location} has over {_MOST_FILES} files, too many to send to Spark. "
                "Install it on the executors, or pass a wheel to with_udf_files."
            )
    return files


def files_of(name: str) -> dict[str, Path]:
    """All of a top-level module that the user named, unless it is a library with compiled parts."""
    if not _may_travel(name):
        return {}
    files = {key: path for place in locations(name) for key, path in files_under(place, True).items()}
    is_compiled = any(key.endswith(".so") for key in files)
    return {} if is_compiled and not users_locations(name) else files


def _may_travel(name: str) -> bool:
    return (
        name.isidentifier() and name not in (*_PROVIDED, "__main__") and name not in sys.stdlib_module_names
    )


def _is_small(path: Path) -> bool:
    return path.stat().st_size <= _LARGEST_DATA_FILE


def _walk(location: Path) -> Iterator[Path]:
    if location.is_file():
        yield location
    for folder, inner, names in os.walk(location):
        inner[:] = [name for name in inner if name.isidentifier() and name != "__pycache__"]
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if path.is_file())


def archive(files: Mapping[str, Path]) -> bytes:
    """A zip file whose bytes depend only on the files' names and contents."""
    buffer = io.BytesIO()
    folders = {f"{folder}/" for name in files for folder in Path(name).parents if folder.name}
    with zipfile.ZipFile(buffer, "w") as packed:
        for name in sorted({*files, *folders}):
            packed.writestr(zipfile.ZipInfo(name), files[name].read_bytes() if name in files else b"")
    return buffer.getvalue()


def name_by_content(content: bytes, suffix: str = ".zip") -> str:
    return f"wayang-{hashlib.sha256(content).hexdigest()[:20]}{suffix}"


@functools.cache
def our_archive() -> bytes:
    """This package, and the one small library that it needs beyond what PySpark's workers have."""
    importlib.import_module("cloudpickle")
    packages = [*locations("wayang_airflow"), *locations("cloudpickle")]
    return archive({name: path for place in packages for name, path in files_under(place, False).items()})


def module_name_of(value: Any) -> str | None:
    """The module that is, or defines, this module, class, function or instance."""
    if isinstance(value, type(sys)):
        return value.__name__
    while isinstance(value, functools.partial):
        value = value.func
    return getattr(value, "__module__", None) or type(value).__module__
