"""The ways in which compiling or running an expression fails."""

from collections.abc import Iterable
from typing import NamedTuple


class Issue(NamedTuple):
    """One fault in the text of an expression."""

    offset: int
    message: str

    def shown(self, source: str) -> str:
        before = source[: self.offset].split("\n")
        line = source.split("\n")[len(before) - 1]
        column = len(before[-1])
        return f"ERROR: <input>:{len(before)}:{column + 1}: {self.message}\n | {line}\n | {'.' * column}^"


class CompileError(ValueError):
    """The expression is refused. The text is fit for a field's fault."""

    @classmethod
    def of(cls, source: str, issues: Iterable[Issue]) -> "CompileError":
        return cls("compilation failed: " + "\n".join(issue.shown(source) for issue in sorted(issues)[:10]))


class EvalError(ValueError):
    """CEL's error value, which `&&`, `||`, `all` and `exists` may outweigh. Any other ValueError counts as one too."""


class NoSuchOverload(EvalError):
    """A value has a type that the operator or function does not take."""

    def __init__(self) -> None:
        super().__init__("no such overload")


class Stopped(Exception):
    """The run was ended from outside. Nothing in the expression can outweigh that."""


class CallLimitExceeded(Stopped):
    """One run has cost more than any may."""

    def __init__(self) -> None:
        super().__init__("operation cancelled: actual cost limit exceeded")


class OutOfBudget(Stopped):
    """The runs that share a budget have used it up."""

    def __init__(self) -> None:
        super().__init__("validation failed due to running out of cost budget, no further validation rules will be run")


class OutOfTime(OutOfBudget):
    """The runs that share a budget have used up its CPU time."""
