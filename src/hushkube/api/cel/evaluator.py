"""Turning a checked tree into nested functions, which compute its value and count its cost as upstream does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hushkube.api.cel import loops
from hushkube.api.cel.budget import Run
from hushkube.api.cel.errors import EvalError, NoSuchOverload
from hushkube.api.cel.library.containers import has_field, index, index_optional, select, select_optional
from hushkube.api.cel.library.costs import LIST_COST, MAP_COST
from hushkube.api.cel.library.overloads import Overload
from hushkube.api.cel.loops import Step
from hushkube.api.cel.syntax import Call, ListLiteral, Literal, Logic, Loop, MapLiteral, Name, Node, Select
from hushkube.api.cel.types import NAMED_TYPES
from hushkube.api.cel.values import NONE, TypeValue, contains, to_key

_Slots = Mapping[str, int]
"""Where the loop variables that are in scope are kept, in `Run.loop_values`."""

_CONVERSIONS = frozenset({"bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"})
_INDEXES = ("_[_]", "_[?_]")


def is_constant(node: Node) -> bool:
    """Whether upstream computes it while compiling, so that it costs nothing in a run."""
    if isinstance(node, Call):
        return node.function in _CONVERSIONS and len(node.operands) == 1 and is_constant(node.operands[0])
    return isinstance(node, Literal | ListLiteral | MapLiteral) and all(map(is_constant, node.operands))


def _is_path(node: Node) -> bool:
    """Whether upstream treats it as a variable with selections, which costs 1 and then 1 for each selection."""
    if isinstance(node, Call):
        return node.function in (*_INDEXES, "_?_:_")
    return isinstance(node, Name | Select)


def build(node: Node, slots: _Slots) -> Step:
    if isinstance(node, Literal):
        value = node.value
        return lambda run: value
    step = _build(node, slots)
    return _computed_once(step) if is_constant(node) else step


def _build(node: Node, slots: _Slots) -> Step:
    match node:
        case Name():
            return _name(node.name, slots)
        case Select():
            return _select(node, build(node.operands[0], slots))
        case Loop():
            first = max(slots.values(), default=-1) + 1
            own = {name: first + position for position, name in enumerate(node.variables)}
            inner = {**slots, **own}
            guard = build(node.guard, inner) if node.guard else None
            loop = loops.Parts(build(node.subject, slots), list(own.values()), guard, build(node.body, inner))
            return loops.MACROS[node.macro](loop)
    operands = [build(operand, slots) for operand in node.operands]
    match node:
        case Logic():
            return _logic(operands, node.decisive)
        case ListLiteral():
            return _list(operands, node.optional)
        case MapLiteral():
            return _map(operands, node.optional)
    assert isinstance(node, Call)
    return _call(node, operands)


def _computed_once(step: Step) -> Step:
    kept: list[Any] = []

    def constant(run: Run) -> Any:
        if not kept:
            kept.append(step(Run({}, run.budget)))
        return kept[0]

    return constant


def _name(name: str, slots: _Slots) -> Step:
    slot = slots.get(name, -1)

    def loop_variable(run: Run) -> Any:
        run.cost += 1
        value = run.loop_values[slot]
        if isinstance(value, ValueError):  # from `cel.bind`
            raise value
        return value

    def variable(run: Run) -> Any:
        if name in run.variables:
            run.cost += 1
            return run.variables[name]
        if name in NAMED_TYPES:
            return TypeValue(name)
        raise EvalError(f"no such attribute(s): {name}")

    return loop_variable if name in slots else variable


def _select(node: Select, operand: Step) -> Step:
    field = node.field
    cost = 0 if _is_path(node.operands[0]) else 1
    read: Callable[[Any, str], Any] = select_optional if node.is_optional else select
    if node.is_test:
        read = has_field
    else:
        cost += 1

    def selection(run: Run) -> Any:
        holder = operand(run)
        run.cost += cost
        return _refunded(run, read(holder, field))

    return selection


def _refunded(run: Run, selected: Any) -> Any:
    """An optional selection that finds nothing is free."""
    if selected is NONE:
        run.cost -= 1
    return selected


def _index(node: Call, holder: Step, key: Step) -> Step:
    cost = 1 if _is_path(node.operands[0]) else 2
    read = index if node.function == "_[_]" else index_optional

    def indexing(run: Run) -> Any:
        run.cost += cost
        return _refunded(run, read(holder(run), key(run)))

    return indexing


def _logic(operands: Sequence[Step], decisive: bool) -> Step:
    """A decisive operand outweighs an error, whichever comes first."""
    neutral: object = not decisive

    def logic(run: Run) -> bool:
        failure = None
        for operand in operands:
            try:
                value = operand(run)
            except ValueError as error:
                failure = failure or error
                continue
            if value is decisive:
                return bool(value)
            if value is not neutral:
                failure = failure or NoSuchOverload()
        if failure:
            raise failure
        return not decisive

    return logic


def _list(operands: Sequence[Step], optional: Sequence[bool]) -> Step:
    def new_list(run: Run) -> list[Any]:
        run.cost += LIST_COST
        items = []
        for operand, is_optional in zip(operands, optional, strict=True):
            value = operand(run)
            if not is_optional:
                items.append(value)
            elif loops.as_optional(value).is_present:
                items.append(value.value)
        return items

    return new_list


def _map(operands: Sequence[Step], optional: Sequence[bool]) -> Step:
    entries = list(zip(operands[::2], operands[1::2], optional, strict=True))

    def new_map(run: Run) -> dict[Any, Any]:
        run.cost += MAP_COST
        made: dict[Any, Any] = {}
        for key_step, value_step, is_optional in entries:
            key = key_step(run)
            value = value_step(run)
            if not is_optional:
                made[to_key(key)] = value
            elif loops.as_optional(value).is_present:
                made[to_key(key)] = value.value
        return made

    return new_map


def _call(node: Call, operands: list[Step]) -> Step:
    match node:
        case Call(function="_?_:_", operands=[_, one, other]):
            return _conditional(operands[0], _unobserved(one, operands[1]), _unobserved(other, operands[2]))
        case Call(function="or" | "orValue", operands=[_, _]):
            return _alternative(*operands, unwrap=node.function == "orValue")
        case Call(function="@in", operands=[_, ListLiteral() as choices]) if _is_set(choices):
            wanted, items = operands
            return lambda run: contains(items(run), wanted(run))
        case Call(function="_[_]" | "_[?_]", operands=[_, key]):
            return _index(node, operands[0], _unobserved(key, operands[1]))
    return _dispatch(node.overloads, operands)


def _is_set(node: ListLiteral) -> bool:
    """Upstream looks such literals up at no cost."""
    return all(isinstance(each, Literal) and isinstance(each.value, str | int | float) for each in node.operands)


def _unobserved(node: Node, step: Step) -> Step:
    """As a branch or as an index, a path costs only its selections."""
    is_conditional = isinstance(node, Call) and node.function == "_?_:_"
    is_test = isinstance(node, Select) and node.is_test
    if not _is_path(node) or is_conditional or is_test:
        return step

    def discounted(run: Run) -> Any:
        run.cost -= 1
        return step(run)

    return discounted


def _conditional(condition: Step, if_true: Step, if_false: Step) -> Step:
    return lambda run: if_true(run) if loops.as_bool(condition(run)) else if_false(run)


def _alternative(first: Step, second: Step, *, unwrap: bool) -> Step:
    def alternative(run: Run) -> Any:
        given = loops.as_optional(first(run))
        if not given.is_present:
            return second(run)
        return given.value if unwrap else given

    return alternative


def _dispatch(overloads: Sequence[Overload], operands: Sequence[Step]) -> Step:
    """A call is paid for before it is made, so that one which is too costly is never begun."""
    chosen: dict[tuple[type, ...], Overload] = {}
    is_open = len(overloads) > 1

    def call(run: Run) -> Any:
        try:
            values = [operand(run) for operand in operands]
        except ValueError:
            run.cost += 1
            raise
        classes = tuple(map(type, values))
        overload = chosen.get(classes)
        if overload is None:
            overload = next((each for each in overloads if each.takes(values)), None)
            if overload is None:
                raise NoSuchOverload
            chosen[classes] = overload
        cost = overload.cost
        if cost.actual is None:
            run.cost += 1
        else:
            run.cost += 1 if is_open and cost.needs_types else cost.actual(*values)
            run.check()
        return overload.function(*values)

    return call
