"""The faults of literals that upstream finds once an expression has its types."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from hushkube.api.cel.errors import Issue
from hushkube.api.cel.library.formatting import check_clauses
from hushkube.api.cel.library.times import parse_duration, parse_timestamp
from hushkube.api.cel.syntax import Call, ListLiteral, Literal, MapLiteral, Node
from hushkube.api.values.missing_library import MissingLibrary
from hushkube.api.values.regex import compile_pattern

_READERS: dict[str, tuple[int, Callable[[str], object]]] = {
    "duration": (0, parse_duration),
    "timestamp": (0, parse_timestamp),
    "matches": (1, compile_pattern),
    "find": (1, compile_pattern),
    "findAll": (1, compile_pattern),
}
"""By function, the operand that it parses and how."""


def literal_issues(node: Node, *, may_mix: bool = False) -> Iterator[Issue]:
    """Only in a call of `format` may a list or a map mix types."""
    match node:
        case Call(function="format"):
            may_mix = True
            yield from _format_issues(node)
        case Call(function=function) if function in _READERS:
            yield from _unreadable(node)
        case ListLiteral() if not may_mix:
            yield from _mixed(node.operands, node.optional)
        case MapLiteral() if not may_mix:
            yield from _mixed(node.operands[::2], [False] * len(node.optional))
            yield from _mixed(node.operands[1::2], node.optional)
    for operand in node.operands:
        yield from literal_issues(operand, may_mix=may_mix)


def _unreadable(call: Call) -> Iterator[Issue]:
    position, read = _READERS[call.function]
    operand = call.operands[position]
    if isinstance(operand, Literal) and isinstance(operand.value, str):
        try:
            read(operand.value)
        except MissingLibrary as error:
            yield Issue(operand.offset, str(error))
        except ValueError:
            yield Issue(operand.offset, f"invalid {call.function} argument")


def _format_issues(call: Call) -> Iterator[Issue]:
    template, arguments = call.operands
    if isinstance(template, Literal) and isinstance(arguments, ListLiteral):
        try:
            check_clauses(template.value, [each.type.name for each in arguments.operands])
        except ValueError as error:
            yield Issue(call.offset, str(error))


def _mixed(nodes: Sequence[Node], optional: Sequence[bool]) -> Iterator[Issue]:
    first = None
    for node, is_optional in zip(nodes, optional, strict=True):
        found = node.type.parameters[0] if is_optional and node.type.parameters else node.type
        first = first or found
        if found != first:
            yield Issue(node.offset, f"expected type '{first}' but found '{found}'")
            return
