"""Running the macros that bind variables. The costs are those of the accumulators that upstream expands them into."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hushkube.api.cel.budget import Run, reserve
from hushkube.api.cel.errors import EvalError, NoSuchOverload
from hushkube.api.cel.library.costs import LIST_COST
from hushkube.api.cel.library.lists import sorted_by, sorting_cost
from hushkube.api.cel.values import NONE, Optional, from_key, to_key, type_name

Step = Callable[[Run], Any]
"""Computes the value of one node."""


class Parts(NamedTuple):
    """A macro whose operands have been built."""

    subject: Step
    slots: Sequence[int]
    """Where its variables are kept, in `Run.loop_values`."""
    guard: Step | None
    body: Step

    def turns(self, run: Run) -> Iterator[Any]:
        """Sets the variables for each turn that the guard allows, and yields the first of them."""
        subject = self.subject(run)
        if not isinstance(subject, list | Mapping):
            raise EvalError(f"got '{type_name(subject)}', expected iterable type")
        values = run.loop_values
        first = self.slots[0]
        has_two = len(self.slots) == 2
        keys: Iterable[Any] = map(from_key, subject)
        if isinstance(subject, list):
            keys = range(len(subject)) if has_two else subject
        for key in keys:
            run.check()
            values[first] = key
            if has_two:
                values[self.slots[1]] = subject[key] if isinstance(subject, list) else subject[to_key(key)]
            if self.guard is None or as_bool(self.guard(run)):
                yield key


def as_bool(value: Any) -> bool:
    if type(value) is not bool:
        raise NoSuchOverload
    return value


def as_optional(value: Any) -> Optional:
    if type(value) is not Optional:
        raise NoSuchOverload
    return value


def _quantifier(loop: Parts, decisive: bool) -> Step:
    """`exists` and `all`. A decisive item outweighs an error, whichever comes first."""
    test_cost = 3 if decisive else 2
    body = loop.body

    def quantify(run: Run) -> bool:
        failure = None
        decided = False
        for _ in loop.turns(run):
            run.cost += test_cost
            if decided:  # upstream notices only at the start of the next turn
                break
            run.cost += 1
            try:
                decided = as_bool(body(run)) is decisive
            except ValueError as error:
                failure = failure or error
        run.cost += 1
        if failure and not decided:
            raise failure
        return decided == decisive

    return quantify


def _exists_one(loop: Parts) -> Step:
    def exists_one(run: Run) -> bool:
        count = sum(as_bool(loop.body(run)) for _ in loop.turns(run))
        run.cost += 2 * count + 2
        return count == 1

    return exists_one


def _map(loop: Parts) -> Step:
    def mapped(run: Run) -> list[Any]:
        items = []
        for _ in loop.turns(run):
            run.cost += LIST_COST + 2
            items.append(loop.body(run))
        run.cost += 1
        return items

    return mapped


def _filter(loop: Parts) -> Step:
    def item(run: Run) -> Any:
        run.cost += 1
        return run.loop_values[loop.slots[0]]

    return _map(loop._replace(guard=loop.body, body=item))


def _transform_map(loop: Parts) -> Step:
    def transformed(run: Run) -> dict[Any, Any]:
        made = {}
        for key in loop.turns(run):
            run.cost += 3
            made[to_key(key)] = loop.body(run)
        run.cost += 1
        return made

    return transformed


def _transform_map_entry(loop: Parts) -> Step:
    def transformed(run: Run) -> dict[Any, Any]:
        made = {}
        for _ in loop.turns(run):
            run.cost += 2
            entries = loop.body(run)
            if not isinstance(entries, Mapping):
                raise NoSuchOverload
            reserve(len(entries))
            for key, value in entries.items():
                if key in made:
                    raise EvalError(f"insert failed: key {from_key(key)} already exists")
                made[key] = value
        run.cost += 1
        return made

    return transformed


def _optional_map(loop: Parts, *, is_flat: bool) -> Step:
    def mapped(run: Run) -> Optional:
        before = run.cost
        subject = as_optional(loop.subject(run))
        run.cost += 1
        if not subject.is_present:
            run.cost += 1
            return NONE
        run.cost += run.cost - before  # upstream computes the subject twice
        run.loop_values[loop.slots[0]] = subject.value
        if is_flat:
            return as_optional(loop.body(run))
        run.cost += 1
        return Optional(loop.body(run))

    return mapped


def _bind(loop: Parts) -> Step:
    """An error in the value counts only where the variable is read."""

    def bound(run: Run) -> Any:
        try:
            value = loop.subject(run)
        except ValueError as error:
            value = error
        run.loop_values[loop.slots[0]] = value
        return loop.body(run)

    return bound


def _sort_by(loop: Parts) -> Step:
    def sort(run: Run) -> list[Any]:
        items = []
        keys = []
        for item in loop.turns(run):
            run.cost += LIST_COST + 2
            items.append(item)
            keys.append(loop.body(run))
        run.cost += sorting_cost(keys) + 3
        run.check()
        return sorted_by(items, keys)

    return sort


MACROS: Mapping[str, Callable[[Parts], Step]] = {
    "all": lambda loop: _quantifier(loop, decisive=False),
    "exists": lambda loop: _quantifier(loop, decisive=True),
    "exists_one": _exists_one,
    "map": _map,
    "filter": _filter,
    "transformList": _map,
    "transformMap": _transform_map,
    "transformMapEntry": _transform_map_entry,
    "optMap": lambda loop: _optional_map(loop, is_flat=False),
    "optFlatMap": lambda loop: _optional_map(loop, is_flat=True),
    "sortBy": _sort_by,
    "bind": _bind,
}
