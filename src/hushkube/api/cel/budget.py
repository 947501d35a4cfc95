"""What runs may spend: cost as upstream counts it, and the CPU time and memory that this cost does not see."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from time import monotonic, thread_time
from typing import Any

from hushkube.api.cel.errors import CallLimitExceeded, EvalError, OutOfBudget, OutOfTime

MAX_CALL_COST = 1_000_000
"""Of one run of one expression."""
MAX_BUILT = 16 << 20
"""The characters and items of all the strings and lists that one run joins together."""


class Budget:
    """The cost and the CPU time that the expressions of one request share. It is for the thread that made it."""

    def __init__(self, cost: int, seconds: float) -> None:
        self.left = cost
        self._deadline = thread_time() + seconds
        self._look_at = monotonic() + seconds  # reading CPU time is a system call, and it cannot be up before this

    def check_time(self) -> None:
        if monotonic() > self._look_at:
            seconds = self._deadline - thread_time()
            if seconds <= 0:
                raise OutOfTime
            self._look_at = monotonic() + seconds


class Run:
    """The state of one evaluation of one expression."""

    __slots__ = ("budget", "built", "cost", "loop_values", "variables")

    def __init__(self, variables: Mapping[str, Any], budget: Budget) -> None:
        self.variables = variables
        self.budget = budget
        self.loop_values: dict[int, Any] = {}
        self.cost = 0
        self.built = 0

    def check(self) -> None:
        """Called at each turn of a loop, before each call whose work depends on a size, and at the end."""
        if self.cost > self.budget.left:
            raise OutOfBudget
        if self.cost > MAX_CALL_COST:
            raise CallLimitExceeded
        self.budget.check_time()


current_run: ContextVar[Run] = ContextVar("current_run")


def check_time() -> None:
    """For functions that walk a value. One whose parts are shared can be far larger than its cost says."""
    current_run.get().budget.check_time()


def reserve(size: int) -> None:
    """Call this before building a value that may be larger than its cost says."""
    run = current_run.get()
    run.built += size
    if run.built > MAX_BUILT:
        raise EvalError("the result is too large")
