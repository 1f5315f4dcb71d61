"""Digests of all that an answer depends on. They are the same in every process, and hold no line numbers."""

from __future__ import annotations

import contextlib
import copyreg
import dataclasses
import dis
import functools
import hashlib
import re
import struct
import sys
import time
from collections.abc import Iterator, MappingView, Sequence
from itertools import pairwise
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.nodes import Choices, Expr, Var, fold
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.operators import Operator, Query, Read
from wayang_airflow.plan.python_calls import PythonCall
from wayang_airflow.types.elements import Composite

_PLAIN = frozenset((type(None), bool, int, float, complex, str, bytes))
_COMMON_FIELDS = {field.name for field in dataclasses.fields(Operator)}
# Their arguments may come from a set, whose order differs from one process to the next.
_UNORDERED = {"and": 0, "or": 0, "is_in": 1}
_UNREPEATABLE_MODULES = frozenset(("random", "secrets", "time"))
_UNREPEATABLE_NAMES = frozenset(("now", "utcnow", "today", "uuid1", "uuid4", "urandom", "random"))
# A handler of exceptions may read these, and is not translated.
_UNREPEATABLE_NAMES |= {"environ", "argv"}
_SITES = {"site-packages", "dist-packages"}
_EVALUATORS = {"eval", "exec", "globals", "evaluate", "sql", "execute"}
_METHODS = FunctionType, staticmethod, classmethod, property
_ATTRIBUTE_READS = "LOAD_ATTR", "LOAD_METHOD"
_READS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST", *_ATTRIBUTE_READS


def digest(value: Any) -> str:
    return _Digests().of(value)


def of_operators(order: Sequence[Operator]) -> list[str]:
    """One for each: its arguments, with its functions' code, helpers and captured values."""
    digests, positions = _Digests(), {op: position for position, op in enumerate(order)}

    def own(op: Operator) -> Iterator[Any]:
        yield op.KIND, op.hints.record_type, op.hints.deterministic, [name for name, _ in op.broadcasts]
        yield [positions[before] for before in op.upstream]
        for field in dataclasses.fields(op):
            value = getattr(op, field.name)
            if field.name not in (*_COMMON_FIELDS, "sources") and not isinstance(value, Operator):
                yield value.function if isinstance(value, Udf) else getattr(value, "meaning", value)

    return [digests.of(list(own(op))) for op in order]


def of_translations(order: Sequence[Operator]) -> list[str]:
    """One for each typed operator: what a source gives, from which the other types follow, and translations.

    Those also hold what a function took from a library's state.
    """
    digests = _Digests()

    def own(op: Operator) -> Iterator[Any]:
        if isinstance(op, Read):
            yield str(
                op.type.select(op.columns) if op.columns and isinstance(op.type, Composite) else op.type
            )
        if isinstance(op, Query):
            import duckdb

            yield duckdb.__version__  # what `hash` gives, for one, is not the same in all versions
        for found in (udf.translation for udf in op.udfs.values() if udf.translation):
            explosion = found.explosion and vars(found.explosion)
            yield str(found.type)
            yield found.values, found.guard, explosion, found.folds, found.score, found.aggregates

    return [digests.of(list(own(op))) for op in order]


def uses_clock_or_chance(function: Any) -> bool:
    """Going by the names in its code and its helpers'."""
    digests = _Digests()
    digests.of(function)
    return bool(digests.modules & _UNREPEATABLE_MODULES or digests.members & _UNREPEATABLE_NAMES)


