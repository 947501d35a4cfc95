"""Common Expression Language, with the functions that Kubernetes adds. The engine is imported on first use."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from hushkube.base.memo import memos

_CONDITION_VARIABLES = ("object", "oldObject", "request")


@memos.add
@lru_cache(maxsize=256)
def compile_condition(expression: str) -> Callable[[Mapping[str, object]], bool]:
    """A webhook's match condition over `object`, `oldObject` and `request`. Both steps may raise ValueError."""
    from hushkube.api.cel.engine import Program

    program = Program(expression, _CONDITION_VARIABLES)
    program.expect("BOOL")

    def holds(variables: Mapping[str, object]) -> bool:
        verdict = program.run({name: variables.get(name) for name in _CONDITION_VARIABLES})
        if not isinstance(verdict, bool):
            raise ValueError("the expression must evaluate to a bool")
        return verdict

    return holds
