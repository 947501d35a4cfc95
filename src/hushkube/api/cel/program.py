"""Compiling an expression and running it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from hushkube.api.cel import library
from hushkube.api.cel.budget import MAX_CALL_COST, Budget, Run, current_run
from hushkube.api.cel.checker import check, leave_unchecked
from hushkube.api.cel.declarations import Declaration
from hushkube.api.cel.errors import CompileError, EvalError
from hushkube.api.cel.estimate import SizeAt, declared_size, estimate_cost
from hushkube.api.cel.evaluator import build, is_constant
from hushkube.api.cel.library.overloads import Library, function
from hushkube.api.cel.literals import literal_issues
from hushkube.api.cel.loops import Step
from hushkube.api.cel.parser import BIND, parse
from hushkube.api.cel.syntax import Call, Literal, Name, Node, Select, free_names
from hushkube.api.cel.types import DYN, NAMED_TYPES, Type


class Program:
    """A compiled expression. Several threads may run it at once."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self.type = root.type
        self.names = free_names(root)
        """The variables and types that it uses."""

    @cached_property
    def _step(self) -> Step:
        return build(self._root, {})

    def max_cost(self, declaration: Declaration) -> int:
        """Upstream's estimate, if every variable is as declared. Only for a program that was checked."""
        return self.max_cost_with(partial(declared_size, declaration))

    def max_cost_with(self, size_at: SizeAt) -> int:
        return estimate_cost(self._root, size_at)

    def run(self, variables: Mapping[str, Any], budget: Budget) -> Any:
        """Takes its cost from the budget. Raises ValueError if the value is an error, and otherwise only Stopped."""
        run = Run(variables, budget)
        token = current_run.set(run)
        try:
            try:
                value = self._step(run)
            except ValueError:
                run.check()
                raise
            except (RecursionError, OverflowError):
                raise EvalError("a value is too large, or nested too deeply") from None
            run.check()
            return value
        finally:
            budget.left -= run.cost
            current_run.reset(token)


def compile_expression(
    source: str, variables: Mapping[str, Type], *, stored: bool = False, with_bind: bool = False
) -> Program:
    """Raises CompileError. An expression that is already `stored` may use a few more functions than a new one."""
    functions = library.FOR_STORED if stored else library.FOR_NEW
    try:
        root = parse(source, _dotted_names([*variables, BIND] if with_bind else variables, functions))
        issues = check(root, variables, functions) or list(literal_issues(root))
    except RecursionError:
        raise CompileError("compilation failed: the expression is nested too deeply") from None
    if issues:
        raise CompileError.of(source, issues)
    _convert_constants(root)
    return Program(root)


def compile_unchecked(source: str, rewrite: Callable[[Node], Node] = lambda root: root) -> Program:
    """For an expression that an earlier release stored, and that upstream would refuse.

    If it cannot even be parsed, each run of it ends in that error.
    """
    try:
        root = rewrite(parse(source, _dotted_names((), library.FOR_UNCHECKED), as_released=True))
    except CompileError as error:
        return failing_program(str(error))
    root = _respelled(root)
    leave_unchecked(root, library.FOR_UNCHECKED)
    return Program(root)


def _respelled(node: Node) -> Node:
    """An earlier release took the name of a format in either case, and knew protobuf's one constant."""
    match node:
        case Call(function="validate", operands=[Call(operands=[Name(name="format")]) as named, _]):
            node.operands[0] = Call(named.offset, [], f"format.{named.function.lower()}")
        case Select(field="NULL_VALUE", operands=[Select(field="NullValue", operands=[Select(field="protobuf")])]):
            return Literal(node.offset, [], 0)
    node.operands = [_respelled(operand) for operand in node.operands]
    return node


def failing_program(why: str) -> Program:
    """Each run of it ends in this error."""

    def fail() -> None:
        raise EvalError(why)

    return Program(Call(0, [], "fail", overloads=[function("fail", [], DYN, fail)]))


def _dotted_names(variables: Iterable[str], functions: Library) -> set[str]:
    return {*variables, *NAMED_TYPES, *functions.dotted_names}


def _convert_constants(node: Node) -> None:
    """Upstream refuses an expression with a conversion such as `int('a')`."""
    if isinstance(node, Call) and is_constant(node):
        try:
            Program(node).run({}, Budget(MAX_CALL_COST, seconds=math.inf))
        except ValueError as error:
            raise CompileError(f"program instantiation failed: {error}") from None
    else:
        for operand in node.operands:
            _convert_constants(operand)