class _Digests:
    def __init__(self) -> None:
        #: The standard modules that the functions seen so far use, and the attributes and library functions.
        self.modules: set[str] = set()
        self.members: set[str] = set()
        #: Each value is kept, so that its id stays its own.
        self._known: dict[int, tuple[Any, str]] = {}
        #: Those with an @ in them.
        self._texts: set[str] = set()
        self._variables: dict[str, int] = {}

    def of(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return _hashed(
                value if type(value) is bytes else ascii(self._each(value)).encode(), type(value).__name__
            )
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            self._known[id(value)] = value, _hashed(ascii(self._parts(value)).encode())
        return self._known[id(value)][1]

    def _each(self, *values: Any) -> list[Any]:
        self._texts.update(value for value in values if type(value) is str and "@" in value)
        return [value if type(value) in _PLAIN else [self.of(value)] for value in values]

    def _parts(self, value: Any) -> Any:
        match value:
            case Expr():
                return fold(value, self._node)
            case set() | frozenset() | Choices():
                return type(value).__name__, sorted(map(ascii, self._each(*value)))
            case list() | tuple() if type(value) in (list, tuple):
                return type(value).__name__, self._each(*value)
            case dict() if type(value) is dict:
                return "dict", self._each(*value), self._each(*value.values())
            case PythonCall():
                return self._each(value.function, value.args, value.gives), _machine_clock()
            case pa.DataType():
                return "type", str(value)
            case pa.Table():
                return "table", str(value.schema), self._each(*value.to_pydict().values())
            case CodeType():
                shape = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_exceptiontable
                return value.co_code, value.co_names, value.co_varnames, shape, self.of(value.co_consts)
            case FunctionType():
                return self._function(value)
            case MethodType() | staticmethod() | classmethod():
                return self._each(value.__func__, getattr(value, "__self__", None))
            case property():
                return self.of(value.fget)
            case ModuleType():
                members = {name: each for name, each in vars(value).items() if not name.startswith("__")}
                return self._library(value.__name__) or self.of(members)
            case MappingProxyType():
                return self.of(dict(value))
            case MappingView():
                return self._each(*value)  # type: ignore[misc]
            case struct.Struct():
                return value.format
            case type():
                return self._class(value)
        return self._object(value)

    def _node(self, node: Expr, args: Sequence[str]) -> str:
        value = node.value
        if isinstance(node, Var):
            value = self._variables.setdefault(value, len(self._variables))
        if node.function == "in_list":
            args = [args[0], self.of(frozenset(node.args[1].value))]
        if node.function == "json_fits":  # its pattern, from a sample, only says which rows go to Python
            args = args[:1]
        fixed = _UNORDERED.get(node.function, len(args))
        parts = node.function, str(node.type), self._each(value), list(args[:fixed]), sorted(args[fixed:])
        return _hashed(ascii(parts).encode())

    def _function(self, function: FunctionType) -> Any:
        cells = [_contents(cell) for cell in function.__closure__ or ()]
        if library := self._library(function.__globals__.get("__name__")):
            self.members.add(function.__name__)
            return library, function.__qualname__, self._each(*cells)
        codes = list(_codes(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        steps = [s for code in codes for s in dis.get_instructions(code) if s.opname != "EXTENDED_ARG"]
        self.members.update(step.argval for step in steps if step.opname in _ATTRIBUTE_READS)
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {name: function.__globals__[name] for name in sorted(read & function.__globals__.keys())}
        used |= zip(function.__code__.co_freevars, cells)
        # A value that is passed on, or kept under another name, may be asked for any member.
        passed = {
            step.argval
            for step, after in pairwise(steps)
            if step.opname in _READS and after.opname not in _ATTRIBUTE_READS
        }
        passed |= {step.argval for step in steps if step.opname == "IMPORT_FROM"}
        own = function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
        values = [*used.items(), *_imports(steps, function.__globals__)]
        return (
            self._each(*own),
            [
                self.of(value) if name in passed else self._used(value, names, passed)
                for name, value in values
            ],
            self._named_in_text(function, codes),
        )

    def _named_in_text(self, function: FunctionType, codes: Sequence[CodeType]) -> Any:
        """The globals that a library looks up in its caller, as pandas does for `frame.query("x > @K")`."""
        names = {name for code in codes for name in code.co_names}
        words: set[str] = set()
        if names & {"eval", "query"}:
            words.update(word for text in self._texts for word in re.findall(r"@(\w+)", text))
        if names & _EVALUATORS:
            own = [*(c for code in codes for c in code.co_consts), *map(function.__globals__.get, names)]
            words.update(word for text in own if type(text) is str for word in re.findall(r"\w+", text))
        return self.of(
            {name: function.__globals__[name] for name in sorted(words & function.__globals__.keys())}
        )

    def _used(
        self, value: Any, names: Sequence[str], passed: set[str], within: tuple[ModuleType, ...] = ()
    ) -> Any:
        """Of a module, only the members that the function may name count. Of a library, only plain ones."""
        if not isinstance(value, ModuleType):
            return self.of(value)
        members = {name: vars(value)[name] for name in names if name in vars(value) and value not in within}
        if library := self._library(value.__name__):
            return library, [(name, member) for name, member in members.items() if type(member) in _PLAIN]
        return [
            (name, self.of(each) if name in passed else self._used(each, names, passed, (*within, value)))
            for name, each in members.items()
        ]

    def _class(self, cls: type) -> Any:
        if library := self._library(cls.__module__):
            return library, cls.__qualname__, self.of(getattr(cls, "_fields", None))
        members = {
            name: member
            for name, member in vars(cls).items()
            if isinstance(member, _METHODS) or not name.startswith(("__", "_abc_"))
        }
        return cls.__name__, self._each(*cls.__bases__, members)

    def _object(self, value: Any) -> Any:
        """As pickle sees it. What has no state to give, such as a lock, goes by its class."""
        if isinstance(value, functools._lru_cache_wrapper):
            return self.of(value.__wrapped__)
        if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, ModuleType):
            return self._library(value.__self__.__name__), value.__name__
        reduce = copyreg.dispatch_table.get(type(value))
        try:
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # each library refuses with an error of its own
            return self._each(type(value), getattr(value, "__dict__", None))
        if isinstance(reduced, str):
            return self._each(type(value), reduced)
        return self._each(*reduced[:3], *(list(items or ()) for items in reduced[3:5]))

    def _library(self, name: str | None) -> Any:
        """What stands for an installed module. None for one of the user's, whose name may change."""
        package = (name or "").partition(".")[0]
        if package in sys.stdlib_module_names or package == "wayang_airflow":
            self.modules.add(package)
            return name
        file = getattr(sys.modules.get(name or ""), "__file__", None)
        if not file or _SITES.isdisjoint(Path(file).parts):
            return None
        return name, str(getattr(sys.modules.get(package), "__version__", "")), _installed(package, file)


def _hashed(data: bytes, kind: str = "") -> str:
    return hashlib.sha256(kind.encode() + data).hexdigest()[:24]


def _machine_clock() -> Any:
    """Library calls such as `datetime.fromtimestamp` go by the machine's zone."""
    return time.tzname, time.timezone, time.altzone


@functools.cache
def _installed(package: str, file: str) -> str:
    """A module's source, and the checksums that its installer listed for the other files of its package."""
    path = Path(file)
    site = next(folder for folder in path.parents if folder.name in _SITES)
    lines = (
        line for record in site.glob(f"{package}-*.dist-info/RECORD") for line in record.read_bytes().split()
    )
    listed = sorted(
        line for line in lines if line.startswith(f"{package}/".encode()) and b".pyc," not in line
    )
    return _hashed(b"".join([path.read_bytes() if path.suffix == ".py" and path.is_file() else b"", *listed]))


def _imports(steps: Sequence[dis.Instruction], namespace: dict[str, Any]) -> Iterator[tuple[str, ModuleType]]:
    """What a function imports as it runs, by name. One that is missing here may be on Spark's workers."""
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, wanted = (each.argval for each in steps[at - 2 : at])
            name = next(each.argval for each in steps[at:] if each.opname.startswith("STORE_"))
            with contextlib.suppress(ImportError):
                yield "" if wanted else name, __import__(step.argval, namespace, None, wanted, level)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None
