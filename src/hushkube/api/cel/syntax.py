"""The tree of a parsed expression. The checker fills in each node's `type`, and each call's `overloads`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hushkube.api.cel.types import DYN, Type

if TYPE_CHECKING:
    from hushkube.api.cel.library.overloads import Overload


@dataclass(eq=False, slots=True)
class Node:
    """Any expression."""

    offset: int
    operands: list[Node]
    type: Type = field(default=DYN, kw_only=True)

    def walk(self) -> Iterator[Node]:
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += node.operands


@dataclass(eq=False, slots=True)
class Literal(Node):
    """A number, string, bytes, bool or null."""

    value: Any


@dataclass(eq=False, slots=True)
class Name(Node):
    """A variable or a type."""

    name: str


@dataclass(eq=False, slots=True)
class Select(Node):
    """`a.field`, `a.?field`, or `has(a.field)`."""

    field: str
    is_optional: bool = False
    is_test: bool = False


@dataclass(eq=False, slots=True)
class Call(Node):
    """A function, a method with its receiver as the first operand, or an operator such as `_+_`."""

    function: str
    is_method: bool = False
    overloads: Sequence[Overload] = ()
    """Those that the operands' types allow."""


@dataclass(eq=False, slots=True)
class Logic(Node):
    """Two or more operands, joined all by `&&` or all by `||`."""

    decisive: bool
    """The value of an operand that decides the whole: true for `||`."""


@dataclass(eq=False, slots=True)
class ListLiteral(Node):
    """`[a, ?b]`."""

    optional: list[bool]


@dataclass(eq=False, slots=True)
class MapLiteral(Node):
    """`{a: b, ?c: d}`. Keys and values alternate in the operands."""

    optional: list[bool]


@dataclass(eq=False, slots=True)
class Loop(Node):
    """A macro that binds variables, such as `all` or `map`. Its operands are the subject, any guard, and the body."""

    macro: str
    variables: list[str]

    @property
    def subject(self) -> Node:
        return self.operands[0]

    @property
    def guard(self) -> Node | None:
        return self.operands[1] if len(self.operands) == 3 else None

    @property
    def body(self) -> Node:
        return self.operands[-1]


def free_names(node: Node) -> set[str]:
    """The names that an expression uses, and that none of its loops binds."""
    if isinstance(node, Name):
        return {node.name}
    if isinstance(node, Loop):
        inside = set().union(*map(free_names, node.operands[1:]))
        return free_names(node.subject) | (inside - set(node.variables))
    return set().union(*map(free_names, node.operands))
