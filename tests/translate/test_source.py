"""Source finding is the only part that depends on the Python version, and needs no library."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import wayang_airflow

SCRIPT = '''
from __future__ import annotations
import ast, functools, math, sys, types
from math import floor

# Stands in for the package's own __init__, so that nothing else is imported.
sys.modules["wayang_airflow"] = package = types.ModuleType("wayang_airflow")
package.__path__ = [sys.argv[1]]
from wayang_airflow.translate.source import definition_of

def keeps(function):
    return function

@keeps
def decorated(x: int):
    """Has a docstring."""
    try:
        return math.sqrt(x)
    except ValueError:
        return [y for y in range(x) if y in {1, 2}]

class Holder:
    def method(self, x):
        return floor(x)

def outer(limit):
    return lambda x: x > limit, lambda x: x < limit

same_line = [lambda x: x + 1, lambda x: x + 1.0, lambda x: x + True, lambda y: y + 1]
several_lines = (lambda x:
    x * 2), (
    lambda x: lambda y: x - y)
functions = [decorated, Holder.method, *outer(3), *same_line, *several_lines, several_lines[1](1)]
for function in functions:
    print(ast.unparse(definition_of(function.__code__)).splitlines()[-1].strip())
'''
EXPECTED = [
    "return [y for y in range(x) if y in {1, 2}]",
    "return floor(x)",
    *(f"lambda x: x {rest}" for rest in ("> limit", "< limit", "+ 1", "+ 1.0", "+ True")),
    "lambda y: y + 1",
    "lambda x: x * 2",
    "lambda x: lambda y: x - y",
    "lambda y: x - y",
]


def interpreters():
    """This Python, and those of pyenv from 3.11 on."""
    root = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    return [sys.executable, *map(str, sorted(root.glob("versions/3.1[1-9]*/bin/python")))]


@pytest.mark.parametrize("python", interpreters(), ids=lambda path: Path(path).parts[-3])
def test_each_function_finds_its_own_source(python, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [python, "-B", tmp_path / "script.py", wayang_airflow.__path__[0]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.splitlines() == EXPECTED, done.stderr
