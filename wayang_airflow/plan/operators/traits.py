"""What holds for an operator on every platform. Rules, estimates and engines ask these, and not its class."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class InputScope(Enum):
    """The input that a part of the output is computed from, order aside."""

    #: Each element by itself, so the outputs of two parts of the input add up to that of the whole.
    ROW = auto()
    #: The elements that share a key of `Operator.input_keys`, on all inputs.
    KEY = auto()
    #: Whichever elements an engine has put together.
    PARTITION = auto()
    WHOLE = auto()


class RowCount(Enum):
    """How the number of elements follows from the inputs'."""

    #: One for each.
    SAME = auto()
    #: A share of them.
    FEWER = auto()
    #: Any number for each.
    MULTIPLE = auto()
    PER_KEY = auto()
    #: One for each pair that matches.
    MATCHES = auto()
    #: One for each pair.
    PRODUCT = auto()
    #: One in all.
    ONE = auto()
    #: Its arguments tell, as a limit's do. `optimizer/cardinality.py` has the rule.
    STATED = auto()
    UNKNOWN = auto()


class Ordering(Enum):
    """What becomes of the order of the first input."""

    LOST = auto()
    KEPT = auto()
    MADE = auto()


class Holds(Enum):
    """What an engine keeps in memory to run it. That also tells the algorithm, and so the usual cost."""

    #: It streams.
    NOTHING = auto()
    #: As a sort or a window does.
    INPUT = auto()
    #: As a hash aggregate does.
    OUTPUT = auto()
    #: As a hash join does.
    SMALLER_INPUT = auto()


class Role(Enum):
    SOURCE = auto()
    TRANSFORM = auto()
    #: The job runs it by building plans of other operators. An engine only keeps its data.
    CONTROL = auto()
    #: The job takes its input out of the engine.
    END = auto()


@dataclass(frozen=True)
class Traits:
    scope: InputScope
    rows: RowCount
    order: Ordering = Ordering.LOST
    holds: Holds = Holds.NOTHING
    role: Role = Role.TRANSFORM
    #: Whether it works on columns whatever its arguments are, so that its inputs must be Records.
    is_relational: bool = False
    #: Whether each element that it gives is one that it got, unchanged.
    passes_elements: bool = False
    #: Whether it uses no column but those that its `arguments` name and those that it passes on.
    names_its_columns: bool = False
    #: Whether two runs on the same unordered input may pick or number its elements differently.
    is_arbitrary: bool = False

    @property
    def is_streamed(self) -> bool:
        """Whether it is done with each element before it takes the next."""
        return self.scope is InputScope.ROW and self.holds is Holds.NOTHING
