import pytest

from hushkube.api.cel import types as t
from hushkube.api.cel.admission import Environment, LazyVariables
from hushkube.api.cel.budget import Budget
from hushkube.api.cel.errors import CompileError, OutOfTime
from hushkube.api.cel.program import compile_expression

DOUBLING = ".map(x, [x, x])" * 40


def value_of(source, seconds=60):
    return compile_expression(source, {}, stored=True).run({}, Budget(10**7, seconds))


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("1 + 2 * 3 - -4 // a comment", 11),
        ("false ? 1 : true ? 2 : 3", 2),
        ("-9223372036854775808 < -0x10", True),
        (r"""'\x41\101\u00e9' + r'\n' + '''a'b'''""", "AAé\\na'b"),
        ("1 / 0 == 1 && false", False),
        ("[0, 1].exists(n, 1 / n == 1)", True),
        ("[[1, 2], [3]].map(x, x.map(x, x + 1))", [[2, 3], [4]]),
        ("{dyn(true): 1, dyn(1): 2}.size()", 2),
        ("dyn(1) == true || dyn([1]) == [true]", False),
        ("[7, 8][dyn(1.0)]", 8),
        ("[3, 1, 3].distinct().sort() + [[4], [5]].flatten().sortBy(n, -n)", [1, 3, 5, 4]),
    ],
)
def test_the_value_of_an_expression(source, value):
    assert value_of(source) == value


@pytest.mark.parametrize(
    "source",
    [
        *("", "-", "'a", "a.", "[1", "f(", "'\\z'", "1e999", "9223372036854775808", "[1].all(1, true)", "if"),
        *("0X1", "rb'a'"),
        "(" * 5000 + "1" + ")" * 5000,
        "[1]" + "[0]" * 5000,
        "[1]" + ".map(x, {x: x})" * 40,
    ],
    ids=lambda source: source[:20],
)
def test_a_broken_or_boundless_expression_is_refused(source):
    with pytest.raises(CompileError):
        compile_expression(source, {})


def test_work_that_costs_next_to_nothing_ends_with_the_time():
    with pytest.raises(OutOfTime):
        value_of(f"[1]{DOUBLING} == [1]{DOUBLING}", seconds=0.02)


def test_an_error_does_not_write_out_a_list():
    with pytest.raises(ValueError, match="unsupported key type: list"):
        value_of("dyn(1)[[1]" + ".map(x, [x, x])" * 10 + "]")


def test_a_policys_variables_are_typed_and_computed_once_if_used():
    environment = Environment(has_params=True)
    environment.declare("size", "params.size()")
    environment.declare("twice", "variables.size + variables.size")
    environment.declare("broken", "1 / (variables.size - 2)")
    with pytest.raises(CompileError, match=r"applied to '\(int, string\)'"):
        environment.compile("variables.twice == 'a'")
    budget = Budget(100, 60)
    values = {"variables": LazyVariables(environment.variables, {"params": "ab"}, budget)}
    program = environment.compile("variables.twice", [t.INT])
    assert (program.run(values, budget), budget.left) == (4, 91)
    assert (program.run(values, budget), budget.left) == (4, 89)
    with pytest.raises(ValueError, match='"broken" fails to evaluate: division by zero'):
        environment.compile("variables.broken").run(values, budget)
