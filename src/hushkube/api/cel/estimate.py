"""The most that a checked expression can cost, reckoned exactly as upstream reckons it.

Sizes come from following a node's path, such as `self.ports.@items.name`, through the declaration. Upstream ignores
the first step of a path. So a name or a loop variable that has nothing to do with `self` gets the size of `self`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from hushkube.api.cel import types as t
from hushkube.api.cel.declarations import Declaration
from hushkube.api.cel.library.costs import LIST_COST, MAP_COST, UNBOUNDED, Operand
from hushkube.api.cel.syntax import Call, ListLiteral, Literal, Logic, Loop, MapLiteral, Name, Node, Select
from hushkube.api.cel.values import size_of

SizeAt = Callable[[tuple[str, ...]], int | None]
"""The largest size of the value at a path, if that is known."""

_SCALARS = (*t.NUMBERS, t.BOOL, t.DURATION, t.TIMESTAMP)


class _Entries(NamedTuple):
    """The largest key and value of a list or map that the expression itself builds."""

    is_list: bool
    key: int
    value: int


class _Facts(NamedTuple):
    cost: int = 0
    size: int | None = None
    path: tuple[str, ...] = ()
    entries: _Entries | None = None

    @property
    def bound(self) -> int:
        return UNBOUNDED if self.size is None else self.size


_Scope = Mapping[str, _Facts]


class _LoopCost(NamedTuple):
    """Of the accumulator that upstream expands a macro into."""

    once: int
    each_turn: int


_LOOP_COSTS = {
    "all": _LoopCost(1, 3),
    "exists": _LoopCost(1, 4),
    "exists_one": _LoopCost(2, 2),
    "map": _LoopCost(LIST_COST + 1, LIST_COST + 2),
    "transformList": _LoopCost(LIST_COST + 1, LIST_COST + 2),
    "filter": _LoopCost(LIST_COST + 1, LIST_COST + 3),
    "sortBy": _LoopCost(LIST_COST + 1, LIST_COST + 2),
    "transformMap": _LoopCost(MAP_COST + 1, 3),
    "transformMapEntry": _LoopCost(MAP_COST + 1, 2),
}


def estimate_cost(root: Node, size_at: SizeAt) -> int:
    return _Estimator(size_at).facts(root, {}).cost


def declared_size(declaration: Declaration, path: tuple[str, ...]) -> int | None:
    if not path:
        return None
    for step in path[1:]:
        if step in ("@items", "@values") and declaration.item:
            declaration = declaration.item
        elif step == "@keys" and declaration.type.name == "map":
            declaration = Declaration(t.STRING)
        elif step in declaration.properties:
            declaration = declaration.properties[step].declaration
        else:
            return None
    return declaration.max_size


def _union(one: _Entries | None, other: _Entries | None) -> _Entries | None:
    if one is None or other is None:
        return None
    return _Entries(one.is_list, max(one.key, other.key), max(one.value, other.value))


def _size_by_type(given: t.Type) -> int | None:
    if given.name == t.OPTIONAL:
        return _size_by_type(given.parameters[0])
    return 1 if given in _SCALARS else None


class _Estimator:
    def __init__(self, size_at: SizeAt) -> None:
        self._size_at = size_at

    def _sized(self, facts: _Facts, given: t.Type) -> _Facts:
        size = facts.size
        if size is None:
            size = self._size_at(facts.path)
        if size is None:
            size = _size_by_type(given)
        return _Facts(min(facts.cost, UNBOUNDED), size and min(size, UNBOUNDED), facts.path, facts.entries)

    def facts(self, node: Node, scope: _Scope) -> _Facts:
        if isinstance(node, Name):
            variable = scope.get(node.name, _Facts(path=(node.name,)))
            found = self._sized(variable._replace(cost=1, size=None), node.type)
            return found._replace(size=variable.size) if found.size is None else found
        if isinstance(node, Loop) and node.macro == "bind":
            value = self.facts(node.subject, scope)
            body = self.facts(node.body, {**scope, node.variables[0]: value})
            found = body._replace(cost=LIST_COST + value.cost + body.cost)
        elif isinstance(node, Loop):
            found = self._optional_map(node, scope) if node.macro.startswith("opt") else self._loop(node, scope)
        else:
            found = self._from_operands(node, [self.facts(operand, scope) for operand in node.operands])
        return self._sized(found, node.type)

    def _from_operands(self, node: Node, operands: list[_Facts]) -> _Facts:
        cost = sum(each.cost for each in operands)
        match node:
            case Literal():
                return _Facts(0, size_of(node.value))
            case Logic() | Select(is_test=True):
                return _Facts(cost)
            case Select(is_optional=True):
                return _Facts(cost + 1)
            case Select():
                holder = node.operands[0].type
                has_fields = holder.name == "map" or holder.fields is not None
                return _Facts(cost + has_fields, path=(*operands[0].path, node.field))
            case ListLiteral():
                largest = max((each.bound for each in operands), default=0)
                return _Facts(cost + LIST_COST, len(operands), entries=_Entries(True, 1, largest))
            case MapLiteral():
                key = max((each.bound for each in operands[::2]), default=0)
                value = max((each.bound for each in operands[1::2]), default=0)
                return _Facts(cost + MAP_COST, len(node.optional), entries=_Entries(False, key, value))
        assert isinstance(node, Call)
        return self._call(node, operands, cost)

    def _call(self, node: Call, operands: list[_Facts], cost: int) -> _Facts:
        match node.function:
            case "dyn":
                return operands[0]._replace(cost=cost + 1, path=())
            case "_?_:_":
                condition, one, other = operands
                cost = condition.cost + max(one.cost, other.cost)
                return _Facts(cost, max(one.bound, other.bound), entries=_union(one.entries, other.entries))
            case "_[_]":
                holders = [overload.parameters[0].name for overload in node.overloads]
                if "map" in holders or "list" in holders:
                    holder = operands[0]
                    size = holder.entries.value if holder.entries else None
                    return _Facts(cost + 1, size, (*holder.path, "@values" if "map" in holders else "@items"))
        given = [self._operand(*pair) for pair in zip(node.operands, operands, strict=True)]
        estimates = [overload.cost.estimate(*given) for overload in node.overloads]
        size = max((each.size for each in estimates if each.size is not None), default=None)
        entries = _union(operands[0].entries, operands[1].entries) if node.function == "_+_" else None
        return _Facts(cost + max(each.cost for each in estimates), size, entries=entries)

    def _operand(self, node: Node, facts: _Facts) -> Operand:
        item_size = self._size_at((*facts.path, "@items")) if facts.path else None
        literal = node.value if isinstance(node, Literal) else None
        return Operand(node.type, facts.bound, UNBOUNDED if item_size is None else item_size, literal)

    def _loop(self, node: Loop, scope: _Scope) -> _Facts:
        subject = self.facts(node.subject, scope)
        entries = subject.entries
        is_list = entries.is_list if entries else node.subject.type.name == "list"
        key = _Facts(size=entries.key if entries else None, path=(*subject.path, "@indices" if is_list else "@keys"))
        value = _Facts(
            size=entries.value if entries else None, path=(*subject.path, "@items" if is_list else "@values")
        )
        variables = [value] if is_list and len(node.variables) == 1 else [key, value]
        inner = {**scope, **dict(zip(node.variables, variables, strict=False))}
        guard = self.facts(node.guard, inner).cost if node.guard else 0
        body = self.facts(node.body, inner)
        own = _LOOP_COSTS[node.macro]
        cost = subject.cost + own.once + subject.bound * (own.each_turn + guard + body.cost)
        if node.type.name == "map":
            return _Facts(cost, subject.bound)
        if node.type.name != "list":
            return _Facts(cost)
        if node.macro == "filter":
            body = self.facts(Name(node.offset, [], node.variables[0], type=node.type.parameters[0]), inner)
        return _Facts(cost, subject.bound, entries=_Entries(True, 1, body.bound))

    def _optional_map(self, node: Loop, scope: _Scope) -> _Facts:
        """Upstream expands it into a test and a binding, each with a copy of the subject."""
        subject = self.facts(node.subject, scope)
        body = self.facts(node.body, {**scope, node.variables[0]: _Facts()})
        wrapping = 1 if node.macro == "optMap" else 0
        return _Facts(2 * (subject.cost + 1) + LIST_COST + body.cost + wrapping)
