"""Which columns a function that stays Python only copies to its result, so that Python need not get them.

It goes by the source alone. The function's parameter, and the rows that it builds from that, may be used
only in ways that cannot tell which other columns there are.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import pyarrow as pa

from wayang_airflow.plan.functions import Narrowing, is_extended
from wayang_airflow.translate.analysis import fields
from wayang_airflow.translate.analysis.fields import Escapes
from wayang_airflow.translate.interpreter.scopes import body_of, captured, is_generator, own_nodes
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.source import definition_of
from wayang_airflow.translate.terms import widened
from wayang_airflow.translate.values import is_hand_written, is_simple_class
from wayang_airflow.types.elements import OBJECT, Composite, ElementType, Scalar
from wayang_airflow.types.record import Record, is_attribute, positional_names


def of_filter(reads: frozenset[str] | None, type: ElementType) -> Narrowing | None:
    if not (reads and isinstance(type, Composite) and type.is_table) or len(reads) == len(type.names):
        return None
    return Narrowing(type.select(name for name in type.names if name in reads), reads)


def of_map(function: Any, type: ElementType) -> Narrowing | None:
    """None unless all its results have the same fields, of which some are copies."""
    if not (isinstance(type, Composite) and type.is_table and type.cls in (Record, dict)):
        return None
    try:
        reader = _RowReader(
            *fields.plain_function(function.apply if is_extended(function) else function, 0), type
        )
        result = reader.result()
    except (Escapes, Refusal):
        return None
    arrows = {name: leaf.arrow for name, leaf in type.leaves.items()}
    # The function may change a list that it gets, and a uint64 may or may not become an int64.
    unsure = {name for name in reader.read if arrows[name].num_fields}
    unsure |= {name for name in result.fields.values() if arrows.get(name) == pa.uint64()}
    reader.read |= unsure
    copied = {name: column for name, column in result.fields.items() if column not in (None, *unsure)}
    if not copied:
        return None
    given = type.select([name for name in type.names if name in reader.read | reader.named] or type.names[:1])
    items = (Scalar(widened(arrows[copied[name]])) if name in copied else OBJECT for name in result.fields)
    return Narrowing(
        dataclasses.replace(given, cls=type.cls),
        frozenset(reader.read),
        Composite(tuple(result.fields), tuple(items), result.cls),
        copied,
    )


@dataclass(frozen=True)
class _Row:
    cls: type
    #: The column that each field copies; None for one that is computed.
    fields: dict[str, Any]


class _RowReader:
    def __init__(self, function: FunctionType, position: int, type: Composite) -> None:
        self._function, self._definition = function, definition_of(function.__code__)
        nodes, spec = list(ast.walk(self._definition)), self._definition.args
        parameters = [*spec.posonlyargs, *spec.args][position:]
        if not parameters or is_generator(self._definition) or fields.is_reflective(nodes):
            raise Escapes
        self._parameter, self._bound = parameters[0].arg, fields.bound_in(nodes)
        self._input = _Row(type.cls, {name: name for name in type.names})
        #: The variables that hold rows, and what each holds at the current statement.
        self._variables = {self._parameter, *_returned_or_unpacked(nodes)}
        self._rows = {self._parameter: self._input}
        self._results: list[_Row] = []
        #: The columns whose values it needs, and those that it names only to copy them.
        self.read: set[str] = set()
        self.named: set[str] = set()

    def result(self) -> _Row:
        if any(self._bound[name] > 1 for name in self._variables):
            raise Escapes
        if isinstance(self._definition, ast.Lambda):
            return self._row(self._definition.body)
        if not self._block(body_of(self._definition)) or not self._results:
            raise Escapes
        return self._merged(self._results)

    def _block(self, statements: Sequence[ast.AST]) -> bool:
        """True if nothing gets past the statements."""
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], value) if name in self._variables:
                    if isinstance(value, ast.Name):  # two names for one dict
                        raise Escapes
                    self._rows[name] = self._row(value)
                case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant(str(key)))], value) if (
                    name in self._rows and self._rows[name].cls is dict
                ):
                    self._use(value)
                    self._rows[name] = _Row(dict, {**self._rows[name].fields, key: None})
                case ast.If():
                    if self._branches(statement):
                        return True
                case _:
                    self._use(statement)
                    if _always_leaves(statement):
                        return True
        return False

    def _branches(self, node: ast.If) -> bool:
        self._use(node.test)
        before, ends = self._rows, []
        for branch in (node.body, node.orelse):
            self._rows = dict(before)
            if not self._block(branch):
                ends.append(self._rows)
        self._rows = {name: self._merged([rows[name] for rows in ends]) for name in before if ends}
        return not ends

    def _merged(self, rows: Sequence[_Row]) -> _Row:
        if len({(row.cls, *row.fields) for row in rows}) > 1:
            raise Escapes
        merged = {}
        for name in rows[0].fields:
            columns = {row.fields[name] for row in rows}
            merged[name] = columns.pop() if len(columns) == 1 else None
            self.read.update(filter(None, columns))
        return _Row(rows[0].cls, merged)

    def _use(self, node: ast.AST) -> None:
        """Any other code, which may read fields by name."""
        parts = list(ast.iter_child_nodes(node))
        if (field := self._field(node)) is not None:
            self.read.update(filter(None, field))
            return
        match node:
            case ast.Return(value) if node in own_nodes(*body_of(self._definition)):
                self._results.append(self._row(value))
                return
            case ast.Name(name) if name in self._variables:
                raise Escapes
            case ast.Call(ast.Attribute(ast.Name(name), "get"), [ast.Constant(str(key)), *rest], []) if (
                name in self._rows and self._rows[name].cls is dict
            ):
                self.read.update(filter(None, [self._rows[name].fields.get(key)]))
                parts = list(rest)
            case ast.Call(ast.Name(callee), args) if self._input.cls is Record and callee not in self._bound:
                for position, arg in enumerate(args):
                    if isinstance(arg, ast.Name) and arg.id == self._parameter and not _has_star(args):
                        self._read_by(captured(self._function, callee), position)
                        parts.remove(arg)
        for part in parts:
            self._use(part)

    def _read_by(self, helper: Any, position: int) -> None:
        names = fields.read_through(helper, position)
        if not names <= self._input.fields.keys():
            raise Escapes
        self.read |= names

    def _field(self, node: ast.AST) -> list[Any] | None:
        """For `row.name` or `row["name"]`: what that field copies, as the only item."""
        match node:
            case ast.Attribute(ast.Name(name), key, ast.Load()) if name in self._rows and is_attribute(key):
                classes: tuple[type, ...] = (Record,)
            case ast.Subscript(ast.Name(name), ast.Constant(str(key)), ast.Load()) if name in self._rows:
                classes = (Record, dict)
            case _:
                return None
        if self._rows[name].cls not in classes or key not in self._rows[name].fields:
            raise Escapes
        return [self._rows[name].fields[key]]

    def _item(self, node: ast.expr) -> Any:
        if (field := self._field(node)) is None:
            self._use(node)
            return None
        self.named.update(filter(None, field))
        return field[0]

    def _row(self, node: ast.expr | None) -> _Row:
        match node:
            case ast.Name(name) if name in self._rows:
                return self._rows[name]
            case ast.Call(ast.Attribute(owner, "as_dict"), [], []):
                return _Row(dict, self._fields_of(owner, Record))
            case ast.Call(ast.Attribute(owner, "copy"), [], []):
                return _Row(dict, self._fields_of(owner, dict))
            case ast.BinOp(left, ast.BitOr(), right):
                return _Row(dict, self._fields_of(left, dict) | self._fields_of(right, dict))
            case ast.Tuple(items) if not _has_star(items):
                return _Row(tuple, dict(zip(positional_names(len(items)), map(self._item, items))))
            case ast.Dict(keys, values):
                found: dict[Any, Any] = {}
                for key, value in zip(keys, values):
                    if key is not None and not (isinstance(key, ast.Constant) and type(key.value) is str):
                        raise Escapes
                    found |= {key.value: self._item(value)} if key else self._fields_of(value, dict)
                return _Row(dict, found)
            case ast.Call(ast.Name(callee), args, keywords) if callee not in self._bound:
                return self._made(captured(self._function, callee), args, keywords)
        raise Escapes

    def _fields_of(self, node: ast.expr, cls: type) -> dict[str, Any]:
        if (row := self._row(node)).cls is not cls:
            raise Escapes
        return row.fields

    def _made(self, cls: Any, args: Sequence[ast.expr], keywords: Sequence[ast.keyword]) -> _Row:
        named: dict[str, Any] = {}
        for keyword in keywords:
            value = keyword.value
            new = {keyword.arg: self._item(value)} if keyword.arg else self._fields_of(value, dict)
            if named.keys() & new.keys() or not (keyword.arg or cls is dict or cls is Record):
                raise Escapes
            named |= new
        if cls is dict and len(args) == 1:
            return _Row(dict, self._fields_of(args[0], dict) | named)
        if (cls is dict or cls is Record) and not args:
            return _Row(cls, named)
        names = _stored_names(cls)
        if _has_star(args) or len(args) > len(names) or named.keys() != set(names[len(args) :]):
            raise Escapes
        named |= zip(names, map(self._item, args))
        return _Row(cls, {name: named[name] for name in names})


def _stored_names(cls: Any) -> tuple[str, ...]:
    """The fields of a named tuple or dataclass that does nothing but store its arguments."""
    is_declared = hasattr(cls, "_fields") or dataclasses.is_dataclass(cls)
    if not (is_declared and type(cls).__call__ is type.__call__ and is_simple_class(cls)):
        raise Escapes
    if is_hand_written(cls.__init__) or hasattr(cls, "__post_init__"):
        raise Escapes
    if issubclass(cls, tuple):
        return tuple(cls._fields)
    names = tuple(field.name for field in dataclasses.fields(cls))
    code = getattr(cls.__init__, "__code__", None)
    if code is None or code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount] != names:
        raise Escapes
    return names


def _returned_or_unpacked(nodes: Sequence[ast.AST]) -> set[str]:
    found: list[ast.expr | None] = []
    for node in nodes:
        if isinstance(node, ast.Return) or (isinstance(node, ast.keyword) and node.arg is None):
            found.append(node.value)
        elif isinstance(node, ast.Dict):
            found += [value for key, value in zip(node.keys, node.values) if key is None]
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {node.id for node in found if isinstance(node, ast.Name)} & stored


def _always_leaves(statement: ast.AST) -> bool:
    if isinstance(statement, ast.Try):
        blocks = [statement.orelse or statement.body, *(handler.body for handler in statement.handlers)]
        return all(_always_leaves(block[-1]) for block in blocks)
    return isinstance(statement, ast.Return | ast.Raise)


def _has_star(nodes: Sequence[ast.expr]) -> bool:
    return any(isinstance(node, ast.Starred) for node in nodes)
