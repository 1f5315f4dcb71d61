"""Draws whole programs from `program_forms`, as trees, and gives the smaller programs within one."""

import random
import re
import textwrap
from dataclasses import dataclass, replace

from tests.translate import generator
from tests.translate.program_forms import FORMS, HEADER, LEAVES, SHOWN, VARIABLES

_SLOT = re.compile(r"<([@=]?)([a-z]+)((?: [a-z:]+)*)>")
#: The forms that only use variables, and so may stand for a leaf.
_USES = {
    kind: [form for form in forms if {mark for mark, _, _ in _SLOT.findall(form)} == {"@"}]
    for kind, forms in FORMS.items()
}


@dataclass(frozen=True)
class Node:
    """A form, with a child for each slot. A block has no form, and its statements as children."""

    kind: str
    form: str | None
    children: tuple = ()

    def __str__(self):
        if self.form is None:
            return "\n".join(map(str, self.children)) or "pass"
        children = iter(self.children)

        def filled(slot):
            line = self.form[: slot.start()].rpartition("\n")[2]
            return str(next(children)).replace("\n", "\n" + " " * (len(line) - len(line.lstrip())))

        return _SLOT.sub(filled, self.form)

    def descendants(self):
        for child in self.children:
            yield child
            yield from child.descendants()

    def smaller(self):
        """Each tree that is this one less a statement, or with a part in place of the whole."""
        if self.kind in LEAVES and self.form != LEAVES[self.kind][0]:
            yield Node(self.kind, LEAVES[self.kind][0])
        for inner in self.descendants():
            if inner.kind == self.kind or (self.kind, inner.kind) == ("statement", "block"):
                yield inner
        for index, child in enumerate(self.children):
            before, after = self.children[:index], self.children[index + 1 :]
            if self.form is None:
                yield replace(self, children=before + after)
            for other in child.smaller():
                yield replace(self, children=(*before, other, *after))


@dataclass(frozen=True)
class _Scope:
    readable: dict
    #: Assigning any other name would make it a local of an inner function.
    assignable: dict
    exits: tuple

    def inside(self, words):
        pairs = dict(word.split(":") for word in words if ":" in word)
        returns = pairs.pop("returns", None)
        exits = (f"return <{returns}>",) if returns else self.exits
        return _Scope(
            {**self.readable, **pairs},
            {**({} if returns else self.assignable), **pairs},
            (*exits, "break", "continue") if "loop" in words else exits,
        )

    def names(self, kind, mark="@"):
        return [
            name for name, own in (self.assignable if mark == "=" else self.readable).items() if own == kind
        ]


class _Drawer:
    def __init__(self, chance):
        self._chance = chance

    def program(self):
        """A block that sets some variables, works on them, and returns what they hold."""
        scope, statements = _Scope({}, {}, ("return <result>",)), []
        for name in self._chance.sample(list(VARIABLES), self._chance.randint(2, 4)):
            kind = VARIABLES[name]
            statements.append(
                self._filled("statement", f"{name} = <{kind}>", scope, self._chance.randint(0, 1))
            )
            scope = scope.inside([f"{name}:{kind}"])
        statements += self._draw("block", scope, 3).children
        shown = [SHOWN[kind].format(name) for name, kind in scope.readable.items() if kind in SHOWN]
        statements.append(Node("statement", "shown = []"))
        statements += [Node("statement", f"shown.append({text})") for text in shown]
        number = "x" if "x" in scope.readable else "0.0"
        return Node(
            "program", f"<block>\nreturn ' '.join(shown), {number}", (Node("block", None, tuple(statements)),)
        )

    def _draw(self, kind, scope, depth):
        chance = self._chance
        if kind == "block":
            count = chance.choice([1, 2, 3] if depth == 3 else [1, 1, 2])
            return Node(kind, None, tuple(self._draw("statement", scope, depth) for _ in range(count)))
        if kind == "exit":
            return self._filled("statement", chance.choice(scope.exits), scope, depth + 1)
        leaves = LEAVES.get(kind) or generator.GRAMMAR.get(kind, [()])[0]
        if leaves and kind != "statement" and (depth <= 0 or chance.random() < 0.4):
            uses = [form for form in _USES.get(kind, ()) if self._fits(form, scope, depth)]
            if uses and chance.random() < 0.25:
                return self._filled(kind, chance.choice(uses), scope, 0)
            names = scope.names(kind)
            return Node(kind, chance.choice(names if names and chance.random() < 0.7 else leaves))
        is_plain = kind in generator.GRAMMAR and (kind not in FORMS or chance.random() < 0.15)
        forms = generator.GRAMMAR[kind][1] if is_plain else FORMS[kind]
        forms = [form for form in forms if self._fits(form, scope, depth)] or leaves
        # A form that uses a variable is the likeliest to meet another statement's work.
        weights = [3 if "<@" in form else 1 for form in forms]
        return self._filled(kind, chance.choices(forms, weights)[0], scope, depth)

    def _fits(self, form, scope, depth):
        if depth <= 1 and "<block" in form:
            return False
        return all(scope.names(kind, mark) for mark, kind, _ in _SLOT.findall(form) if mark)

    def _filled(self, kind, form, scope, depth):
        children = []
        for mark, inner, words in _SLOT.findall(form):
            if mark:
                children.append(Node("name", self._chance.choice(scope.names(inner, mark))))
            else:
                is_operand = kind == "statement" and inner not in ("block", "exit")
                below = self._chance.randint(1, 2) if is_operand and depth else depth - 1
                children.append(self._draw(inner, scope.inside(words.split()), below))
        return Node(kind, form, tuple(children))


def draw(seed, count):
    drawer, found = _Drawer(random.Random(seed)), []
    while len(found) < count:
        if _compiles(program := drawer.program()):
            found.append(program)
    return found


def smaller(program):
    """The valid programs that are one step smaller, the shortest first."""
    found = {str(other): other for other in program.smaller() if len(str(other)) < len(str(program))}
    return [found[text] for text in sorted(found, key=len) if _compiles(found[text])]


def load(programs, folder):
    """Each as a function of a row, with a source file."""
    return generator.load(
        [_source(program, number) for number, program in enumerate(programs)], folder, HEADER
    )


def _source(program, number=0):
    return f"def f{number}(r):\n{textwrap.indent(str(program), '    ')}\n"


def _compiles(program):
    """Python forbids `:=` in some places, and shrinking may leave a `break` outside its loop."""
    try:
        generator.compiled(_source(program), "program")
    except SyntaxError:
        return False
    return True
