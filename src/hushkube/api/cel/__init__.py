"""Common Expression Language, with the functions that Kubernetes adds. The engine is imported on first use."""

from collections.abc import Callable, Mapping


def compile_condition(expression: str) -> Callable[[Mapping[str, object]], bool]:
    """A webhook's match condition over `object`, `oldObject` and `request`. Both steps may raise ValueError."""
    from cel_expr_python import cel

    try:
        program = cel.NewEnv(variables=dict.fromkeys(("object", "oldObject", "request"), cel.Type.DYN)).compile(
            expression
        )
    except RuntimeError as error:
        raise ValueError(str(error)) from None

    def holds(variables: Mapping[str, object]) -> bool:
        if not isinstance(value := program.eval(data=variables).value(), bool):
            raise ValueError(str(value))
        return value

    return holds
